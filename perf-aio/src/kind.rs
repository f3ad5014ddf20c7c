//! Choosing a built-in writer, and falling back when it cannot serve.

use std::fs::File;
use std::{fmt, io};

use rustix::fs::{OFlags, fcntl_getfl};

use crate::writers::mapped::Mapped;
use crate::writers::plain::Plain;
use crate::writers::queued::{Engine, Inline, Queued, Threads, reopen_direct};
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
        let (mut kind, mut fallback) = (self, None);
        loop {
            match kind.prepare(&destination) {
                Ok(build) => {
                    return Ok(Opened {
                        writer: build(destination)?,
                        kind,
                        fallback,
                    });
                }
                Err(reason) => fallback.get_or_insert(reason),
            };
            kind = if kind == Self::Uring {
                Self::Threads
            } else {
                Self::Write
            };
        }
    }

    /// Gets what this kind needs beyond the file, or says why it cannot serve.
    fn prepare(self, destination: &Destination) -> Result<Build, String> {
        let file = destination.file();
        if self != Self::Write {
            check_positioned(file)?;
        }
        Ok(match self {
            Self::Write => Box::new(|destination| Plain::new(destination).map(boxed)),
            Self::Direct => {
                let direct = reopen_direct(file)
                    .map_err(|error| format!("the file cannot be opened with O_DIRECT: {error}"))?;
                queued(Some(direct), Inline::default())
            }
            Self::Mmap => {
                Mapped::probe(destination)?;
                Box::new(|destination| Ok(boxed(Mapped::new(destination))))
            }
            #[cfg(feature = "uring")]
            Self::Uring => {
                let ring = crate::writers::queued::Uring::new(destination.max_in_flight())
                    .map_err(|error| format!("io_uring is not available: {error}"))?;
                queued(reopen_direct(file).ok(), ring)
            }
            #[cfg(not(feature = "uring"))]
            Self::Uring => return Err("io_uring was left out of this build".into()),
            Self::Threads => queued(reopen_direct(file).ok(), Threads::default()),
        })
    }
}

type Build = Box<dyn FnOnce(Destination) -> io::Result<Box<dyn AsyncWriter>>>;

fn queued(direct: Option<File>, engine: impl Engine) -> Build {
    Box::new(|destination| Ok(boxed(Queued::new(destination, direct, engine))))
}

/// All kinds but `Write` put bytes at positions of their choosing.
fn check_positioned(file: &File) -> Result<(), &'static str> {
    if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Err("the output is not a regular file");
    }
    match fcntl_getfl(file) {
        Ok(flags) if flags.contains(OFlags::APPEND) => Err("the file is open in append mode"),
        Ok(flags) if flags.intersects(OFlags::WRONLY | OFlags::RDWR) => Ok(()),
        _ => Err("the file is not open for writing"),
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
