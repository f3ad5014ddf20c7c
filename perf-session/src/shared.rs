//! What all stages see.

use crate::backlog::Backlog;
use crate::binaries::Spotter;
use crate::causes::Evidence;
use crate::error::Error;
use crate::handle::Handle;
use crate::message::Message;
use crate::orders::Orders;
use crate::time::{Clock, Moment};
use perf_aio::Pool;
use perf_data::Layouts;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::Thread;

pub(crate) struct Shared {
    pub(crate) handle: Handle,
    pub(crate) layouts: Arc<Layouts>,
    pub(crate) lanes: usize,
    pub(crate) orders: Orders,
    pub(crate) pool: Pool,
    pub(crate) memory: MemoryState,
    pub(crate) backlog: Backlog,
    pub(crate) causes: Evidence,
    /// Set once there is a thread that identifies binaries.
    pub(crate) spotter: OnceLock<Spotter>,
    /// When `offcpu-time` was switched on or off, until the output has seen it.
    off_cpu_switched: Mutex<Vec<(Moment, bool)>>,
    clock: Clock,
}

/// What the lanes and the [governor](crate::memory) tell each other.
#[derive(Default)]
pub(crate) struct MemoryState {
    /// The pool may always hold this much, and the limits are not watched below it.
    pub(crate) floor: usize,
    pub(crate) is_watched: AtomicBool,
    /// Whether a limit keeps the pool's cap down.
    pub(crate) is_short: AtomicBool,
    pub(crate) thread: OnceLock<Thread>,
}

impl Shared {
    pub(crate) fn new(
        handle: Handle,
        layouts: Layouts,
        pool: Pool,
        lanes: usize,
        clock: Clock,
    ) -> Result<Self, Error> {
        Ok(Self {
            backlog: Backlog::new(handle.gauges.clone()),
            handle,
            layouts: Arc::new(layouts),
            lanes,
            orders: Orders::new(lanes)?,
            memory: MemoryState {
                floor: pool.cap_bytes(),
                ..MemoryState::default()
            },
            pool,
            causes: Evidence::default(),
            spotter: OnceLock::new(),
            off_cpu_switched: Mutex::default(),
            clock,
        })
    }

    pub(crate) fn now(&self) -> Moment {
        self.clock.now()
    }

    pub(crate) fn note_off_cpu_switched(&self, on: bool) {
        let mut changes = self
            .off_cpu_switched
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // The time is taken under the lock, so that the output cannot have passed it.
        changes.push((self.now(), on));
    }

    pub(crate) fn take_off_cpu_switched(&self) -> Vec<(Moment, bool)> {
        std::mem::take(
            &mut self
                .off_cpu_switched
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Has the limits on memory watched, if the pool has grown enough for that.
    pub(crate) fn note_batch_taken(&self) {
        let memory = &self.memory;
        if !memory.is_watched.load(Relaxed)
            && self.pool.held_bytes() > memory.floor
            && !memory.is_watched.swap(true, Relaxed)
        {
            match memory.thread.get() {
                Some(thread) => thread.unpark(),
                None => self.handle.tell(Message::PoolGrew),
            }
        }
    }
}
