//! Running jobs through io_uring.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use io_uring::{IoUring, Probe, opcode, types};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Engine;
use super::job::{Files, Job};

pub(crate) struct Uring {
    ring: IoUring,
    /// A job here that has not stopped has exactly one piece in the kernel.
    jobs: VecDeque<Job>,
    /// The number of the job at the front. A completion carries its job's number.
    first: u64,
    /// A submission failed. Its entry is still queued, so the ring must not be entered again.
    refused: bool,
}

impl Uring {
    pub(crate) fn new(depth: usize) -> io::Result<Self> {
        let ring = IoUring::builder().dontfork().build(depth as u32)?;
        // Probing and plain writes both came with Linux 5.6.
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        if !probe.is_supported(opcode::Write::CODE) {
            return Err(Errno::OPNOTSUPP.into());
        }
        Ok(Self {
            ring,
            jobs: VecDeque::new(),
            first: 0,
            refused: false,
        })
    }

    /// Hands the kernel the next piece of a job, if it has one.
    fn advance(&mut self, index: usize, files: &Files) {
        let job = &mut self.jobs[index];
        let Some(piece) = job.next_piece(files) else {
            return;
        };
        let fd = types::Fd(piece.file.as_raw_fd());
        let write = opcode::Write::new(fd, piece.bytes.as_ptr(), piece.bytes.len() as u32)
            .offset(piece.position)
            .build()
            .user_data(self.first + index as u64);
        if !self.refused {
            // SAFETY: the bytes are in a pool buffer, which does not move with the job. The job
            // stays unchanged in `jobs` until this write completes, and the writer waits for
            // every job before it drops the engine and the files. An entry that the kernel does
            // not take at once is never submitted.
            let queued = unsafe { self.ring.submission().push(&write) }.is_ok();
            self.refused = !(queued && matches!(self.ring.submit(), Ok(1)));
        }
        if self.refused {
            job.run(files);
        }
    }

    fn reap(&mut self, files: &Files) {
        loop {
            let Some(completion) = self.ring.completion().next() else {
                return;
            };
            let index = (completion.user_data() - self.first) as usize;
            let result = completion.result();
            let outcome = usize::try_from(result).map_err(|_| Errno::from_raw_os_error(-result));
            self.jobs[index].record(outcome);
            self.advance(index, files);
        }
    }
}

impl Engine for Uring {
    const RUNS_UNATTENDED: bool = false;

    fn start(&mut self, job: Job, files: &Arc<Files>) {
        self.jobs.push_back(job);
        self.advance(self.jobs.len() - 1, files);
    }

    fn oldest(&mut self, wait: bool, files: &Files) -> Option<Job> {
        self.reap(files);
        while self.jobs.front()?.next_piece(files).is_some() {
            if !wait {
                return None;
            }
            // Whatever interrupts the wait, the kernel still has the buffer: look again.
            let _ = poll(&mut [PollFd::new(&self.ring, PollFlags::IN)], None);
            self.reap(files);
        }
        self.first += 1;
        self.jobs.pop_front()
    }
}
