//! A table of functions by address.

use crate::demangle::Demangler;
use crate::function_starts::FunctionStarts;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};
use std::borrow::Cow;
use std::sync::Arc;

/// How many symbols back a function may begin that goes on beyond them.
const MOST_NESTED: usize = 8;

pub(crate) struct Symbol<'a> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) name: Cow<'a, [u8]>,
    /// Its other names, each with whether the linker's flags make it as good.
    pub(crate) aliases: Vec<(&'a [u8], bool)>,
}

impl Symbol<'_> {
    /// The one with the fewest leading underscores. Of those, the shortest is what programmers call; as the
    /// linker has them, it is the longest of those with the best flags, like perf's.
    pub(crate) fn plainest_name(&self, demangler: &mut Demangler) -> Arc<str> {
        let is_for_people = demangler.is_on();
        let aliases = self
            .aliases
            .iter()
            .filter(|(_, is_as_good)| *is_as_good || is_for_people);
        let names = std::iter::once(&*self.name).chain(aliases.map(|&(alias, _)| alias));
        let rank = |name: &Arc<str>| {
            let len = if is_for_people {
                name.len()
            } else {
                usize::MAX - name.len()
            };
            (name.len() - name.trim_start_matches('_').len(), len)
        };
        names
            .map(|name| demangler.name(demangler.public(name)))
            .min_by_key(rank)
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Symbols<'a>(Vec<Symbol<'a>>);

impl<'a> Symbols<'a> {
    /// Of several at one address, the last counts.
    pub(crate) fn new(mut symbols: Vec<Symbol<'a>>) -> Self {
        symbols.sort_by_key(|symbol| symbol.start);
        Self(symbols)
    }

    pub(crate) fn at(&self, address: u64) -> Option<&Symbol<'a>> {
        let below = &self.0[..self.0.partition_point(|symbol| symbol.start <= address)];
        below
            .iter()
            .rev()
            .take(MOST_NESTED)
            .find(|symbol| address < symbol.end)
    }
}

/// Where it starts, whether it is without size, weak and local, its size, the end of its section, and its name.
type Entry<'a> = (u64, (bool, bool, bool), u64, u64, &'a [u8]);

fn entries<'a>(file: &object::File<'a>) -> Vec<Entry<'a>> {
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
    found
}

/// The functions and labels in the code of `file`, and of its MiniDebugInfo. Of aliases, strong and global ones come first.
pub(crate) fn of_elf<'a>(
    file: &object::File<'a>,
    mini: Option<&object::File<'a>>,
) -> Vec<Symbol<'a>> {
    let mut found = Vec::from_iter([file].into_iter().chain(mini).flat_map(entries));
    found.sort_by_key(|&(start, plainness, ..)| (start, plainness));
    // A symbol of size 0 reaches the next one only in a table that has its local symbols: stripping
    // leaves nameless code between the others. There, only its unwind entry proves more than its first byte.
    let is_stripped = !found.iter().any(|&(_, (.., is_local), ..)| is_local);
    let unwind_entries = FunctionStarts::of(file);
    let proven_end = |start: u64| {
        let entry = unwind_entries.as_ref()?.around(start)?;
        // A signal trampoline's entry begins one byte early.
        (start - entry.start <= 1).then_some(entry.end)
    };
    let mut symbols = Vec::new();
    let mut at_one_address = found.chunk_by(|a, b| a.0 == b.0).peekable();
    while let Some([(start, best, len, section_end, name), others @ ..]) = at_one_address.next() {
        let next = at_one_address.peek().map_or(u64::MAX, |next| next[0].0);
        // A label at a function's start is no name for it.
        let aliases = others
            .iter()
            .filter(|other| other.4 != *name && (other.2 == *len || other.1 == *best));
        symbols.push(Symbol {
            start: *start,
            end: match *len {
                0 if is_stripped => next.min(proven_end(*start).unwrap_or(start.saturating_add(1))),
                0 => next.min(*section_end),
                len => start.saturating_add(len),
            },
            name: (*name).into(),
            aliases: aliases.map(|other| (other.4, other.1 == *best)).collect(),
        });
    }
    symbols
}

fn is_code(section: &object::Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_EXECINSTR))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No symbol has a size, and each function has 16 bytes.
    const SOURCE: &str = "
        .text
        .globl bare, described
        bare: .fill 16
        first_local: .fill 16
        described: .cfi_startproc
        .fill 16
        .cfi_endproc
        second_local: .fill 16
    ";

    /// The name in the middle of each function, or `?`.
    fn names(flags: &[&str]) -> String {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("a.s"), SOURCE).unwrap();
        let built = std::process::Command::new("cc")
            .args([
                "-shared",
                "-nostdlib",
                "-Wl,--eh-frame-hdr",
                "-o",
                "a.so",
                "a.s",
            ])
            .args(flags)
            .current_dir(&dir)
            .status();
        assert!(built.unwrap().success());
        let bytes = std::fs::read(dir.path().join("a.so")).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let text = file.section_by_name(".text").unwrap().address();
        let symbols = Symbols::new(of_elf(&file, None));
        let name = |offset| symbols.at(text + offset).map_or(&b"?"[..], |it| &it.name);
        String::from_utf8([8, 24, 40, 56].map(name).join(&b' ')).unwrap()
    }

    #[test]
    fn a_symbol_without_a_size_covers_only_what_is_proven_to_be_its_own() {
        testkit::require!(Cc);
        assert_eq!(names(&[]), "bare first_local described second_local");
        assert_eq!(names(&["-s"]), "? ? described ?");
        assert_eq!(names(&["-Wl,-x"]), "? ? described ?");
    }
}
