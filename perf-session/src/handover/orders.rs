//! What is asked of all lanes at once, and the means to wake them for it.

use crate::error::Error;
use rustix::event::{EventfdFlags, eventfd};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

pub(crate) struct Orders {
    /// An eventfd for each lane.
    wakers: Vec<OwnedFd>,
    stop: AtomicBool,
    snapshots: AtomicU64,
    scans: AtomicU64,
    scan_is_outstanding: AtomicBool,
}

/// What has been ordered so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ordered {
    pub(crate) stop: bool,
    pub(crate) snapshots: u64,
    pub(crate) scans: u64,
}

impl Orders {
    pub(crate) fn new(lanes: usize) -> Result<Self, Error> {
        let wakers = (0..lanes).map(|_| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK));
        Ok(Self {
            wakers: wakers
                .collect::<Result<_, _>>()
                .map_err(Error::system("create an eventfd"))?,
            stop: AtomicBool::new(false),
            snapshots: AtomicU64::new(0),
            scans: AtomicU64::new(0),
            scan_is_outstanding: AtomicBool::new(false),
        })
    }

    pub(crate) fn waker(&self, lane: usize) -> &OwnedFd {
        &self.wakers[lane]
    }

    pub(crate) fn so_far(&self) -> Ordered {
        Ordered {
            stop: self.stop.load(SeqCst),
            snapshots: self.snapshots.load(SeqCst),
            scans: self.scans.load(SeqCst),
        }
    }

    pub(crate) fn order_stop(&self) {
        self.stop.store(true, SeqCst);
        self.order_pass();
    }

    /// Only one snapshot may be outstanding, as a lane answers several orders once.
    pub(crate) fn order_snapshot(&self) {
        self.snapshots.fetch_add(1, SeqCst);
        self.order_pass();
    }

    /// Does nothing while a scan is outstanding.
    pub(crate) fn order_scan(&self) {
        if !self.scan_is_outstanding.swap(true, SeqCst) {
            self.scans.fetch_add(1, SeqCst);
            self.order_pass();
        }
    }

    pub(crate) fn scan_is_done(&self) {
        self.scan_is_outstanding.store(false, SeqCst);
    }

    /// Makes every lane drain its rings and deliver their names at once.
    pub(crate) fn order_pass(&self) {
        for waker in &self.wakers {
            // It can only fail when the counter is full, and then the lane is awake already.
            let _ = rustix::io::write(waker, &1u64.to_ne_bytes());
        }
    }
}
