//! The direct, io_uring and thread writers: one queue of jobs, run by three engines.

mod blocks;
mod job;
mod pace;
mod threads;
#[cfg(feature = "uring")]
mod uring;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;

use blocks::{Cutter, Policy};
pub(crate) use job::reopen_direct;
use job::{Files, Job, Route};
use pace::PACE;
pub(crate) use threads::Threads;
#[cfg(feature = "uring")]
pub(crate) use uring::Uring;

use super::is_out_of_room;
use super::plain::write_all_at;
use super::reservation::Reservation;
use super::sticky::Method;
use crate::{Batch, Destination};

/// Runs jobs, and hands them back in the order in which they came.
pub(crate) trait Engine: Send + 'static {
    /// Whether a job of several pieces goes on between calls.
    const RUNS_UNATTENDED: bool = true;
    /// Whether several jobs can run at once.
    const OVERLAPS: bool = true;

    fn start(&mut self, job: Job, files: &Arc<Files>);

    /// The oldest job, once it has stopped. With `wait`, `None` means that there is no job.
    fn oldest(&mut self, wait: bool, files: &Files) -> Option<Job>;
}

/// Runs each job on the caller's thread.
#[derive(Default)]
pub(crate) struct Inline(Option<Job>);

impl Engine for Inline {
    const OVERLAPS: bool = false;

    fn start(&mut self, job: Job, files: &Arc<Files>) {
        self.0.insert(job).run(files);
    }

    fn oldest(&mut self, _: bool, _: &Files) -> Option<Job> {
        self.0.take()
    }
}

pub(crate) struct Queued<E> {
    engine: E,
    files: Arc<Files>,
    cutter: Cutter,
    reservation: Reservation,
    /// ext4 runs direct writes side by side only if they neither allocate nor extend the file.
    /// For one write at a time, reserving gains nothing.
    reserves: bool,
    may_spill: bool,
    depth: usize,
    in_flight: usize,
    /// The route of all the jobs in flight.
    route: Route,
    written: u64,
}

impl<E: Engine> Queued<E> {
    pub(crate) fn new(destination: Destination, direct: Option<File>, engine: E) -> Self {
        let exact = destination.needs_exact_length();
        let policy = match (&direct, exact) {
            (Some(_), false) => Policy::DirectHoldingTail,
            (Some(_), true) => Policy::DirectWithTail,
            (None, _) => Policy::Cached,
        };
        let depth = if exact || !E::OVERLAPS {
            1
        } else {
            destination.max_in_flight()
        };
        Self {
            engine,
            cutter: Cutter::new(destination.offset(), policy),
            reservation: Reservation::new(&destination),
            reserves: depth > 1,
            may_spill: destination.spills_to_cache(),
            depth,
            in_flight: 0,
            route: Route::Cached,
            written: destination.offset(),
            files: Arc::new(Files {
                cached: destination.into_file(),
                direct,
            }),
        }
    }

    /// Cached and direct writes never run at once: if they met in one large page of the cache,
    /// its stale part could later be written over the direct bytes.
    fn may_start(&self, route: Route) -> bool {
        let compatible = route == self.route && route != Route::Mixed;
        self.in_flight == 0 || (compatible && self.in_flight < self.depth)
    }

    /// Accounts for the oldest job, and says whether there was one that had stopped.
    fn retire(&mut self, wait: bool) -> io::Result<bool> {
        let Some(mut job) = self.engine.oldest(wait, &self.files) else {
            return Ok(false);
        };
        self.in_flight -= 1;
        self.written = job.reached();
        if let Some(error) = job.failure.take() {
            self.recover(&job, error)?;
        }
        Ok(true)
    }

    /// Writes the rest of the queue again, in order and through the page cache. A direct write
    /// fails as a whole where a part would fit, and later jobs may have taken the last free blocks.
    fn recover(&mut self, failed: &Job, error: io::Error) -> io::Result<()> {
        let later: Vec<Job> =
            std::iter::from_fn(|| self.engine.oldest(true, &self.files)).collect();
        self.in_flight = 0;
        match Errno::from_io_error(&error) {
            // The device wants a coarser alignment, or a size limit cut the write mid-block.
            Some(Errno::INVAL) => self.cutter.policy = Policy::Cached,
            // io_uring gives up on the writes of a thread that has exited, or if it cannot
            // start a worker.
            Some(Errno::CANCELED | Errno::AGAIN) => {}
            _ if is_out_of_room(&error) => {}
            // The page cache would only hide a failing disk.
            _ => return Err(error),
        }
        self.trim()?;
        self.write_cached(failed.unwritten())?;
        later
            .iter()
            .try_for_each(|job| self.write_cached(&job.batch))?;
        if is_out_of_room(&error) {
            // All of it fitted after all, unless what is full is a thin volume below the file system.
            let synced = self.files.cached.sync_data();
            return synced.inspect_err(|_| self.written = failed.reached());
        }
        Ok(())
    }

    fn write_cached(&mut self, bytes: &[u8]) -> io::Result<()> {
        write_all_at(&self.files.cached, bytes, &mut self.written)
    }
}

impl<E: Engine> Method for Queued<E> {
    fn append(&mut self, batch: Batch) -> io::Result<()> {
        let (began, len) = (Instant::now(), batch.len());
        let spills = self.may_spill && PACE.with_borrow_mut(|pace| pace.spills(len, began));
        let mut job = self.cutter.cut(batch, spills);
        while !self.may_start(job.route()) {
            self.retire(true)?;
        }
        self.route = job.route();
        if self.reserves && self.route == Route::Direct {
            // If space is really out, the write will say so.
            self.reserves = self
                .reservation
                .cover(&self.files.cached, job.end())
                .is_ok();
        }
        // Half a batch must not be left in a file that has to end with a record.
        if !E::RUNS_UNATTENDED
            && self.route == Route::Mixed
            && self.cutter.policy == Policy::DirectWithTail
        {
            job.run(&self.files);
        }
        self.in_flight += 1;
        self.engine.start(job, &self.files);
        while self.retire(false)? {}
        if self.may_spill && self.route != Route::Cached {
            PACE.with_borrow_mut(|pace| pace.wrote(len, began, Instant::now()));
        }
        Ok(())
    }

    fn drain(&mut self) -> io::Result<()> {
        while self.retire(true)? {}
        let tail = self.cutter.take_held();
        self.write_cached(&tail)
    }

    fn written(&self) -> u64 {
        self.written
    }

    fn file(&self) -> &File {
        &self.files.cached
    }

    fn trim(&mut self) -> io::Result<()> {
        self.reservation.cut(&self.files.cached, self.written)
    }
}
