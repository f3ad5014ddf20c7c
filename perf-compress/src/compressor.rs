//! What a recorder needs from a compressor.

use crate::Error;

/// Turns batches of perf records into COMPRESSED records.
///
/// Their payload must be zstd: a recording always announces it, and readers know nothing else.
pub trait Compressor: Send {
    /// Appends to `out` whole COMPRESSED records that inflate to `records`.
    ///
    /// No call depends on another, so the results of several compressors may share a stream,
    /// and any result may begin a file. Empty input appends nothing, and so does an error.
    fn compress(&mut self, records: &[u8], out: &mut Vec<u8>) -> Result<(), Error>;

    /// The most that [`compress`](Self::compress) appends for this much input.
    ///
    /// With that much spare capacity, `out` is not reallocated.
    fn bound(&self, input_len: usize) -> usize;

    /// What the recording's header must say for readers to inflate the records.
    fn description(&self) -> Description;
}

/// The compressor's part of a recording's COMPRESSED feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The compression level, which readers only display.
    pub level: i32,
    /// The most that one record inflates to, a multiple of 4096. perf calls it `mmap_len`.
    pub max_inflated_len: u32,
}

impl Description {
    /// A description with these two fields.
    pub fn new(level: i32, max_inflated_len: u32) -> Self {
        Self {
            level,
            max_inflated_len,
        }
    }
}
