//! The first instructions of a program or a thread on aarch64, whose tables go by a link register that no call has set.

use crate::registers::{Arch, LINK, PC, Registers};
use crate::space::{AddressSpace, Code};

const SYSTEM_CALL_NUMBER: u8 = 8;
const CLONE: u64 = 220;

/// Whether nothing has called the code that a sample with these `registers` is in.
pub(crate) fn is_newborn(registers: &Registers, space: &mut (impl AddressSpace + ?Sized)) -> bool {
    if registers.arch != Arch::Aarch64 {
        return false;
    }
    // The child gets zero from `clone`, and stands on the stack that was its second argument.
    let is_thread = registers.get(SYSTEM_CALL_NUMBER) == Some(CLONE)
        && registers.get(0) == Some(0)
        && registers
            .get(1)
            .is_some_and(|stack| Some(stack) == registers.stack_pointer());
    let is_entry =
        |pc| matches!(space.code_at(pc), Code::Binary(binary, offset) if binary.is_entry(offset));
    is_thread || registers.get(LINK) == Some(0) && registers.get(PC).is_some_and(is_entry)
}
