//! Probe events that report each new thread of the targets while we attach.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;

use perf_data::AttrFlags;
use perf_mmap::{Ring, RingReader};
use rustix::time::{ClockId, clock_gettime};

use super::family::Family;
use crate::host::{Host, Thread};
use crate::plan::tracking;
use crate::sys::{self, Site};

/// Room for 2,000 births and exits between two looks.
const RING_BYTES: usize = 128 << 10;
const RECORD_LOST: u32 = 2;
const RECORD_FORK: u32 = 7;

/// The time on the clock that stamps the births.
pub(super) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(super) struct Births {
    pub(super) family: Family,
    open_event: sys::OpenEvent,
    cpus: Vec<u32>,
    /// For as many of the CPUs as have one yet, the ring and the probe that it is mapped on.
    rings: Vec<(Ring, OwnedFd)>,
    probes: Vec<OwnedFd>,
    watched: HashSet<u32>,
    is_complete: bool,
}

impl Births {
    pub(super) fn new(host: &Host, cpus: &[u32]) -> Self {
        Self {
            family: Family::default(),
            open_event: host.open_event,
            cpus: cpus.into(),
            rings: Vec::new(),
            probes: Vec::new(),
            watched: HashSet::new(),
            is_complete: true,
        }
    }

    /// Whether no birth can have gone unseen.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Starts watching a thread and its descendants.
    pub(super) fn watch(&mut self, tid: u32) {
        if self.is_complete && self.watched.insert(tid) {
            // A thread that is gone or forbidden will not be attached to either.
            let is_harmless = |error: &io::Error| {
                matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EACCES))
            };
            self.is_complete = self
                .open_probes(tid)
                .err()
                .is_none_or(|error| is_harmless(&error));
        }
    }

    fn open_probes(&mut self, tid: u32) -> io::Result<()> {
        let mut attr = tracking::dummy();
        attr.set(
            AttrFlags::TASK | AttrFlags::INHERIT | AttrFlags::USE_CLOCKID,
            true,
        );
        attr.clockid = libc::CLOCK_MONOTONIC;
        for (index, &cpu) in self.cpus.iter().enumerate() {
            let probe = (self.open_event)(
                &attr,
                Site {
                    tid: Some(tid),
                    cpu: Some(cpu),
                    ..Site::default()
                },
            )?;
            if let Some((_, owner)) = self.rings.get(index) {
                sys::set_output(&probe, owner)?;
                self.probes.push(probe);
            } else {
                self.rings.push((Ring::forward(&probe, RING_BYTES)?, probe));
            }
        }
        Ok(())
    }

    /// Adds the births since the last call to the family.
    pub(super) fn catch_up(&mut self) {
        for (ring, _) in &mut self.rings {
            self.is_complete &= matches!(drain(ring, &mut self.family), Ok(true));
        }
    }
}

/// Says whether the ring had lost nothing.
fn drain(ring: &mut Ring, family: &mut Family) -> io::Result<bool> {
    // The kernel reports a loss only once there is room again, so a full ring counts as one.
    let mut whole = ring.begin_pass()? < RING_BYTES - 64;
    while let Some(record) = ring.next_record()? {
        whole &= record.kind() != RECORD_LOST;
        if let (RECORD_FORK, &[pid, _, tid, parent, early, late, ..]) =
            (record.kind(), record.body().as_chunks::<4>().0)
        {
            let child = Thread {
                pid: u32::from_ne_bytes(pid),
                tid: u32::from_ne_bytes(tid),
            };
            let mut time = [0; 8];
            time.copy_from_slice([early, late].as_flattened());
            family.add(child, u32::from_ne_bytes(parent), u64::from_ne_bytes(time));
        }
    }
    Ok(whole)
}
