//! Giving a file its blocks and its length ahead of the data.

use std::fs::File;
use std::io;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};

use super::is_out_of_room;
use crate::Destination;

pub(super) struct Reservation {
    /// The file has blocks up to here.
    end: u64,
    max_slack: u64,
}

impl Reservation {
    pub(super) fn new(destination: &Destination) -> Self {
        let exact = destination.needs_exact_length();
        let max_slack = if exact {
            0
        } else {
            destination.window_len() as u64
        };
        Self {
            end: destination.offset(),
            max_slack,
        }
    }

    /// Reserves up to `needed`, which nothing written may be past, and some slack. The slack
    /// doubles with the file, so that a small one stays cheap, and shrinks if space is short.
    pub(super) fn cover(&mut self, file: &File, needed: u64) -> io::Result<()> {
        if needed <= self.end {
            return Ok(());
        }
        // Asking for more than the limit would raise SIGXFSZ while the data still fits.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let mut slack = needed.min(self.max_slack).min(limit.saturating_sub(needed));
        while let Err(error) = allocate(file, self.end, needed + slack - self.end) {
            if slack == 0 || !is_out_of_room(&error) {
                return Err(error);
            }
            slack /= 2;
        }
        file.set_len(needed + slack)?;
        self.end = needed + slack;
        Ok(())
    }

    /// Truncates even to the same length, which frees what a failed reservation left behind.
    pub(super) fn cut(&mut self, file: &File, len: u64) -> io::Result<()> {
        self.end = len;
        file.set_len(len)
    }
}

/// Leaves the length alone, which a failure half-way would otherwise put anywhere.
pub(super) fn allocate(file: &File, position: u64, len: u64) -> io::Result<()> {
    Ok(retry_on_intr(|| {
        fallocate(file, FallocateFlags::KEEP_SIZE, position, len)
    })?)
}
