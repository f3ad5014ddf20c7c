//! Functions that are made at run time, where an address can hold one after another.

use rustc_hash::FxHashMap;

/// Addresses are looked up by blocks of this size, so that a lookup meets only neighbours.
const BLOCK: u64 = 4096;
/// Of a longer function, the rest has no name.
const LONGEST: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct TimedSymbol {
    pub(super) since: u64,
    pub(super) start: u64,
    pub(super) len: u64,
    /// The number of its name.
    pub(super) name: u32,
}

#[derive(Default)]
pub(super) struct TimedSymbols {
    /// In order of time.
    symbols: Vec<TimedSymbol>,
    blocks: FxHashMap<u64, Vec<u32>>,
}

impl TimedSymbols {
    pub(super) fn new(mut symbols: Vec<TimedSymbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.since);
        let mut blocks: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, symbol) in (0..).zip(&symbols) {
            let end = symbol.start.saturating_add(symbol.len.min(LONGEST));
            for block in symbol.start / BLOCK..end.div_ceil(BLOCK) {
                blocks.entry(block).or_default().push(index);
            }
        }
        Self { symbols, blocks }
    }

    /// The name of the last function to be put there by `time`, or else of the first after it:
    /// code can run before its maker has told of it.
    #[inline]
    pub(super) fn at(&self, address: u64, time: u64) -> Option<u32> {
        let neighbours = self.blocks.get(&(address / BLOCK))?;
        let symbol = |&index: &u32| &self.symbols[index as usize];
        let (earlier, later) =
            neighbours.split_at(neighbours.partition_point(|index| symbol(index).since <= time));
        let mut candidates = earlier.iter().rev().chain(later).map(symbol);
        Some(
            candidates
                .find(|symbol| address.wrapping_sub(symbol.start) < symbol.len)?
                .name,
        )
    }

    /// Whether any address held functions of different names.
    pub(super) fn has_overlaps(&self) -> bool {
        let mut by_start: Vec<_> = self.symbols.iter().collect();
        by_start.sort_by_key(|symbol| symbol.start);
        by_start
            .windows(2)
            .any(|pair| pair[1].start - pair[0].start < pair[0].len && pair[0].name != pair[1].name)
    }
}
