//! What can go wrong between a request and open descriptors.

use std::io;

/// A failure, with a message of one or two lines that gives the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is malformed, a name is unknown, or options contradict each other.
    Usage,
    /// perf has the feature, but this crate leaves it out on purpose.
    Refused,
    /// The kernel or the hardware cannot do it.
    Unsupported,
    /// The user may not do it.
    Denied,
    /// The process, thread or cgroup does not exist.
    NoTarget,
    /// Descriptors, locked memory or another resource ran out.
    Exhausted,
    /// Any other failure of a system call.
    System,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn system(action: impl std::fmt::Display, cause: &io::Error) -> Self {
        Self::new(ErrorKind::System, format!("cannot {action}: {cause}"))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the command line is at fault, and not the machine.
    pub fn is_usage(&self) -> bool {
        matches!(self.kind, ErrorKind::Usage | ErrorKind::Refused)
    }
}
