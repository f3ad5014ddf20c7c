//! Inlined functions and source lines, from debug information.

use crate::demangle::Demangler;
use crate::found::SourceFrame;
use crate::scopes::Scopes;
use crate::sections::{Slice, endian, section};
use crate::split::SplitUnits;
use addr2line::{LookupContinuation, LookupResult};
use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};
use rayon::prelude::*;
use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;

/// Deeper inlining is left out, from the inside.
const MOST_INLINED: usize = 256;

/// The others tell of variables and types, and are the larger part.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStrOffsets,
];

pub(crate) struct Sections<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    endian: RunTimeEndian,
}

pub(crate) fn is_in(file: &object::File<'_>) -> bool {
    file.section_by_name(".debug_info")
        .is_some_and(|section| section.size() > 0)
}

impl<'a> Sections<'a> {
    pub(crate) fn load(file: &object::File<'a>) -> Self {
        let mut contents: Vec<_> = NEEDED
            .par_iter()
            .map(|id| section(file, id.name()))
            .collect();
        let Ok(sections) = DwarfSections::load(|id| {
            let index = NEEDED.iter().position(|&needed| needed == id);
            Ok::<_, Infallible>(
                index
                    .and_then(|index| contents[index].take())
                    .unwrap_or_default(),
            )
        });
        Self {
            sections,
            endian: endian(file),
        }
    }

    /// `shared` is the file into which dwz has moved what several binaries have in common.
    pub(crate) fn dwarf<'s>(&'s self, shared: Option<&'s Sections<'s>>) -> Arc<Dwarf<Slice<'s>>> {
        let shared = shared.map(|shared| &shared.sections);
        Arc::new(
            self.sections
                .borrow_with_sup(shared, |section| EndianSlice::new(section, self.endian)),
        )
    }
}

/// One thread's look into the debug information.
pub(crate) struct Lookup<'a> {
    context: addr2line::Context<Slice<'a>>,
    scopes: Scopes,
    split: SplitUnits<'a>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(dwarf: Arc<Dwarf<Slice<'a>>>, split: SplitUnits<'a>) -> Option<Self> {
        Some(Self {
            context: addr2line::Context::from_arc_dwarf(dwarf).ok()?,
            scopes: Scopes::default(),
            split,
        })
    }

    /// The functions at `address`, innermost first. One whose name is not known has an empty one.
    pub(crate) fn frames(
        &mut self,
        address: u64,
        with_lines: bool,
        demangler: &mut Demangler,
    ) -> Vec<SourceFrame> {
        let mut found = Vec::new();
        let mut search = self.context.find_frames(address);
        let mut frames = loop {
            search = match search {
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.split.load(&load))
                }
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return found,
            };
        };
        while let Ok(Some(frame)) = frames.next() {
            let source = frame
                .location
                .filter(|_| with_lines)
                .and_then(|location| location.file.zip(location.line));
            let name = frame.function.map(|function| {
                let is_cpp = function
                    .language
                    .and_then(|language| language.static_string())
                    .is_some_and(|name| name.contains("C_plus_plus"));
                let is_bare = is_cpp && !function.name.starts_with(b"_Z");
                let scope = frame.dw_die_offset.filter(|_| is_bare).and_then(|call| {
                    self.scopes.around(
                        self.context.find_dwarf_and_unit(address).skip_all_loads()?,
                        call,
                    )
                });
                match scope {
                    Some(scope) => demangler.name(&[&scope, function.name.slice()].concat()),
                    None => demangler.name(demangler.public(function.name.slice())),
                }
            });
            found.push(SourceFrame {
                name: name.unwrap_or_default(),
                source: source.map(|(file, line)| (demangler.name(file.as_bytes()), line)),
            });
        }
        found.drain(..found.len().saturating_sub(MOST_INLINED + 1));
        found
    }
}
