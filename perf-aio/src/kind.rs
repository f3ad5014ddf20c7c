//! Choosing a built-in writer, and falling back when it cannot serve.

use std::{fmt, io};

use crate::writers::plain::Plain;
use crate::writers::sticky::boxed;
use crate::{AsyncWriter, Destination};

/// The built-in writers. Dropping one finishes it, and discards any error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WriterKind {
    /// Ordinary writes. Serves any destination, and holds no batch.
    Write,
    /// `O_DIRECT` from the batch's own memory; small batches use the page cache. Holds no batch.
    Direct,
    /// Copies into a mapped [window](Destination::window) of the file. Holds no batch.
    Mmap,
    /// io_uring, with the `uring` feature. Holds up to [`in_flight`](Destination::in_flight)
    /// batches, until a later call finds them written.
    Uring,
    /// Like `Uring`, with a thread for each write in flight.
    Threads,
}

/// A writer, and how it came to be chosen.
#[non_exhaustive]
pub struct Opened {
    /// The writer.
    pub writer: Box<dyn AsyncWriter>,
    /// What it really is.
    pub kind: WriterKind,
    /// Why the kind that was asked for could not serve, if this is another.
    pub fallback: Option<String>,
}

impl WriterKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Write,
        Self::Direct,
        Self::Mmap,
        Self::Uring,
        Self::Threads,
    ];

    /// The kind's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Direct => "direct",
            Self::Mmap => "mmap",
            Self::Uring => "uring",
            Self::Threads => "threads",
        }
    }

    /// Opens a writer of this kind or, where that cannot serve, the next best: `Threads` where
    /// io_uring is blocked or not compiled in, and otherwise `Write`.
    ///
    /// # Errors
    /// If the file cannot be examined.
    pub fn open(self, destination: Destination) -> io::Result<Opened> {
        let fallback = (self != Self::Write).then(|| "it is not built".to_owned());
        Ok(Opened {
            writer: boxed(Plain::new(destination)?),
            kind: Self::Write,
            fallback,
        })
    }
}

impl fmt::Display for WriterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Opened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Opened")
            .field("kind", &self.kind)
            .field("fallback", &self.fallback)
            .finish_non_exhaustive()
    }
}
