//! Taking a sample with a copy of the user stack apart, and putting it together with a call chain instead.

use crate::call_chain::CallChain;
use crate::reach::{HAS_VERDICTS, Reach};
use crate::record::{HEADER_LEN, Record};
use crate::wire::{Put, value_at};
use crate::{Attr, AttrFlags, SampleType as S};
use std::ops::Range;

const REGISTERS_ABI_64: u64 = 2;
const CPU_MODE: u16 = 7;
const USER_MODE: u16 = 2;

impl Attr {
    /// Makes it describe samples that went through [`StackSample::write_unwound`], if it copies stacks.
    pub fn describe_unwound(&mut self, keeps_registers: bool) {
        let fields = self.sample_type();
        if !fields.contains(S::STACK_USER | S::CALLCHAIN) {
            return;
        }
        self.set_sample_type(fields - S::STACK_USER);
        self.sample_stack_user = HAS_VERDICTS;
        self.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, false);
        if !keeps_registers {
            self.set_sample_type(fields - S::STACK_USER - S::REGS_USER);
            self.sample_regs_user = 0;
        }
    }
}

/// The parts of a sample that has a call chain and a place for a copy of the user stack.
/// [`Layouts::stack_sample`](crate::Layouts::stack_sample) finds them.
#[derive(Clone, Debug)]
pub struct StackSample<'a> {
    pub(crate) record: Record<'a>,
    pub(crate) chain: CallChain<'a>,
    pub(crate) after_chain: usize,
    /// With their ABI in front of them.
    pub(crate) registers: Range<usize>,
    pub(crate) register_mask: u64,
    /// The bytes that really are stack.
    pub(crate) stack: Range<usize>,
    pub(crate) after_stack: usize,
    pub(crate) asked: u32,
}

impl<'a> StackSample<'a> {
    fn abi(&self) -> u64 {
        value_at(&self.record.bytes()[self.registers.clone()], 0).unwrap_or(0)
    }

    /// Whether it has user registers. A kernel thread has none.
    pub fn has_registers(&self) -> bool {
        self.abi() != 0
    }

    /// Whether they are those of a 64-bit process.
    pub fn is_64_bit(&self) -> bool {
        self.abi() == REGISTERS_ABI_64
    }

    /// Whether it was taken in the program's own code, and not in the kernel.
    pub fn is_in_user_space(&self) -> bool {
        self.record.misc() & CPU_MODE == USER_MODE
    }

    /// The event's `sample_regs_user`, and a value for each of its bits.
    pub fn registers(&self) -> (u64, impl Iterator<Item = u64> + use<'a>) {
        let (words, _) = self.record.bytes()[self.registers.clone()].as_chunks();
        (
            self.register_mask,
            words.iter().skip(1).map(|&word| u64::from_ne_bytes(word)),
        )
    }

    /// The copy, from the stack pointer upwards.
    pub fn stack(&self) -> &'a [u8] {
        &self.record.bytes()[self.stack.clone()]
    }

    /// How many bytes of it the event asks for.
    pub fn asked_len(&self) -> usize {
        self.asked as usize
    }

    /// The user frames that the kernel found by frame pointers.
    pub fn user_chain(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.chain.user_frames()
    }

    /// Appends the sample without its stack, and with `frames` as the user part of its chain. It is
    /// never longer than it was: frames that would make it so are left out. Returns the reach that is stored.
    pub fn write_unwound(
        &self,
        (frames, reach): (&[u64], Reach),
        keeps_registers: bool,
        out: &mut Vec<u8>,
    ) -> Reach {
        let bytes = self.record.bytes();
        let start = out.len();
        let kernel_len = self
            .chain
            .entries()
            .take_while(|&entry| entry != CallChain::USER_MARK)
            .count();
        let chain_start = self.after_chain - 8 * self.chain.entries().len();
        let kernel_end = chain_start + 8 * kernel_len;
        let kept_end = if keeps_registers {
            self.registers.end
        } else {
            self.registers.start
        };
        let room = (self.after_chain - kernel_end + self.after_stack - kept_end) / 8;
        let (frames, reach) = match frames.len().min(room.saturating_sub(2)) {
            0 => (&[][..], Reach::Unknown),
            len if len < frames.len() && reach == Reach::Whole => (&frames[..len], Reach::Cut),
            len => (&frames[..len], reach),
        };
        let marks = [Some(CallChain::USER_MARK), reach.mark()];
        let [first, last] = marks.map(|mark| mark.filter(|_| !frames.is_empty()));
        let user_part = [first.as_slice(), frames, last.as_slice()];

        out.extend_from_slice(&bytes[..chain_start - 8]);
        let entries = kernel_len + user_part.iter().map(|part| part.len()).sum::<usize>();
        out.extend((entries as u64).to_ne_bytes());
        out.extend_from_slice(&bytes[chain_start..kernel_end]);
        user_part.iter().for_each(|part| out.put(*part));
        out.extend_from_slice(&bytes[self.after_chain..kept_end]);
        out.extend_from_slice(&bytes[self.after_stack..]);
        let len = (out.len() - start) as u16;
        out[start + HEADER_LEN - 2..start + HEADER_LEN].copy_from_slice(&len.to_ne_bytes());
        reach
    }
}
