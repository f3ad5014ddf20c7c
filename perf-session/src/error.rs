//! Why a session did not start, or ended early.

use perf_data::Escaped;
use std::ffi::OsString;
use std::io;

/// A failure, with a message that gives the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration asks for something that cannot be.
    #[error("{0}")]
    Config(String),
    /// The events could not be understood or opened.
    #[error(transparent)]
    Events(#[from] perf_evsel::Error),
    /// The machine could not be described.
    #[error(transparent)]
    Machine(#[from] perf_synth::Error),
    /// The recording could not be created or finished.
    #[error(transparent)]
    Data(#[from] perf_data::Error),
    /// A recording could not be read.
    #[error(transparent)]
    Read(#[from] perf_data::read::Damage),
    /// The compressor failed.
    #[error(transparent)]
    Compress(#[from] perf_compress::Error),
    /// A write failed.
    #[error("cannot write the recording: {0}")]
    Write(io::Error),
    /// The workload's program could not be run.
    #[error("cannot run '{}': {cause}", Escaped::path(program))]
    #[non_exhaustive]
    Exec {
        /// The program, as it was named.
        program: OsString,
        /// What the kernel answered.
        cause: io::Error,
    },
    /// A thread panicked, with this message.
    #[error("a bug stopped the recording: {0}")]
    Panic(String),
    /// Another system call failed.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System {
        /// What was being done.
        action: String,
        /// What the kernel answered.
        cause: io::Error,
    },
}

impl Error {
    /// Whether the configuration is at fault, and not the machine.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Config(_) => true,
            Self::Events(error) => error.is_usage(),
            _ => false,
        }
    }

    /// A thread could not be started. The message names the limit that was in the way.
    pub fn no_thread(cause: io::Error) -> Self {
        Self::no_task("start a thread", cause)
    }

    pub(crate) fn no_task(action: &str, cause: io::Error) -> Self {
        Self::system(action)(match cause.kind() {
            kind @ io::ErrorKind::WouldBlock => io::Error::new(kind, crate::limits::why_no_task()),
            _ => cause,
        })
    }

    pub(crate) fn system<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |cause| Self::System {
            action: action.into(),
            cause: cause.into(),
        }
    }
}
