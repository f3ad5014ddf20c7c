//! The events' clock, which has to be read to know how long an open wait has lasted.

use crate::handover::context::Context;
use crate::handover::time::Moment;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct EventClock {
    id: ClockId,
    /// What our time namespace adds to it. The kernel's records have none of that.
    shift: i128,
}

impl EventClock {
    /// `None` for a clock that can be set, and so jump.
    pub(super) fn new(id: i32) -> Option<Self> {
        let (id, name) = match ClockId::try_from(id).ok()? {
            id @ (ClockId::Monotonic | ClockId::MonotonicRaw) => (id, "monotonic"),
            id @ ClockId::Boottime => (id, "boottime"),
            _ => return None,
        };
        let shift = perf_procfs::Procfs::current().clock_offset(name);
        Some(Self { id, shift })
    }

    pub(super) fn now(&self) -> u64 {
        let now = Duration::try_from(clock_gettime(self.id)).unwrap_or_default();
        (now.as_nanos() as i128 - self.shift) as u64
    }

    /// The time that the clock showed at a recent moment.
    pub(super) fn at(&self, moment: Moment, context: &Context) -> u64 {
        let readings = [(); 3].map(|()| (context.now(), self.now(), context.now()));
        // We may have been preempted in the middle of one.
        let closest = readings
            .into_iter()
            .min_by_key(|&(before, _, after)| after - before);
        let (_, time, after) = closest.unwrap_or_default();
        time.saturating_sub(after.saturating_sub(moment).as_nanos() as u64)
    }
}
