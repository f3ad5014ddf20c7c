//! What waits to be identified, and what has been. Its lock is never held while a file is read.

use perf_data::BuildIdEntry;
use perf_data::record::Record;
use perf_synth::BuildIds;
use std::collections::VecDeque;
use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Some 8,000 records. One that does not fit still comes by way of the output.
const MAX_SPOTTED_BYTES: usize = 1 << 20;
pub(super) const MAX_JOB_BYTES: usize = 16 << 20;

/// Work on the open file's list, which must be done in order.
pub(super) enum Job {
    Observe(Vec<u8>),
    StartOver(Vec<u8>),
    Sampled(Vec<u32>),
    KeepPerfMaps,
}

impl Job {
    fn footprint(&self) -> usize {
        match self {
            Self::Observe(records) => size_of::<Self>() + records.capacity(),
            Self::Sampled(pids) => size_of::<Self>() + size_of::<u32>() * pids.capacity(),
            Self::KeepPerfMaps => size_of::<Self>(),
            // There is at most one, and it must not be refused.
            Self::StartOver(_) => 0,
        }
    }
}

/// One turn's work.
pub(super) struct Turn {
    pub(super) spotted: Vec<u8>,
    pub(super) job: Option<Job>,
    /// The number of the file that the job is for.
    pub(super) file: u64,
}

#[derive(Default)]
struct State {
    spotted: Vec<u8>,
    last_spotted: Option<Instant>,
    jobs: VecDeque<Job>,
    job_bytes: usize,
    job_under_way: bool,
    skipped: u64,
    file: u64,
    entries: Arc<[BuildIdEntry]>,
    panic: Option<String>,
    closed: bool,
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    work_came: Condvar,
    caught_up: Condvar,
}

impl Inbox {
    /// Whether there was room for the job.
    pub(super) fn push(&self, job: Job) -> bool {
        let mut state = lock(&self.state);
        if let Job::StartOver(_) = job {
            state.jobs.clear();
            (state.job_bytes, state.entries) = (0, Arc::default());
            state.file += 1;
        }
        if state.job_bytes >= MAX_JOB_BYTES {
            state.skipped += 1;
            return false;
        }
        state.job_bytes += job.footprint();
        state.jobs.push_back(job);
        drop(state);
        self.work_came.notify_one();
        true
    }

    /// False when no more is wanted.
    pub(super) fn wait_for_work(&self) -> bool {
        let idle =
            |state: &mut State| state.spotted.is_empty() && state.jobs.is_empty() && !state.closed;
        let state = self.work_came.wait_while(lock(&self.state), idle);
        state.is_ok_and(|state| !state.closed && state.panic.is_none())
    }

    pub(super) fn take_work(&self) -> Turn {
        let mut state = lock(&self.state);
        let job = state.jobs.pop_front();
        state.job_bytes -= job.as_ref().map_or(0, Job::footprint);
        state.job_under_way = job.is_some();
        Turn {
            spotted: take(&mut state.spotted),
            job,
            file: state.file,
        }
    }

    /// Ends a job, with the list of its file if that has changed.
    pub(super) fn job_done(&self, file: u64, mut entries: Option<Arc<[BuildIdEntry]>>) {
        let mut state = lock(&self.state);
        if let Some(entries) = entries.as_mut().filter(|_| file == state.file) {
            // The old list is freed outside the lock, for which a lane may be waiting.
            std::mem::swap(&mut state.entries, entries);
        }
        state.job_under_way = false;
        drop(state);
        self.caught_up.notify_all();
    }

    /// Whether there is nothing left to wait for, as is also the case after a panic.
    pub(super) fn catches_up_within(&self, patience: Duration) -> bool {
        let behind = |state: &mut State| {
            (state.job_under_way || !state.jobs.is_empty()) && state.panic.is_none()
        };
        let waited = self
            .caught_up
            .wait_timeout_while(lock(&self.state), patience, behind);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }

    /// Runs `work` unless there has been a panic, and notes one in it.
    pub(super) fn guard(&self, work: impl FnOnce()) {
        if self.panic().is_some() {
            return;
        }
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            lock(&self.state).panic = Some(text.unwrap_or("a panic").into());
            self.caught_up.notify_all();
        }
    }

    pub(super) fn close(&self) {
        lock(&self.state).closed = true;
        self.work_came.notify_one();
    }

    pub(super) fn entries(&self) -> Arc<[BuildIdEntry]> {
        lock(&self.state).entries.clone()
    }

    pub(super) fn skipped(&self) -> u64 {
        lock(&self.state).skipped
    }

    pub(super) fn panic(&self) -> Option<String> {
        lock(&self.state).panic.clone()
    }
}

/// A lane's way to the identifier, past an output that may be stalled. It lists nothing: which
/// file a record belongs to is for the output to say.
#[derive(Clone)]
pub(crate) struct Spotter(pub(super) Arc<Inbox>);

impl Spotter {
    pub(crate) fn see(&self, record: Record<'_>) {
        if !BuildIds::maps_binary(record) {
            return;
        }
        let mut state = lock(&self.0.state);
        let first = state.spotted.is_empty();
        if state.spotted.len() < MAX_SPOTTED_BYTES {
            state.spotted.extend_from_slice(record.bytes());
        }
        if first {
            state.last_spotted = Some(Instant::now());
            drop(state);
            self.0.work_came.notify_one();
        }
    }

    /// About when any lane last saw a binary being mapped.
    pub(crate) fn last_seen(&self) -> Option<Instant> {
        lock(&self.0.state).last_spotted
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
