//! Where a walk stands, and the ways from there to the caller.

use crate::end::End;
use crate::expression::Obstacle;
use crate::registers::{Arch, PC, Registers};
use crate::rule::{Cfa, Rule};
use crate::sample::Sample;

/// A frame pointer that leads further above the last frame is taken for some other number.
pub(crate) const LARGEST_FRAME: u64 = 8 << 20;

/// A record's length has 16 bits.
const LARGEST_COPY: i32 = 1 << 16;

pub(crate) struct Frame<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) registers: Registers,
    /// It was stopped at its program counter, and did not call from before it.
    pub(crate) is_interrupted: bool,
    /// While frames are found by frame pointers alone: how many were sure before, and why the
    /// last of those could not be left by a table.
    pub(crate) guessing: Option<(usize, End)>,
    /// How many frames there are with the last one that such a guess led to.
    pub(crate) by_frame_pointer: usize,
}

impl<'a> Frame<'a> {
    pub(crate) fn innermost(sample: &'a Sample<'a>) -> Self {
        Self {
            sample,
            registers: sample.registers,
            is_interrupted: true,
            guessing: None,
            by_frame_pointer: 0,
        }
    }

    pub(crate) fn follow(&mut self, rule: &Rule) -> Result<(), End> {
        if rule.is_outermost() {
            return Err(End::Root);
        }
        let (before, could_be_leaf) = (self.registers.stack_pointer(), self.is_interrupted);
        rule.apply(&mut self.registers, self.sample)
            .map_err(|obstacle| match obstacle {
                Obstacle::OutsideCopy if matches!(rule.cfa, Cfa::Offset(_, LARGEST_COPY..)) => {
                    End::HugeFrame
                }
                Obstacle::OutsideCopy => End::CopyEnded,
                Obstacle::Nonsense => End::BadTable,
            })?;
        // Only a function that has called no other can be without a frame.
        if before == self.registers.stack_pointer() && !could_be_leaf && !rule.is_signal_frame {
            return Err(End::BadTable);
        }
        self.is_interrupted = rule.is_signal_frame;
        Ok(())
    }

    /// What the kernel's chain has for the return address that led here.
    #[cold]
    pub(crate) fn return_address_in_chain(&self) -> Option<u64> {
        let record = self.registers.stack_pointer()?.wrapping_sub(16);
        (self.registers.arch == Arch::X86_64).then_some(())?;
        self.sample.chain_from(record)?.first().copied()
    }

    /// `lack` is the end if the frame pointer is evidently none.
    pub(crate) fn follow_frame_pointer(&mut self, lack: End) -> Result<(), End> {
        let arch = self.registers.arch;
        let frame = self
            .registers
            .frame_pointer()
            .filter(|frame| frame % 8 == 0)
            .ok_or(lack)?;
        let floor = self
            .registers
            .stack_pointer()
            .unwrap_or(self.sample.stack_start);
        let record = self
            .sample
            .word(frame)
            .zip(self.sample.word(frame.wrapping_add(8)));
        let Some((callers_frame, return_address)) = record else {
            // Go runs its own code on another stack, and its frame pointers can be trusted to lead back.
            let is_near = frame.wrapping_sub(floor) < LARGEST_FRAME;
            return Err(if is_near || self.guessing.is_none() {
                End::CopyEnded
            } else {
                lack
            });
        };
        if frame < floor {
            return Err(lack);
        }
        self.registers.forget_all_but(0);
        self.registers.set(PC, Some(return_address));
        // One that leads down again, within the copy, would go round in circles.
        let goes_down = callers_frame <= frame && self.sample.word(callers_frame).is_some();
        self.registers.set(
            arch.frame_pointer(),
            Some(callers_frame).filter(|_| !goes_down),
        );
        self.registers.set(
            arch.stack_pointer(),
            (arch == Arch::X86_64).then(|| frame.wrapping_add(16)),
        );
        self.is_interrupted = false;
        Ok(())
    }
}
