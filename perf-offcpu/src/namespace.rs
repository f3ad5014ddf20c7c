//! The two ids of a thread in a pid namespace: wake-ups have the one outside it, and all else the other.

use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct NamespaceIds {
    by_outer: FxHashMap<u32, u32>,
    by_inner: FxHashMap<u32, u32>,
}

impl NamespaceIds {
    pub(super) fn inner(&self, outer: u32) -> Option<u32> {
        let inner = *self.by_outer.get(&outer)?;
        (self.by_inner.get(&inner) == Some(&outer)).then_some(inner)
    }

    pub(super) fn learn(&mut self, inner: u32, outer: u32) {
        // Each of a thread's switches tells the same again.
        if let Some(former) = self.by_inner.insert(inner, outer).filter(|&it| it != outer) {
            self.by_outer.remove(&former);
        }
        self.by_outer.insert(outer, inner);
    }

    pub(super) fn forget(&mut self, inner: u32) {
        if let Some(outer) = self.by_inner.remove(&inner) {
            self.by_outer.remove(&outer);
        }
    }
}
