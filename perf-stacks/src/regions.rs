//! The few stretches of code that a batch of stacks passes through.

use perf_data::Mapping;
use perf_unwind::{Binary, Code};
use std::ops::Range;
use std::sync::Arc;

/// How many are at hand. A stack passes through few, but a JIT can have thousands.
const MOST_RECENT: usize = 32;

#[derive(Clone)]
pub(crate) enum Contents {
    Binary(Arc<Binary>),
    Unreadable,
    Generated,
}

#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) addresses: Range<u64>,
    pub(crate) times: Range<u64>,
    /// What turns an address into an offset in the file.
    shift: u64,
    pub(crate) contents: Contents,
}

impl Region {
    pub(crate) fn new(mapping: &Mapping<'_>, times: Range<u64>, contents: Contents) -> Self {
        Self {
            addresses: mapping.start..mapping.start.saturating_add(mapping.len),
            times,
            shift: mapping.pgoff.wrapping_sub(mapping.start),
            contents,
        }
    }

    #[inline]
    fn holds(&self, address: u64, time: u64) -> bool {
        self.addresses.contains(&address) && self.times.contains(&time)
    }
}

#[derive(Default)]
pub(crate) struct Recent {
    pub(crate) regions: Vec<Region>,
    last_used: usize,
    next_replaced: usize,
}

impl Recent {
    /// `look_up` is asked only if no region at hand has the address at that time.
    #[inline]
    pub(crate) fn code_at(
        &mut self,
        address: u64,
        time: u64,
        look_up: impl FnOnce() -> Option<Region>,
    ) -> Code<'_> {
        let holds_it = |region: &Region| region.holds(address, time);
        if !self.regions.get(self.last_used).is_some_and(holds_it) {
            match self
                .regions
                .iter()
                .position(holds_it)
                .or_else(|| Some(self.add(look_up()?)))
            {
                Some(index) => self.last_used = index,
                None => return Code::Nothing,
            }
        }
        let region = &self.regions[self.last_used];
        match &region.contents {
            Contents::Binary(binary) => Code::Binary(binary, address.wrapping_add(region.shift)),
            Contents::Unreadable => Code::Unreadable,
            Contents::Generated => Code::Generated,
        }
    }

    #[cold]
    fn add(&mut self, region: Region) -> usize {
        if self.regions.len() < MOST_RECENT {
            self.regions.push(region);
            return self.regions.len() - 1;
        }
        self.next_replaced = (self.next_replaced + 1) % MOST_RECENT;
        self.regions[self.next_replaced] = region;
        self.next_replaced
    }
}
