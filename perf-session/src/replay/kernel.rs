//! The made-up kernel, which fills simulated rings and wakes their readers.

use super::Replay;
use crate::handover::ring::Ring;
use crate::{Error, Handle};
use perf_data::Layouts;
use perf_data::record::records;
use perf_evsel::Role;
use perf_mmap::simulate::{self, ForwardKernel};
use rustix::event::{EventfdFlags, eventfd};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// How much goes to one ring before the next has its turn.
const TURN: usize = 16 << 10;

/// The kernel's side of one ring.
pub(super) struct Feed {
    kernel: ForwardKernel,
    wake: Arc<OwnedFd>,
}

impl Replay {
    pub(super) fn ring(&self) -> Result<(Feed, Ring), Error> {
        let (kernel, reader) = simulate::forward(self.ring_bytes, 0);
        let wake = Arc::new(
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
                .map_err(Error::system("create an eventfd"))?,
        );
        let reader = Box::new(WakeClearing {
            reader,
            wake: wake.clone(),
        });
        let ring = Ring {
            reader,
            role: Role::Forward,
            bytes: self.ring_bytes,
            cpu: None,
            descriptors: vec![wake.clone()],
        };
        Ok((Feed { kernel, wake }, ring))
    }

    /// Plays the kernel, and returns how many bytes it offered.
    pub(super) fn feed(&self, mut feeds: Vec<Feed>, lost: &[AtomicU64], handle: &Handle) -> u64 {
        let layouts = Layouts::new(&self.header.events);
        let total = self.total_bytes.unwrap_or(self.records.len() as u64);
        let (began, mut offered) = (Instant::now(), 0);
        let running = || !handle.progress().finishing;
        for (turn, ring) in turns(&self.records)
            .into_iter()
            .cycle()
            .zip((0..feeds.len()).cycle())
        {
            if offered >= total || !running() {
                break;
            }
            let Feed { kernel, wake } = &mut feeds[ring];
            match self.bytes_per_second {
                Some(rate) => thread::sleep(
                    Duration::from_secs_f64(offered as f64 / rate as f64)
                        .saturating_sub(began.elapsed() + Duration::from_millis(1)),
                ),
                // Wait for the output as well, or all that it cannot take would be dropped.
                None => {
                    while running()
                        && (kernel.unread() + turn.len() > self.ring_bytes
                            || handle.progress().backlog_bytes > 64 << 20)
                    {
                        thread::sleep(Duration::from_micros(200));
                    }
                }
            }
            let below_mark = kernel.unread() < self.ring_bytes / 2;
            if !kernel.write(turn) {
                crate::handover::chunk::samples(turn).for_each(|sample| {
                    _ = lost[layouts.event_of(sample).unwrap_or(0)].fetch_add(1, Relaxed)
                });
            }
            if below_mark && kernel.unread() >= self.ring_bytes / 2 {
                let _ = rustix::io::write(wake, &1u64.to_ne_bytes());
            }
            offered += turn.len() as u64;
        }
        offered
    }
}

/// `bytes` in runs of whole records, each just over `TURN` long.
fn turns(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut turns = Vec::new();
    while !bytes.is_empty() {
        let mut len = 0;
        records(bytes).find(|record| {
            len += record.bytes().len();
            len >= TURN
        });
        let (turn, rest) = bytes.split_at(len);
        turns.push(turn);
        bytes = rest;
    }
    turns
}

/// Polling a perf descriptor clears its wake-up; an eventfd has to be read.
struct WakeClearing {
    reader: Box<dyn perf_mmap::RingReader>,
    wake: Arc<OwnedFd>,
}

impl perf_mmap::RingReader for WakeClearing {
    fn begin_pass(&mut self) -> std::io::Result<usize> {
        let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        self.reader.begin_pass()
    }

    fn pending(&mut self) -> std::io::Result<&[u8]> {
        self.reader.pending()
    }

    fn unread(&self) -> usize {
        self.reader.unread()
    }

    fn release(&mut self, len: usize) -> std::io::Result<()> {
        self.reader.release(len)
    }
}
