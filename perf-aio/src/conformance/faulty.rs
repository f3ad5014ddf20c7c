//! A writer that goes wrong on purpose.

use std::fs::File;
use std::io;

use crate::writers::plain::Plain;
use crate::writers::sticky::{Method, boxed};
use crate::{AsyncWriter, Batch, Destination};

/// Keeps the [`AsyncWriter`] contract while its file misbehaves at one chosen byte, to test the
/// code that uses a writer. It takes any destination.
pub struct FaultyWriter(Box<dyn AsyncWriter>);

impl FaultyWriter {
    /// Writes all that comes before `position` in the file, and fails with `errno` when asked
    /// for more.
    pub fn failing(destination: Destination, position: u64, errno: i32) -> io::Result<Self> {
        Self::open(destination, position, Some(errno))
    }

    /// Stops the write that crosses `position` there, without an error. The rest is written by
    /// the next call, and until then [`written`](AsyncWriter::written) points into a batch.
    pub fn short(destination: Destination, position: u64) -> io::Result<Self> {
        Self::open(destination, position, None)
    }

    fn open(destination: Destination, position: u64, errno: Option<i32>) -> io::Result<Self> {
        let plain = Plain::new(destination)?;
        Ok(Self(boxed(Faulty {
            plain,
            position: Some(position),
            errno,
            rest: Vec::new(),
        })))
    }
}

impl AsyncWriter for FaultyWriter {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        self.0.submit(batch)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn written(&self) -> u64 {
        self.0.written()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.finish()
    }
}

struct Faulty {
    plain: Plain,
    /// `None` once the fault has happened.
    position: Option<u64>,
    errno: Option<i32>,
    /// What the short write left.
    rest: Vec<u8>,
}

impl Method for Faulty {
    fn append(&mut self, batch: Batch) -> io::Result<()> {
        self.drain()?;
        let start = self.written();
        let Some(position) = self.position.take_if(|at| *at < start + batch.len() as u64) else {
            return self.plain.write(&batch);
        };
        let (before, after) = batch.split_at(position.saturating_sub(start) as usize);
        self.plain.write(before)?;
        self.rest = after.to_vec();
        self.errno
            .map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    fn drain(&mut self) -> io::Result<()> {
        self.plain.write(&std::mem::take(&mut self.rest))
    }

    fn written(&self) -> u64 {
        self.plain.written()
    }

    fn file(&self) -> &File {
        self.plain.file()
    }

    fn trim(&mut self) -> io::Result<()> {
        self.plain.trim()
    }
}
