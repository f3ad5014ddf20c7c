//! The term `ratio-to-prev`, which ties an event's period to that of the one before it in its group.

use perf_data::Attr;

use super::attrs::Configurer;
use crate::error::{Error, Result};
use crate::event::Selected;
use crate::host::Pmu;
use crate::options::Rate;
use crate::text::quoted;

/// Intel's field that lists the members whose counters start over when this one overflows.
const RELOADS: &str = "acr_mask";

impl Configurer<'_> {
    pub(super) fn apply_ratios(&self, group: &mut [Selected]) -> Result<()> {
        for rank in 0..group.len() {
            let (before, [event, ..]) = group.split_at_mut(rank) else {
                break;
            };
            let Some(ratio) = event.overrides.ratio_to_previous else {
                continue;
            };
            let name = quoted(&event.name);
            let needs = |what: &str| {
                Error::usage(format!(
                    "ratio-to-prev in {name} needs {what}\n\
                     write it as in -e '{{instructions,cycles/period=100000,ratio-to-prev=0.5/}}'"
                ))
            };
            let previous = before
                .last_mut()
                .ok_or_else(|| needs("an event before it in a group"))?;
            let pmu = match (self.core_of(previous), self.core_of(event)) {
                (Some(first), Some(second)) if first.name == second.name => first,
                _ => return Err(needs("both events to be counters of one kind of core")),
            };
            let base = (self.period_of(previous))
                .or_else(|| Some((self.period_of(event)? as f64 / ratio) as u64))
                .ok_or_else(|| needs("-c, or a period on one of the two events"))?;
            let derived = (base as f64 * ratio) as u64;
            // The kernel takes no period with the top bit set.
            if base.min(derived) == 0 || base.max(derived) > i64::MAX as u64 {
                return Err(needs("a ratio that leaves both periods from 1 to 2^63"));
            }
            previous.overrides.rate = Some(Rate::Period(base));
            event.overrides.rate = Some(Rate::Period(derived));
            if let Some(field) = pmu.field(RELOADS)? {
                let own = 1u64.unbounded_shl(rank as u32);
                (field.store(&mut previous.attr, own))
                    .and_then(|()| field.store(&mut event.attr, own | own >> 1))
                    .map_err(|_| needs("a smaller group"))?;
            }
        }
        Ok(())
    }

    fn period_of(&self, event: &Selected) -> Option<u64> {
        let own = &event.overrides;
        match own.rate.or(self.sampling.rate).or(own.suggested_rate) {
            Some(Rate::Period(period)) => Some(period),
            _ => None,
        }
    }

    fn core_of(&self, event: &Selected) -> Option<Pmu> {
        let is_generic = matches!(
            event.attr.kind,
            Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE | Attr::TYPE_RAW
        );
        let counts = |pmu: &Pmu| match &event.core_pmu {
            Some(name) => *name == pmu.name,
            None => pmu.is_core && (is_generic || pmu.kind == event.attr.kind),
        };
        self.host.pmus().into_iter().find(counts)
    }
}
