//! The rule of nearly every frame, in a form that is quick to follow.

use crate::registers::{Arch, PC, Registers};
use crate::rule::{Cfa, Recovery, Rule};
use crate::sample::Sample;

/// As many as aarch64 has callee-saved registers, with the link register and the return address.
const MOST_SAVED: usize = 13;

/// The CFA is a register plus a number, and all that is to be restored lies just below it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlainRule {
    base: u8,
    offset: i32,
    /// Each register, and how many words below the CFA it is.
    saved: [(u8, u8); MOST_SAVED],
    saved_len: u8,
    deepest: u8,
    stack_pointer: u8,
    /// A bit for each register that stays as it is, and for each that is set.
    kept: u64,
    restored: u64,
}

impl PlainRule {
    pub(crate) fn of(rule: &Rule, arch: Arch) -> Option<Self> {
        let Cfa::Offset(base, offset) = rule.cfa else {
            return None;
        };
        let mut saved = [(0, 0); MOST_SAVED];
        for (index, &(number, how)) in rule.recoveries.iter().enumerate() {
            let Recovery::At(place @ -2040..0) = how else {
                return None;
            };
            *saved.get_mut(index).filter(|_| place % 8 == 0)? = (number, (place / -8) as u8);
        }
        let returns = saved.iter().any(|&(number, _)| number == PC);
        (returns && !rule.is_signal_frame && !rule.trusts_callee(arch)).then(|| Self {
            base,
            offset,
            stack_pointer: arch.stack_pointer(),
            kept: arch.kept_across_calls(),
            restored: (rule.recoveries.iter()).fold(0, |all, (number, _)| all | 1 << number),
            saved,
            saved_len: rule.recoveries.len() as u8,
            deepest: saved
                .iter()
                .fold(0, |deepest, &(_, depth)| deepest.max(depth)),
        })
    }

    /// Leaves up to `most` frames of a recursion, each called by one of the same size at the same address, and
    /// says how many. The rule must have led here. Since it knows where they would be, no read waits for another.
    pub(crate) fn leave_recursion(
        &self,
        registers: &mut Registers,
        sample: &Sample<'_>,
        most: usize,
    ) -> Option<usize> {
        let index_of = |register| {
            let mut saved = self.saved[..self.saved_len.into()].iter();
            let &(_, depth) = saved.rfind(|&&(number, _)| number == register)?;
            Some(usize::from(self.deepest - depth))
        };
        let (pc, pc_index, base_index) = (registers.get(PC)?, index_of(PC)?, index_of(self.base));
        (base_index.is_some() != (self.base == self.stack_pointer)).then_some(())?;
        let (floor, base) = (
            registers.get(self.stack_pointer)?,
            registers.get(self.base)?,
        );
        let size = self.saved_words((floor, base), sample)?.0 - floor;
        let at = |frame: usize| {
            let distance = size.wrapping_mul(frame as u64);
            (floor.wrapping_add(distance), base.wrapping_add(distance))
        };
        let has_like_caller = |&frame: &usize| {
            self.saved_words(at(frame), sample)
                .is_some_and(|(_, words)| {
                    let word = |index: usize| u64::from_le_bytes(words[index]);
                    word(pc_index) == pc && base_index.is_none_or(|it| word(it) == at(frame + 1).1)
                })
        };
        let count = (0..most).take_while(has_like_caller).count();
        // The last of them restores all that the others would have.
        let (floor, base) = at(count.checked_sub(1)?);
        registers.set(self.stack_pointer, Some(floor));
        registers.set(self.base, Some(base));
        self.apply(registers, sample).map(|()| count)
    }

    /// The CFA and the words below it, from the stack pointer and the base register.
    #[inline(always)]
    fn saved_words<'a>(
        &self,
        (floor, base): (u64, u64),
        sample: &Sample<'a>,
    ) -> Option<(u64, &'a [[u8; 8]])> {
        let cfa = base.wrapping_add_signed(self.offset.into());
        let start = cfa.checked_sub(8 * u64::from(self.deepest))?;
        (floor <= start).then_some(())?;
        Some((cfa, sample.words(start, self.deepest.into())?))
    }

    /// Does what [`Rule::apply`] would, or nothing unless all is within the frame and the copy.
    #[inline(always)]
    pub(crate) fn apply(&self, registers: &mut Registers, sample: &Sample<'_>) -> Option<()> {
        let from = (
            registers.get(self.stack_pointer)?,
            registers.get(self.base)?,
        );
        let (cfa, words) = self.saved_words(from, sample)?;
        let saved = self.saved[..self.saved_len.into()].iter();
        let saved = saved.map(|&(number, depth)| {
            (
                number,
                u64::from_le_bytes(words[usize::from(self.deepest - depth)]),
            )
        });
        registers.forget_all_but(self.kept);
        registers.set(self.stack_pointer, Some(cfa));
        registers.set_all(self.restored, saved);
        Some(())
    }
}
