//! The fields of a sample that say where it was taken and what it stands for.

use crate::call_chain::ChainLayout;
use crate::record::{Kind, Record};
use crate::stack::{BRANCH_HW_INDEX, branch_len};
use crate::wire::{skip, take, value_at};
use crate::{Attr, CallChain, ReadFormat, SampleType as S};

/// A sample's fields up to its user registers. Each is absent or empty if its event does not sample it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SampleFields<'a> {
    /// The instruction pointer.
    pub ip: Option<u64>,
    /// The data address.
    pub addr: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// How many events the sample stands for: its own field, or else its event's period.
    pub period: u64,
    /// The call chain.
    pub chain: CallChain<'a>,
    /// A tracepoint's fields, or a BPF program's output.
    pub raw: &'a [u8],
    read_format: ReadFormat,
    counters: &'a [u8],
    branches: &'a [[u8; 24]],
    register_mask: u64,
    registers: &'a [u8],
}

impl<'a> SampleFields<'a> {
    /// Reads a sample of the event with this `attr`. `None` if it is too short, or no sample.
    #[inline]
    pub fn parse(attr: &Attr, record: Record<'a>) -> Option<Self> {
        (record.kind() == Kind::SAMPLE).then_some(())?;
        let (fields, body) = (attr.sample_type(), record.body());
        let layout = ChainLayout::new(attr);
        let (chain, mut rest) = layout.split(body)?;
        let fixed_len = usize::from(layout.fixed_len);
        let chain_len = chain.map_or(0, |chain| 8 + 8 * chain.entries().len());
        let mut sample = Self {
            ip: value_at(body, 8 * usize::from(fields.contains(S::IDENTIFIER)))
                .filter(|_| fields.contains(S::IP)),
            addr: value_at(
                body,
                8 * (fields & (S::IDENTIFIER | S::IP | S::TID | S::TIME))
                    .bits()
                    .count_ones() as usize,
            )
            .filter(|_| fields.contains(S::ADDR)),
            cpu: match fields.contains(S::CPU) {
                true => value_at(
                    body,
                    fixed_len - 8 - 8 * usize::from(fields.contains(S::PERIOD)),
                ),
                false => None,
            },
            period: match fields.contains(S::PERIOD) {
                true => value_at(body, fixed_len - 8)?,
                false => attr.sample_period,
            },
            chain: chain.unwrap_or_default(),
            raw: &[],
            read_format: attr.read_format(),
            counters: &body[fixed_len..body.len() - rest.len() - chain_len],
            branches: &[],
            register_mask: attr.sample_regs_user,
            registers: &[],
        };
        let rest = &mut rest;
        if fields.contains(S::RAW) {
            let len: u32 = take(rest)?;
            sample.raw = skip(rest, len.into(), 1)?;
        }
        if fields.contains(S::BRANCH_STACK) {
            let count = take(rest)?;
            skip(
                rest,
                (attr.branch_sample_type & BRANCH_HW_INDEX != 0).into(),
                8,
            )?;
            let (branches, _) = skip(rest, count, branch_len(attr))?.as_chunks();
            sample.branches = branches.get(..count as usize)?;
        }
        // A kernel thread has none, and says so by an ABI of 0.
        if fields.contains(S::REGS_USER) && take::<u64>(rest)? != 0 {
            sample.registers = skip(rest, attr.sample_regs_user.count_ones().into(), 8)?;
        }
        Some(sample)
    }

    /// The id and the running total of each counter that was read, as for `{a,b}:S`.
    pub fn counters(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        self.counters_in_place()
            .map(|(id, total)| (id, u64::from_ne_bytes(*total)))
    }

    /// Gives each of a sample's [`counters`](Self::counters) the total that `replace` makes of its id and total.
    pub fn replace_totals(
        attr: &Attr,
        sample: &mut [u8],
        mut replace: impl FnMut(u64, u64) -> u64,
    ) {
        let fields = Record::first(sample).and_then(|record| SampleFields::parse(attr, record));
        let changes: Vec<_> = (fields.iter().flat_map(SampleFields::counters_in_place))
            .map(|(id, total)| {
                let at = total.as_ptr().addr() - sample.as_ptr().addr();
                (at, replace(id, u64::from_ne_bytes(*total)))
            })
            .collect();
        for (at, total) in changes {
            sample[at..at + 8].copy_from_slice(&total.to_ne_bytes());
        }
    }

    fn counters_in_place(&self) -> impl Iterator<Item = (u64, &'a [u8; 8])> + use<'a> {
        let format = self.read_format;
        let words = |fields: ReadFormat| (format & fields).bits().count_ones() as usize;
        let times = words(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        // A group has its times once, behind its size. A lone counter has them before its id.
        let (first, id_at) = match format.contains(ReadFormat::GROUP) {
            true => (1 + times, 1),
            false => (0, 1 + times),
        };
        let counters = self
            .counters
            .get(8 * first..)
            .filter(|_| format.contains(ReadFormat::ID));
        counters
            .unwrap_or_default()
            .chunks_exact(8 * (id_at + 1 + words(ReadFormat::LOST)))
            .filter_map(move |counter| {
                Some((value_at(counter, 8 * id_at)?, counter.first_chunk()?))
            })
    }

    /// The user register that has this bit in `sample_regs_user`.
    pub fn user_register(&self, bit: u32) -> Option<u64> {
        let own = 1_u64
            .checked_shl(bit)
            .filter(|own| self.register_mask & own != 0)?;
        value_at(
            self.registers,
            8 * (self.register_mask & (own - 1)).count_ones() as usize,
        )
    }

    /// The address of each branch instruction that the CPU recorded, newest first.
    pub fn branch_sources(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.branches
            .iter()
            .filter_map(|branch| value_at(branch, 0))
    }
}
