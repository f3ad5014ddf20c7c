//! What to read of a recording, and how to name it.

use crate::pattern::Pattern;
use crate::progress::Progress;
use perf_binaries::Archives;
use perf_synth::BuildIds;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// What the rows of a table, and the frames of the other formats, stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// Functions.
    #[default]
    Function,
    /// Lines of source.
    Line,
    /// Source files.
    File,
    /// Programs and libraries.
    Binary,
    /// Processes, which are told apart by their [ids](Options::thread_ids) if those are kept. Stacks begin with them.
    Process,
    /// The same for threads.
    Thread,
}

/// The settings of [`Profile::read`](crate::Profile::read). By default all samples count.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) names: perf_symbols::Options,
    pub(crate) thread_ids: bool,
    pub(crate) kernel: bool,
    pub(crate) interpreter: bool,
    pub(crate) debuginfod: bool,
    pub(crate) wakers: bool,
    pub(crate) focus_on_wakers: bool,
    pub(crate) grouping: Grouping,
    pub(crate) focus: Vec<Pattern>,
    pub(crate) hidden: Vec<Pattern>,
    pub(crate) callers: Option<Pattern>,
    pub(crate) invert: bool,
    pub(crate) archives: Archives,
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
            wakers: false,
            focus_on_wakers: true,
            grouping: Grouping::Function,
            focus: Vec::new(),
            hidden: Vec::new(),
            callers: None,
            invert: false,
            archives: Archives::default(),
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

    /// Whether the stack of a wait goes on with who ended it, in a recording that tells.
    pub fn wakers(self, wakers: bool) -> Self {
        Self { wakers, ..self }
    }

    /// Whether a match among the waker's frames puts a wait in [focus](Self::focus), as it does by default.
    pub fn focus_on_wakers(self, focus_on_wakers: bool) -> Self {
        Self {
            focus_on_wakers,
            ..self
        }
    }

    /// What frames stand for. Patterns still match the names of functions.
    pub fn grouping(mut self, grouping: Grouping) -> Self {
        self.names.source_lines |= matches!(grouping, Grouping::Line | Grouping::File);
        Self { grouping, ..self }
    }

    /// Shows only the stacks through a function that matches. Shares are still of all.
    pub fn focus(mut self, pattern: Pattern) -> Self {
        self.focus.push(pattern);
        self
    }

    /// Gives the weight of the functions that match to their callers.
    pub fn hide(mut self, pattern: Pattern) -> Self {
        self.hidden.push(pattern);
        self
    }

    /// Shows only the stacks through a function that matches, from there outwards.
    pub fn callers(self, pattern: Pattern) -> Self {
        Self {
            callers: Some(pattern),
            invert: true,
            ..self
        }
    }

    /// Whether stacks begin with their innermost frame.
    pub fn invert(self, invert: bool) -> Self {
        Self { invert, ..self }
    }

    /// The archives that files are taken from, or put into.
    pub fn archives(self, archives: Archives) -> Self {
        Self { archives, ..self }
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

    /// Counts only this span, measured from the start of all the recordings. A wait counts as far as it is within.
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
