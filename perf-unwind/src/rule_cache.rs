//! Remembers what binaries said of addresses, since the same few come again and again.

use crate::binary::{Advice, Binary};
use gimli::UnwindContext;
use rustc_hash::FxHashMap;

/// Some 7 MiB. When it is full, it starts again.
const MOST_ENTRIES: usize = 28_000;

#[derive(Default)]
pub(crate) struct RuleCache {
    /// By binary and offset in its file, so that processes share them.
    known: FxHashMap<(u64, u64), Advice>,
    context: Box<UnwindContext<usize>>,
}

impl RuleCache {
    #[inline]
    pub(crate) fn advice(&mut self, binary: &Binary, offset: u64) -> &Advice {
        if self.known.len() >= MOST_ENTRIES {
            self.known.clear();
        }
        let entry = self.known.entry((binary.id, offset));
        entry.or_insert_with(|| binary.advice_at(offset, &mut self.context))
    }
}
