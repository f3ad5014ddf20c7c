//! Remembers what binaries said of addresses, since the same few come again and again.

use crate::binary::{Advice, Binary};
use crate::plain_rule::PlainRule;
use crate::tables::Scratch;
use rustc_hash::FxHashMap;

/// Some 8 MiB. When it is full, it starts again.
const MOST_ENTRIES: usize = 28_000;

#[derive(Default)]
pub(crate) struct RuleCache {
    /// By binary and offset in its file, so that processes share them.
    known: FxHashMap<(u64, u64), u32>,
    /// Apart from the table, which would move them each time it grows.
    entries: Vec<(Advice, Option<PlainRule>)>,
    context: Box<Scratch>,
}

impl RuleCache {
    #[inline]
    pub(crate) fn advice(&mut self, binary: &Binary, offset: u64) -> &(Advice, Option<PlainRule>) {
        if self.known.len() >= MOST_ENTRIES {
            self.known.clear();
            self.entries.clear();
        }
        let index = *self.known.entry((binary.id, offset)).or_insert_with(|| {
            self.entries
                .push(look_up(binary, offset, &mut self.context));
            self.entries.len() as u32 - 1
        });
        &self.entries[index as usize]
    }
}

#[cold]
#[inline(never)]
fn look_up(binary: &Binary, offset: u64, context: &mut Scratch) -> (Advice, Option<PlainRule>) {
    let advice = binary.advice_at(offset, context);
    let plain = match &advice {
        Advice::Rule(rule) => PlainRule::of(rule),
        _ => None,
    };
    (advice, plain)
}
