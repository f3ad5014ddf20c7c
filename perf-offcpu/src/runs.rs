//! The time between a thread's waits, for recordings in which no clock tells all of it.

use super::ledger::JUST_BEFORE;
use crate::event::Thread;
use perf_data::{CpuTime, Spent};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// The most that a sum takes in a file.
const RECORD_LEN: usize = 128;

#[derive(Default)]
pub(super) struct Runs {
    /// Otherwise time passes without being summed.
    pub(super) is_counting: bool,
    /// Since when each thread that is on a CPU has not been accounted for.
    open: FxHashMap<Thread, u64>,
    sums: FxHashMap<Thread, CpuTime>,
    /// Each with the time for its record.
    pub(super) ready: Vec<(CpuTime, u64)>,
}

impl Runs {
    pub(super) fn begin(&mut self, thread: Thread, time: u64) {
        self.open.insert(thread, time);
    }

    /// For a thread that is on a CPU, though it may not have been seen to get there.
    pub(super) fn assume(&mut self, thread: Thread, since: u64) {
        self.open.entry(thread).or_insert(since);
    }

    pub(super) fn end(&mut self, thread: Thread, time: u64) {
        self.enter(thread, time);
        self.open.remove(&thread);
    }

    /// Gives up on the open runs of these threads, whose ends will not be seen.
    pub(super) fn abandon(&mut self, is_lost: impl Fn(Thread) -> bool) {
        self.open.retain(|&thread, _| !is_lost(thread));
    }

    fn enter(&mut self, thread @ Thread { pid, tid }: Thread, time: u64) {
        let Some(open) = self.open.get_mut(&thread).filter(|since| **since < time) else {
            return;
        };
        let since = std::mem::replace(open, time);
        if self.is_counting {
            let sum = self.sums.entry(thread).or_insert(CpuTime {
                spent: Spent::ByThread { pid, tid },
                nanoseconds: 0,
                since,
            });
            sum.nanoseconds += time - since;
        }
    }

    /// Makes a record of the thread's time so far, while it still has its name.
    pub(super) fn close(&mut self, thread: Thread, now: u64) {
        self.enter(thread, now);
        if let Entry::Occupied(sum) = self.sums.entry(thread) {
            self.ready
                .push((sum.remove(), now.saturating_sub(JUST_BEFORE)));
        }
    }

    pub(super) fn close_all(&mut self, now: u64) {
        self.close_those(|_| true, now);
    }

    /// Closes the sums of the threads that have waited. The others' runs are unbroken, and so say when they were.
    pub(super) fn close_interrupted(&mut self, now: u64) {
        for thread in Vec::from_iter(self.sums.keys().copied()) {
            self.close(thread, now);
        }
    }

    pub(super) fn close_those(&mut self, is_due: impl Fn(&Thread) -> bool, now: u64) {
        let known = self.open.keys().chain(self.sums.keys()).copied();
        for thread in Vec::from_iter(known.filter(is_due)) {
            self.close(thread, now);
        }
    }

    /// The most that the records of [`close_all`](Self::close_all) would take now.
    pub(super) fn closing_len(&self) -> usize {
        RECORD_LEN * (self.open.len() + self.sums.len())
    }
}
