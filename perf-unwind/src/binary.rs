//! All that unwinding needs of one executable or library.

use crate::elf::{Elf, Segment, Storage};
use crate::error::Error;
use crate::go_table::GoTable;
use crate::registers::Arch;
use crate::rule::Rule;
use crate::stubs::Stubs;
use crate::tables::{BadTable, Scratch, Table};
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a binary says of one address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Advice {
    Rule(Rule),
    /// Go keeps frame pointers, and its tables do not restore them. They tell only whether a
    /// function has made its frame yet.
    Go(Option<Rule>),
    None,
    Damaged,
}

/// The unwind tables of one ELF file, wherever it is loaded. All processes that map it can share it.
#[derive(Debug)]
pub struct Binary {
    /// Never used again, so that no cached rule outlives it by mistake.
    pub(crate) id: u64,
    pub(crate) arch: Arch,
    segments: Vec<Segment>,
    eh_frame: Option<Table>,
    debug_frame: Option<Table>,
    /// Only where there is no `.debug_frame`, which says the same.
    go_table: Option<GoTable>,
    stubs: Stubs,
    is_go: bool,
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Binary {
    /// Reads the tables of a file, which is not needed afterwards.
    pub fn from_file(file: &File) -> Result<Self, Error> {
        Self::read(Storage::File(file))
    }

    /// The same for a file's contents, or for the vdso.
    pub fn from_bytes(image: &[u8]) -> Result<Self, Error> {
        let mut binary = Self::read(Storage::Bytes(image))?;
        binary
            .stubs
            .find_sigreturn(image, |offset| address_of(&binary.segments, offset));
        Ok(binary)
    }

    fn read(source: Storage<'_>) -> Result<Self, Error> {
        let elf = Elf::read(source)?;
        let debug_frame = Table::debug_frame(&elf)?;
        Ok(Self {
            id: new_id(),
            arch: elf.arch,
            eh_frame: Table::eh_frame(&elf)?,
            go_table: debug_frame.is_none().then(|| GoTable::read(&elf)).flatten(),
            debug_frame,
            stubs: Stubs::find(&elf),
            is_go: [".gopclntab", ".go.buildinfo"]
                .iter()
                .any(|name| elf.addresses(name).is_some()),
            segments: elf.segments,
        })
    }

    /// Takes `.debug_frame` from the binary's separate debug file, unless it has its own.
    pub fn add_debug_file(&mut self, file: &File) -> Result<(), Error> {
        if self.debug_frame.is_none() {
            self.debug_frame = Table::debug_frame(&Elf::read(Storage::File(file))?)?;
            self.id = new_id();
        }
        Ok(())
    }

    /// About how much memory it takes.
    pub fn memory_bytes(&self) -> usize {
        let tables = [&self.eh_frame, &self.debug_frame].into_iter().flatten();
        size_of::<Self>()
            + self.go_table.as_ref().map_or(0, GoTable::memory_bytes)
            + tables.map(Table::memory_bytes).sum::<usize>()
    }

    pub(crate) fn advice_at(&self, offset: u64, context: &mut Scratch) -> Advice {
        address_of(&self.segments, offset).map_or(Advice::None, |address| {
            self.look_up(address, context).unwrap_or(Advice::Damaged)
        })
    }

    fn look_up(&self, address: u64, context: &mut Scratch) -> Result<Advice, BadTable> {
        let mut look_in = |table: &Option<Table>, address| match table {
            Some(table) => table.rule_at(address, context),
            None => Ok(None),
        };
        if let Some(rule) = self.stubs.signal_rule_at(address) {
            return Ok(Advice::Rule(rule));
        }
        if let Some(rule) = look_in(&self.eh_frame, address)? {
            return Ok(Advice::Rule(rule));
        }
        let rule = look_in(&self.debug_frame, address)?;
        if self.is_go {
            let by_size = || {
                let pushed = self.go_table.as_ref()?.pushed_at(address)?;
                Some(Rule::frameless(self.arch, pushed))
            };
            return Ok(Advice::Go(rule.or_else(by_size)));
        }
        if let Some(rule) = rule.or_else(|| self.stubs.rule_at(address)) {
            return Ok(Advice::Rule(rule));
        }
        // If the entry point has a table, what follows without one is another function.
        Ok(match self.stubs.entry_before(address) {
            Some(entry) if look_in(&self.eh_frame, entry)?.is_none() => {
                Advice::Rule(Rule::outermost())
            }
            _ => Advice::None,
        })
    }
}

fn address_of(segments: &[Segment], offset: u64) -> Option<u64> {
    let segment = segments
        .iter()
        .find(|segment| segment.offsets.contains(&offset))?;
    segment.address.checked_add(offset - segment.offsets.start)
}
