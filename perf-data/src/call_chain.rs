//! Finding a sample's call chain, and telling its kernel frames from its user frames.

use crate::wire::{skip, take};
use crate::{Attr, ReadFormat, SampleType as S};

/// All marks are at least this.
pub(crate) const FIRST_CONTEXT: u64 = -4095i64 as u64;

/// A sample's call chain, innermost frame first. [`Layouts::call_chain`](crate::Layouts::call_chain) finds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallChain<'a>(pub(crate) &'a [[u8; 8]]);

impl<'a> CallChain<'a> {
    /// The entry that the kernel's frames follow.
    pub const KERNEL_MARK: u64 = -128i64 as u64;
    /// The entry that user frames follow.
    pub const USER_MARK: u64 = -512i64 as u64;

    /// As stored: the addresses, and the marks that say whose they are.
    pub fn entries(self) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + use<'a> {
        self.0.iter().map(|&entry| u64::from_ne_bytes(entry))
    }

    /// The addresses in user space.
    pub fn user_frames(self) -> impl Iterator<Item = u64> + use<'a> {
        let mark = self.entries().position(|entry| entry == Self::USER_MARK);
        let rest = Self(mark.map_or(&[], |mark| &self.0[mark + 1..]));
        let len = rest.entries().position(|entry| entry >= FIRST_CONTEXT);
        Self(&rest.0[..len.unwrap_or(rest.0.len())]).entries()
    }
}

/// The sizes of the parts of a sample's counter values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ReadLayout {
    pub(crate) group: bool,
    pub(crate) times_len: u8,
    counter_len: u8,
}

impl ReadLayout {
    pub(crate) fn new(format: ReadFormat) -> Self {
        let len = |fields: ReadFormat| 8 * (format & fields).bits().count_ones() as u8;
        Self {
            group: format.contains(ReadFormat::GROUP),
            times_len: len(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING),
            counter_len: 8 + len(ReadFormat::ID | ReadFormat::LOST),
        }
    }
}

/// What lies between the start of a sample and its call chain.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ChainLayout {
    pub(crate) fixed_len: u8,
    read: Option<ReadLayout>,
    has_chain: bool,
}

impl ChainLayout {
    pub(crate) fn new(attr: &Attr) -> Self {
        let fields = attr.sample_type();
        let fixed = S::IDENTIFIER
            | S::IP
            | S::TID
            | S::TIME
            | S::ADDR
            | S::ID
            | S::STREAM_ID
            | S::CPU
            | S::PERIOD;
        Self {
            fixed_len: 8 * (fields & fixed).bits().count_ones() as u8,
            read: fields
                .contains(S::READ)
                .then(|| ReadLayout::new(attr.read_format())),
            has_chain: fields.contains(S::CALLCHAIN),
        }
    }

    /// The chain, if the event has one, and the rest of `body`. `None` if that is too short.
    #[inline]
    pub(crate) fn split<'a>(&self, body: &'a [u8]) -> Option<(Option<CallChain<'a>>, &'a [u8])> {
        let rest = &mut body.get(self.fixed_len.into()..)?;
        if let Some(read) = self.read {
            let counters = if read.group { take(rest)? } else { 1 };
            skip(rest, 1, read.times_len)?;
            skip(rest, counters, read.counter_len)?;
        }
        if !self.has_chain {
            return Some((None, rest));
        }
        let entries = take(rest)?;
        let (chain, _) = skip(rest, entries, 8)?.as_chunks();
        Some((Some(CallChain(chain)), rest))
    }
}
