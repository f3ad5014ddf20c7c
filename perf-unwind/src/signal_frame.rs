//! Knows the kernel's signal frame on x86-64 by its contents, since Go and musl return from
//! handlers through code that has no table.

use crate::registers::{Arch, PC, Registers};
use crate::rule::{Cfa, Recovery, Rule};
use crate::sample::Sample;
use std::sync::LazyLock;

// Offsets in `ucontext_t`, which is on top of the stack when a handler returns.
const LINK: u64 = 8;
const REGISTERS: i32 = 40;
const FRAME_POINTER: u64 = 120;
const SEGMENTS: u64 = 184;
const FLOAT_STATE: u64 = 224;

const ORDER: [u8; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC];
const USER_CODE_SEGMENT: u16 = 0x33;

/// The floating-point state follows the context and `siginfo_t`, aligned.
const FLOAT_STATE_DISTANCE: std::ops::Range<u64> = 432..560;

static RULE: LazyLock<Rule> = LazyLock::new(|| {
    let places = (REGISTERS..).step_by(8).map(Recovery::At);
    let stack_pointer = Cfa::Offset(Arch::X86_64.stack_pointer(), 0);
    Rule {
        is_signal_frame: true,
        ..Rule::new(stack_pointer, ORDER.into_iter().zip(places))
    }
});

/// The way to the interrupted frame, if the stack pointer is at a signal frame.
pub(crate) fn rule(registers: &Registers, sample: &Sample<'_>) -> Option<&'static Rule> {
    let start = registers.stack_pointer()?;
    let word = |offset| sample.word(start.wrapping_add(offset));
    let is_one = registers.arch == Arch::X86_64
        && word(SEGMENTS)? as u16 == USER_CODE_SEGMENT
        && word(LINK)? == 0
        && FLOAT_STATE_DISTANCE.contains(&word(FLOAT_STATE)?.wrapping_sub(start))
        // A handler preserves it, so this tells a live frame from the remains of an old one.
        && word(FRAME_POINTER)? == registers.frame_pointer()?;
    is_one.then(|| &*RULE)
}
