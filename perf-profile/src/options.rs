//! What to read of a recording, and how to name it.

use crate::progress::Progress;
use perf_synth::BuildIds;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// The settings of [`Profile::read`](crate::Profile::read). By default all samples count.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) names: perf_symbols::Options,
    pub(crate) thread_ids: bool,
    pub(crate) kernel: bool,
    pub(crate) interpreter: bool,
    pub(crate) debuginfod: bool,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) symbol_files: Vec<PathBuf>,
    pub(crate) pids: Vec<u32>,
    pub(crate) tids: Vec<u32>,
    pub(crate) thread_names: Vec<Vec<u8>>,
    pub(crate) time: Option<Range<Duration>>,
    pub(crate) progress: Progress,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            names: perf_symbols::Options {
                inline: true,
                demangle: true,
                source_lines: false,
            },
            thread_ids: false,
            kernel: true,
            interpreter: false,
            debuginfod: false,
            cache: BuildIds::default_cache(),
            symbol_files: Vec::new(),
            pids: Vec::new(),
            tids: Vec::new(),
            thread_names: Vec::new(),
            time: None,
            progress: Progress::default(),
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether inlined functions get frames of their own, as they do by default.
    pub fn inline(mut self, inline: bool) -> Self {
        self.names.inline = inline;
        self
    }

    /// Whether C++ and Rust names are demangled, as they are by default.
    pub fn demangle(mut self, demangle: bool) -> Self {
        self.names.demangle = demangle;
        self
    }

    /// Whether frames get their file and line. By default they do not.
    pub fn source_lines(mut self, source_lines: bool) -> Self {
        self.names.source_lines = source_lines;
        self
    }

    /// Whether threads of one name are kept apart, with their ids. By default they are summed.
    pub fn thread_ids(self, thread_ids: bool) -> Self {
        Self { thread_ids, ..self }
    }

    /// Without kernel frames, their weight goes to the user function that entered the kernel.
    pub fn kernel_frames(self, kernel: bool) -> Self {
        Self { kernel, ..self }
    }

    /// Whether CPython's own frames under a Python function are kept. By default their weight goes to that function.
    pub fn interpreter_frames(self, interpreter: bool) -> Self {
        Self {
            interpreter,
            ..self
        }
    }

    /// Whether the servers in `DEBUGINFOD_URLS` are asked about binaries that lack names. By default nothing leaves the machine.
    pub fn debuginfod(self, debuginfod: bool) -> Self {
        Self { debuginfod, ..self }
    }

    /// The directory of perf's build-id cache, by default `$PERF_BUILDID_DIR` or `~/.debug`.
    pub fn cache(self, cache: Option<PathBuf>) -> Self {
        Self { cache, ..self }
    }

    /// Adds a binary or a debug file, which names the recorded binary that has its build id, or
    /// else the one of the same file name for which the recording has no id.
    pub fn symbol_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.symbol_files.push(path.into());
        self
    }

    /// Counts only these processes. None means all.
    pub fn pids(self, pids: Vec<u32>) -> Self {
        Self { pids, ..self }
    }

    /// Counts only these threads. None means all.
    pub fn tids(self, tids: Vec<u32>) -> Self {
        Self { tids, ..self }
    }

    /// Counts only threads of these names, of which the kernel keeps 15 bytes. None means all.
    pub fn thread_names(self, thread_names: Vec<Vec<u8>>) -> Self {
        Self {
            thread_names,
            ..self
        }
    }

    /// Counts only this span, measured from the first sample of all the recordings.
    pub fn time(self, time: Range<Duration>) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }

    /// Reports to `progress`.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }
}
