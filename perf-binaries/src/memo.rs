//! What is known about the files seen lately.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use perf_data::{BuildId, FileId};

/// At least this many of the latest files are remembered, and at most twice as many.
const CAPACITY: usize = 1 << 14;
/// Fewer are if their paths are longer than 256 bytes on average.
const PATH_BYTES: usize = 256 * CAPACITY;
/// Of a file that is written over again and again.
const MOST_VERSIONS: usize = 16;

/// A file as a record names it.
pub(crate) type Key = (FileId, Vec<u8>);

/// One of the contents that a file has had.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Known {
    /// `None` if it is no binary, or was not found.
    pub(crate) id: Option<BuildId>,
    pub(crate) version: Option<Version>,
    /// It holds for the mappings that were made from `first` to `last`, on the events' clock.
    pub(crate) first: u64,
    pub(crate) last: u64,
}

/// Tells whether a file was written over in place, which keeps its inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    inode: (u64, u64),
    contents: (u64, i64, i64),
    changed: (i64, i64),
}

impl Version {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            contents: (file.len(), file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// Whether only the date of change differs, which `cp -p` can bring about too.
    pub(crate) fn looks_like(self, other: Self) -> bool {
        (self.inode, self.contents) == (other.inode, other.contents)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Memo {
    recent: HashMap<Key, Vec<Known>>,
    recent_path_bytes: usize,
    older: HashMap<Key, Vec<Known>>,
}

impl Memo {
    /// A file's latest contents, oldest first.
    pub(crate) fn get(&mut self, key: &Key) -> &[Known] {
        if let Some((key, known)) = self.older.remove_entry(key) {
            self.put(key, known);
        }
        self.recent.get(key).map_or(&[], Vec::as_slice)
    }

    /// Makes `known` the latest, in place of what was known of the same version.
    pub(crate) fn insert(&mut self, key: Key, known: Known) {
        let mut all = self.get(&key).to_vec();
        all.retain(|older| older.version != known.version);
        all.drain(..all.len().saturating_sub(MOST_VERSIONS - 1));
        all.push(known);
        match self.recent.get_mut(&key) {
            Some(kept) => *kept = all,
            None => self.put(key, all),
        }
    }

    fn put(&mut self, key: Key, known: Vec<Known>) {
        if self.recent.len() >= CAPACITY || self.recent_path_bytes >= PATH_BYTES {
            self.recent_path_bytes = 0;
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent_path_bytes += key.1.len();
        self.recent.insert(key, known);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_what_is_in_use() {
        let key = |number: usize| (FileId::Unknown, number.to_ne_bytes().to_vec());
        let known = Known {
            id: None,
            version: None,
            first: 0,
            last: 0,
        };
        let mut memo = Memo::default();
        for number in 0..5 * CAPACITY {
            memo.insert(key(number), known);
            assert!(!memo.get(&key(0)).is_empty());
        }
        assert!(memo.get(&key(1)).is_empty());
        assert!(memo.recent.len() + memo.older.len() <= 2 * CAPACITY);
    }
}
