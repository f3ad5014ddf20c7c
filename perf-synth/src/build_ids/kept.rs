//! The way back to binaries that were identified in time, and have been deleted since.

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

use perf_data::{FileId, Mapping};

use super::cache::Cache;
use super::memo::{Key, Known, Memo, Version};
use super::queue::CacheQueue;

/// A [`Memo`] that other threads can ask too.
#[derive(Clone, Debug, Default)]
pub(super) struct SharedMemo(Arc<Mutex<Memo>>);

impl SharedMemo {
    pub(super) fn get(&self, key: &Key) -> Option<Known> {
        let mut memo = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        memo.get(key)
    }

    pub(super) fn insert(&self, key: Key, known: Known) {
        let mut memo = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        memo.insert(key, known);
    }
}

/// The binaries that a [`BuildIds`](crate::BuildIds) has cached or holds for its cache, for any thread.
#[derive(Clone, Debug)]
pub struct KeptBinaries {
    pub(super) memo: SharedMemo,
    pub(super) copies: CacheQueue,
    pub(super) cache: Cache,
}

impl KeptBinaries {
    /// Whether `file`, found for `mapping`, has been written over since it was identified.
    pub fn is_overwritten(&self, mapping: &Mapping<'_>, file: &File) -> bool {
        let known = self.memo.get(&(mapping.file, mapping.path.to_vec()));
        known
            .zip(file.metadata().ok())
            .is_some_and(|(known, now)| Version::of(&now).overwrites(known.version))
    }

    /// Opens what `mapping` mapped, even if the file and its process are gone.
    pub fn open(&self, mapping: &Mapping<'_>) -> Option<File> {
        let id = match mapping.file {
            FileId::BuildId(id) => id,
            file => self.memo.get(&(file, mapping.path.to_vec()))?.id?,
        };
        // In this order, since the queue lets go of a file only once the cache has it.
        let held = self.copies.open_held(id);
        held.or_else(|| self.cache.open_binary(id))
    }
}
