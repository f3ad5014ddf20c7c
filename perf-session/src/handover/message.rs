//! What the other threads tell the coordinator.

use crate::error::Error;
use crate::handover::command::Action;
use crate::summary::Notice;
use std::sync::mpsc;

/// Dropped when the action is done. A snapshot that was saved sends a message first.
pub(crate) type Completion = mpsc::Sender<()>;

#[derive(Debug)]
pub(crate) enum Message {
    Request(Action, Option<Completion>),
    Notice(Notice),
    WorkloadExited,
    Triggered,
    LaneHungUp,
    Failed(Error),
    /// A lane took the pool above its floor.
    PoolGrew,
    /// After a gap in the records, the output needs to know which of these are asleep.
    FindSleepers(rustc_hash::FxHashSet<perf_offcpu::Thread>),
    SnapshotDone {
        saved: bool,
    },
    OutputEnded,
}
