//! What is known about the files seen lately.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use perf_data::{BuildId, FileId};

/// At least this many of the latest files are remembered, and at most twice as many.
const CAPACITY: usize = 1 << 14;
/// Fewer are if their paths are longer than 256 bytes on average.
const PATH_BYTES: usize = 256 * CAPACITY;

/// A file as a record names it.
pub(super) type Key = (FileId, Vec<u8>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub(super) id: Option<BuildId>,
    pub(super) version: Version,
}

/// Tells whether a file was written over in place, which keeps its inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    inode: (u64, u64),
    contents: (u64, i64, i64),
}

impl Version {
    pub(super) fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            contents: (file.len(), file.mtime(), file.mtime_nsec()),
        }
    }

    pub(super) fn overwrites(self, earlier: Self) -> bool {
        self.inode == earlier.inode && self.contents != earlier.contents
    }
}

#[derive(Debug, Default)]
pub(super) struct Memo {
    recent: HashMap<Key, Known>,
    recent_path_bytes: usize,
    older: HashMap<Key, Known>,
}

impl Memo {
    pub(super) fn get(&mut self, key: &Key) -> Option<Known> {
        if let Some(&known) = self.recent.get(key) {
            return Some(known);
        }
        let (key, known) = self.older.remove_entry(key)?;
        self.insert(key, known);
        Some(known)
    }

    pub(super) fn insert(&mut self, key: Key, known: Known) {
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
        let version = Version {
            inode: (0, 0),
            contents: (0, 0, 0),
        };
        let mut memo = Memo::default();
        for number in 0..5 * CAPACITY {
            memo.insert(key(number), Known { id: None, version });
            assert!(memo.get(&key(0)).is_some());
        }
        assert!(memo.get(&key(1)).is_none());
        assert!(memo.recent.len() + memo.older.len() <= 2 * CAPACITY);
    }
}
