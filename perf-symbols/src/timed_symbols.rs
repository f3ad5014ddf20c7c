//! Functions that are made at run time, where an address can hold one after another.

use rustc_hash::FxHashMap;

/// Addresses are looked up by blocks of this size, so that a lookup meets only neighbours.
const BLOCK: u64 = 4096;
/// Of a longer function, the rest has no name.
const LONGEST: u64 = 1 << 20;

/// A function, from when it was made.
#[derive(Clone, Copy, Debug)]
pub struct TimedSymbol {
    /// That time.
    pub since: u64,
    /// Its address.
    pub start: u64,
    /// In bytes.
    pub len: u64,
    /// The number of its name.
    pub name: u32,
}

/// Which function an address held at any time.
#[derive(Default)]
pub struct TimedSymbols {
    /// In order of time.
    symbols: Vec<TimedSymbol>,
    blocks: FxHashMap<u64, Vec<u32>>,
}

impl TimedSymbols {
    /// Of two from the same time, the later one counts.
    pub fn new(mut symbols: Vec<TimedSymbol>) -> Self {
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
    pub fn at(&self, address: u64, time: u64) -> Option<u32> {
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
    pub fn has_overlaps(&self) -> bool {
        let mut by_start: Vec<_> = self.symbols.iter().collect();
        by_start.sort_by_key(|symbol| symbol.start);
        by_start
            .windows(2)
            .any(|pair| pair[1].start - pair[0].start < pair[0].len && pair[0].name != pair[1].name)
    }
}
