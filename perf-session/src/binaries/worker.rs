//! Reads build ids, on whichever thread calls it.

use super::copier::Copier;
use super::inbox::{Inbox, Job, Turn};
use perf_synth::BuildIds;
use std::sync::Arc;

pub(super) struct Worker {
    build_ids: BuildIds,
    /// The revision of the list that the inbox has.
    published: u64,
    inbox: Arc<Inbox>,
    copier: Copier,
}

impl Worker {
    pub(super) fn new(
        mut build_ids: BuildIds,
        inbox: Arc<Inbox>,
        threads_are_scarce: bool,
    ) -> Self {
        Self {
            copier: Copier::new(build_ids.defer_copies(), inbox.clone(), threads_are_scarce),
            published: build_ids.revision(),
            build_ids,
            inbox,
        }
    }

    /// Identifies all that the lanes have spotted, and then does one job.
    pub(super) fn step(&mut self) {
        let inbox = self.inbox.clone();
        inbox.guard(|| {
            let Turn { spotted, job, file } = inbox.take_work();
            self.build_ids.look_ahead(&spotted);
            if let Some(job) = job {
                self.run(job);
                let revision = self.build_ids.revision();
                let changed = std::mem::replace(&mut self.published, revision) != revision;
                inbox.job_done(file, changed.then(|| self.build_ids.entries().into()));
            }
            self.copier.attend();
        });
    }

    fn run(&mut self, job: Job) {
        match job {
            Job::Observe(records) => self.build_ids.observe(&records),
            Job::StartOver(tasks) => {
                self.build_ids.start_over();
                self.build_ids.observe_existing(&tasks);
            }
            Job::KeepPerfMaps => self.build_ids.keep_perf_maps(),
            Job::Sampled(pids) => pids.into_iter().for_each(|pid| self.build_ids.sampled(pid)),
        }
    }

    /// Waits for the copies, and returns all warnings.
    pub(super) fn finish(&mut self) -> Vec<String> {
        [self.build_ids.warnings(), self.copier.finish()].concat()
    }
}
