//! The thread that reads build ids and fills the cache, so that neither holds up a write.

use crate::Error;
use perf_data::BuildIdEntry;
use perf_synth::BuildIds;
use rustc_hash::FxHashSet;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

type Job = Box<dyn FnOnce(&mut BuildIds) + Send>;

pub(crate) struct Catalog {
    jobs: mpsc::Sender<Job>,
    /// The processes of the last report, which are usually those of the next.
    last_sampled: FxHashSet<u32>,
    // Dropped after `jobs`, whose end is what ends the thread.
    _thread: Joined,
}

/// Waits for the thread, so that an exit never leaves a file half copied into the cache.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl Catalog {
    /// The thread ends when the catalog is dropped.
    pub(crate) fn spawn(mut build_ids: BuildIds) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let body = move || queue.into_iter().for_each(|job| job(&mut build_ids));
        let thread = thread::Builder::new()
            .name("build-ids".into())
            .spawn(body)
            .map_err(Error::system("start a thread"))?;
        Ok(Self {
            jobs,
            last_sampled: FxHashSet::default(),
            _thread: Joined(Some(thread)),
        })
    }

    pub(super) fn observe(&self, side_band: Vec<u8>) {
        self.run(move |build_ids| build_ids.observe(&side_band));
    }

    /// Begins a new list, for a file that starts with these tasks.
    pub(super) fn start_over(&mut self, tasks: Vec<u8>) {
        self.last_sampled.clear();
        self.run(move |build_ids| {
            build_ids.start_over();
            build_ids.observe_existing(&tasks);
        });
    }

    pub(super) fn sampled(&mut self, pids: FxHashSet<u32>) {
        let new: Vec<u32> = pids.difference(&self.last_sampled).copied().collect();
        self.last_sampled = pids;
        if !new.is_empty() {
            self.run(move |build_ids| new.into_iter().for_each(|pid| build_ids.sampled(pid)));
        }
    }

    pub(super) fn catches_up_within(&self, patience: Duration) -> bool {
        let (reply, answer) = mpsc::channel();
        self.run(move |_| _ = reply.send(()));
        answer.recv_timeout(patience).is_ok()
    }

    /// Waits for the thread to catch up.
    pub(super) fn entries(&self) -> Vec<BuildIdEntry> {
        self.ask(|build_ids| build_ids.entries())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.ask(|build_ids| build_ids.warnings())
    }

    fn ask<T: Default + Send + 'static>(
        &self,
        question: impl FnOnce(&mut BuildIds) -> T + Send + 'static,
    ) -> T {
        let (reply, answer) = mpsc::channel();
        self.run(move |build_ids| drop(reply.send(question(build_ids))));
        answer.recv().unwrap_or_default()
    }

    fn run(&self, job: impl FnOnce(&mut BuildIds) + Send + 'static) {
        // The thread is gone only after a panic, which it has reported; samples matter more.
        let _ = self.jobs.send(Box::new(job));
    }
}
