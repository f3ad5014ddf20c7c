//! The time on a CPU: from clocks, and from context switches where those do not tell all of it.
//!
//! The number of samples tells nothing, since a thread that naps gets more than its rate.

use crate::event::{ALL_LEVELS, Event, USER_SPACE};
use crate::reason::Reason;
use crate::stacks::{Key, Place, Stacks, Sum, Thread};
use rustc_hash::FxHashMap;

/// Nanoseconds between each thread's waits.
pub(crate) type Ran = FxHashMap<Thread, u64>;

/// Which events make up the running time.
#[derive(Debug, Default)]
pub(crate) struct Running {
    /// Their weights add up to it.
    pub(crate) times: Vec<u32>,
    /// The events by whose weights one of `times` was shared out among the stacks.
    pub(crate) guides: Vec<u32>,
    /// Whether it covers both user space and the kernel.
    pub(crate) is_whole: bool,
}

impl Running {
    pub(crate) fn from_clocks(events: &[Event]) -> Self {
        // `cpu-clock:u` and `cpu-clock:k` add up, while two clocks for the same time would count it twice.
        let mut clocks: Vec<_> = (0..)
            .zip(events)
            .filter(|(_, event)| event.is_time && !event.is_wait)
            .collect();
        clocks.sort_by_key(|(_, event)| event.levels.count_zeros());
        let mut covered = 0;
        clocks.retain(|(_, event)| {
            let is_new = covered & event.levels == 0;
            covered |= if is_new { event.levels } else { 0 };
            is_new
        });
        Self {
            times: clocks.into_iter().map(|(number, _)| number).collect(),
            guides: Vec::new(),
            is_whole: covered == ALL_LEVELS,
        }
    }

    /// Adds an event for what the clocks lack of `ran`. What has no stack gets a `frame` of its own.
    pub(crate) fn complete(
        &mut self,
        ran: Ran,
        events: &mut Vec<Event>,
        mut stacks: Stacks,
        frame: impl FnOnce(&str) -> Place,
    ) -> Stacks {
        if self.is_whole {
            return stacks;
        }
        if self.times.is_empty() {
            self.guides = whole_cycles(events);
        }
        let is_kernel =
            matches!(self.times[..], [clock] if events[clock as usize].levels == USER_SPACE);
        let place = frame(if is_kernel {
            "[in the kernel]"
        } else {
            "[running]"
        });
        let event = events.len() as u32;
        events.push(Event::of_switches());

        let (timed, guiding) = (
            by_thread(&stacks, &self.times),
            by_thread(&stacks, &self.guides),
        );
        let (mut stackless, mut leaf) = (Vec::new(), None);
        for (&thread, &time) in ran
            .iter()
            .filter(|(thread, _)| !guiding.contains_key(thread))
        {
            if let rest @ 1.. = time.saturating_sub(timed.get(&thread).copied().unwrap_or(0)) {
                let leaf = *leaf.get_or_insert_with(|| stacks.lone(place));
                stackless.push((
                    Key {
                        leaf,
                        event,
                        thread,
                        is_idle: false,
                        reason: Reason::None,
                    },
                    Sum {
                        samples: 0,
                        weight: rest,
                    },
                ));
            }
        }
        let share = |&(key, sum): &(Key, Sum)| {
            self.guides.contains(&key.event).then_some(())?;
            let (time, all) = (*ran.get(&key.thread)?, *guiding.get(&key.thread)?);
            let weight = (u128::from(time) * u128::from(sum.weight) / u128::from(all)) as u64;
            Some((Key { event, ..key }, Sum { samples: 0, weight }))
        };
        let shares = Vec::from_iter(stacks.sums.iter().filter_map(share));
        stacks.sums.extend(shares.into_iter().chain(stackless));
        self.times.push(event);
        self.is_whole = true;
        stacks
    }
}

/// Cycles of one level alone would be given the other's time too.
fn whole_cycles(events: &[Event]) -> Vec<u32> {
    let cycles = (0..)
        .zip(events)
        .filter(|(_, event)| event.is_like("cycles") && event.levels == ALL_LEVELS);
    let Some((first, leader)) = cycles.clone().next() else {
        return Vec::new();
    };
    cycles
        .filter(|&(number, event)| number == first || event.is_twin_of(leader))
        .map(|(number, _)| number)
        .collect()
}

/// The weight of these events, for each thread that has any.
fn by_thread(stacks: &Stacks, events: &[u32]) -> FxHashMap<Thread, u64> {
    let mut weights = FxHashMap::<_, u64>::default();
    for (key, sum) in &stacks.sums {
        if sum.weight > 0 && events.contains(&key.event) {
            let weight = weights.entry(key.thread).or_default();
            *weight = weight.saturating_add(sum.weight);
        }
    }
    weights
}
