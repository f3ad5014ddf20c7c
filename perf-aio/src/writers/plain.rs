//! Ordinary writes: positioned ones to a regular file, sequential ones to anything else.

use std::fs::File;
use std::io;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, pwrite, retry_on_intr, write};
use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};

use super::is_out_of_room;
use super::sticky::Method;
use crate::{Batch, Destination, block_len, phase_of};

/// The most that an ordinary user may ask for, unless `fs.pipe-max-size` was changed.
const PIPE_LEN: usize = 1 << 20;

pub(crate) struct Plain {
    file: File,
    regular: bool,
    written: u64,
}

impl Plain {
    pub(crate) fn new(destination: Destination) -> io::Result<Self> {
        let written = destination.offset();
        let file = destination.into_file();
        if fcntl_getpipe_size(&file).is_ok_and(|len| len < PIPE_LEN) {
            // A refusal only costs more wake-ups.
            let _ = fcntl_setpipe_size(&file, PIPE_LEN);
        }
        Ok(Self {
            regular: file.metadata()?.is_file(),
            file,
            written,
        })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.regular {
            return write_all_at(&self.file, bytes, &mut self.written);
        }
        write_all(bytes, &mut self.written, |rest, _| {
            write_when_ready(&self.file, rest)
        })
    }
}

impl Method for Plain {
    fn append(&mut self, batch: Batch) -> io::Result<()> {
        self.write(&batch)
    }

    fn written(&self) -> u64 {
        self.written
    }

    fn file(&self) -> &File {
        &self.file
    }

    fn trim(&mut self) -> io::Result<()> {
        if self.regular && self.file.metadata()?.len() > self.written {
            self.file.set_len(self.written)?;
        }
        Ok(())
    }
}

/// Writes all of `bytes` that fits at `position`, which moves past it even on failure.
pub(super) fn write_all_at(file: &File, bytes: &[u8], position: &mut u64) -> io::Result<()> {
    let start = *position;
    match write_all(bytes, position, |rest, at| pwrite(file, rest, at)) {
        // The page cache takes or refuses a large page as a whole, so single blocks may yet fit.
        Err(error) if is_out_of_room(&error) => write_all(
            &bytes[(*position - start) as usize..],
            position,
            |rest, at| {
                pwrite(
                    file,
                    &rest[..rest.len().min(block_len() - phase_of(at))],
                    at,
                )
            },
        ),
        outcome => outcome,
    }
}

fn write_all(
    mut bytes: &[u8],
    position: &mut u64,
    write: impl Fn(&[u8], u64) -> Result<usize, Errno>,
) -> io::Result<()> {
    while !bytes.is_empty() {
        let len = retry_on_intr(|| write(bytes, *position))?;
        if len == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        *position += len as u64;
        bytes = &bytes[len..];
    }
    Ok(())
}

/// A blocking write, even if the descriptor is not.
fn write_when_ready(file: &File, bytes: &[u8]) -> Result<usize, Errno> {
    loop {
        match write(file, bytes) {
            Err(Errno::AGAIN) => poll(&mut [PollFd::new(file, PollFlags::OUT)], None)?,
            result => return result,
        };
    }
}
