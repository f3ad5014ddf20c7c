//! Descriptors that a file does not list, and the listed ones that stand for them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError, RwLock};

use perf_data::Layouts;
use rustc_hash::FxHashMap;

/// The ids that must be replaced in records before a reader sees them. Clones share them.
///
/// There are none, unless ids were [merged](crate::OpenEvents::merge_ids) or a CPU's events were
/// [opened again](crate::OpenEvents::follow_cpus).
#[derive(Clone, Debug, Default)]
pub struct IdAliases(Arc<(AtomicBool, RwLock<FxHashMap<u64, u64>>)>);

impl IdAliases {
    /// Whether no record needs a change.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.0.0.load(SeqCst)
    }

    /// Changes the whole records in `bytes`.
    pub fn apply(&self, layouts: &Layouts, bytes: &mut [u8]) {
        let listed = self.0.1.read().unwrap_or_else(PoisonError::into_inner);
        layouts.replace_ids(bytes, |id| listed.get(&id).copied());
    }

    /// Call it before the descriptor `id` can write.
    pub(super) fn add(&self, id: u64, stand_in: u64) {
        let mut listed = self.0.1.write().unwrap_or_else(PoisonError::into_inner);
        let stand_in = listed.get(&stand_in).copied().unwrap_or(stand_in);
        listed.insert(id, stand_in);
        self.0.0.store(true, SeqCst);
    }

    pub(super) fn contains(&self, id: u64) -> bool {
        !self.is_empty()
            && self
                .0
                .1
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .contains_key(&id)
    }
}
