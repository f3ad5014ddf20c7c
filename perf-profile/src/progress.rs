//! How far reading has come, for another thread to show.

use std::sync::{Arc, Mutex, PoisonError};

/// What is being done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The first reading of a recording, for its tasks and mappings.
    #[non_exhaustive]
    Scanning {
        /// Which of the recordings, from 0.
        recording: usize,
        /// How many samples it has passed.
        samples: u64,
    },
    /// The second reading, for its stacks.
    #[non_exhaustive]
    Counting {
        /// Which of the recordings, from 0.
        recording: usize,
        /// How much of it is done.
        percent: u64,
    },
    /// Reading the binaries.
    #[non_exhaustive]
    Naming {
        /// How many are done.
        done: usize,
        /// How many there are.
        binaries: usize,
    },
    /// Asking debuginfod's servers for a binary's debug file.
    #[non_exhaustive]
    Downloading {
        /// How many have been asked for, with this one.
        number: usize,
        /// Its build id.
        id: perf_data::BuildId,
    },
}

/// The present [`Stage`]. Its clones share it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Option<Stage>>>);

impl Progress {
    /// `None` before the start.
    pub fn stage(&self) -> Option<Stage> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn set(&self, stage: Stage) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(stage);
    }
}
