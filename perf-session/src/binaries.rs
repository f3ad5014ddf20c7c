//! Identifies the binaries that a recording maps, and gets them into the build-id cache.
//!
//! Identifying is quick and urgent, since a file may be deleted. Copying is slow and can wait. Each
//! has a bounded queue and, if one can be had, a thread, so that neither holds up a write.

mod copier;
mod inbox;
mod worker;

pub(crate) use inbox::Spotter;

use crate::Error;
use inbox::{Inbox, Job};
use perf_binaries::{Identifier, Locator};
use perf_data::record::records;
use perf_data::{BuildIdEntry, WallClock};
use perf_synth::{BuildIds, Machine};
use rustc_hash::FxHashSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use worker::Worker;

/// What the output thread holds. Dropping it waits for the copies, and ends the threads.
pub(crate) struct BuildIdThread {
    inbox: Arc<Inbox>,
    worker: Arc<Mutex<Worker>>,
    /// Without it, the caller does the work.
    thread: Option<JoinHandle<()>>,
    /// The processes of the last report, which are usually those of the next.
    last_sampled: FxHashSet<u32>,
}

impl BuildIdThread {
    pub(crate) fn new(build_ids: BuildIds, threads_are_scarce: bool) -> Self {
        let inbox = Arc::new(Inbox::default());
        let worker = Worker::new(build_ids, inbox.clone(), threads_are_scarce);
        let worker = Arc::new(Mutex::new(worker));
        let (its_inbox, its_worker) = (inbox.clone(), worker.clone());
        let body = move || {
            while its_inbox.wait_for_work() {
                inbox::lock(&its_worker).step();
            }
        };
        let builder = thread::Builder::new().name("build-ids".into());
        Self {
            inbox,
            worker,
            thread: (!threads_are_scarce)
                .then(|| builder.spawn(body).ok())
                .flatten(),
            last_sampled: FxHashSet::default(),
        }
    }

    /// A way for lanes to get binaries identified ahead of the output, if there is a thread for it.
    pub(crate) fn spotter(&self) -> Option<Spotter> {
        self.thread.as_ref().map(|_| Spotter(self.inbox.clone()))
    }

    pub(crate) fn observe(&self, side_band: &[u8]) {
        let needed = needed(side_band);
        if !needed.is_empty() {
            self.submit(Job::Observe(needed));
        }
    }

    /// Begins a new list, for a file that starts with these tasks.
    pub(crate) fn start_over(&mut self, tasks: &[u8]) {
        self.last_sampled.clear();
        self.submit(Job::StartOver(needed(tasks)));
    }

    pub(crate) fn sampled(&mut self, pids: FxHashSet<u32>) {
        let new: Vec<u32> = pids.difference(&self.last_sampled).copied().collect();
        if new.is_empty() || self.submit(Job::Sampled(new)) {
            self.last_sampled = pids;
        }
    }

    pub(crate) fn catches_up_within(&self, patience: Duration) -> bool {
        self.inbox.catches_up_within(patience)
    }

    /// Waits until all that was reported is identified, but for no copy.
    pub(crate) fn entries(&self) -> Vec<BuildIdEntry> {
        self.submit(Job::KeepPerfMaps);
        self.catches_up_within(Duration::MAX);
        self.known_entries().to_vec()
    }

    /// The open file's entries so far. It waits for no file.
    pub(crate) fn known_entries(&self) -> Arc<[BuildIdEntry]> {
        self.inbox.entries()
    }

    /// For the end of the recording: it waits for the copies, and hurries them.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.catches_up_within(Duration::MAX);
        let mut warnings = inbox::lock(&self.worker).finish();
        if let skipped @ 1.. = self.inbox.skipped() {
            warnings.push(format!(
                "binaries were mapped faster than they could be read, so some may lack build ids \
                 ({skipped} reports of them were skipped); --buildid-mmap has the kernel supply the ids"
            ));
        }
        warnings
    }

    /// Why no more binaries are identified or copied, after a panic.
    pub(crate) fn failure(&self) -> Option<Error> {
        let cause = io::Error::other(format!("a bug in the recorder: {}", self.inbox.panic()?));
        Some(Error::system("collect build ids")(cause))
    }

    fn submit(&self, job: Job) -> bool {
        let accepted = self.inbox.push(job);
        if self.thread.is_none() {
            inbox::lock(&self.worker).step();
        }
        accepted
    }
}

impl Drop for BuildIdThread {
    fn drop(&mut self) {
        self.inbox.close();
        drop(self.thread.take().map(JoinHandle::join));
        inbox::lock(&self.worker).finish();
    }
}

/// Identifies the files that are mapped on `machine`, and keeps none.
pub(crate) fn uncached(machine: &Machine, clock: Option<WallClock>) -> Arc<Identifier> {
    let locator = Locator::keeping(None).under(machine.proc().root());
    Identifier::live(locator.into(), clock).into()
}

fn needed(all: &[u8]) -> Vec<u8> {
    let mut needed = Vec::new();
    for record in records(all).filter(|&record| BuildIds::needs(record)) {
        needed.extend_from_slice(record.bytes());
    }
    needed
}

#[cfg(test)]
mod tests;
