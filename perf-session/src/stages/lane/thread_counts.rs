//! Turns the totals of `:S`, which the kernel keeps for each thread, into one total for each id.
//!
//! An id writes to only one ring, so one lane sees all of its samples, in order.

use crate::durations::SWEEP_PERIOD;
use perf_data::record::{Kind, Record};
use perf_data::{Attr, Layouts, SampleFields};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use std::time::Instant;

pub(super) struct ThreadCounts {
    /// By event, its attr if its totals are to be summed.
    attrs: Vec<Option<Attr>>,
    /// By id.
    sums: FxHashMap<u64, u64>,
    /// By id and thread.
    latest: FxHashMap<(u64, u32), Latest>,
    swept: Instant,
}

#[derive(Default)]
struct Latest {
    total: u64,
    was_gone: bool,
}

impl ThreadCounts {
    /// `None` if there is nothing to sum.
    pub(super) fn new(attrs: &[Option<Attr>]) -> Option<Self> {
        attrs.iter().any(Option::is_some).then(|| Self {
            attrs: attrs.to_vec(),
            sums: FxHashMap::default(),
            latest: FxHashMap::default(),
            swept: Instant::now(),
        })
    }

    /// Changes the whole records in `bytes`, each of which must come only once.
    pub(super) fn apply(&mut self, layouts: &Layouts, mut bytes: &mut [u8]) {
        while let Some(record) = Record::first(bytes) {
            let sample = Some(record).filter(|record| record.kind() == Kind::SAMPLE);
            let summed = sample
                .and_then(|it| (*self.attrs.get(layouts.event_of(it)?)?).zip(layouts.thread(it)));
            let (own, rest) = bytes.split_at_mut(record.bytes().len());
            if let Some((attr, (_, tid))) = summed {
                SampleFields::replace_totals(&attr, own, |id, total| self.sum(id, tid, total));
            }
            bytes = rest;
        }
        if self.swept.elapsed() >= SWEEP_PERIOD {
            self.sweep();
        }
    }

    fn sum(&mut self, id: u64, tid: u32, total: u64) -> u64 {
        let was_gone = false;
        let before = self.latest.insert((id, tid), Latest { total, was_gone });
        // A smaller total is that of a new thread with an old number.
        let growth = total.checked_sub(before.unwrap_or_default().total);
        let sum = self.sums.entry(id).or_default();
        *sum = sum.wrapping_add(growth.unwrap_or(total));
        *sum
    }

    fn sweep(&mut self) {
        self.latest.retain(|&(_, tid), latest| {
            let is_gone = has_exited(tid);
            let was_gone = std::mem::replace(&mut latest.was_gone, is_gone);
            !(was_gone && is_gone)
        });
        self.swept = Instant::now();
    }
}

fn has_exited(tid: u32) -> bool {
    let thread = i32::try_from(tid).ok().and_then(Pid::from_raw);
    thread.is_none_or(|thread| test_kill_process(thread) == Err(Errno::SRCH))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts() -> ThreadCounts {
        ThreadCounts::new(&[Some(Attr::new(Attr::TYPE_SOFTWARE, 0))]).unwrap()
    }

    #[test]
    fn each_id_grows_by_what_its_threads_count() {
        let mut counts = counts();
        let samples = [(1, 7, 100), (1, 8, 5), (2, 7, 3), (1, 7, 110), (1, 7, 4)];
        let sums = samples.map(|(id, tid, total)| counts.sum(id, tid, total));
        assert_eq!(sums, [100, 105, 3, 115, 119]);
    }

    #[test]
    fn a_thread_is_forgotten_only_at_the_second_look_after_its_exit() {
        let (mut counts, living) = (counts(), rustix::thread::gettid().as_raw_pid() as u32);
        for tid in [living, i32::MAX as u32] {
            counts.sum(1, tid, 10);
        }
        for remembered in [2, 1, 1] {
            counts.sweep();
            assert_eq!(counts.latest.len(), remembered);
        }
        assert_eq!(counts.sum(1, living, 11), 21);
    }
}
