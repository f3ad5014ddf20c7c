//! Joins each thread's leaving a CPU with its return, which may be in another CPU's ring.

use super::ledger::{Ending, Ledger, Totals, Wait, Waited, sample_len};
use super::namespace::NamespaceIds;
use super::runs::Runs;
use crate::event::{Cause, Change, Stack, Stop, Thread, ThreadEvent, Waker};
use perf_data::CpuTime;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

/// How many events may wait for their turn: some 40 MiB. Beyond it they count as lost.
pub const MOST_PENDING: usize = 1 << 20;

/// A thread is switched out for the last time after its EXIT record, and so is remembered a while.
const MOST_EXITED: usize = 1 << 15;

/// Sums are closed this often, so that they say when they were waited. Where they are many, each
/// makes the next slice longer by the second number.
const SLICE: (u64, u64) = (10_000_000, 100_000);

/// An open wait is written once it has lasted this long, and again when the second has passed.
const LONG_OPEN: (u64, u64) = (500_000_000, 100_000_000);
/// So many at a time, those first that have waited longest for it.
const MOST_LONG_OPEN: usize = 1024;

/// Which waits count.
#[derive(Clone, Copy)]
pub struct Coverage {
    /// Otherwise the target is some CPUs or a cgroup, and only a sample says that a wait is in it.
    pub has_all_switches: bool,
    /// Whether a new thread's switches are recorded too.
    pub follows_new_threads: bool,
}

impl Coverage {
    /// That of a recording of tasks, with all that they start.
    pub const WHOLE_TASKS: Self = Self {
        has_all_switches: true,
        follows_new_threads: true,
    };
}

/// Turns what happens to threads into waits.
pub struct WaitTracker {
    scope: Coverage,
    ledger: Ledger,
    runs: Option<Runs>,
    /// In any order, until all before them are known to have come.
    pending: Vec<ThreadEvent>,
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
    /// While a look is under way, those that have run since it was asked for: it may be out of date for them.
    woken: Option<FxHashSet<u32>>,
    /// All three by thread.
    waits: FxHashMap<u32, Wait>,
    next_stacks: FxHashMap<u32, Stack>,
    exited: FxHashSet<u32>,
    namespace: Option<NamespaceIds>,
    /// When the sums are closed next, if they are by slices.
    slice_end: Option<u64>,
    exit_order: VecDeque<u32>,
}

impl WaitTracker {
    /// A wait of over `threshold` is given out singly, and shorter ones are summed by thread and stack.
    pub fn new(scope: Coverage, threshold: Duration) -> Self {
        Self {
            scope,
            ledger: Ledger::new(threshold),
            runs: None,
            pending: Vec::new(),
            now: 0,
            is_sampling: false,
            blind_until: 0,
            settled: 0,
            wants_look: false,
            seen: FxHashSet::default(),
            woken: None,
            waits: FxHashMap::default(),
            next_stacks: FxHashMap::default(),
            exited: FxHashSet::default(),
            namespace: None,
            slice_end: None,
            exit_order: VecDeque::new(),
        }
    }

    /// Has it sum the time between waits too.
    pub fn time_runs(&mut self) {
        self.runs.get_or_insert_default();
    }

    /// Has it give out short waits singly too while they are few, and otherwise sum them over short slices of time.
    pub fn time_short_waits(&mut self) {
        (self.ledger.singles_until, self.slice_end) = (Some(0), Some(0));
    }

    /// Says that wake-ups name threads only as [`Change::KnownAs`] does.
    pub fn is_in_pid_namespace(&mut self) {
        self.namespace.get_or_insert_default();
    }

    /// The waits that are ready.
    pub fn take_waits(&mut self) -> Vec<Waited> {
        take(&mut self.ledger.ready)
    }

    /// The sums of running time that are ready, each with the time for its record.
    pub fn take_runs(&mut self) -> Vec<(CpuTime, u64)> {
        self.runs
            .as_mut()
            .map(|runs| take(&mut runs.ready))
            .unwrap_or_default()
    }

    /// So far.
    pub fn totals(&self) -> Totals {
        self.ledger.totals
    }

