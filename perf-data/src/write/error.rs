//! Why a recording cannot be written.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::Escaped;

/// Why a recording cannot be written. Each message is one line with the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error("cannot write {}: {cause}{}", Escaped::path(path), cure(cause))]
    Io {
        /// The output.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The output's folder is missing.
    #[error("the folder {} does not exist; create it, or choose another output", Escaped::path(.0))]
    NoFolder(PathBuf),
    /// The path cannot be an output, or cannot be replaced.
    #[error("{} {reason}; choose another output", Escaped::path(path))]
    #[non_exhaustive]
    Unsuitable {
        /// The path.
        path: PathBuf,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A directory is in the way.
    #[error("{} is a directory and not a recording; move it away, or choose another output", Escaped::path(.0))]
    ForeignDirectory(PathBuf),
    /// A recording that would be replaced holds someone's file.
    #[error("{} is not part of the recording around it; move it away, or choose another output", Escaped::path(.0))]
    ForeignFile(PathBuf),
    /// Another recorder holds the lock.
    #[error("another recorder is writing {}; wait for it to end, or choose another output", Escaped::path(.0))]
    InUse(PathBuf),
    /// The name leaves no room for its suffix.
    #[error(
        "the name of {} is too long; choose one of at most {max} bytes",
        Escaped::path(path)
    )]
    #[non_exhaustive]
    NameTooLong {
        /// The output.
        path: PathBuf,
        /// The longest name that works.
        max: usize,
    },
    /// An event has more descriptors than pipe format can announce.
    #[error(
        "{} is open {count} times and a pipe can describe {max}; write to a file, or record fewer threads or CPUs",
        Escaped::new(event)
    )]
    #[non_exhaustive]
    TooManyIds {
        /// The event's name.
        event: String,
        /// The number of its ids.
        count: usize,
        /// The most that fit.
        max: usize,
    },
    /// The caller broke the order of calls or gave impossible arguments.
    #[error("{0}")]
    Misuse(&'static str),
}

impl Error {
    /// For `map_err`.
    pub(super) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io {
            path: path.to_owned(),
            cause: cause.into(),
        }
    }
}

fn cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "; choose a place that you may write to"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; free some space, or choose another disk"
        }
        ErrorKind::FileTooLarge => "; raise the limit on file size (ulimit -f)",
        ErrorKind::NotSeekable => "; only pipe format can go there",
        ErrorKind::BrokenPipe => "; its reader has gone",
        ErrorKind::NotADirectory | ErrorKind::NotFound | ErrorKind::InvalidFilename => {
            "; choose another output"
        }
        _ if cause.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => {
            "; raise the hard limit on open files (ulimit -Hn)"
        }
        _ => "",
    }
}
