//! Why a recording cannot be read, and where.

use std::io;
use std::path::{Path, PathBuf};

use crate::Escaped;

/// A failure to open or to repair a recording.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to open it.
    #[error("cannot open {}: {error}", Escaped::path(path))]
    Open {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
    /// Too little is whole to go on.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// This is the `data` file of a directory, whose samples are in the files beside it.
    #[error("{} is only the head of a directory recording: give the directory", Escaped::path(.0))]
    PartOfDirectory(PathBuf),
    /// A stream holds the file format, which keeps its features at the end.
    #[error("{} is in perf's file format, which cannot be read as a stream: give the file's path", Escaped::path(.0))]
    NotPipeFormat(PathBuf),
    /// Writing an output would change, move or delete an input.
    #[error(
        "writing {} would replace or change the input {}; choose another output",
        Escaped::path(output),
        Escaped::path(input)
    )]
    OutputIsInput {
        /// The input.
        input: PathBuf,
        /// The refused output.
        output: PathBuf,
    },
    /// A repair's output cannot be written.
    #[error(transparent)]
    Write(#[from] crate::Error),
}

impl Error {
    pub(super) fn opening(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Open {
            path: path.into(),
            error,
        }
    }
}

/// A place in a recording that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}, offset {offset}: {cause}", Escaped::path(path))]
#[non_exhaustive]
pub struct Damage {
    /// The file, which in a directory is one of several.
    pub path: PathBuf,
    /// Where in that file. For a record inside a compressed one, where that starts.
    pub offset: u64,
    /// What is wrong there.
    pub cause: Cause,
}

/// What is wrong at a damaged place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The magic number is missing.
    #[error("not a perf recording: it does not start with PERFILE2")]
    NotARecording,
    /// The magic number is reversed.
    #[error("recorded in the other byte order ({}-endian): read it on such a machine", if cfg!(target_endian = "little") { "big" } else { "little" })]
    OtherByteOrder,
    /// The input ends inside this part.
    #[error("the input ends before the end of {0}")]
    Truncated(&'static str),
    /// This part contradicts the format.
    #[error("{0} is not valid")]
    Invalid(&'static str),
    /// A count or a size is past one of the [limits](super#limits).
    #[error("more {what} than the limit of {limit}")]
    #[non_exhaustive]
    OverLimit {
        /// What was counted.
        what: &'static str,
        /// The most that is accepted.
        limit: u64,
    },
    /// Stock perf was killed before it wrote the data size.
    #[error("the data size field is 0: the recorder was killed, or is still running")]
    NoDataSize,
    /// Space that was reserved, but not written or only partly.
    #[error("zeros in place of a whole record")]
    Zeros,
    /// Bytes that are no record header, or one that overruns the data section.
    #[error("not a record (type {kind}, size {size})")]
    #[non_exhaustive]
    NotARecord {
        /// The type field.
        kind: u32,
        /// The size field.
        size: u16,
    },
    /// What follows the last checkpoint repeats earlier samples, or cannot follow them.
    #[error("stale bytes in place of a new record")]
    Stale,
    /// A sample belongs to no event.
    #[error("a sample whose id belongs to no event")]
    UnknownId,
    /// A sample lacks fields that its event has.
    #[error("a sample that is too short for its event")]
    ShortSample,
    /// A record is compressed, and [`Reader::inflating`](super::Reader::inflating) was not called.
    #[error("a compressed record, and the reader was given no decompressor")]
    NoDecompressor,
    /// What the decompressor said.
    #[error("{0}")]
    Inflate(String),
    /// What the system said.
    #[error("cannot read: {0}")]
    Io(String),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

impl Cause {
    pub(super) fn at(self, path: &Path, offset: u64) -> Damage {
        Damage {
            path: path.into(),
            offset,
            cause: self,
        }
    }
}
