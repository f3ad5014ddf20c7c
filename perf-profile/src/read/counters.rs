//! The periods of events that are read with another's samples, as in `{a,b}:S`.

use perf_data::{Attr, AttrFlags, SampleFields};
use rustc_hash::FxHashMap;

pub(super) struct Counters {
    /// The last total of each counter.
    totals: FxHashMap<(u64, u32), u64>,
    /// Otherwise a first total may hold what earlier files of a rotation stand for.
    start_at_zero: bool,
}

impl Counters {
    pub(super) fn new(start_at_zero: bool) -> Self {
        Self {
            totals: FxHashMap::default(),
            start_at_zero,
        }
    }

    /// How much of the `total` of counter `id` this sample stands for.
    pub(super) fn growth(
        &mut self,
        attr: &Attr,
        sample: &SampleFields<'_>,
        tid: u32,
        (id, total): (u64, u64),
    ) -> u64 {
        // An inherited counter has one id, and a total for each thread.
        let key = (id, if attr.has(AttrFlags::INHERIT) { tid } else { 0 });
        let known = match (
            self.totals.insert(key, total),
            attr.has(AttrFlags::WRITE_BACKWARD),
        ) {
            // Each snapshot is stored newest first, so a higher total begins the next.
            (last, true) => last.and_then(|last| last.checked_sub(total)),
            // A lower one is of a new thread with an old id.
            (Some(last), false) => total.checked_sub(last).or(Some(total)),
            (None, false) => self.start_at_zero.then_some(total),
        };
        known.unwrap_or_else(|| share_of_one_period(sample, total))
    }
}

/// As much of `total` as the sample's period is of its leader's total.
fn share_of_one_period(sample: &SampleFields<'_>, total: u64) -> u64 {
    match sample.counters().next() {
        Some((_, leader)) if leader > sample.period => {
            (u128::from(total) * u128::from(sample.period) / u128::from(leader)) as u64
        }
        _ => total,
    }
}
