//! The names that wait for the output, and the mappings that workers need of them.

use crate::handover::chunk::Chunk;
use crate::handover::context::Context;
use crate::handover::item::{Names, Progress};
use crate::handover::requests::Requests;
use crate::handover::time::{Moment, Watermark};
use crate::stages::task_tracker::TaskTracker;
use crate::stages::worker::Maps;
use std::collections::VecDeque;

/// The names of all deliveries, in the order of their arrival. The first has the number 0.
pub(super) struct NameQueue {
    context: Context,
    waiting: VecDeque<Names>,
    /// How many have left.
    released: u64,
    /// Only if the workers need mappings.
    tasks: Option<TaskTracker>,
    /// How many of `waiting` are in `tasks`, and how far that is complete by them.
    tracked: usize,
    tracked_until: Watermark,
}

impl NameQueue {
    pub(super) fn new(context: Context, tasks: Option<TaskTracker>) -> Self {
        Self {
            context,
            waiting: VecDeque::new(),
            released: 0,
            tasks,
            tracked: 0,
            tracked_until: Watermark::default(),
        }
    }

    /// Returns their number.
    pub(super) fn push(&mut self, names: Names) -> u64 {
        self.waiting.push_back(names);
        self.released + self.waiting.len() as u64 - 1
    }

    pub(super) fn has_released(&self, number: u64) -> bool {
        number < self.released
    }

    pub(super) fn release(&mut self) -> Option<Names> {
        if self.tracked == 0 {
            self.track_next();
        }
        let names = self.waiting.pop_front()?;
        (self.released, self.tracked) = (self.released + 1, self.tracked - 1);
        Some(names)
    }

    /// Whether the mappings that samples up to `moment` need are known, or none are needed.
    pub(super) fn knows_maps_until(&mut self, moment: Moment) -> bool {
        if self.tasks.is_none() {
            return true;
        }
        while !self.tracked_until.has_reached(moment) && self.track_next() {}
        self.tracked_until.has_reached(moment)
    }

    fn track_next(&mut self) -> bool {
        let Some(names) = self.waiting.get(self.tracked) else {
            return false;
        };
        if let Some(tasks) = &mut self.tasks {
            tasks.observe(&self.context.layouts, &names.records, names.sealed);
        }
        (self.tracked, self.tracked_until) = (self.tracked + 1, names.until);
        true
    }

    /// Snapshots of the mappings of the chunk's processes, over the time of its samples.
    pub(super) fn maps_for(&mut self, chunk: &Chunk) -> Maps {
        let Some(tasks) = &mut self.tasks else {
            return Maps::default();
        };
        let span = chunk.tally.span();
        tasks.observe_samples(span.map(|(_, last)| last), chunk.sealed);
        if let Some((_, last)) = span {
            tasks.model.settle(last.saturating_add(1));
        }
        let since = span.map_or(u64::MAX, |(first, _)| first);
        let snapshot = |&pid: &u32| (pid, tasks.model.maps_of(pid, since));
        chunk.pids.iter().map(snapshot).collect()
    }

    /// Forgets what no later chunk can need. All before `progress` have their snapshots.
    pub(super) fn advance(&mut self, number: u64, progress: &Progress, requests: &mut Requests) {
        if self.tasks.is_none() {
            return;
        }
        while self.released + self.tracked as u64 <= number && self.track_next() {}
        if let Some(tasks) = &mut self.tasks {
            tasks.advance(
                progress.until,
                progress.scan.as_ref(),
                &self.context,
                requests,
            );
            if progress.ends_snapshot {
                tasks.tidy_soon();
            }
        }
    }
}
