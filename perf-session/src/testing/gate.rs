//! The ways in which a test waits for the recorder's threads, and makes them wait.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A place where threads stop while it is closed.
#[derive(Default)]
pub(crate) struct Gate {
    closed: AtomicBool,
    holds_a_thread: AtomicBool,
    passages: AtomicUsize,
}

impl Gate {
    pub(crate) fn pass(&self) {
        if self.closed.load(SeqCst) {
            self.holds_a_thread.store(true, SeqCst);
            wait_until("the gate opens", || !self.closed.load(SeqCst));
        }
        self.passages.fetch_add(1, SeqCst);
    }

    pub(crate) fn close(&self) {
        self.holds_a_thread.store(false, SeqCst);
        self.closed.store(true, SeqCst);
    }

    pub(crate) fn open(&self) {
        self.closed.store(false, SeqCst);
    }

    pub(crate) fn wait_until_it_holds(&self) {
        wait_until("a thread stops", || self.holds_a_thread.load(SeqCst));
    }

    pub(crate) fn wait_for_passages(&self, count: usize) {
        let goal = self.passages.load(SeqCst) + count;
        wait_until("threads pass", || self.passages.load(SeqCst) >= goal);
    }
}
