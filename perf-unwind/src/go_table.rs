//! The frame sizes in `.gopclntab` of Go 1.18 and later, which a stripped program still has.

use crate::elf::Elf;
use crate::registers::Arch;
use gimli::{EndianSlice, LittleEndian, Reader};

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

// Offsets in the header.
const FUNCTION_COUNT: usize = 8;
const TEXT_START: usize = 24;
const STEPS: usize = 56;
const FUNCTIONS: usize = 64;

/// Where a function's record says at which of the steps its frame sizes begin.
const FRAME_SIZES: usize = 16;

/// A function has two for each way out of it.
const MOST_STEPS: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct GoTable {
    text_start: u64,
    /// Each one's offset in the text, and that of its first step. In order.
    functions: Vec<(u32, u32)>,
    /// Pairs of a change of size, and the length of the code for which it holds.
    steps: Vec<u8>,
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl GoTable {
    pub(crate) fn read(elf: &Elf<'_>) -> Option<Self> {
        let names = [".gopclntab", ".data.rel.ro.gopclntab"];
        let bytes = names.iter().find_map(|name| elf.section(name).ok()?)?.bytes;
        if elf.arch != Arch::X86_64 || !MAGICS.contains(&u32_at(&bytes, 0)?) {
            return None;
        }
        let field = |offset| Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
        let size = |offset| usize::try_from(field(offset)?).ok();
        let records = bytes.get(size(FUNCTIONS)?..)?;
        let index = records.get(..size(FUNCTION_COUNT)?.checked_mul(8)?)?;
        let text_start = match field(TEXT_START)? {
            // Newer linkers leave it out. It is known only if all of the text is Go's.
            0 => {
                let (text, len) = (elf.addresses(".text")?, u32_at(records, index.len())?);
                let rest = (text.end - text.start).checked_sub(len.into())?;
                (rest < 64).then_some(text.start)?
            }
            start => start,
        };
        let function = |entry: &[u8]| {
            let record = records.get(u32_at(entry, 4)? as usize..)?;
            Some((u32_at(entry, 0)?, u32_at(record, FRAME_SIZES)?))
        };
        Some(Self {
            text_start,
            functions: index.chunks(8).map(function).collect::<Option<_>>()?,
            steps: bytes.get(size(STEPS)?..size(FUNCTIONS)?)?.to_vec(),
        })
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        size_of_val(&self.functions[..]) + self.steps.len()
    }

    /// How far the function has moved the stack pointer at `address`.
    pub(crate) fn pushed_at(&self, address: u64) -> Option<i32> {
        let offset = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        let after = self
            .functions
            .partition_point(|(start, _)| *start <= offset);
        let &(start, first) = self.functions[..after].last().filter(|(_, at)| *at != 0)?;
        let mut steps = EndianSlice::new(self.steps.get(first as usize..)?, LittleEndian);
        let (mut pushed, mut ahead) = (-1_i32, u64::from(offset.checked_sub(start)?));
        for _ in 0..MOST_STEPS {
            // The lowest bit is the sign, and zero ends the list.
            let change = i32::try_from(steps.read_uleb128().ok()?).ok()?;
            (change != 0).then_some(())?;
            pushed = pushed.checked_add((change >> 1) ^ -(change & 1))?;
            match ahead.checked_sub(steps.read_uleb128().ok()?) {
                Some(rest) => ahead = rest,
                None => return Some(pushed).filter(|pushed| (0..1 << 30).contains(pushed)),
            }
        }
        None
    }
}
