//! How to get from a frame at one address to its caller.

use crate::expression::{self, Obstacle};
use crate::registers::{Arch, LINK, PC, Registers};
use crate::sample::Sample;

/// The canonical frame address: the stack pointer before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cfa {
    Offset(u8, i32),
    Expression(u8),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recovery {
    Lost,
    /// In memory, this far from the CFA.
    At(i32),
    /// It is the CFA plus this.
    Is(i32),
    In(u8),
    AtExpression(u8),
    IsExpression(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    pub(crate) cfa: Cfa,
    /// That of [`PC`] is the return address.
    pub(crate) recoveries: Box<[(u8, Recovery)]>,
    pub(crate) expressions: Box<[Box<[u8]>]>,
    /// The caller made no call: a signal interrupted it.
    pub(crate) is_signal_frame: bool,
}

impl Rule {
    pub(crate) fn new(cfa: Cfa, recoveries: impl IntoIterator<Item = (u8, Recovery)>) -> Self {
        Self {
            cfa,
            recoveries: recoveries.into_iter().collect(),
            expressions: Box::default(),
            is_signal_frame: false,
        }
    }

    /// For code that has moved the stack pointer by `pushed` bytes since it was called, and no more.
    pub(crate) fn frameless(arch: Arch, pushed: i32) -> Self {
        let return_address = match arch {
            Arch::X86_64 => Recovery::At(-8),
            Arch::Aarch64 => Recovery::In(LINK),
        };
        Self::new(
            Cfa::Offset(arch.stack_pointer(), pushed + arch.call_bytes()),
            [(PC, return_address)],
        )
    }

    pub(crate) fn outermost() -> Self {
        Self::new(Cfa::Offset(PC, 0), [(PC, Recovery::Lost)])
    }

    pub(crate) fn recovery(&self, register: u8) -> Option<Recovery> {
        self.recoveries
            .iter()
            .find(|(number, _)| *number == register)
            .map(|(_, how)| *how)
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.recovery(PC) == Some(Recovery::Lost)
    }

    /// Whether it goes by a register that a callee was free to change.
    pub(crate) fn trusts_callee(&self, arch: Arch) -> bool {
        let safe = arch.callee_saved() | 1 << arch.stack_pointer();
        matches!(self.cfa, Cfa::Offset(base, _) if safe >> base & 1 == 0)
    }

    /// How far below the CFA the frame pointer points, if it points at a frame record: the
    /// caller's frame pointer, and then the return address.
    pub(crate) fn frame_record_depth(&self, arch: Arch) -> Option<i32> {
        let frame_pointer = arch.frame_pointer();
        let Recovery::At(offset) = self.recovery(frame_pointer)? else {
            return None;
        };
        // On aarch64, the tables of a function with a frame record often go by the stack pointer.
        let is_set = arch == Arch::Aarch64 || self.cfa == Cfa::Offset(frame_pointer, 16);
        let has_record = self.recovery(PC) == Some(Recovery::At(offset.checked_add(8)?));
        offset.checked_neg().filter(|_| is_set && has_record)
    }

    /// Turns a frame's registers into its caller's.
    pub(crate) fn apply(
        &self,
        registers: &mut Registers,
        sample: &Sample<'_>,
    ) -> Result<(), Obstacle> {
        let (callee, arch) = (*registers, registers.arch);
        let evaluate = |index: u8, cfa| {
            expression::evaluate(&self.expressions[usize::from(index)], cfa, &callee, sample)
        };
        let cfa = self.cfa(&callee, |index| evaluate(index, None))?;
        let floor = callee.stack_pointer().unwrap_or(sample.stack_start);
        registers.forget_all_but(arch.kept_across_calls());
        registers.set(arch.stack_pointer(), Some(cfa));
        for &(number, how) in &self.recoveries {
            let load = |address: u64| match sample.word(address) {
                // An epilogue has restored it, though the table does not say so.
                _ if address < floor && number != PC && !self.is_signal_frame => {
                    callee.get(number).ok_or(Obstacle::Nonsense)
                }
                word => word.ok_or(Obstacle::OutsideCopy),
            };
            let value = match how {
                Recovery::Lost => Err(Obstacle::Nonsense),
                Recovery::At(offset) => load(cfa.wrapping_add_signed(offset.into())),
                Recovery::Is(offset) => Ok(cfa.wrapping_add_signed(offset.into())),
                Recovery::In(other) => callee.get(other).ok_or(Obstacle::Nonsense),
                Recovery::AtExpression(index) => evaluate(index, Some(cfa)).and_then(load),
                Recovery::IsExpression(index) => evaluate(index, Some(cfa)),
            };
            registers.set(
                number,
                if number == PC {
                    Some(value?)
                } else {
                    value.ok()
                },
            );
        }
        // Stacks grow down, but a signal handler can have a stack of its own.
        let goes_up = registers
            .stack_pointer()
            .is_some_and(|caller| caller >= floor);
        (goes_up || self.is_signal_frame)
            .then_some(())
            .ok_or(Obstacle::Nonsense)
    }

    fn cfa(
        &self,
        callee: &Registers,
        evaluate: impl Fn(u8) -> Result<u64, Obstacle>,
    ) -> Result<u64, Obstacle> {
        let (base, offset) = match self.cfa {
            Cfa::Expression(index) => return evaluate(index),
            Cfa::Offset(base, offset) => (callee.get(base), offset),
        };
        // On aarch64, a frame record does not tell where the stack pointer was.
        let by_record = || {
            Some((
                callee.frame_pointer()?,
                self.frame_record_depth(callee.arch)?,
            ))
        };
        let (base, offset) = base
            .map(|base| (base, offset))
            .or_else(by_record)
            .ok_or(Obstacle::Nonsense)?;
        Ok(base.wrapping_add_signed(offset.into()))
    }
}
