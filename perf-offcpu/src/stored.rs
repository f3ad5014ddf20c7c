//! What the samples of waits and wakers say in their data address, which other readers pass over.

use crate::event::WakerKind;
use std::ops::Range;

const GOES_ON: u64 = 1 << 63;
const IS_CONTINUED: u64 = 1 << 62;
const FIELD_BITS: u32 = 31;
const FIELD: u64 = (1 << FIELD_BITS) - 1;

/// When the time that a sample stands for was waited.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// From the start of its first wait to the end of its last.
    pub span: Range<u64>,
    /// It is a part of a wait that had not ended yet.
    pub goes_on: bool,
    /// It is a part of a wait whose earlier parts have samples of their own.
    pub is_continued: bool,
}

impl Timing {
    /// For a sample with this `time` and `period`. A sum's span is kept in microseconds before that time.
    pub(crate) fn address(&self, time: u64, period: u64) -> u64 {
        let before = |moment: u64| time.saturating_sub(moment).div_ceil(1000).min(FIELD);
        let span = match self.span == (time.saturating_sub(period)..time) {
            true => 0,
            false => before(self.span.start) << FIELD_BITS | before(self.span.end),
        };
        let flag = |is_set: bool, bit: u64| if is_set { bit } else { 0 };
        span | flag(self.goes_on, GOES_ON) | flag(self.is_continued, IS_CONTINUED)
    }

    /// Reads the `address` of such a sample.
    pub fn of(address: u64, time: u64, period: u64) -> Self {
        let [start, end] =
            [address >> FIELD_BITS, address].map(|it| time.saturating_sub((it & FIELD) * 1000));
        Self {
            span: start.min(end.saturating_sub(period))..end,
            goes_on: address & GOES_ON != 0,
            is_continued: address & IS_CONTINUED != 0,
        }
    }
}

/// What a waker's sample says. That of the wait which it ended comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredWaker {
    /// What it is.
    pub kind: WakerKind,
    /// The thread that waited.
    pub woken: u32,
}

impl StoredWaker {
    const KINDS: [WakerKind; 3] = [
        WakerKind::Recorded,
        WakerKind::Outside,
        WakerKind::Interrupt,
    ];

    pub(crate) fn address(self) -> u64 {
        u64::from(self.woken) << 32 | self.kind as u64
    }

    /// Reads the `address` of such a sample.
    pub fn of(address: u64) -> Option<Self> {
        Some(Self {
            kind: *Self::KINDS.get(address as u32 as usize)?,
            woken: (address >> 32) as u32,
        })
    }
}
