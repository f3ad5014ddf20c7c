//! What a recording says of itself, beside its samples.

use perf_data::record::{Kind, Record};
use perf_data::{Comm, CpuTime, Event, Layouts, Lost, Spent};

/// What recorders call a command until its exec.
const HELD_COMMAND: &[u8] = b"perf-exec";

const MOST_LOSSES: usize = 10_000;

#[derive(Default)]
pub(super) struct Notes {
    pub(super) throttles: u64,
    /// The nanoseconds of all its tasks, if the kernel was left out.
    pub(super) in_user_space: u64,
    pub(super) in_kernel: u64,
    /// How many records tell how long a thread ran.
    pub(super) runs: u64,
    /// The times and the counts of the first losses.
    pub(super) losses: Vec<(u64, u64)>,
    pub(super) last_time: u64,
    has_held_command: bool,
    has_earlier_files: bool,
}

impl Notes {
    /// Whether it begins before its command did. A later file of a rotation may retell the launch.
    pub(super) fn has_launch(&self) -> bool {
        self.has_held_command && !self.has_earlier_files
    }

    pub(super) fn observe(&mut self, events: &[Event], layouts: &Layouts, record: Record<'_>) {
        self.throttles += u64::from(record.kind() == Kind::THROTTLE);
        // The recorder's own reports have no time.
        self.last_time = self.last_time.max(layouts.real_time(record).unwrap_or(0));
        let lost = Lost::parse(record)
            .filter(|_| record.kind() == Kind::LOST && self.losses.len() < MOST_LOSSES);
        self.losses
            .extend(lost.map(|lost| (self.last_time, lost.count)));
        self.has_held_command |= Comm::parse(record).is_some_and(|comm| comm.name == HELD_COMMAND);
        let time = cpu_time(events, layouts, record);
        let (sum, more) = match time.map(|time| (time.spent, time.nanoseconds)) {
            Some((Spent::ByThread { .. }, _)) => (&mut self.runs, 1),
            Some((Spent::InUserSpace, time)) => (&mut self.in_user_space, time),
            Some((Spent::InKernel, time)) => (&mut self.in_kernel, time),
            Some((Spent::InEarlierFiles, _)) => return self.has_earlier_files = true,
            None => return,
        };
        *sum = sum.saturating_add(more);
    }
}

pub(super) fn cpu_time(events: &[Event], layouts: &Layouts, record: Record<'_>) -> Option<CpuTime> {
    (record.kind() == Kind::READ).then_some(())?;
    CpuTime::parse(events.get(layouts.event_of(record)?)?, record)
}
