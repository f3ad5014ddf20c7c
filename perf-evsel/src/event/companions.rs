//! Intel's events that the kernel takes only behind another in their group.

use std::ops::RangeInclusive;

use super::{Selected, terms};
use crate::error::{Error, Result};
use crate::text::quoted;

/// The part of a `config` that has the event's number and its mask.
const CODE: u64 = 0xffff;
/// The masks under which event 0 stands for `topdown-retiring` and the other shares of `slots`.
const METRICS: RangeInclusive<u64> = 0x80..=0x87;

/// Puts the leader that a group's events need in front of them. `wants_source` says whether an
/// event's samples will say where their data came from.
pub(super) fn add_leader(
    events: &mut Vec<Selected>,
    wants_source: impl Fn(&Selected) -> bool,
) -> Result<()> {
    if let Some(metric) = events.iter().position(is_metric) {
        let cure = format!("-e '{{slots,cycles,{}}}:S'", events[metric].name);
        let problem = format!(
            "{} cannot be sampled, only read with another event's samples: {cure}",
            quoted(&events[metric].name)
        );
        lead_by("slots", metric, events);
        events
            .iter_mut()
            .for_each(|event| event.cannot_sample = is_metric(event) || is(event, "slots"));
        let sampler = events.iter().find(|event| !event.cannot_sample);
        if sampler.is_none_or(|sampler| !sampler.modifiers.has('S')) {
            return Err(Error::usage(problem));
        }
    } else if let Some(loads) = events
        .iter()
        .position(|event| is(event, "mem-loads") && wants_source(event))
    {
        lead_by("mem-loads-aux", loads, events);
    }
    if let [aux, next, ..] = &mut events[..]
        && next.modifiers.has('S')
        && is(aux, "mem-loads-aux")
    {
        aux.cannot_sample = true;
    }
    Ok(())
}

/// The code of the event that this one's PMU calls `alias`.
fn code_beside(event: &Selected, alias: &str) -> Option<u64> {
    Some(terms::config_of(event.terms_of.as_ref()?, alias)? & CODE)
}

fn is(event: &Selected, alias: &str) -> bool {
    code_beside(event, alias) == Some(event.attr.config & CODE)
}

/// Older and smaller cores have ordinary events of the same names, and no `slots`.
fn is_metric(event: &Selected) -> bool {
    let code = event.attr.config & CODE;
    code & 0xff == 0 && METRICS.contains(&(code >> 8)) && code_beside(event, "slots").is_some()
}

/// Moves the event `alias` to the front, or else adds it, if the PMU of the one at `needy` has it.
fn lead_by(alias: &str, needy: usize, events: &mut Vec<Selected>) {
    if let Some(given) = events.iter().position(|event| is(event, alias)) {
        events[..=given].rotate_right(1);
    } else if let (Some(config), Some(pmu)) =
        (code_beside(&events[needy], alias), &events[needy].terms_of)
    {
        let mut leader = Selected {
            name: format!("{}/{alias}/{}", pmu.name, events[needy].modifiers.as_str()),
            is_named_by_user: false,
            unit: None,
            scale: None,
            ..events[needy].clone()
        };
        leader.attr = perf_data::Attr::new(pmu.kind, config);
        events.insert(0, leader);
    }
}
