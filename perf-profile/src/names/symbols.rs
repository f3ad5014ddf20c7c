//! A table of functions by address.

use super::demangle::Demangler;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};
use std::borrow::Cow;
use std::sync::Arc;

/// How many symbols back a function may begin that goes on beyond them.
const MOST_NESTED: usize = 8;

pub(super) struct Symbol<'a> {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) name: Cow<'a, [u8]>,
    /// Other names that are as good, until they are demangled.
    pub(super) aliases: Vec<&'a [u8]>,
}

impl Symbol<'_> {
    /// Like perf: the one with the fewest leading underscores, and of those the longest.
    pub(super) fn plainest_name(&self, demangler: &mut Demangler) -> Arc<str> {
        let rank = |name: &Arc<str>| {
            (
                name.len() - name.trim_start_matches('_').len(),
                usize::MAX - name.len(),
            )
        };
        let first = demangler.name(&self.name);
        let others = self.aliases.iter().map(|alias| demangler.name(alias));
        others.fold(first, |best, other| {
            if rank(&other) < rank(&best) {
                other
            } else {
                best
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Symbols<'a>(Vec<Symbol<'a>>);

impl<'a> Symbols<'a> {
    /// Of several at one address, the last counts.
    pub(super) fn new(mut symbols: Vec<Symbol<'a>>) -> Self {
        symbols.sort_by_key(|symbol| symbol.start);
        Self(symbols)
    }

    pub(super) fn at(&self, address: u64) -> Option<&Symbol<'a>> {
        let below = &self.0[..self.0.partition_point(|symbol| symbol.start <= address)];
        below
            .iter()
            .rev()
            .take(MOST_NESTED)
            .find(|symbol| address < symbol.end)
    }
}

/// The functions and labels in the code of `file`. Of aliases, strong and global ones come first.
pub(super) fn of_elf<'a>(file: &object::File<'a>) -> Vec<Symbol<'a>> {
    let code_ends: Vec<_> = file
        .sections()
        .map(|section| is_code(&section).then(|| section.address().saturating_add(section.size())))
        .collect();
    let is_thumb = file.architecture() == object::Architecture::Arm;
    let mut found = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let section_end = symbol
            .section_index()
            .and_then(|index| *code_ends.get(index.0.checked_sub(1)?)?);
        let (Some(section_end), Ok(name @ [first, ..])) = (section_end, symbol.name_bytes()) else {
            continue;
        };
        let is_label = matches!(symbol.kind(), SymbolKind::Unknown | SymbolKind::Label);
        // Assemblers and linker plug-ins leave marks of their own.
        let is_mark = matches!(first, b'$' | b'.');
        if symbol.kind() == SymbolKind::Text || is_label && !is_mark {
            let plainness = (symbol.size() == 0, symbol.is_weak(), symbol.is_local());
            let start = symbol.address() & !u64::from(is_thumb);
            found.push((start, plainness, symbol.size(), section_end, name));
        }
    }
    found.sort_by_key(|&(start, plainness, ..)| (start, plainness));
    let mut symbols = Vec::new();
    let mut at_one_address = found.chunk_by(|a, b| a.0 == b.0).peekable();
    while let Some([(start, best, len, section_end, name), others @ ..]) = at_one_address.next() {
        let next = at_one_address.peek().map_or(u64::MAX, |next| next[0].0);
        let as_good = others
            .iter()
            .filter(|other| other.1 == *best && other.4 != *name);
        symbols.push(Symbol {
            start: *start,
            end: if *len == 0 {
                next.min(*section_end)
            } else {
                start.saturating_add(*len)
            },
            name: (*name).into(),
            aliases: as_good.map(|other| other.4).collect(),
        });
    }
    symbols
}

fn is_code(section: &object::Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_EXECINSTR))
}
