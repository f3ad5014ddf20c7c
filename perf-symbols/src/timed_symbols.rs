//! Functions that are made at run time, where an address can hold one after another.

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
///
/// The starts and ends of all functions cut the addresses into stretches, which are the leaves of a
/// binary tree. A function is listed at the few nodes that together cover it, however long it is.
#[derive(Default)]
pub struct TimedSymbols {
    /// In order of time.
    symbols: Vec<TimedSymbol>,
    /// Where each stretch begins. The one at `i` is node `bounds.len() + i`, and a node's parent is its half.
    bounds: Vec<u64>,
    /// Where each node's functions begin in `listed`.
    firsts: Vec<u32>,
    listed: Vec<u32>,
}

impl TimedSymbols {
    /// Of two from the same time, the later one counts.
    pub fn new(mut symbols: Vec<TimedSymbol>) -> Self {
        symbols.sort_by_key(|symbol| symbol.since);
        let ends = |symbol: &TimedSymbol| [symbol.start, symbol.start.saturating_add(symbol.len)];
        let mut bounds = Vec::from_iter(symbols.iter().flat_map(ends));
        bounds.sort_unstable();
        bounds.dedup();
        let leaf = |address| bounds.len() + bounds.partition_point(|&bound| bound < address);
        let mut entries = Vec::new();
        for (index, symbol) in (0_u32..).zip(&symbols) {
            let [mut first, mut end] = ends(symbol).map(leaf);
            while first < end {
                entries.extend((first % 2 == 1).then_some((first as u32, index)));
                entries.extend((end % 2 == 1).then_some((end as u32 - 1, index)));
                (first, end) = (first.div_ceil(2), end / 2);
            }
        }
        entries.sort_unstable();
        let mut firsts = vec![0; 2 * bounds.len() + 1];
        entries
            .iter()
            .for_each(|&(node, _)| firsts[node as usize + 1] += 1);
        (1..firsts.len()).for_each(|node| firsts[node] += firsts[node - 1]);
        let listed = entries.into_iter().map(|(_, index)| index).collect();
        Self {
            symbols,
            bounds,
            firsts,
            listed,
        }
    }

    /// The name of the last function to be put there by `time`, or else of the first after it:
    /// code can run before its maker has told of it.
    #[inline]
    pub fn at(&self, address: u64, time: u64) -> Option<u32> {
        (self.bounds.first()?..self.bounds.last()?)
            .contains(&&address)
            .then_some(())?;
        let mut node =
            self.bounds.len() + self.bounds.partition_point(|&bound| bound <= address) - 1;
        let (mut last_by_then, mut first_after) = (None, u32::MAX);
        while node > 0 {
            let listed = &self.listed[self.firsts[node] as usize..self.firsts[node + 1] as usize];
            let (earlier, later) = listed
                .split_at(listed.partition_point(|&it| self.symbols[it as usize].since <= time));
            last_by_then = last_by_then.max(earlier.last().copied());
            first_after = later.first().map_or(first_after, |&it| it.min(first_after));
            node /= 2;
        }
        Some(
            self.symbols
                .get(last_by_then.unwrap_or(first_after) as usize)?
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_look_at_every_function_does() {
        for seed in 0..200 {
            let mut rng = testkit::Rng::with_seed(seed);
            let symbol = |name| TimedSymbol {
                since: u64::from(name) / 2,
                start: rng.u64(..60),
                len: rng.u64(..30),
                name,
            };
            let all = Vec::from_iter((0..seed as u32 % 40).map(symbol));
            let symbols = TimedSymbols::new(all.clone());
            for (address, time) in (0..95).map(|address| (address, rng.u64(..22))) {
                let mut there = all
                    .iter()
                    .filter(|it| (it.start..it.start + it.len).contains(&address));
                let expected = there.clone().rfind(|it| it.since <= time).or(there.next());
                assert_eq!(
                    symbols.at(address, time),
                    expected.map(|it| it.name),
                    "seed {seed}"
                );
            }
        }
    }
}
