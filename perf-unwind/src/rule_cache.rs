//! Remembers what binaries said of addresses, since the same few come again and again.
//!
//! The workload has pushed it out of the CPU's caches each time it is needed, so its size is its cost.

use crate::binary::{Advice, Binary};
use crate::plain_rule::PlainRule;
use crate::registers::Arch;
use crate::tables::Scratch;
use crate::text::Unread;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Together some 8 MiB. At any of them, it starts again.
const MOST_ADDRESSES: usize = 200_000;
const MOST_RULES: usize = 8192;
const MOST_BINARIES: usize = 1024;
/// A machine can have hundreds of threads that unwind. Beyond this many addresses in all of their
/// caches, those with more than the second number start again.
const MOST_IN_ALL_CACHES: (usize, usize) = (1_000_000, 4096);

static IN_ALL_CACHES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) struct RuleCache {
    /// For each binary, by offset in its file, so that processes share them.
    binaries: Vec<FxHashMap<u32, u16>>,
    /// What instructions say, by the binary, the offset, and whether the frame was interrupted.
    readings: FxHashMap<(u64, u64, bool), u16>,
    by_id: FxHashMap<u64, usize>,
    /// The id and the place of the binary that was asked about last.
    last: Option<(u64, usize)>,
    addresses: usize,
    /// A large program has only a few hundred different ones.
    rules: Vec<(Advice, Option<PlainRule>)>,
    numbers: FxHashMap<(Arch, Advice), u16>,
    context: Box<Scratch>,
}

impl RuleCache {
    #[inline]
    pub(crate) fn advice(&mut self, binary: &Binary, offset: u64) -> &(Advice, Option<PlainRule>) {
        let place = match self.last {
            Some((id, place)) if id == binary.id => place,
            _ => self.turn_to(binary),
        };
        let known = u32::try_from(offset)
            .ok()
            .and_then(|it| self.binaries[place].get(&it).copied());
        let number = known.unwrap_or_else(|| self.look_up(binary, offset));
        &self.rules[usize::from(number)]
    }

    /// For [`numbered`](Self::numbered), which is valid until the next question.
    pub(crate) fn reading(
        &mut self,
        binary: &Binary,
        offset: u64,
        is_interrupted: bool,
    ) -> Result<u16, Unread> {
        let key = (binary.id, offset, is_interrupted);
        if let Some(&number) = self.readings.get(&key) {
            return Ok(number);
        }
        let number = self.keep(
            binary.arch,
            Advice::Read(binary.reading_at(offset, is_interrupted)?),
        );
        self.readings.insert(key, number);
        Ok(number)
    }

    pub(crate) fn numbered(&self, number: u16) -> &Advice {
        &self.rules[usize::from(number)].0
    }

    fn turn_to(&mut self, binary: &Binary) -> usize {
        let place = *self.by_id.entry(binary.id).or_insert(self.binaries.len());
        if place == self.binaries.len() {
            self.binaries.push(FxHashMap::default());
        }
        self.last = Some((binary.id, place));
        place
    }

    #[cold]
    fn look_up(&mut self, binary: &Binary, offset: u64) -> u16 {
        let advice = binary.advice_at(offset, &mut self.context);
        let number = self.keep(binary.arch, advice);
        let place = self.turn_to(binary);
        self.binaries[place].extend(u32::try_from(offset).map(|offset| (offset, number)));
        number
    }

    /// Numbers the advice for one more address.
    fn keep(&mut self, arch: Arch, advice: Advice) -> u16 {
        let (in_all, in_each) = MOST_IN_ALL_CACHES;
        if IN_ALL_CACHES.fetch_add(1, Relaxed) >= in_all && self.addresses >= in_each
            || self.addresses >= MOST_ADDRESSES
            || self.rules.len() >= MOST_RULES
            || self.binaries.len() > MOST_BINARIES
        {
            *self = Self::default();
        }
        self.addresses += 1;
        *self
            .numbers
            .entry((arch, advice))
            .or_insert_with_key(|(_, advice)| {
                let plain = match advice {
                    Advice::Rule(rule) => PlainRule::of(rule, arch),
                    _ => None,
                };
                self.rules.push((advice.clone(), plain));
                self.rules.len() as u16 - 1
            })
    }
}

impl Drop for RuleCache {
    fn drop(&mut self) {
        IN_ALL_CACHES.fetch_sub(self.addresses, Relaxed);
    }
}
