//! The date of a record, which tells whether a file is older or newer than it.

use std::time::{Duration, SystemTime};

use crate::wire::{Put, take};
use crate::{Feature, Features};

const VERSION: i32 = 1;

/// One instant, on the events' clock and as a date. Both are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WallClock {
    time: u64,
    date: u64,
    is_measured: bool,
}

impl WallClock {
    /// The events' clock showed `time` at `date`.
    pub fn measured(time: u64, date: SystemTime) -> Self {
        Self {
            time,
            date: nanoseconds(date),
            is_measured: true,
        }
    }

    /// The events' clock showed `time` no later than `date`, such as that of the recording's file.
    pub fn no_later_than(time: u64, date: SystemTime) -> Self {
        Self {
            is_measured: false,
            ..Self::measured(time, date)
        }
    }

    /// The instant that it was made from. If it was measured, that is the recording's start.
    pub fn reference(self) -> u64 {
        self.time
    }

    /// Whether it was [`measured`](Self::measured).
    pub fn is_measured(self) -> bool {
        self.is_measured
    }

    /// The date of a record's time.
    pub fn date_at(self, time: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(shifted(time, self.time, self.date))
    }

    /// The time that a record from this date has.
    pub fn time_at(self, date: SystemTime) -> u64 {
        shifted(nanoseconds(date), self.date, self.time)
    }
}

fn nanoseconds(date: SystemTime) -> u64 {
    let since = date.duration_since(SystemTime::UNIX_EPOCH);
    u64::try_from(since.unwrap_or_default().as_nanos()).unwrap_or(u64::MAX)
}

fn shifted(value: u64, from: u64, to: u64) -> u64 {
    (i128::from(value) - i128::from(from) + i128::from(to)).clamp(0, u64::MAX.into()) as u64
}

impl Features {
    /// Stores the date of the events' clock. `clockid` is `None` for the kernel's default one.
    pub fn set_wall_clock(&mut self, clockid: Option<i32>, clock: WallClock) -> &mut Self {
        let mut body = Vec::new();
        body.put(&[VERSION, clockid.unwrap_or(-1)]);
        body.put(&[clock.date, clock.time]);
        self.insert(Feature::CLOCK_DATA, body)
    }

    /// The date of the events' clock. Stock perf stores it only with `-k`.
    pub fn wall_clock(&self) -> Option<WallClock> {
        let mut body = self.get(Feature::CLOCK_DATA)?;
        let ([version, _clockid], [date, time]): ([i32; 2], _) =
            (take(&mut body)?, take::<[u64; 2]>(&mut body)?);
        (version == VERSION).then_some(WallClock {
            time,
            date,
            is_measured: true,
        })
    }
}
