//! The events of a profile, and which of them are the same across recordings.

use crate::text::safe;
use perf_data::{AttrFlags, SampleType};

/// The letters that may follow an event's name after a colon.
const MODIFIERS: &str = "ukhIGHpPSDWebRX";
/// Values of [`Event::levels`].
pub(crate) const USER_SPACE: u8 = 1;
pub(crate) const ALL_LEVELS: u8 = 3;

/// An event, with what was counted of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its name in the first recording that has it.
    pub name: String,
    /// The samples that were chosen.
    pub samples: u64,
    /// The sum of their periods.
    pub weight: u64,
    /// Whether periods are nanoseconds.
    pub is_time: bool,
    /// Whether it is the time that threads spent off the CPU.
    pub is_wait: bool,
    /// Bit 0 is for user space, and bit 1 for the kernel.
    pub(crate) levels: u8,
    pub(crate) has_chains: bool,
    /// It never has samples, and cannot be chosen.
    pub(crate) is_dummy: bool,
}

impl Event {
    pub(crate) fn new(recorded: &perf_data::Event) -> Self {
        let (attr, name) = (&recorded.attr, safe(recorded.name.as_bytes()));
        let is_wait = plain_name(&name) == perf_data::WAITS_EVENT;
        Self {
            samples: 0,
            weight: 0,
            is_time: is_wait || attr.is_clock(),
            is_wait,
            levels: u8::from(!attr.has(AttrFlags::EXCLUDE_USER))
                | u8::from(!attr.has(AttrFlags::EXCLUDE_KERNEL)) << 1,
            has_chains: attr.sample_type().contains(SampleType::CALLCHAIN),
            is_dummy: ["dummy", perf_data::WAKERS_EVENT].contains(&&*plain_name(&name)),
            name,
        }
    }

    /// Holds the running time that context switches tell, and no clock.
    pub(crate) fn of_switches() -> Self {
        Self {
            name: "oncpu-time".into(),
            samples: 0,
            weight: 0,
            is_time: true,
            is_wait: false,
            levels: 0,
            has_chains: false,
            is_dummy: true,
        }
    }

    /// Whether both count the same thing, perhaps with other modifiers or on other cores.
    pub(crate) fn is_like(&self, name: &str) -> bool {
        plain_name(&self.name) == plain_name(name)
    }

    /// Whether they are one event on the two kinds of core of a hybrid CPU.
    pub(crate) fn is_twin_of(&self, other: &Self) -> bool {
        let pmus = pmu(&self.name).zip(pmu(&other.name));
        pmus.is_some_and(|(ours, theirs)| ours != theirs) && self.is_like(&other.name)
    }
}

fn pmu(name: &str) -> Option<&str> {
    name.split_once('/').map(|(pmu, _)| pmu)
}

/// `cycles` for `cycles:ppp`, `cpu_core/cycles/P` and `cpu-cycles/period=9/`. The clocks are one.
fn plain_name(name: &str) -> String {
    let name = name.trim();
    let name = match name.split('/').collect::<Vec<_>>()[..] {
        [before, terms, _] => match terms.split(',').next().unwrap_or_default() {
            first if first.starts_with("event=") || first.starts_with("config=") => name,
            first if first.contains('=') || first.is_empty() => before,
            first => first,
        },
        _ => name,
    };
    let name = match name.rsplit_once(':') {
        Some((before, letters)) if letters.chars().all(|letter| MODIFIERS.contains(letter)) => {
            before
        }
        _ => name,
    };
    match name.to_lowercase().replace('_', "-").as_str() {
        "task-clock" => "cpu-clock",
        "cpu-cycles" => "cycles",
        "faults" => "page-faults",
        "cs" => "context-switches",
        other => other,
    }
    .into()
}

/// Adds a recording's events to those of earlier ones, and gives the place of each.
pub(crate) fn merge(known: &mut Vec<Event>, recorded: &[perf_data::Event]) -> Vec<u32> {
    use std::collections::{HashMap, VecDeque};
    let events: Vec<_> = recorded.iter().map(Event::new).collect();
    let mut places = vec![None; events.len()];
    let mut is_taken = vec![false; known.len()];
    // Equal names pair up first, so that `cpu_atom/cycles/` does not take the place of `cpu_core/cycles/`.
    for key in [str::to_owned, plain_name] {
        let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, event) in known
            .iter()
            .enumerate()
            .filter(|(index, _)| !is_taken[*index])
        {
            free.entry((key(&event.name), event.levels))
                .or_default()
                .push_back(index);
        }
        for (event, place) in events
            .iter()
            .zip(&mut places)
            .filter(|(_, place)| place.is_none())
        {
            *place = free
                .get_mut(&(key(&event.name), event.levels))
                .and_then(VecDeque::pop_front);
            place.inspect(|&index| is_taken[index] = true);
        }
    }
    let place = |(event, place): (Event, Option<usize>)| {
        let index = place.unwrap_or_else(|| {
            known.push(event.clone());
            known.len() - 1
        });
        let merged = &mut known[index];
        merged.has_chains |= event.has_chains;
        index as u32
    };
    events.into_iter().zip(places).map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use perf_data::Attr;

    #[test]
    fn spellings_of_one_event_are_alike() {
        for name in [
            "cycles:ppp",
            "cpu_core/cycles/P",
            "cpu_atom/cycles:Pu/",
            "cpu-cycles/period=9/u",
            " Cycles ",
        ] {
            assert_eq!(plain_name(name), "cycles", "{name}");
        }
        assert_eq!(plain_name("task-clock:u"), plain_name("cpu-clock:pppH"));
        assert_ne!(
            plain_name("sched:sched_switch"),
            plain_name("sched:sched_wakeup")
        );
        assert_ne!(plain_name("cpu/event=0x3c/"), plain_name("cpu/event=0xc0/"));
    }

    #[test]
    fn equal_names_pair_up_before_like_ones() {
        let events = |names: &[&str]| -> Vec<_> {
            let event = |name: &&str| perf_data::Event::new(Attr::new(0, 0), *name, Vec::new());
            names.iter().map(event).collect()
        };
        let mut known = Vec::new();
        assert_eq!(
            merge(&mut known, &events(&["cycles:u", "cycles:k", "cpu-clock"])),
            [0, 1, 2]
        );
        assert_eq!(
            merge(
                &mut known,
                &events(&["task-clock", "cycles:k", "faults", "cycles"])
            ),
            [2, 1, 3, 0]
        );
    }
}
