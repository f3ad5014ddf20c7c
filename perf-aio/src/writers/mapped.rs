//! Writing by copying into a mapping of the file.

use std::fs::File;
use std::io;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};

use super::is_out_of_room;
use super::plain::write_all_at;
use super::sticky::Method;
use super::window::Window;
use crate::{Batch, Destination};

pub(crate) struct Mapped {
    destination: Destination,
    window: Option<Window>,
    written: u64,
    /// The file's length. All of it has blocks, so a store never finds the disk full.
    reserved: u64,
}

impl Mapped {
    /// Finds out whether the file can be mapped and have blocks reserved, or says why not.
    pub(crate) fn probe(destination: &Destination) -> Result<(), String> {
        let (file, offset) = (destination.file(), destination.offset());
        Window::open(file, offset, destination.window_len())
            .map_err(|error| format!("the file cannot be mapped for writing: {error}"))?;
        match allocate(file, offset.saturating_sub(1), 1) {
            Err(error) if !is_out_of_room(&error) => {
                Err(format!("the file system cannot reserve blocks: {error}"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn new(destination: Destination) -> Self {
        let offset = destination.offset();
        Self {
            destination,
            window: None,
            written: offset,
            reserved: offset,
        }
    }

    /// How far to reserve past `end`: it doubles with the file, so that a small one stays cheap.
    fn slack_after(&self, end: u64) -> u64 {
        if self.destination.needs_exact_length() {
            return 0;
        }
        // Asking for more than the limit would raise SIGXFSZ while the data still fits.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        end.min(self.destination.window_len() as u64)
            .min(limit.saturating_sub(end))
    }

    /// Makes the file at least `end` long, asking for less and less slack if space is short.
    fn reserve(&mut self, end: u64) -> io::Result<()> {
        let file = self.destination.file();
        let mut slack = self.slack_after(end);
        while let Err(error) = allocate(file, self.reserved, end + slack - self.reserved) {
            if slack == 0 || !is_out_of_room(&error) {
                return Err(error);
            }
            slack /= 2;
        }
        file.set_len(end + slack)?;
        self.reserved = end + slack;
        Ok(())
    }

    fn copy(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let end = self.written + bytes.len() as u64;
        if end > self.reserved {
            self.reserve(end)?;
        }
        while !bytes.is_empty() {
            let (file, len) = (self.destination.file(), self.destination.window_len());
            let window = match self
                .window
                .take()
                .filter(|window| window.end() > self.written)
            {
                Some(window) => window,
                None => Window::open(file, self.written, len)?,
            };
            let copied = self.window.insert(window).copy(self.written, bytes)?;
            self.written += copied as u64;
            bytes = &bytes[copied..];
        }
        Ok(())
    }
}

impl Method for Mapped {
    fn append(&mut self, batch: Batch) -> io::Result<()> {
        let start = self.written;
        if self.copy(&batch).is_ok() {
            return Ok(());
        }
        // A plain write stores all that still fits, and names the cause better than a fault.
        self.trim()?;
        let rest = &batch[(self.written - start) as usize..];
        let outcome = write_all_at(self.destination.file(), rest, &mut self.written);
        self.reserved = self.written;
        outcome
    }

    fn written(&self) -> u64 {
        self.written
    }

    /// Truncates even to the same length, which frees what a failed reservation left behind.
    fn trim(&mut self) -> io::Result<()> {
        self.window = None;
        self.destination.file().set_len(self.written)
    }
}

/// Leaves the length alone, which a failure half-way would otherwise put anywhere.
fn allocate(file: &File, position: u64, len: u64) -> io::Result<()> {
    Ok(retry_on_intr(|| {
        fallocate(file, FallocateFlags::KEEP_SIZE, position, len)
    })?)
}
