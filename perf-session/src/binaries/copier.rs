//! Fills the build-id cache, on a thread that lives only while there is something to copy.

use super::inbox::{Inbox, lock};
use crate::durations::PATIENCE_AT_EXIT;
use perf_synth::CacheQueue;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) struct Copier {
    queue: CacheQueue,
    inbox: Arc<Inbox>,
    threads_are_scarce: bool,
    thread: Option<JoinHandle<()>>,
    /// Whether the thread will look at the queue again.
    running: Arc<Mutex<bool>>,
}

impl Copier {
    pub(super) fn new(queue: CacheQueue, inbox: Arc<Inbox>, threads_are_scarce: bool) -> Self {
        Self {
            queue,
            inbox,
            threads_are_scarce,
            thread: None,
            running: Arc::default(),
        }
    }

    /// Sees to it that what is in the queue gets copied: here and now, if no thread can be had.
    pub(super) fn attend(&mut self) {
        if self.queue.is_empty() || std::mem::replace(&mut *lock(&self.running), true) {
            return;
        }
        self.join();
        let (queue, inbox, running) =
            (self.queue.clone(), self.inbox.clone(), self.running.clone());
        let body = move || inbox.guard(|| copy_all(&queue, &running));
        if !self.threads_are_scarce {
            let builder = thread::Builder::new().name("cache".into());
            self.thread = builder.spawn(body).ok();
        }
        if self.thread.is_none() {
            // The caller may be the output thread, which cannot wait for a large file.
            self.queue.hurry_after(Duration::ZERO);
            copy_all(&self.queue, &self.running);
        }
    }

    /// Waits for the copies, and returns their warnings.
    pub(super) fn finish(&mut self) -> Vec<String> {
        self.queue.hurry_after(PATIENCE_AT_EXIT);
        self.join();
        self.queue.warnings()
    }

    fn join(&mut self) {
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn copy_all(queue: &CacheQueue, running: &Mutex<bool>) {
    loop {
        while queue.copy_next() {}
        let mut running = lock(running);
        if queue.is_empty() {
            *running = false;
            return;
        }
    }
}
