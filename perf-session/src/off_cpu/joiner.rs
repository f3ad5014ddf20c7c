//! Joins each thread's leaving a CPU with its return, which may be in another CPU's ring.

use super::ledger::{Ledger, sample_len};
use super::runs::Runs;
use crate::switches::{Cause, Happening, Stack, Stop, Thread, What};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::mem::take;

/// Some 40 MiB. Beyond it they count as lost.
pub(super) const MOST_PENDING: usize = 1 << 20;

/// A thread is switched out for the last time after its EXIT record, and so is remembered a while.
const MOST_EXITED: usize = 1 << 15;

struct Wait {
    thread: Thread,
    stop: Stop,
    began: u64,
    /// What came before is in the ledger, or was not to be sampled.
    since: u64,
}

/// Which waits count.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// Otherwise the target is some CPUs or a cgroup, and only a sample says that a wait is in it.
    pub(super) has_all_switches: bool,
    pub(super) follows_new_threads: bool,
}

pub(super) struct Joiner {
    scope: Scope,
    pub(super) ledger: Ledger,
    pub(super) runs: Option<Runs>,
    /// In any order, until all before them are known to have come.
    pending: Vec<Happening>,
    /// All up to here has been dealt with.
    now: u64,
    is_sampling: bool,
    /// The end of the last gap in the records.
    blind_until: u64,
    /// No time before this is left to account for: it is in the ledger, unknown or not to be sampled.
    settled: u64,
    /// Some threads may be asleep without a wait, or without a stack.
    wants_look: bool,
    /// Those that have waited since the last look.
    seen: FxHashSet<Thread>,
    /// All three by thread.
    waits: FxHashMap<u32, Wait>,
    next_stacks: FxHashMap<u32, Stack>,
    exited: FxHashSet<u32>,
    exit_order: VecDeque<u32>,
}

impl Joiner {
    pub(super) fn new(scope: Scope, ledger: Ledger) -> Self {
        Self {
            scope,
            ledger,
            runs: None,
            pending: Vec::new(),
            now: 0,
            is_sampling: false,
            blind_until: 0,
            settled: 0,
            wants_look: false,
            seen: FxHashSet::default(),
            waits: FxHashMap::default(),
            next_stacks: FxHashMap::default(),
            exited: FxHashSet::default(),
            exit_order: VecDeque::new(),
        }
    }

    pub(super) fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn push(&mut self, happenings: impl IntoIterator<Item = Happening>) {
        self.pending.extend(happenings);
        if self.pending.len() > MOST_PENDING {
            // Some lane is far behind, so nothing is sure up to the newest of these.
            let newest = self
                .pending
                .iter()
                .fold(0, |newest, it| it.time.max(newest));
            self.begin_gap(newest);
            self.advance(newest);
        }
    }

    /// Deals with all up to `until`, before which nothing more will come.
    pub(super) fn advance(&mut self, until: u64) {
        if until <= self.now {
            return;
        }
        let mut pending = take(&mut self.pending);
        // Each ring's are in order already, and a stable sort merges such runs.
        pending.sort_by_key(|happening| happening.time);
        let due = pending.partition_point(|happening| happening.time <= until);
        pending
            .drain(..due)
            .for_each(|happening| self.follow(happening));
        (self.pending, self.now) = (pending, until);
    }

    fn follow(&mut self, Happening { time, thread, what }: Happening) {
        let time = time.max(self.now);
        self.follow_runs(thread, &what, time);
        match what {
            What::SeenRunning => {}
            What::Sampled(stack) => drop(self.next_stacks.insert(thread.tid, stack)),
            What::Left(mut stop) => {
                if stop.stack.is_none() {
                    stop.stack = self.next_stacks.remove(&thread.tid);
                }
                self.begin_wait(thread, stop, time);
            }
            What::Resumed => {
                if let Some(wait) = self.waits.remove(&thread.tid).filter(|_| self.is_sampling) {
                    self.ledger.totals.waits += 1;
                    self.ledger
                        .enter(wait.thread, &wait.stop, wait.began, wait.since..time);
                }
            }
            What::FoundAsleep { cpu } => self.resume_counting(thread, cpu, time),
            What::Located(stack) => {
                if let Some(Wait { stop, .. }) = self.waits.get_mut(&thread.tid)
                    && stop.cause == Cause::Earlier
                {
                    stop.stack.get_or_insert(stack);
                }
            }
            What::Born => {
                self.exited.remove(&thread.tid);
                if self.scope.follows_new_threads {
                    let stop = Stop {
                        cause: Cause::Preempted,
                        cpu: 0,
                        stack: None,
                    };
                    self.begin_wait(thread, stop, time);
                }
            }
            What::Exited => {
                self.drop_wait_without_an_end(thread.tid);
                self.ledger.close(thread..=thread, time);
                self.seen.remove(&thread);
                self.remember_exit(thread.tid);
            }
            What::Renamed => {
                // A thread that executes a program takes over the id of the first, which has exited.
                self.exited.remove(&thread.tid);
                self.ledger.close(thread..=thread, time);
            }
            What::Mapped => {
                let [first, last] = [0, u32::MAX].map(|tid| Thread { tid, ..thread });
                self.ledger.close(first..=last, time);
            }
            What::SamplingSwitched { on } => {
                self.enter_open_waits(time);
                self.is_sampling = on;
                self.wants_look |= !on;
            }
            What::Gap { until } => self.begin_gap(until),
        }
    }

