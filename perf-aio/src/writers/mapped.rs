//! Writing by copying into a mapping of the file.

use std::fs::File;
use std::io;

use super::is_out_of_room;
use super::plain::write_all_at;
use super::reservation::{Reservation, allocate};
use super::sticky::Method;
use super::window::Window;
use crate::{Batch, Destination};

pub(crate) struct Mapped {
    destination: Destination,
    window: Option<Window>,
    written: u64,
    /// Covers every store, so that none finds the disk full.
    reservation: Reservation,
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
        let (written, reservation) = (destination.offset(), Reservation::new(&destination));
        Self {
            destination,
            window: None,
            written,
            reservation,
        }
    }

    fn copy(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let (file, len) = (self.destination.file(), self.destination.window_len());
        self.reservation
            .cover(file, self.written + bytes.len() as u64)?;
        while !bytes.is_empty() {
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
        write_all_at(self.destination.file(), rest, &mut self.written)
    }

    fn written(&self) -> u64 {
        self.written
    }

    fn file(&self) -> &File {
        self.destination.file()
    }

    fn trim(&mut self) -> io::Result<()> {
        self.window = None;
        self.reservation.cut(self.destination.file(), self.written)
    }
}
