//! What a stack alone tells of generated code that keeps no frame pointer.

use crate::frame::Frame;
use crate::instructions::{self, Call};
use crate::registers::{Arch, PC};
use crate::rule::Rule;
use crate::space::{AddressSpace, Code, with_text};

/// How much of the stack is searched for a frame that the frame pointer leaves out.
const LONGEST_SEARCH: u64 = 4096;

impl Frame<'_> {
    /// CPython calls each Python function through a copy of a few instructions, whose frame is one word.
    pub(crate) fn python_trampoline(
        &self,
        space: &mut (impl AddressSpace + ?Sized),
    ) -> Option<Rule> {
        let (arch, stack) = (self.registers.arch, self.registers.stack_pointer()?);
        let pushed = if self.is_interrupted && stack % 16 == 8 {
            0
        } else {
            8
        };
        (arch == Arch::X86_64 && self.registers.frame_pointer() != Some(stack)).then_some(())?;
        let is_from_python = with_text(
            space,
            self.sample.word(stack.wrapping_add(pushed))?,
            |binary, offset| {
                Ok(binary.is_cpython
                    && instructions::call_before(arch, &binary.text, offset)?
                        == Some(Call::Indirect))
            },
        );
        is_from_python?.then(|| Rule::frameless(arch, pushed as i32))
    }

    /// For a function that has pushed nothing, which a frame pointer would take for its caller.
    pub(crate) fn frameless_leaf(&self, space: &mut (impl AddressSpace + ?Sized)) -> Option<Rule> {
        let (arch, stack) = (self.registers.arch, self.registers.stack_pointer()?);
        let is_one = arch == Arch::X86_64
            && self.is_interrupted
            && stack % 16 == 8
            && space.aligns_generated_frames();
        (is_one && !matches!(space.code_at(self.sample.word(stack)?), Code::Nothing))
            .then(|| Rule::frameless(arch, 0))
    }

    /// Whether the frame pointer is a caller's. A JVM's compiled code saves it like any register, unless it is
    /// told to set it. Old frames leave such records too, so they count only below a frame that is in a call.
    pub(crate) fn would_skip_a_frame(
        &self,
        space: &mut (impl AddressSpace + ?Sized),
    ) -> Option<()> {
        let (stack, frame) = (
            self.registers.stack_pointer()?,
            self.registers.frame_pointer()?,
        );
        (self.registers.arch == Arch::X86_64).then_some(())?;
        // The interpreter keeps its stack pointer there during a call, in newer versions as a count of words.
        let kept = self.sample.word(frame.wrapping_sub(16))?;
        let is_interpreted = [kept, frame.wrapping_add(kept.wrapping_mul(8))]
            .iter()
            .any(|at_call| (stack..frame.saturating_sub(64)).contains(at_call));
        let is_entry = matches!(
            space.code_at(self.sample.word(frame.wrapping_add(8))?),
            Code::Binary(..)
        );
        ((is_interpreted || is_entry) && !space.aligns_generated_frames()).then_some(())?;
        // One that leads here is what the last call has left.
        let pc = self.registers.get(PC);
        let mut returns_to_generated = |at| {
            self.sample
                .word(at)
                .is_some_and(|it| Some(it) != pc && matches!(space.code_at(it), Code::Generated))
        };
        let mut records = (stack.max(frame.saturating_sub(LONGEST_SEARCH))..frame).step_by(8);
        (self.is_interrupted && returns_to_generated(stack)
            || records
                .any(|at| self.sample.word(at) == Some(frame) && returns_to_generated(at + 8)))
        .then_some(())
    }
}
