#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use gimli::{EndianSlice, LittleEndian, Reader};
use std::ops::Range;

/// The names of the table's section, in an ordinary program and in one that is position-independent.
pub const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// The section that says where the code starts, from Go 1.26.
pub const MODULE_SECTION: &str = ".go.module";

const MOST_STEPS: usize = 1 << 16;
const TEXT_IN_MODULE: usize = 22 * 8;

// Offsets in a function's record, from the end of its address.
const NAME: usize = 0;
const FRAME_SIZES: usize = 12;
const FILES: usize = 16;
const LINES: usize = 20;
const UNIT: usize = 28;
const SWITCHES_STACKS: u8 = 2;

/// The first version of Go to have each layout.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Go116,
    Go118,
    Go120,
}

/// A program's table, in bytes that it owns or borrows.
#[derive(Debug)]
pub struct GoTable<Bytes> {
    bytes: Bytes,
    layout: Layout,
    /// What the addresses of functions count from.
    base: u64,
    count: usize,
    // Where each part begins.
    names: usize,
    units: usize,
    files: usize,
    steps: usize,
    functions: usize,
}

/// A function, at one of its addresses.
#[derive(Debug)]
pub struct Function<'a, Bytes> {
    table: &'a GoTable<Bytes>,
    record: &'a [u8],
    /// How far that address is from its start.
    offset: u64,
}

fn number(bytes: &[u8], offset: usize, len: usize) -> Option<u64> {
    let mut reader = EndianSlice::new(bytes.get(offset..)?, LittleEndian);
    reader.read_uint(len).ok()
}

fn text_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes.get(offset..)?).ok()?;
    Some(text.to_bytes())
}

impl<Bytes: AsRef<[u8]>> GoTable<Bytes> {
    /// `text` has the addresses of `.text`. `None` if it is no such table, or its code cannot be placed.
    pub fn new(bytes: Bytes, module: &[u8], text: Range<u64>) -> Option<Self> {
        let all = bytes.as_ref();
        let (layout, first_part) = match all.first_chunk()? {
            [0xfa, 0xff, 0xff, 0xff, 0, 0, _, 8] => (Layout::Go116, 24),
            [0xf0, 0xff, 0xff, 0xff, 0, 0, _, 8] => (Layout::Go118, 32),
            [0xf1, 0xff, 0xff, 0xff, 0, 0, _, 8] => (Layout::Go120, 32),
            _ => return None,
        };
        let size = |at| {
            number(all, at, 8)
                .filter(|&it| it <= all.len() as u64)
                .map(|it| it as usize)
        };
        let [names, units, files, steps, functions] =
            [0, 8, 16, 24, 32].map(|at| size(first_part + at));
        let (count, functions) = (size(8)?, functions?);
        let all_is_go = || {
            let len = number(all, functions + 8 * count, 4)?;
            (text.end.checked_sub(text.start)?.checked_sub(len)? < 64).then_some(text.start)
        };
        let stated = [number(all, 24, 8), number(module, TEXT_IN_MODULE, 8)];
        let base = match layout {
            Layout::Go116 => 0,
            _ => stated
                .into_iter()
                .flatten()
                .find(|&it| it != 0)
                .or_else(all_is_go)?,
        };
        Some(Self {
            layout,
            base,
            count,
            names: names?,
            units: units?,
            files: files?,
            steps: steps?,
            functions,
            bytes,
        })
    }

    /// What it was made from.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// The function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<Function<'_, Bytes>> {
        let len = if self.layout == Layout::Go116 { 8 } else { 4 };
        let (list, wanted) = (
            &self.bytes()[self.functions..],
            address.checked_sub(self.base)?,
        );
        let start = |index| number(list, 2 * len * index, len);
        // After the last function comes its end.
        (start(0)?..start(self.count)?)
            .contains(&wanted)
            .then_some(())?;
        let mut among = 0..self.count;
        while among.len() > 1 {
            let middle = among.start.midpoint(among.end);
            match start(middle)? <= wanted {
                true => among.start = middle,
                false => among.end = middle,
            }
        }
        let record = number(list, 2 * len * among.start + len, len)?;
        Some(Function {
            table: self,
            record: list.get(usize::try_from(record).ok()?..)?.get(len..)?,
            offset: wanted - start(among.start)?,
        })
    }
}

impl<'a, Bytes: AsRef<[u8]>> Function<'a, Bytes> {
    /// Such as `main.(*Server).serve`.
    pub fn name(&self) -> Option<&'a [u8]> {
        text_at(self.table.bytes(), self.table.names + self.field(NAME)?)
    }

    /// The file and the line.
    pub fn source(&self) -> Option<(&'a [u8], u32)> {
        let GoTable { units, files, .. } = *self.table;
        let file = self.field(UNIT)? + self.value(FILES)? as usize;
        let name = number(self.table.bytes(), units + 4 * file, 4)? as usize;
        Some((
            text_at(self.table.bytes(), files + name)?,
            self.value(LINES)?,
        ))
    }

    /// How far it has moved the stack pointer since it was called.
    pub fn pushed(&self) -> Option<u32> {
        self.value(FRAME_SIZES)
    }

    /// Whether it may set the stack pointer in a way that [`pushed`](Self::pushed) does not tell.
    pub fn may_switch_stacks(&self) -> bool {
        let flags = match self.table.layout {
            Layout::Go116 => None,
            Layout::Go118 => self.record.get(UNIT + 5),
            Layout::Go120 => self.record.get(UNIT + 9),
        };
        flags.is_none_or(|flags| flags & SWITCHES_STACKS != 0)
    }

    fn field(&self, offset: usize) -> Option<usize> {
        number(self.record, offset, 4).map(|it| it as usize)
    }

    /// A list has pairs of a change of value, and the length of the code for which it holds.
    fn value(&self, list: usize) -> Option<u32> {
        let bytes = self.table.bytes();
        let first = self.field(list).filter(|&first| first != 0)?;
        let mut steps = EndianSlice::new(bytes.get(self.table.steps + first..)?, LittleEndian);
        let instruction_len = u64::from(bytes[6]);
        let (mut value, mut ahead) = (-1_i32, self.offset);
        for step in 0..MOST_STEPS {
            // The lowest bit is the sign, and zero ends the list.
            let change = i32::try_from(steps.read_uleb128().ok()?).ok()?;
            (change != 0 || step == 0).then_some(())?;
            value = value.checked_add((change >> 1) ^ -(change & 1))?;
            match ahead.checked_sub(steps.read_uleb128().ok()?.checked_mul(instruction_len)?) {
                Some(rest) => ahead = rest,
                None => return value.try_into().ok(),
            }
        }
        None
    }
}
