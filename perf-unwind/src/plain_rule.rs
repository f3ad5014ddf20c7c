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
            restored: (rule.recoveries.iter())
                .fold(1 << arch.stack_pointer(), |all, (number, _)| {
                    all | 1 << number
                }),
            saved,
            saved_len: rule.recoveries.len() as u8,
            deepest: saved
                .iter()
                .fold(0, |deepest, &(_, depth)| deepest.max(depth)),
        })
    }

    /// Does what [`Rule::apply`] would, or nothing unless all is within the frame and the copy.
    #[inline(always)]
    pub(crate) fn apply(&self, registers: &mut Registers, sample: &Sample<'_>) -> Option<()> {
        let cfa = registers
            .get(self.base)?
            .wrapping_add_signed(self.offset.into());
        let start = cfa.checked_sub(8 * u64::from(self.deepest))?;
        registers
            .get(self.stack_pointer)
            .filter(|&floor| floor <= start)?;
        let words = sample.words(start, self.deepest.into())?;
        let saved = self.saved[..self.saved_len.into()].iter();
        let saved = saved.map(|&(number, depth)| {
            (
                number,
                u64::from_le_bytes(words[usize::from(self.deepest - depth)]),
            )
        });
        registers.forget_all_but(self.kept);
        registers.set_all(
            self.restored,
            std::iter::once((self.stack_pointer, cfa)).chain(saved),
        );
        Some(())
    }
}
