//! Finding the copy of the user stack in a sample, and dropping its unused part.

use crate::call_chain::ChainLayout;
use crate::record::{HEADER_LEN, Record};
use crate::stack_end::StackCopy;
use crate::unwound::StackSample;
use crate::wire::{MAX_RECORD_LEN, skip, take};
use crate::{Attr, SampleType as S};

pub(crate) const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

const REGISTERS_ABI_64: u64 = 2;

/// The numbers of the stack pointer and the frame pointer among the sampled registers.
const POINTERS: Option<(u8, u8)> = if cfg!(target_arch = "x86_64") {
    Some((7, 6))
} else if cfg!(target_arch = "aarch64") {
    Some((31, 29))
} else {
    None
};

/// The bytes for each branch. Its counters, if any, follow the last branch.
pub(crate) fn branch_len(attr: &Attr) -> u8 {
    24 + 8 * u8::from(attr.branch_sample_type & BRANCH_COUNTERS != 0)
}

/// What lies between the start of a sample and its stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StackLayout {
    fields: S,
    chain: ChainLayout,
    branch_index_len: u8,
    branch_len: u8,
    register_count: u8,
    registers: u64,
    asked: u32,
}

impl StackLayout {
    pub(crate) fn new(attr: &Attr) -> Option<Self> {
        let fields = attr.sample_type();
        fields.contains(S::STACK_USER).then(|| Self {
            fields,
            chain: ChainLayout::new(attr),
            branch_index_len: 8 * u8::from(attr.branch_sample_type & BRANCH_HW_INDEX != 0),
            branch_len: branch_len(attr),
            register_count: attr.sample_regs_user.count_ones() as u8,
            registers: attr.sample_regs_user,
            asked: attr.sample_stack_user,
        })
    }

    #[inline]
    pub(crate) fn find(&self, record: Record<'_>) -> Option<UserStack> {
        let record_len = record.bytes().len();
        let mut rest = self.skip_to_stack(record.body())?;
        let size: u64 = take(&mut rest)?;
        let start = record_len - rest.len();
        skip(&mut rest, size, 1)?;
        let used: u64 = take(&mut rest)?;
        // The kernel also stops at the top of the stack, and then nothing is missing.
        let at_limit = size >= self.asked.into() || record_len >= MAX_RECORD_LEN;
        (size > 0 && size.is_multiple_of(8) && used <= size).then_some(UserStack {
            start,
            size: size as usize,
            used: used as usize,
            cut_short: used == size && at_limit,
            registers: if self.fields.contains(S::REGS_USER) {
                self.registers
            } else {
                0
            },
        })
    }

    /// `None` if the sample has no call chain, or is too short for its fields.
    pub(crate) fn take_apart<'a>(&self, record: Record<'a>) -> Option<StackSample<'a>> {
        let position = |rest: &[u8]| record.bytes().len() - rest.len();
        let (chain, after_chain) = self.chain.split(record.body())?;
        let at_registers = self.skip_to_registers(after_chain)?;
        let rest = &mut self.skip_registers(at_registers)?;
        let registers = position(at_registers)..position(rest);
        let size: u64 = take(rest)?;
        let start = position(rest);
        skip(rest, size, 1)?;
        let used: u64 = if size > 0 { take(rest)? } else { 0 };
        Some(StackSample {
            record,
            chain: chain?,
            after_chain: position(after_chain),
            registers,
            register_mask: self.registers,
            stack: start..start + used.min(size) as usize,
            after_stack: position(rest),
            asked: self.asked,
        })
    }

    #[inline]
    fn skip_to_stack<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        let (_, after_chain) = self.chain.split(body)?;
        self.skip_registers(self.skip_to_registers(after_chain)?)
    }

    #[inline]
    fn skip_to_registers<'a>(&self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
        let rest = &mut rest;
        if self.fields.contains(S::RAW) {
            let len: u32 = take(rest)?;
            skip(rest, len.into(), 1)?;
        }
        if self.fields.contains(S::BRANCH_STACK) {
            let branches = take(rest)?;
            skip(rest, 1, self.branch_index_len)?;
            skip(rest, branches, self.branch_len)?;
        }
        Some(rest)
    }

    #[inline]
    fn skip_registers<'a>(&self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
        let rest = &mut rest;
        if self.fields.contains(S::REGS_USER) && take::<u64>(rest)? != 0 {
            skip(rest, self.register_count.into(), 8)?;
        }
        Some(rest)
    }
}

/// The copy of the user stack in one sample.
///
/// The kernel always reserves the size that was asked for, and leaves whatever the ring held
/// before in the part that it does not fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserStack {
    start: usize,
    size: usize,
    used: usize,
    cut_short: bool,
    /// Which registers come before the stack.
    registers: u64,
}

impl UserStack {
    /// Whether the stack filled all the room there was, and so may go on.
    #[inline]
    pub fn is_cut_short(self) -> bool {
        self.cut_short
    }

    /// Whether frames seem to be missing: the copy is full, and nothing in it looks like the end of
    /// a stack. Unlike [`is_cut_short`](Self::is_cut_short), this reads the whole copy. `record` is
    /// the one that this stack was found in, on this kind of machine.
    pub fn lacks_frames(self, record: Record<'_>) -> bool {
        let bytes = record.bytes();
        // The registers' ABI, the registers and the stack's size come right before the stack.
        let word = |index: u32| {
            let back = 8 * (self.registers.count_ones() + 2 - index) as usize;
            take::<u64>(&mut bytes.get(self.start.checked_sub(back)?..)?)
        };
        let register = |number: u8| {
            let earlier = (self.registers & ((1 << number) - 1)).count_ones();
            word(1 + earlier).filter(|_| self.registers >> number & 1 == 1)
        };
        let copy = POINTERS.and_then(|(stack_pointer, frame_pointer)| {
            Some(StackCopy {
                bytes: bytes.get(self.start..self.start + self.used)?,
                stack_pointer: register(stack_pointer)?,
                frame_pointer: register(frame_pointer),
            })
        });
        self.cut_short
            && copy.is_none_or(|copy| word(0) == Some(REGISTERS_ABI_64) && !copy.shows_its_end())
    }

    /// The length of `record` after [`trim`](Self::trim).
    #[inline]
    pub fn trimmed_len(self, record: Record<'_>) -> usize {
        let len = record.bytes().len();
        if self.fits(record) {
            len - (self.size - self.kept())
        } else {
            len
        }
    }

    /// Passes `out` the pieces of `record` without the unfilled part of its stack, which is never read.
    /// `record` is the one that this stack was found in.
    #[inline]
    pub fn trim(self, record: Record<'_>, mut out: impl FnMut(&[u8])) {
        let bytes = record.bytes();
        if self.used == self.size || !self.fits(record) {
            return out(bytes);
        }
        let [low, high] = (self.trimmed_len(record) as u16).to_ne_bytes();
        out(&[
            bytes[0], bytes[1], bytes[2], bytes[3], bytes[4], bytes[5], low, high,
        ]);
        out(&bytes[HEADER_LEN..self.start - 8]);
        out(&(self.kept() as u64).to_ne_bytes());
        out(&bytes[self.start..self.start + self.used]);
        out(&[0; 8][..self.kept() - self.used]);
        out(&bytes[self.start + self.size..]);
    }

    /// A size of zero would mean that no length follows the stack.
    #[inline]
    fn kept(self) -> usize {
        self.used.next_multiple_of(8).max(8)
    }

    #[inline]
    fn fits(self, record: Record<'_>) -> bool {
        self.start + self.size <= record.bytes().len()
    }
}
