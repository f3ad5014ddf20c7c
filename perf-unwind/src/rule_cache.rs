//! Remembers what binaries said of addresses, since the same few come again and again.

use crate::binary::{Advice, Binary};
use crate::plain_rule::PlainRule;
use gimli::UnwindContext;
use rustc_hash::FxHashMap;

/// Some 8 MiB. When it is full, it starts again.
const MOST_ENTRIES: usize = 28_000;

#[derive(Default)]
pub(crate) struct RuleCache {
    /// By binary and offset in its file, so that processes share them.
    known: FxHashMap<(u64, u64), (Advice, Option<PlainRule>)>,
    context: Box<UnwindContext<usize>>,
}

impl RuleCache {
    #[inline]
    pub(crate) fn advice(&mut self, binary: &Binary, offset: u64) -> &(Advice, Option<PlainRule>) {
        if self.known.len() >= MOST_ENTRIES {
            self.known.clear();
        }
        let entry = self.known.entry((binary.id, offset));
        entry.or_insert_with(|| look_up(binary, offset, &mut self.context))
    }
}

#[cold]
#[inline(never)]
fn look_up(
    binary: &Binary,
    offset: u64,
    context: &mut UnwindContext<usize>,
) -> (Advice, Option<PlainRule>) {
    let advice = binary.advice_at(offset, context);
    let plain = match &advice {
        Advice::Rule(rule) => PlainRule::of(rule),
        _ => None,
    };
    (advice, plain)
}
