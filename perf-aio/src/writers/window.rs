//! A mapped stretch of a file.
#![allow(unsafe_code)]

use std::fs::File;
use std::{io, ptr};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::pool::populate;

/// Raw, never a slice, because others may write to the same file.
pub(super) struct Window {
    map: MmapRaw,
    start: u64,
}

impl Window {
    /// Maps `len` bytes from the page that holds `position`. They may reach past the file's end.
    pub(super) fn open(file: &File, position: u64, len: usize) -> io::Result<Self> {
        let start = position - position % rustix::param::page_size() as u64;
        let map = MmapOptions::new().offset(start).len(len).map_raw(file)?;
        // Hints only. Reading ahead makes the cache's pages in bulk, and large ones take fewer faults.
        let _ = map.advise(Advice::HugePage);
        let _ = map.advise(Advice::Sequential);
        let _ = map.advise(Advice::DontFork);
        Ok(Self { map, start })
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.map.len() as u64
    }

    /// Copies as much of `bytes` to `position` as the window holds, and says how much that was.
    ///
    /// A page that the file system cannot back is an error here, where a bare store would raise
    /// SIGBUS.
    pub(super) fn copy(&mut self, position: u64, bytes: &[u8]) -> io::Result<usize> {
        assert!(
            (self.start..self.end()).contains(&position),
            "the window is elsewhere"
        );
        let offset = (position - self.start) as usize;
        let len = bytes.len().min(self.map.len() - offset);
        populate(&self.map, offset, len)?;
        // SAFETY: `offset + len` is within the mapping, to which no reference exists, so `bytes`
        // cannot overlap it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.map.as_mut_ptr().add(offset), len) };
        Ok(len)
    }
}
