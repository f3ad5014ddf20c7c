//! One batch on its way to a fixed place in the file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, pwrite};

use crate::Batch;

/// Less than the kernel takes in one write, and whole blocks.
const MAX_PIECE: usize = 1 << 30;

/// The two ways into one file.
pub(crate) struct Files {
    pub(super) cached: File,
    pub(super) direct: Option<File>,
}

/// Opens `file` a second time, since `O_DIRECT` on it would also bind its duplicates.
pub(crate) fn reopen_direct(file: &File) -> io::Result<File> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let flags = OFlags::WRONLY | OFlags::DIRECT | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// How a job's bytes reach the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Cached,
    Direct,
    Mixed,
}

/// The arguments of one write.
pub(super) struct Piece<'a> {
    pub(super) file: &'a File,
    pub(super) bytes: &'a [u8],
    pub(super) position: u64,
}

/// Up to three pieces, written in order: a cached head, direct whole blocks, a cached tail.
pub(crate) struct Job {
    pub(super) batch: Batch,
    position: u64,
    direct: Range<usize>,
    done: usize,
    pub(super) failure: Option<io::Error>,
}

impl Job {
    pub(super) fn new(batch: Batch, position: u64, direct: Range<usize>) -> Self {
        Self {
            batch,
            position,
            direct,
            done: 0,
            failure: None,
        }
    }

    pub(super) fn route(&self) -> Route {
        match self.direct.len() {
            0 => Route::Cached,
            len if len == self.batch.len() => Route::Direct,
            _ => Route::Mixed,
        }
    }

    /// The position up to which this job has written.
    pub(super) fn reached(&self) -> u64 {
        self.position + self.done as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.position + self.batch.len() as u64
    }

    pub(super) fn unwritten(&self) -> &[u8] {
        &self.batch[self.done..]
    }

    /// `None` once the job has stopped, complete or failed.
    pub(super) fn next_piece<'a>(&'a self, files: &'a Files) -> Option<Piece<'a>> {
        if self.failure.is_some() || self.unwritten().is_empty() {
            return None;
        }
        let (file, end) = match &files.direct {
            Some(direct) if self.direct.contains(&self.done) => (direct, self.direct.end),
            _ if self.done < self.direct.start => (&files.cached, self.direct.start),
            _ => (&files.cached, self.batch.len()),
        };
        let bytes = &self.batch[self.done..end.min(self.done + MAX_PIECE)];
        Some(Piece {
            file,
            bytes,
            position: self.reached(),
        })
    }

    /// Takes the result of writing the next piece. What a short write left is the piece after.
    pub(super) fn record(&mut self, result: Result<usize, Errno>) {
        match result {
            Ok(0) => self.failure = Some(io::ErrorKind::WriteZero.into()),
            Ok(len) => self.done += len,
            Err(Errno::INTR) => {}
            Err(errno) => self.failure = Some(errno.into()),
        }
    }

    /// Writes on this thread until the job stops.
    pub(super) fn run(&mut self, files: &Files) {
        while let Some(piece) = self.next_piece(files) {
            self.record(pwrite(piece.file, piece.bytes, piece.position));
        }
    }
}
