//! The memory for records that wait for the output.

use crate::handover::backlog::Backlog;
use crate::handover::message::Message;
use crate::handover::requests::Requests;
use perf_aio::Pool;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;

pub(crate) struct Buffer {
    pub(crate) pool: Pool,
    pub(crate) backlog: Backlog,
    pub(crate) memory: MemoryState,
}

/// What the lanes and the governor of memory tell each other.
#[derive(Default)]
pub(crate) struct MemoryState {
    /// The pool may always hold this much, and the limits are not watched below it.
    pub(crate) floor: usize,
    pub(crate) is_watched: AtomicBool,
    /// Whether a limit keeps the pool's cap down.
    pub(crate) is_short: AtomicBool,
    pub(crate) thread: OnceLock<Thread>,
}

impl Buffer {
    /// Has the limits on memory watched, if the pool has grown enough for that.
    pub(crate) fn note_batch_taken(&self, requests: &mut Requests) {
        let memory = &self.memory;
        if !memory.is_watched.load(Relaxed)
            && self.pool.held_bytes() > memory.floor
            && !memory.is_watched.swap(true, Relaxed)
        {
            match memory.thread.get() {
                Some(thread) => thread.unpark(),
                None => requests.tell(Message::PoolGrew),
            }
        }
    }
}
