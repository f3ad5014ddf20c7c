//! The rule of nearly every frame, in a form that is quick to follow.

use crate::registers::{PC, Registers};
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
}

impl PlainRule {
    pub(crate) fn of(rule: &Rule) -> Option<Self> {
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
        (returns && !rule.is_signal_frame).then(|| Self {
            base,
            offset,
            saved,
            saved_len: rule.recoveries.len() as u8,
            deepest: saved
                .iter()
                .fold(0, |deepest, &(_, depth)| deepest.max(depth)),
        })
    }

    /// Does what [`Rule::apply`] would, or nothing unless all is within the frame and the copy.
    #[inline]
    pub(crate) fn apply(&self, registers: &mut Registers, sample: &Sample<'_>) -> Option<()> {
        let cfa = registers
            .get(self.base)?
            .wrapping_add_signed(self.offset.into());
        let start = cfa.checked_sub(8 * u64::from(self.deepest))?;
        registers.stack_pointer().filter(|&floor| floor <= start)?;
        let words = sample.words(start, self.deepest.into())?;
        let arch = registers.arch;
        registers.forget_all_but(arch.callee_saved());
        registers.set(arch.stack_pointer(), Some(cfa));
        for &(number, depth) in &self.saved[..self.saved_len.into()] {
            registers.set(
                number,
                Some(u64::from_le_bytes(words[usize::from(self.deepest - depth)])),
            );
        }
        Some(())
    }
}
