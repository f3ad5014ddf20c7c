//! The three layouts of a recording, behind one trait.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::{BuildIdEntry, Features, Header};

mod container;
mod directory;
mod error;
mod file;
mod id_list;
mod medium;
mod output;
mod pipe;
mod place;
mod recording;
mod salvage;

pub use directory::DirectoryWriter;
pub use error::Error;
pub use file::FileWriter;
pub use output::Output;
pub use pipe::PipeWriter;
pub use place::Resolved;
pub use recording::Recording;

/// How a recording is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One file with one stream.
    File,
    /// A head file and one stream for each ring. They must hold no FINISHED_ROUND.
    Directory,
    /// One stream that is never rewritten.
    Pipe,
}

/// A place to append records to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stream {
    /// The caller's own descriptor. In a file or directory it can also be read, and its flags changed.
    pub file: File,
    /// Where the first record goes. Positions count from the start of the file.
    pub offset: u64,
}

impl Stream {
    /// A stream, for a [`DataWriter`] of your own.
    pub fn new(file: File, offset: u64) -> Self {
        Self { file, offset }
    }
}

/// How far a [`Stream`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamEnd {
    boundary: u64,
    written: u64,
    torn: bool,
}

impl StreamEnd {
    /// All was written, and the last record ends at position `end`.
    pub fn whole(end: u64) -> Self {
        Self {
            boundary: end,
            written: end,
            torn: false,
        }
    }

    /// A write failed, and only the bytes before position `written` can be trusted.
    ///
    /// A record starts at `known_record_boundary`. If that is at least 128 KiB before `written`,
    /// nothing earlier is read back.
    pub fn torn(known_record_boundary: u64, written: u64) -> Self {
        Self {
            boundary: known_record_boundary.min(written),
            written,
            torn: true,
        }
    }

    /// The position before which all bytes can be trusted.
    pub fn written(self) -> u64 {
        self.written
    }

    /// A position between records, at or before [`written`](Self::written).
    pub fn known_record_boundary(self) -> u64 {
        self.boundary
    }

    /// Why a recording that ends so is incomplete, if it is.
    fn failure(self) -> Option<io::Error> {
        self.torn
            .then(|| io::Error::other("cut short by a failed write"))
    }
}

/// What others did to a recording while it was being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// Nothing.
    InPlace,
    /// It or its folder was renamed, and it stays there.
    Moved,
    /// It was deleted, or replaced by another file.
    Deleted,
    /// Files in its directory were.
    PartlyDeleted,
}

impl Fate {
    /// Whether its samples cannot be counted on. That does not stand in the way of the next recording.
    pub fn is_lost(self) -> bool {
        self.loss().is_some()
    }

    fn loss(self) -> Option<&'static str> {
        match self {
            Self::InPlace | Self::Moved => None,
            Self::Deleted => Some("deleted or replaced while it was being written"),
            Self::PartlyDeleted => Some("partly deleted while it was being written"),
        }
    }
}

/// A recording that has been closed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Where it is, or else where it was last seen.
    pub path: PathBuf,
    /// Its size, all files together.
    pub bytes: u64,
    /// Why it is incomplete, if a stream was torn or finishing failed. What fitted is readable,
    /// unless it [is lost](Fate::is_lost), which this then tells.
    pub failure: Option<io::Error>,
    /// Whether someone moved or deleted it.
    pub fate: Fate,
    /// What else the user should know, a line each. A writer says each thing once.
    pub warnings: Vec<String>,
}

impl Finished {
    /// A report, for a [`DataWriter`] of your own.
    pub fn new(path: PathBuf, bytes: u64, failure: Option<io::Error>) -> Self {
        Self {
            path,
            bytes,
            failure,
            fate: Fate::InPlace,
            warnings: Vec::new(),
        }
    }
}

/// Writes all of a recording but its samples, which the caller appends to the [`Stream`]s.
///
/// The calls go `begin`, `publish`, any number of `checkpoint`s, `finish`, and again for each
/// rotated file. Ignore SIGXFSZ, or a file-size limit kills the process before it can be handled.
pub trait DataWriter: Send {
    /// The layout.
    fn format(&self) -> Format;

    /// Starts a recording with the header and the synthesized records in `prelude`, readable as
    /// it stands. A directory gives one stream for each of `rings`, the others one in all.
    fn begin(
        &mut self,
        header: &Header,
        prelude: &[u8],
        rings: usize,
    ) -> Result<Vec<Stream>, Error>;

    /// Moves an older recording to `<name>.old` and this one into its place.
    /// Until then, dropping the writer leaves the folder as it was found.
    fn publish(&mut self) -> Result<(), Error>;

    /// Makes all records so far survive a kill, with `build_ids` and those of earlier calls.
    ///
    /// A file passes records to `append`, perhaps more than once. That must add them to the stream,
    /// between records and uncompressed, wait until everything is written, and return the position of
    /// the end. Where the list would add more than `room` bytes to the recording, the earlier one stands.
    fn checkpoint_with_build_ids(
        &mut self,
        build_ids: &[BuildIdEntry],
        room: u64,
        append: &mut dyn FnMut(&[u8]) -> io::Result<u64>,
    ) -> Result<(), Error>;

    /// Closes the recording, and publishes it if that is still to do. Nothing may write to the
    /// streams any more. The features in `late` override the header's.
    ///
    /// When a stream is torn or space runs out, it keeps what fitted and sets [`Finished::failure`].
    fn finish(&mut self, ends: &[StreamEnd], late: &Features) -> Result<Finished, Error>;

    /// Whether someone has deleted or replaced the open recording, or a part of it.
    fn is_lost(&self) -> bool {
        false
    }

    /// The finished size less the sum of the streams' end positions, for the open recording.
    fn overhead(&self, late: &Features) -> u64;
}

fn check_header(header: &Header) -> Result<(), Error> {
    if header.events.is_empty() {
        return Err(Error::Misuse("a recording needs at least one event"));
    }
    Ok(())
}

const NOT_BEGUN: Error = Error::Misuse("no recording has begun");
const WRONG_ENDS: Error = Error::Misuse("the positions given do not match the recording's streams");

/// Newer readers complain about a shorter filler.
const MIN_FILLER_LEN: usize = 80;

/// `PERFILE2` on a little-endian machine.
const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
