//! What a stack alone tells of generated code that keeps no frame pointer.

use crate::binary::Binary;
use crate::frame::Frame;
use crate::instructions;
use crate::registers::{Arch, PC};
use crate::rule::Rule;
use crate::space::{AddressSpace, Code, with_text};
use crate::text::Unread;
use rustc_hash::FxHashMap;

/// How much of the stack is searched for a frame that the frame pointer leaves out.
const LONGEST_SEARCH: u64 = 4096;

/// Which return addresses in CPython a trampoline can have, by the binary's id and the offset.
#[derive(Default)]
pub(crate) struct TrampolineCallers(FxHashMap<(u64, u64), bool>);

impl TrampolineCallers {
    const MOST: usize = 4096;

    fn has(&mut self, binary: &Binary, offset: u64) -> Result<bool, Unread> {
        if let Some(&known) = self.0.get(&(binary.id, offset)) {
            return Ok(known);
        }
        if self.0.len() == Self::MOST {
            self.0.clear();
        }
        let is_one = instructions::follows_call_by_pointer(binary.arch, &binary.text, offset)?;
        self.0.insert((binary.id, offset), is_one);
        Ok(is_one)
    }
}

impl Frame<'_> {
    /// CPython calls each Python function through a copy of a few instructions, whose frame is one word.
    pub(crate) fn python_trampoline(
        &self,
        callers: &mut TrampolineCallers,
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
            |binary, offset| Ok(binary.is_cpython && callers.has(binary, offset)?),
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
