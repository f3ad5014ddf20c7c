//! The time that has been waited: a sample for each long wait, and sums of the short ones.

use crate::event::{Cause, Stop, Thread};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

/// With sums for this many bytes of samples, all are written early.
const MOST_SUM_BYTES: usize = 8 << 20;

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
}

/// The time that threads spent off their CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From their going to sleep until they ran again.
    pub blocked: Duration,
    /// While they could have gone on running.
    pub preempted: Duration,
    /// How many waits ended.
    pub waits: u64,
    /// How many others are left out, since records were lost while they lasted.
    pub dropped_waits: u64,
}

/// The most that a sample for this stop takes in a file.
pub(super) fn sample_len(stop: &Stop) -> usize {
    80 + stop.stack.as_deref().map_or(0, size_of_val)
}

#[derive(Default)]
pub(super) struct Ledger {
    threshold: u64,
    /// By the address of the stack, which the sum keeps alive.
    sums: BTreeMap<Thread, FxHashMap<(usize, Cause), Waited>>,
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

    /// Enters a `part` of a wait that has lasted since `began`.
    pub(super) fn enter(&mut self, thread: Thread, stop: &Stop, began: u64, part: Range<u64>) {
        let (nanoseconds @ 1.., time) = (part.end.saturating_sub(part.start), part.end) else {
            return;
        };
        *match stop.cause {
            Cause::Preempted => &mut self.totals.preempted,
            Cause::Blocked | Cause::Earlier => &mut self.totals.blocked,
        } += Duration::from_nanos(nanoseconds);
        let waited = |nanoseconds| Waited {
            thread,
            stop: stop.clone(),
            nanoseconds,
            time,
        };
        if time.saturating_sub(began) > self.threshold {
            return self.ready.push(waited(nanoseconds));
        }
        let stack = stop.stack.as_ref().map_or(0, |stack| stack.as_ptr().addr());
        let sum = self
            .sums
            .entry(thread)
            .or_default()
            .entry((stack, stop.cause));
        let sum = sum.or_insert_with(|| {
            self.sum_bytes += sample_len(stop);
            waited(0)
        });
        (sum.nanoseconds, sum.time) = (sum.nanoseconds + nanoseconds, time);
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
                self.sum_bytes -= sample_len(&sum.stop);
                sum.time = sum.time.max(now.saturating_sub(JUST_BEFORE));
                self.ready.push(sum);
            }
        }
    }
}
