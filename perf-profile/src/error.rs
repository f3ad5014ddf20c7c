//! Why there is no profile, or no such view of it.

use perf_data::Escaped;
use std::io;
use std::path::PathBuf;

/// A failure to read recordings, or to choose from them. Each message names the cure, if there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A recording cannot be opened, or too little of it is whole.
    #[error(transparent)]
    Read(#[from] perf_data::read::Error),
    /// A stream cannot be copied, which reading it twice needs.
    #[error(
        "cannot copy the recording into {} to read it twice (TMPDIR names another place): {cause}",
        Escaped::path(directory)
    )]
    #[non_exhaustive]
    Spool {
        /// Where the copy was to go.
        directory: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Another recording took a file's place between its two readings.
    #[error("{} was replaced while it was being read; try again", Escaped::path(.0))]
    Replaced(PathBuf),
    /// A file that was given for its symbols cannot be used.
    #[error(transparent)]
    Symbols(#[from] perf_binaries::BadFile),
    /// No debug file can be downloaded.
    #[error(transparent)]
    Download(#[from] perf_binaries::DownloadError),
    /// The recordings have nothing of what was chosen. The text says what they have.
    #[error("{0}")]
    Choice(String),
    /// The system gave no thread.
    #[error("cannot start a thread: {0}; raise the limit on processes (ulimit -u)")]
    Thread(String),
}
