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
        Some(u64::from_le_bytes(self.words(address, 1)?[0]))
    }

    #[inline]
    pub(crate) fn words(&self, address: u64, count: usize) -> Option<&'a [[u8; 8]]> {
        let offset = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
        self.stack.get(offset..)?.as_chunks().0.get(..count)
    }

    /// What of the chain lies beyond the frame record at `frame`, its return address included. The
    /// kernel's steps are taken again in the copy, since addresses repeat in a recursion.
    pub(crate) fn chain_from(&self, frame: u64) -> Option<&'a [u64]> {
        let arch = self.registers.arch;
        let (mut record, mut rest) = (self.registers.frame_pointer()?, self.chain.get(1..)?);
        while record != frame {
            let in_copy = self.word(record.wrapping_add(8))?;
            if !arch.is_same_code(*rest.split_off_first()?, in_copy)
                && !may_be_return_probe(in_copy)
            {
                return None;
            }
            record = self.word(record)?;
        }
        Some(rest)
    }
}

/// A return probe replaces a return address by the start of the kernel's page for probes. The kernel's
/// chain has the true one.
pub(crate) fn may_be_return_probe(return_address: u64) -> bool {
    return_address.is_multiple_of(4096)
}
