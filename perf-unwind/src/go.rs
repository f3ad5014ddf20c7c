//! Leaving a frame of Go, which keeps frame pointers but for some assembly code, and switches stacks.

use crate::end::End;
use crate::frame::Frame;
use crate::registers::Arch;
use crate::rule::{Cfa, Rule};

/// The first functions of goroutines and of the runtime's own stacks. Frame pointers lead on from the latter:
/// to nonsense, or to a goroutine that may by now run on another thread.
pub(crate) const ROOTS: [&[u8]; 5] = [
    b"runtime.goexit",
    b"runtime.mstart",
    b"runtime.rt0_go",
    b"runtime.mcall",
    b"runtime.morestack",
];

/// What Go's tables say of an address. They do not restore the frame pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GoRule {
    pub(crate) by_size: Option<Rule>,
    pub(crate) may_switch_stacks: bool,
}

impl Frame<'_> {
    /// Also says whether it went by the frame pointer.
    pub(crate) fn leave_go(&mut self, rule: &GoRule) -> (Result<(), End>, bool) {
        let (arch, pointer) = (self.registers.arch, self.registers.frame_pointer());
        let sized = rule
            .by_size
            .as_ref()
            .zip(self.registers.stack_pointer())
            .zip(pointer);
        if let Some((
            (
                by_size @ &Rule {
                    cfa: Cfa::Offset(_, size),
                    ..
                },
                stack,
            ),
            pointer,
        )) = sized
        {
            let (has_room, record) = match arch {
                Arch::X86_64 => (size > 8, stack.wrapping_add_signed(i64::from(size) - 16)),
                Arch::Aarch64 => (size > 0, stack.wrapping_sub(8)),
            };
            let saved = self.sample.word(record).filter(|_| has_room);
            // The caller's is what the prologue has just saved. Any other that leads out of the copy
            // was left behind when the function switched stacks, or else is data.
            let is_foreign = arch == Arch::X86_64
                && has_room
                && saved != Some(pointer)
                && self.sample.word(pointer).is_none();
            let is_its_own = has_room && pointer == record
                || rule.may_switch_stacks && (is_foreign || !self.is_interrupted);
            if !is_its_own {
                let is_data = !rule.may_switch_stacks && (is_foreign || !self.is_interrupted);
                let moved = self.follow(by_size);
                self.registers.set(
                    arch.frame_pointer(),
                    saved.filter(|_| is_data).or(Some(pointer)),
                );
                return (moved, false);
            }
        }
        match pointer {
            Some(0) => (Err(End::Root), true),
            _ => (self.follow_frame_pointer(End::NoTables), true),
        }
    }
}
