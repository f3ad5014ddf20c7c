//! What the lanes, the output thread and the coordinator all see.

use crate::backlog::Backlog;
use crate::binaries::Spotter;
use crate::causes::Evidence;
use crate::delivery::Moment;
use crate::{Error, Handle};
use perf_aio::Pool;
use perf_data::{Format, Layouts};
use rustix::event::{EventfdFlags, eventfd};
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicBool, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use std::time::Instant;

pub(crate) struct Shared {
    pub(crate) handle: Handle,
    pub(crate) layouts: Layouts,
    pub(crate) pool: Pool,
    /// The pool may always hold this much, and the limits on memory are not watched below it.
    pub(crate) pool_floor: usize,
    pub(crate) memory_is_watched: AtomicBool,
    pub(crate) memory_thread: OnceLock<std::thread::Thread>,
    /// Whether a limit on memory keeps the pool's cap down.
    pub(crate) memory_is_short: AtomicBool,
    pub(crate) backlog: Backlog,
    pub(crate) causes: Evidence,
    /// Whether to do without every thread that only makes things quicker.
    pub(crate) threads_are_scarce: bool,
    /// One eventfd for each lane, which makes it drain and deliver at once.
    pub(crate) wakers: Vec<OwnedFd>,
    /// Where each stream will end once all that is delivered is written, as far as that is known.
    pub(crate) stream_ends: Vec<AtomicU64>,
    /// Whether large batches are [padded](crate::padding) to whole blocks.
    pub(crate) pads_batches: bool,
    /// The memory that delivered side band takes until the output thread has read it.
    pub(crate) side_band_queued: AtomicUsize,
    /// Set once there is a thread that identifies binaries.
    pub(crate) spotter: OnceLock<Spotter>,
    began: Instant,
    stop: AtomicBool,
    snapshots: AtomicU64,
    censuses: AtomicU64,
}

/// What has been asked of the lanes so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Orders {
    pub(crate) stop: bool,
    pub(crate) snapshots: u64,
    pub(crate) censuses: u64,
}

impl Shared {
    pub(crate) fn new(
        handle: Handle,
        layouts: Layouts,
        pool: Pool,
        pool_floor: usize,
        lanes: usize,
        streams: usize,
        format: Format,
    ) -> Result<Self, Error> {
        let wakers = (0..lanes).map(|_| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK));
        Ok(Self {
            backlog: Backlog::new(handle.gauges.clone()),
            handle,
            layouts,
            pool,
            pool_floor,
            memory_is_watched: AtomicBool::new(false),
            memory_thread: OnceLock::new(),
            memory_is_short: AtomicBool::new(false),
            causes: Evidence::default(),
            threads_are_scarce: false,
            wakers: wakers
                .collect::<Result<_, _>>()
                .map_err(Error::system("create an eventfd"))?,
            stream_ends: (0..streams).map(|_| AtomicU64::new(0)).collect(),
            pads_batches: format == Format::Directory,
            side_band_queued: AtomicUsize::new(0),
            spotter: OnceLock::new(),
            began: Instant::now(),
            stop: AtomicBool::new(false),
            snapshots: AtomicU64::new(0),
            censuses: AtomicU64::new(0),
        })
    }

    pub(crate) fn now(&self) -> Moment {
        self.began.elapsed()
    }

    pub(crate) fn lanes(&self) -> usize {
        self.wakers.len()
    }

    /// A lane that aligns its next batch with this spares the direct writer a move.
    pub(crate) fn next_batch_position(&self, stream: usize) -> u64 {
        if self.pads_batches {
            0
        } else {
            self.stream_ends[stream].load(Relaxed)
        }
    }

    pub(crate) fn orders(&self) -> Orders {
        Orders {
            stop: self.stop.load(SeqCst),
            snapshots: self.snapshots.load(SeqCst),
            censuses: self.censuses.load(SeqCst),
        }
    }

    pub(crate) fn order_stop(&self) {
        self.stop.store(true, SeqCst);
        self.wake_lanes();
    }

    /// Only one snapshot may be outstanding, as a lane answers several orders once.
    pub(crate) fn order_snapshot(&self) {
        self.snapshots.fetch_add(1, SeqCst);
        self.wake_lanes();
    }

    /// Only one census may be outstanding, likewise.
    pub(crate) fn order_census(&self) {
        self.censuses.fetch_add(1, SeqCst);
        self.wake_lanes();
    }

    pub(crate) fn wake_lanes(&self) {
        for waker in &self.wakers {
            // It can only fail when the counter is full, and then the lane is awake already.
            let _ = rustix::io::write(waker, &1u64.to_ne_bytes());
        }
    }
}
