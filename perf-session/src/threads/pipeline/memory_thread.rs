//! The thread that watches the limits on memory.

use crate::handover::message::Message;
use crate::limits::MemoryLimit;
use crate::memory::Governor;
use crate::system::panics;
use crate::threads::shared::Shared;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Runs a governor on a thread of its own, since the coordinator can be stuck in a message to a
/// stopped terminal. Where threads are scarce, the coordinator has to do.
pub(crate) struct MemoryWatch {
    shared: Arc<Shared>,
    /// Taken to end the thread.
    governor: Arc<Mutex<Option<Governor>>>,
    thread: Option<JoinHandle<()>>,
}

impl MemoryWatch {
    pub(crate) fn start(governor: Governor, shared: Arc<Shared>, threads_are_scarce: bool) -> Self {
        let governor = Arc::new(Mutex::new(Some(governor)));
        let (its_governor, its_shared) = (governor.clone(), shared.clone());
        let body = move || {
            while let Some(pause) = run(&its_governor, &its_shared) {
                thread::park_timeout(pause);
            }
        };
        let builder = thread::Builder::new().name("memory".into());
        let thread = (!threads_are_scarce)
            .then(|| builder.spawn(body).ok())
            .flatten();
        if let Some(thread) = &thread {
            shared
                .buffer
                .memory
                .thread
                .get_or_init(|| thread.thread().clone());
        }
        Self {
            shared,
            governor,
            thread,
        }
    }

    /// Returns the time until it should be called again.
    pub(crate) fn run_if_threadless(&self) -> Duration {
        let pause = self
            .thread
            .is_none()
            .then(|| run(&self.governor, &self.shared));
        pause.flatten().unwrap_or(Duration::MAX)
    }

    /// Returns the limit that last kept the pool smaller than was wanted.
    pub(crate) fn stop(&mut self) -> Option<MemoryLimit> {
        let governor = self
            .governor
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            drop(thread.join());
        }
        governor?.limit
    }
}

impl Drop for MemoryWatch {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(governor: &Mutex<Option<Governor>>, shared: &Shared) -> Option<Duration> {
    let mut governor = governor.lock().unwrap_or_else(PoisonError::into_inner);
    let pause = panics::caught(|| {
        Ok(governor
            .as_mut()
            .map(|governor| governor.run(&shared.buffer, &shared.context)))
    });
    pause.unwrap_or_else(|panic| {
        shared.handle.tell(Message::Failed(panic));
        *governor = None;
        None
    })
}
