//! Whether the disk keeps up with direct writes.
//!
//! A direct write waits for the disk, so a backlog piles up in the caller's memory, which is capped
//! and which the kernel cannot reclaim. The page cache is the better place for it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A thread is behind once it has waited for the disk this long with hardly a break.
const MOST_LAG: Duration = Duration::from_millis(200);
/// A break makes up for so many times its length, so a disk may be busy for most of the time.
const WORTH_OF_A_BREAK: u32 = 8;
/// Below this many bytes a second, direct writes save no CPU time that matters, and make the end slow.
const SLOWEST_RATE: f64 = 40e6;
/// The disk's rate is the median of so many writes, so that one slow or quick one does not count.
const JUDGED: (usize, usize) = (3, 7);
const SHORTEST_SPILL: Duration = Duration::from_secs(1);

thread_local! {
    /// For each thread, since one that serves many files is behind with all of them.
    pub(super) static PACE: RefCell<Pace> = RefCell::default();
}

#[derive(Default)]
pub(super) struct Pace {
    lag: Duration,
    last_write_ended: Option<Instant>,
    /// Of the latest direct writes, in bytes a second.
    rates: VecDeque<f64>,
    spill: Option<Spill>,
}

struct Spill {
    began: Instant,
    rate: f64,
    bytes: u64,
}

impl Pace {
    /// Whether the next `len` bytes should go to the page cache. That lasts until the disk has had
    /// the time to take all that went there: a direct write before then could queue behind it.
    pub(super) fn spills(&mut self, len: usize, now: Instant) -> bool {
        let Some(spill) = &mut self.spill else {
            return false;
        };
        let elapsed = now - spill.began;
        let caught_up = spill.rate * elapsed.as_secs_f64() > spill.bytes as f64;
        let is_judged = self.rates.len() >= JUDGED.0;
        if (spill.rate >= SLOWEST_RATE || !is_judged) && elapsed > SHORTEST_SPILL && caught_up {
            // A slow start may have been one stall, which the next writes will tell.
            let rates = self.rates.drain(..).filter(|_| !is_judged).collect();
            *self = Self {
                rates,
                ..Self::default()
            };
            return false;
        }
        spill.bytes += len as u64;
        true
    }

    /// Notes that `len` direct bytes kept the caller from `began` to `ended`.
    pub(super) fn wrote(&mut self, len: usize, began: Instant, ended: Instant) {
        let idle = began - self.last_write_ended.replace(ended).unwrap_or(began);
        self.lag = self.lag.saturating_sub(idle * WORTH_OF_A_BREAK) + (ended - began);
        if self.rates.len() == JUDGED.1 {
            self.rates.pop_front();
        }
        self.rates
            .push_back(len as f64 / (ended - began).as_secs_f64().max(1e-9));
        let mut rates = Vec::from(self.rates.clone());
        rates.sort_by(f64::total_cmp);
        let rate = rates[rates.len() / 2];
        if self.lag > MOST_LAG || (rates.len() >= JUDGED.0 && rate < SLOWEST_RATE) {
            self.spill = Some(Spill {
                began: ended,
                rate,
                bytes: 0,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers a megabyte every `period_ms`, and returns which of 1,000 were written directly.
    fn direct_writes(period_ms: u64, write_ms: impl Fn(u64) -> u64) -> Vec<u64> {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut now = start;
        let is_direct = |&batch: &u64| {
            now = now.max(start + Duration::from_millis(batch * period_ms));
            if pace.spills(1_000_000, now) {
                return false;
            }
            let ended = now + Duration::from_millis(write_ms(batch));
            pace.wrote(1_000_000, std::mem::replace(&mut now, ended), ended);
            true
        };
        (0..1000).filter(is_direct).collect()
    }

    #[test]
    fn a_disk_that_keeps_up_gets_every_write_despite_a_short_stall() {
        let write_ms = |batch| if batch % 100 == 0 { 60 } else { 3 };
        assert_eq!(direct_writes(5, write_ms).len(), 1000);
    }

    #[test]
    fn a_disk_that_falls_behind_gets_no_more() {
        assert_eq!(direct_writes(5, |_| 10), Vec::from_iter(0..21));
    }

    #[test]
    fn a_slow_disk_gets_no_more_however_little_is_written() {
        let write_ms = |batch| if batch == 0 { 1 } else { 70 };
        assert_eq!(direct_writes(500, write_ms), [0, 1, 2]);
    }

    #[test]
    fn one_write_that_outlasts_the_lag_is_enough() {
        assert_eq!(direct_writes(25, |_| 250), [0]);
    }

    #[test]
    fn a_slow_first_write_is_no_verdict() {
        let direct = direct_writes(500, |batch| if batch == 0 { 250 } else { 2 });
        assert_eq!(direct, Vec::from_iter([0].into_iter().chain(3..1000)));
        assert_eq!(direct_writes(500, |_| 250), [0, 3, 6]);
    }

    #[test]
    fn a_quick_disk_gets_writes_again_after_a_long_stall() {
        let direct = direct_writes(5, |batch| if batch == 10 { 400 } else { 2 });
        assert_eq!(direct, Vec::from_iter((0..=10).chain(291..1000)));
    }
}
