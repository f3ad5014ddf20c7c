//! The code of a recording's processes, for any number of threads that read its samples.

use crate::clock::Clock;
use crate::history::History;
use crate::library::Library;
use perf_binaries::{Identifier, Locator, Processes, Stored};
use perf_data::{Escaped, Feature, Header};
use perf_synth::{ProcessMaps, TaskModel};
use perf_unwind::Arch;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How many processes' mappings a thread keeps at hand.
const MOST_PROCESSES: usize = 1024;

/// A recording's architecture, whose stacks cannot be unwound.
#[derive(Debug, thiserror::Error)]
#[error("the recording is from {}, and only stacks of x86_64 and aarch64 can be unwound", Escaped::new(.0))]
pub struct UnknownArch(Vec<u8>);

/// What each process of a recording had mapped, and the unwind tables of those binaries.
pub struct RecordedCode {
    model: TaskModel,
    processes: Processes,
    library: Library,
    arch: Vec<u8>,
}

/// One thread's snapshots from a [`RecordedCode`].
#[derive(Default)]
pub struct RecentMaps(FxHashMap<u32, ProcessMaps>);

impl RecordedCode {
    /// Its binaries are those that `locator` finds.
    pub fn new(header: &Header, history: History, locator: Arc<Locator>, stored: Stored) -> Self {
        let (model, last_files, processes) = history.finish();
        let files = Identifier::recorded(locator, &header.features, last_files, stored);
        let arch = header.features.text_of(Feature::ARCH);
        Self {
            library: Library::new(files.into()).timed(model.is_timed()),
            model,
            processes,
            arch: arch.unwrap_or(std::env::consts::ARCH.as_bytes()).into(),
        }
    }

    /// A recording that does not name its architecture is taken to be of this one.
    pub fn arch(&self) -> Result<Arch, UnknownArch> {
        match &self.arch[..] {
            b"x86_64" => Ok(Arch::X86_64),
            b"aarch64" | b"arm64" => Ok(Arch::Aarch64),
            other => Err(UnknownArch(other.into())),
        }
    }

    /// For another reading from the start.
    pub fn clock(&self) -> Clock {
        Clock::of(&self.model)
    }

    /// A process's mappings over the whole recording.
    pub fn maps_of<'a>(&self, pid: u32, recent: &'a mut RecentMaps) -> &'a ProcessMaps {
        if recent.0.len() >= MOST_PROCESSES {
            recent.0.clear();
        }
        recent
            .0
            .entry(pid)
            .or_insert_with(|| self.model.maps_of(pid, 0))
    }

    /// The unwind tables.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Which process had each pid, and when.
    pub fn processes(&self) -> &Processes {
        &self.processes
    }

    /// Whether the oldest tasks and mappings were dropped, since over 524,288 had ended.
    pub fn has_forgotten(&self) -> bool {
        self.model.given_up() > 0
    }
}
