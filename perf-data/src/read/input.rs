//! Where a reader's bytes come from.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

/// After a skip, the next is likely to follow soon. So reads start this small again, and grow.
const READ_AFTER_SKIP: usize = 512;

pub(super) enum Input<'r> {
    Stream(Box<dyn Read + 'r>),
    File {
        file: File,
        position: u64,
        len: u64,
        next_read: usize,
    },
}

impl Input<'_> {
    pub(super) fn file(file: File, position: u64) -> Self {
        let len = file.metadata().map_or(0, |found| found.len());
        Self::File {
            file,
            position,
            len,
            next_read: usize::MAX,
        }
    }

    pub(super) fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stream(stream) => stream.read(space),
            Self::File {
                file,
                position,
                next_read,
                ..
            } => {
                let wanted = space.len().min(*next_read);
                let added = file.read_at(&mut space[..wanted], *position)?;
                *position += added as u64;
                *next_read = next_read.saturating_mul(4);
                Ok(added)
            }
        }
    }

    /// Passes over bytes without reading them, if it can tell that they are there.
    pub(super) fn skip(&mut self, bytes: u64) -> bool {
        match self {
            Self::File {
                position,
                len,
                next_read,
                ..
            } if *position + bytes <= *len => {
                (*position, *next_read) = (*position + bytes, READ_AFTER_SKIP);
                true
            }
            _ => false,
        }
    }
}
