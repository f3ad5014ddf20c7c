//! All that unwinding needs of one executable or library.

use crate::elf::{Elf, Segment, Storage};
use crate::error::Error;
use crate::go::{self, GoRule};
use crate::instructions::{self, Reading};
use crate::registers::Arch;
use crate::rule::Rule;
use crate::stubs::Stubs;
use crate::tables::{BadTable, Scratch, Table};
use crate::text::{Text, Unread};
use perf_gotable::GoTable;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a binary says of one address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Advice {
    Rule(Rule),
    Go(GoRule),
    /// From the instructions.
    Read(Reading),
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
    go_table: Option<GoTable<Vec<u8>>>,
    pub(crate) text: Text,
    pub(crate) is_cpython: bool,
    stubs: Stubs,
    is_go: bool,
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Binary {
    /// Reads the tables of a file. It is needed again only for [code without any](Self::read_code).
    pub fn from_file(file: &File) -> Result<Self, Error> {
        Self::read(Storage::File(file))
    }

    /// The same for a file's contents, or for the vdso.
    pub fn from_bytes(image: &[u8]) -> Result<Self, Error> {
        let mut binary = Self::read(Storage::Bytes(image))?;
        binary
            .stubs
            .find_sigreturn(image, |offset| address_of(&binary.segments, offset));
        binary.text.read_all(Storage::Bytes(image));
        Ok(binary)
    }

    /// Reads the instructions around `offset` from its file, for [`AddressSpace::load_code`](crate::AddressSpace::load_code).
    pub fn read_code(&self, file: &File, offset: u64) {
        self.text.read(Storage::File(file), offset);
    }

    fn read(source: Storage<'_>) -> Result<Self, Error> {
        let elf = Elf::read(source)?;
        let go_table = go_table(&elf);
        // On x86-64, Go's table says the same.
        let debug_frame = match go_table.is_some() && elf.arch == Arch::X86_64 {
            true => None,
            false => Table::debug_frame(&elf)?,
        };
        Ok(Self {
            id: new_id(),
            arch: elf.arch,
            eh_frame: Table::eh_frame(&elf)?,
            go_table,
            text: Text::new(&elf.segments, source.len()),
            is_cpython: elf.addresses(".PyRuntime").is_some(),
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
            + self.text.memory_bytes()
            + self
                .go_table
                .as_ref()
                .map_or(0, |table| table.bytes().len())
            + tables.map(Table::memory_bytes).sum::<usize>()
    }

    pub(crate) fn advice_at(&self, offset: u64, context: &mut Scratch) -> Advice {
        address_of(&self.segments, offset).map_or(Advice::None, |address| {
            self.look_up(address, context).unwrap_or(Advice::Damaged)
        })
    }

    pub(crate) fn is_entry(&self, offset: u64) -> bool {
        address_of(&self.segments, offset) == Some(self.stubs.entry)
    }

    /// What the instructions say of a frame that goes on at `offset`.
    pub(crate) fn reading_at(&self, offset: u64, is_interrupted: bool) -> Result<Reading, Unread> {
        Ok(
            match instructions::read(self.arch, &self.text, offset, is_interrupted)? {
                // It looks like one, and pointers to it lie about.
                Reading::Landing if self.is_entry(offset) => Reading::NoReturnAddress,
                reading => reading,
            },
        )
    }

    fn go_advice(&self, address: u64, in_debug_frame: Option<Rule>) -> Advice {
        let function = self
            .go_table
            .as_ref()
            .and_then(|table| table.function_at(address));
        if function
            .as_ref()
            .and_then(|it| it.name())
            .is_some_and(|name| go::ROOTS.contains(&name))
        {
            return Advice::Rule(Rule::outermost());
        }
        let function = function.filter(|_| self.arch == Arch::X86_64);
        let pushed = function
            .as_ref()
            .and_then(|it| it.pushed())
            .filter(|&pushed| pushed < 1 << 30);
        Advice::Go(GoRule {
            by_size: pushed
                .map(|pushed| Rule::frameless(self.arch, pushed as i32))
                .or(in_debug_frame),
            may_switch_stacks: function.is_none_or(|it| it.may_switch_stacks()),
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
        // What Go's table does not have is C, whose zero in the frame pointer is no root.
        let is_listed = |table: &GoTable<_>| table.function_at(address).is_some();
        if self.is_go && self.go_table.as_ref().is_none_or(is_listed) {
            return Ok(self.go_advice(address, rule));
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

fn go_table(elf: &Elf<'_>) -> Option<GoTable<Vec<u8>>> {
    let bytes = |name: &str| Some(elf.section(name).ok()??.bytes);
    let table = perf_gotable::SECTIONS.into_iter().find_map(bytes)?;
    GoTable::new(
        table,
        &bytes(perf_gotable::MODULE_SECTION).unwrap_or_default(),
        elf.addresses(".text")?,
    )
}

fn address_of(segments: &[Segment], offset: u64) -> Option<u64> {
    let segment = segments
        .iter()
        .find(|segment| segment.offsets.contains(&offset))?;
    segment.address.checked_add(offset - segment.offsets.start)
}
