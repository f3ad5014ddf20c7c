//! Keeps an event to one mapping, since a second reader would release what the first has lent.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The sole right, in this process, to map one event.
pub(crate) struct Claim {
    event_id: u64,
}

fn claimed() -> MutexGuard<'static, BTreeSet<u64>> {
    static CLAIMED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Claim {
    pub(crate) fn new(event_id: u64) -> io::Result<Self> {
        if claimed().insert(event_id) {
            return Ok(Self { event_id });
        }
        let problem = "the event is already mapped; drop its other ring first";
        Err(io::Error::new(io::ErrorKind::AlreadyExists, problem))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        claimed().remove(&self.event_id);
    }
}