    /// How many events wait for their turn.
    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    /// Takes events in any order.
    pub fn push(&mut self, events: impl IntoIterator<Item = ThreadEvent>) {
        self.pending.extend(events);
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
    pub fn advance(&mut self, until: u64) {
        if until <= self.now {
            return;
        }
        let mut pending = take(&mut self.pending);
        // Each ring's are in order already, and a stable sort merges such runs.
        pending.sort_by_key(|event| event.time);
        let due = pending.partition_point(|event| event.time <= until);
        pending.drain(..due).for_each(|event| self.follow(event));
        self.end_slice_before(until);
        (self.pending, self.now) = (pending, until);
    }

    fn end_slice_before(&mut self, time: u64) {
        let Some(end) = self.slice_end.filter(|&end| end <= time) else {
            return;
        };
        let (before, (shortest, for_each)) = (self.ledger.ready.len(), SLICE);
        self.ledger.close_all(end.max(self.now));
        if let Some(runs) = &mut self.runs {
            runs.close_interrupted(end.max(self.now));
        }
        let closed = (self.ledger.ready.len() - before) as u64;
        self.slice_end = Some(time.saturating_add(shortest.max(closed * for_each)));
    }

    /// From now on the thread waits only for a CPU. A wake-up that comes before its thread has left the CPU is passed over.
    fn wake(&mut self, outer_id: u32, waker: Arc<Waker>, time: u64) -> Option<()> {
        let tid = self
            .namespace
            .as_ref()
            .map_or(Some(outer_id), |ids| ids.inner(outer_id))?;
        let wait = self
            .waits
            .get_mut(&tid)
            .filter(|it| matches!(it.stop.cause, Cause::Blocked | Cause::Earlier))?;
        if self.is_sampling {
            self.ledger.enter(wait, time, Ending::By(Some(waker)));
        }
        (wait.stop.cause, wait.began, wait.since) = (Cause::Runnable, time, time);
        Some(())
    }

    fn follow(
        &mut self,
        ThreadEvent {
            time,
            thread,
            change,
        }: ThreadEvent,
    ) {
        // A look takes its time, and what it saw before a gap says nothing of the time after.
        if matches!(change, Change::FoundAsleep { .. }) && time <= self.blind_until {
            self.seen.insert(thread);
            return;
        }
        let time = time.max(self.now);
        self.end_slice_before(time);
        self.follow_runs(thread, &change, time);
        match change {
            Change::KnownAs(outer_id) => {
                if let Some(ids) = &mut self.namespace
                    && !self.exited.contains(&thread.tid)
                {
                    ids.learn(thread.tid, outer_id);
                }
            }
            Change::Woken(waker) => drop(self.wake(thread.tid, waker, time)),
            Change::SeenRunning => {}
            Change::Sampled(stack) => drop(self.next_stacks.insert(thread.tid, stack)),
            Change::Left(mut stop) => {
                if stop.stack.is_none() {
                    stop.stack = self.next_stacks.remove(&thread.tid);
                }
                self.begin_wait(thread, stop, time);
            }
            Change::Resumed => {
                if let Some(woken) = &mut self.woken {
                    woken.insert(thread.tid);
                }
                if let Some(wait) = self.waits.remove(&thread.tid).filter(|_| self.is_sampling) {
                    self.ledger.totals.waits += 1;
                    self.ledger.enter(&wait, time, Ending::By(None));
                }
            }
            Change::FoundAsleep { cpu } => self.resume_counting(thread, cpu, time),
            Change::Located(stack) => {
                if let Some(Wait { stop, .. }) = self.waits.get_mut(&thread.tid)
                    && stop.cause == Cause::Earlier
                {
                    stop.stack.get_or_insert(stack);
                }
            }
            Change::LookEnded => self.woken = None,
            Change::Born => {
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
            Change::Exited => {
                self.drop_wait_without_an_end(thread.tid);
                self.ledger.close(thread..=thread, time);
                self.seen.remove(&thread);
                self.remember_exit(thread.tid);
            }
            Change::Renamed => self.ledger.close(thread..=thread, time),
            Change::Executed => {
                // Whichever thread it was takes over the id of the first, and its own has no EXIT.
                self.exited.remove(&thread.tid);
                self.ledger.close(thread.siblings(), time);
            }
            Change::Mapped => self.ledger.close(thread.siblings(), time),
            Change::SamplingSwitched { on } => {
                self.enter_open_waits(time);
                // What follows a pause does not continue the last sample, which may be of another wait.
                if on && !self.is_sampling {
                    self.waits.values_mut().for_each(|wait| wait.began = time);
                }
                self.is_sampling = on;
                self.wants_look |= !on;
            }
            Change::Gap { until } => self.begin_gap(until),
        }
    }

    fn follow_runs(&mut self, thread: Thread, change: &Change, time: u64) {
        let Some(runs) = &mut self.runs else {
            return;
        };
        let has_exited = self.exited.contains(&thread.tid);
        let is_visible = time > self.blind_until;
        let is_on_cpu = is_visible && !has_exited && !self.waits.contains_key(&thread.tid);
        // Had it come since then, there would be a record of that.
        if is_on_cpu && matches!(change, Change::SeenRunning | Change::Left(_)) {
            runs.assume(thread, self.settled);
        }
        match *change {
            Change::Resumed if is_visible && !has_exited => runs.begin(thread, time),
            Change::Left(_) => runs.end(thread, time),
            Change::Exited => {
                runs.end(thread, time);
                runs.close(thread, time);
            }
            Change::Renamed => runs.close(thread, time),
            Change::Executed => {
                runs.close(thread, time);
                // Another thread has executed the program, and goes on under this id.
                if has_exited {
                    runs.close_those(|other| other.pid == thread.pid, time);
                    runs.abandon(|other| other.pid == thread.pid);
                }
                // A launched command's records begin with its exec.
                if is_on_cpu || is_visible && has_exited {
                    runs.assume(thread, time);
                }
            }
            Change::SamplingSwitched { on } => {
                runs.close_all(time);
                runs.is_counting = on;
            }
            Change::Gap { .. } => runs.close_all(time),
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
        if !self
            .woken
            .as_ref()
            .is_some_and(|it| it.contains(&thread.tid))
        {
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

    /// After a gap or a pause in sampling: the threads to look for in `/proc`. There is no other look
    /// until this one has [ended](Change::LookEnded).
    pub fn take_look(&mut self) -> Option<FxHashSet<Thread>> {
        let is_due = self.is_sampling
            && self.now > self.blind_until
            && self.woken.is_none()
            && take(&mut self.wants_look);
        if !is_due {
            return None;
        }
        self.woken = Some(FxHashSet::default());
        let mut threads = take(&mut self.seen);
        for wait in self.waits.values() {
            // The next gap may hide the start of its next wait.
            self.seen.insert(wait.thread);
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
        // Its id outside can go to a thread that is not ours.
        if let Some(ids) = &mut self.namespace {
            ids.forget(tid);
        }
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
            if self.is_sampling {
                self.ledger.enter(wait, time, Ending::NotYet);
            }
            wait.since = time;
        }
    }

    /// Makes samples of the long waits that are open, so that a recording which is killed shows where threads hang.
    pub fn enter_long_waits(&mut self) {
        let (now, (at_first, again)) = (self.now, LONG_OPEN);
        let is_due = |wait: &&mut Wait| {
            self.is_sampling
                && self.ledger.is_long(wait, now)
                && wait.began.saturating_add(at_first) <= now
                && wait.since.saturating_add(again) <= now
        };
        let mut due = Vec::from_iter(self.waits.values_mut().filter(is_due));
        due.sort_unstable_by_key(|wait| wait.since);
        for wait in due.into_iter().take(MOST_LONG_OPEN) {
            self.ledger.enter(wait, now, Ending::NotYet);
            wait.since = now;
        }
    }

    /// Makes the sums of short waits ready.
    pub fn close_sums(&mut self) {
        self.ledger.close_all(self.now);
        if let Some(runs) = &mut self.runs {
            runs.close_all(self.now);
        }
    }

    /// Makes samples of all time that has been waited so far.
    pub fn cut(&mut self) {
        self.enter_open_waits(self.now);
        self.close_sums();
    }

    /// The most that the samples of a [`cut`](Self::cut) would take now.
    pub fn cut_len(&self) -> usize {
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
