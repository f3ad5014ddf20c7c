//! The time that has been waited: a sample for each long wait, and sums of the short ones.

use crate::event::{Cause, Stop, Thread, Waker};
use crate::stored::Timing;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

/// With sums for this many bytes of samples, all are written early.
const MOST_SUM_BYTES: usize = 8 << 20;

/// A short wait can have a sample of its own once in so many nanoseconds, and so many at once.
const SINGLES: (u64, u64) = (2_000_000, 1000);

/// How long before a change of names the sums are stamped that still need the old ones.
pub(super) const JUST_BEFORE: u64 = 1000;

/// One long wait, or the sum of short ones at one stack: a sample of `offcpu-time`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waited {
    /// Who waited.
    pub thread: Thread,
    /// Where, and why.
    pub stop: Stop,
    /// For how long.
    pub nanoseconds: u64,
    /// When it ended, or the sum was closed.
    pub time: u64,
    /// When it was waited.
    pub timing: Timing,
    /// Who ended it, if that is known.
    pub waker: Option<Arc<Waker>>,
}

/// The time that threads spent off their CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From their going to sleep until they ran again, or were seen to be woken.
    pub blocked: Duration,
    /// While they could have run.
    pub preempted: Duration,
    /// How many waits ended.
    pub waits: u64,
    /// How many others are left out, since records were lost while they lasted.
    pub dropped_waits: u64,
}

/// The most that a sample for this stop takes in a file.
pub(super) fn sample_len(stop: &Stop) -> usize {
    88 + stop.stack.as_deref().map_or(0, size_of_val)
}

fn samples_len(waited: &Waited) -> usize {
    sample_len(&waited.stop)
        + waited
            .waker
            .as_ref()
            .map_or(0, |it| 88 + size_of_val(&*it.stack))
}

/// A wait that has not ended.
pub(super) struct Wait {
    pub(super) thread: Thread,
    pub(super) stop: Stop,
    pub(super) began: u64,
    /// What came before is in the ledger, or was not to be sampled.
    pub(super) since: u64,
}

/// How a part of a wait ends.
pub(super) enum Ending {
    NotYet,
    By(Option<Arc<Waker>>),
}

/// The addresses of the two stacks, which the sum keeps alive, with the cause and the waker.
type SumKey = ([usize; 2], Cause, Option<Thread>);

#[derive(Default)]
pub(super) struct Ledger {
    threshold: u64,
    /// If short waits may have samples of their own: up to when those so far have used that up.
    pub(super) singles_until: Option<u64>,
    sums: BTreeMap<Thread, FxHashMap<SumKey, Waited>>,
    pub(super) sum_bytes: usize,
    pub(super) ready: Vec<Waited>,
    pub(super) totals: Totals,
}

impl Ledger {
    pub(super) fn new(threshold: Duration) -> Self {
        Self {
            threshold: threshold.as_nanos().try_into().unwrap_or(u64::MAX),
            ..Self::default()
        }
    }

    pub(super) fn is_long(&self, wait: &Wait, now: u64) -> bool {
        now.saturating_sub(wait.began) > self.threshold
    }

    fn affords_single(&mut self, now: u64) -> bool {
        let (each, at_once) = SINGLES;
        let until = self
            .singles_until
            .as_mut()
            .filter(|until| **until <= now.saturating_add(each * at_once));
        until
            .map(|until| *until = now.max(*until).saturating_add(each))
            .is_some()
    }

    /// Enters what is new of a wait, up to `time`.
    pub(super) fn enter(&mut self, wait: &Wait, time: u64, ending: Ending) {
        let Wait {
            thread,
            ref stop,
            began,
            since,
        } = *wait;
        let nanoseconds @ 1.. = time.saturating_sub(since) else {
            return;
        };
        *match stop.cause {
            Cause::Preempted | Cause::Runnable => &mut self.totals.preempted,
            Cause::Blocked | Cause::Earlier => &mut self.totals.blocked,
        } += Duration::from_nanos(nanoseconds);
        let (goes_on, waker) = match ending {
            Ending::NotYet => (true, None),
            Ending::By(waker) => (false, waker),
        };
        let timing = Timing {
            span: since..time,
            goes_on,
            is_continued: since > began,
        };
        let waited = |nanoseconds, timing| Waited {
            thread,
            stop: stop.clone(),
            nanoseconds,
            time,
            timing,
            waker: waker.clone(),
        };
        if self.is_long(wait, time) || self.affords_single(time) {
            return self.ready.push(waited(nanoseconds, timing));
        }
        let stacks = [stop.stack.as_ref(), waker.as_ref().map(|it| &it.stack)];
        let key = (
            stacks.map(|it| it.map_or(0, |stack| stack.as_ptr().addr())),
            stop.cause,
            waker.as_ref().map(|it| it.thread),
        );
        let sum = self
            .sums
            .entry(thread)
            .or_default()
            .entry(key)
            .or_insert_with(|| {
                let sum = waited(
                    0,
                    Timing {
                        span: since..time,
                        ..Timing::default()
                    },
                );
                self.sum_bytes += samples_len(&sum);
                sum
            });
        (sum.nanoseconds, sum.time, sum.timing.span.end) =
            (sum.nanoseconds + nanoseconds, time, time);
        if self.sum_bytes > MOST_SUM_BYTES {
            self.close_all(time);
        }
    }

    pub(super) fn close_all(&mut self, now: u64) {
        self.close(Thread::default()..=Thread::from((u32::MAX, u32::MAX)), now);
    }

    /// Makes samples of these threads' sums. A reader may be past the time of the waits themselves.
    pub(super) fn close(&mut self, threads: RangeInclusive<Thread>, now: u64) {
        for (_, sums) in self.sums.extract_if(threads, |_, _| true) {
            for mut sum in sums.into_values() {
                self.sum_bytes -= samples_len(&sum);
                sum.time = sum.time.max(now.saturating_sub(JUST_BEFORE));
                self.ready.push(sum);
            }
        }
    }
}
