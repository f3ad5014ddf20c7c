//! What a recording is stored on.

use std::fs::File;
use std::io;

/// What reaches the disk, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Medium {
    /// A file, which the kernel writes back when it likes.
    Cached,
    /// A file whose writes are ordered against power loss.
    Synced,
    /// Something that can be neither synced, read back nor truncated.
    Device,
}

impl Medium {
    pub(super) fn sync(self, file: &File) -> io::Result<()> {
        if self == Self::Synced {
            file.sync_data()
        } else {
            Ok(())
        }
    }

    /// Drops whatever lies beyond `len`.
    pub(super) fn trim(self, file: &File, len: u64) -> io::Result<()> {
        if self != Self::Device && file.metadata()?.len() > len {
            file.set_len(len)?;
        }
        Ok(())
    }
}
