//! Time on a CPU that samples cannot tell. It is stored as a READ record, which other readers pass over.

use crate::record::{Kind, Record};
use crate::wire::value_at;
use crate::{Attr, AttrFlags, Event};

/// The name of the event whose samples are waits.
pub const WAITS_EVENT: &str = "offcpu-time";

/// The name of the event whose samples are those who ended the waits.
pub const WAKERS_EVENT: &str = "waker-time";

/// Of a tracepoint's `common_flags`: a hard interrupt, a soft one, or one that cannot be masked.
pub const IN_INTERRUPT: u8 = 0x58;

/// Whose time it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spent {
    /// One thread's, from its context switches. The record belongs to `offcpu-time`.
    ByThread {
        /// The process.
        pid: u32,
        /// The thread.
        tid: u32,
    },
    /// That of all recorded tasks in user space.
    InUserSpace,
    /// That of all recorded tasks in the kernel.
    InKernel,
    /// That which earlier files of a rotation hold, and the totals of `:S` too. Its amount is not told.
    InEarlierFiles,
}

/// Time that was spent on a CPU, up to the time of its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuTime {
    /// Whose it is.
    pub spent: Spent,
    /// How much.
    pub nanoseconds: u64,
    /// When the first of it was spent, or 0 if that is unknown.
    pub since: u64,
}

impl CpuTime {
    /// Reads a record of this `event`. The kernel's own READ records give `None`.
    pub fn parse(event: &Event, record: Record<'_>) -> Option<Self> {
        (record.kind() == Kind::READ).then_some(())?;
        let (attr, body) = (&event.attr, record.body());
        let spent = match (record.misc(), value_at(body, 0)?, value_at(body, 4)?) {
            (0, u32::MAX, u32::MAX) => Spent::InEarlierFiles,
            (1, u32::MAX, u32::MAX) => Spent::InKernel,
            (2, u32::MAX, u32::MAX) => Spent::InUserSpace,
            (0, pid, tid) if event.name == WAITS_EVENT && !attr.has(AttrFlags::INHERIT_STAT) => {
                Spent::ByThread { pid, tid }
            }
            _ => return None,
        };
        let at = 8 + counter_len(attr);
        Some(Self {
            spent,
            nanoseconds: value_at(body, at)?,
            since: value_at(body, at + 8)?,
        })
    }
}

/// Of one counter, which reads zero so that no reader adds the time to its event's count.
fn counter_len(attr: &Attr) -> usize {
    8 + 8 * attr.read_format().bits().count_ones() as usize
}