    fn follow_runs(&mut self, thread: Thread, what: &What, time: u64) {
        let Some(runs) = &mut self.runs else {
            return;
        };
        let has_exited = self.exited.contains(&thread.tid);
        let is_visible = time > self.blind_until;
        let is_on_cpu = is_visible && !has_exited && !self.waits.contains_key(&thread.tid);
        // Had it come since then, there would be a record of that.
        if is_on_cpu && matches!(what, What::SeenRunning | What::Left(_)) {
            runs.assume(thread, self.settled);
        }
        match *what {
            What::Resumed if is_visible && !has_exited => runs.begin(thread, time),
            What::Left(_) => runs.end(thread, time),
            What::Exited => {
                runs.end(thread, time);
                runs.close(thread, time);
            }
            What::Renamed => {
                runs.close(thread, time);
                let is_first = thread.pid == thread.tid;
                // Another thread has executed a program, and goes on under this id.
                if is_first && has_exited {
                    runs.abandon(|other| other.pid == thread.pid);
                }
                // A launched command's records begin with its exec.
                if is_first && (is_on_cpu || is_visible && has_exited) {
                    runs.assume(thread, time);
                }
            }
            What::SamplingSwitched { on } => {
                runs.close_all(time);
                runs.is_counting = on;
            }
            What::Gap { .. } => runs.close_all(time),
            _ => {}
        }
    }

    fn begin_wait(&mut self, thread: Thread, mut stop: Stop, time: u64) {
        self.drop_wait_without_an_end(thread.tid);
        if self.exited.contains(&thread.tid) || stop.stack.is_none() && !self.scope.has_all_switches
        {
            return;
        }
        self.seen.insert(thread);
        if time <= self.blind_until {
            return self.count_dropped(1);
        }
        if !self.is_sampling && stop.cause == Cause::Blocked {
            stop.cause = Cause::Earlier;
        }
        let wait = Wait {
            thread,
            stop,
            began: time,
            since: time,
        };
        self.waits.insert(thread.tid, wait);
    }

    /// One from `/proc` is no loss: the look came just as the thread fell asleep.
    fn drop_wait_without_an_end(&mut self, tid: u32) {
        if self
            .waits
            .remove(&tid)
            .is_some_and(|wait| wait.stop.cause != Cause::Earlier)
        {
            self.count_dropped(1);
        }
    }

    /// A sleeper with no record since `settled` has slept all that time.
    fn resume_counting(&mut self, thread: Thread, cpu: u32, time: u64) {
        if self.exited.contains(&thread.tid) {
            return;
        }
        self.seen.insert(thread);
        if time > self.blind_until {
            let since = if self.is_sampling { self.settled } else { time };
            let stop = Stop {
                cause: Cause::Earlier,
                cpu,
                stack: None,
            };
            self.waits.entry(thread.tid).or_insert(Wait {
                thread,
                stop,
                began: since,
                since,
            });
        }
    }

    /// After a gap or a pause in sampling: the threads to look for in `/proc`.
    pub(super) fn take_look(&mut self) -> Option<FxHashSet<Thread>> {
        let is_due = self.is_sampling && self.now > self.blind_until && take(&mut self.wants_look);
        if !is_due {
            return None;
        }
        let mut threads = take(&mut self.seen);
        for wait in self.waits.values() {
            match wait.stop.cause == Cause::Earlier && wait.stop.stack.is_none() {
                true => threads.insert(wait.thread),
                false => threads.remove(&wait.thread),
            };
        }
        Some(threads)
    }

    /// In a gap, a thread may have run and stopped again any number of times.
    fn begin_gap(&mut self, until: u64) {
        self.blind_until = self.blind_until.max(until);
        (self.settled, self.wants_look) = (self.settled.max(until), true);
        self.count_dropped(self.waits.len());
        self.seen
            .extend(self.waits.drain().map(|(_, wait)| wait.thread));
        self.next_stacks.clear();
        if let Some(runs) = &mut self.runs {
            runs.abandon(|_| true);
        }
    }

    fn count_dropped(&mut self, waits: usize) {
        self.ledger.totals.dropped_waits += if self.is_sampling { waits as u64 } else { 0 };
    }

    fn remember_exit(&mut self, tid: u32) {
        self.next_stacks.remove(&tid);
        self.exited.insert(tid);
        self.exit_order.push_back(tid);
        if self.exit_order.len() > MOST_EXITED
            && let Some(oldest) = self.exit_order.pop_front()
        {
            self.exited.remove(&oldest);
        }
    }

    fn enter_open_waits(&mut self, time: u64) {
        self.settled = self.settled.max(time);
        for wait in self.waits.values_mut() {
            let since = std::mem::replace(&mut wait.since, time);
            if self.is_sampling {
                self.ledger
                    .enter(wait.thread, &wait.stop, wait.began, since..time);
            }
        }
    }

    pub(super) fn close_sums(&mut self) {
        self.ledger.close_all(self.now);
        if let Some(runs) = &mut self.runs {
            runs.close_all(self.now);
        }
    }

    /// Makes samples of all time that has been waited so far.
    pub(super) fn cut(&mut self) {
        self.enter_open_waits(self.now);
        self.close_sums();
    }

    /// The most that the samples of a [`cut`](Self::cut) would take now.
    pub(super) fn cut_len(&self) -> usize {
        self.ledger.sum_bytes
            + self.runs.as_ref().map_or(0, Runs::closing_len)
            + self
                .waits
                .values()
                .map(|wait| sample_len(&wait.stop))
                .sum::<usize>()
    }
}

#[cfg(test)]
mod tests;
