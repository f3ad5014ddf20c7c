//! A thread at one instant.

use crate::registers::Registers;

/// A thread's registers, and a copy of its stack from the stack pointer upwards.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub(crate) registers: Registers,
    stack: &'a [u8],
    pub(crate) stack_start: u64,
    pub(crate) chain: &'a [u64],
}

impl<'a> Sample<'a> {
    /// The copy may end before the stack does.
    pub fn new(registers: Registers, stack: &'a [u8]) -> Self {
        Self {
            stack_start: registers.stack_pointer().unwrap_or(0),
            registers,
            stack,
            chain: &[],
        }
    }

    /// Adds what the kernel found by following frame pointers: the program counter, and then each
    /// return address. It takes over where the copy ends, for as long as the code keeps frame pointers.
    #[must_use]
    pub fn with_frame_pointer_chain(self, chain: &'a [u64]) -> Self {
        Self { chain, ..self }
    }

    pub(crate) fn has_stack(&self) -> bool {
        !self.stack.is_empty()
    }

    #[inline]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
        Some(u64::from_le_bytes(
            *self.stack.get(offset..)?.first_chunk()?,
        ))
    }

    /// What of the chain lies beyond the frame record at `frame`, its return address included. The
    /// kernel's steps are counted again in the copy, since addresses repeat in a recursion.
    pub(crate) fn chain_from(&self, frame: u64) -> &'a [u64] {
        let next = |&record: &u64| self.word(record).filter(|&caller| caller > record);
        let mut records = std::iter::successors(self.registers.frame_pointer(), next);
        let steps = records.position(|record| record == frame);
        steps
            .and_then(|steps| self.chain.get(steps + 1..))
            .unwrap_or_default()
    }
}
