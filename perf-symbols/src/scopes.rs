//! The classes, namespaces and functions around an inlined C++ function that has no symbol of its own.
//!
//! Debug information has only `run` or `operator()` for a lambda or a method in an anonymous namespace.

use gimli::{AttributeValue, EndianSlice, RunTimeEndian, UnitOffset, UnitRef, constants as dw};
use rustc_hash::FxHashMap;

type Unit<'a, 'd> = UnitRef<'a, EndianSlice<'d, RunTimeEndian>>;

/// How many references and enclosing scopes are followed.
const MOST_STEPS: usize = 64;

/// For one unit at a time, the parent of each entry that can be or enclose a function.
#[derive(Default)]
pub(crate) struct Scopes {
    unit: Option<usize>,
    parents: FxHashMap<UnitOffset, UnitOffset>,
}

impl Scopes {
    /// Such as `(anonymous namespace)::Parser::`, for the inlined call at `call`.
    pub(crate) fn around(&mut self, unit: Unit<'_, '_>, call: UnitOffset) -> Option<Vec<u8>> {
        // Split units all have the same offset.
        let start = std::ptr::from_ref(unit.unit).addr();
        if self.unit.replace(start) != Some(start) {
            self.read(unit);
        }
        let (mut scopes, mut inner) = (Vec::new(), declaration(unit, call)?);
        while let Some(&parent) = self
            .parents
            .get(&inner)
            .filter(|_| scopes.len() < MOST_STEPS)
        {
            inner = declaration(unit, parent)?;
            let entry = unit.entry(inner).ok()?;
            let name = entry
                .attr_value(dw::DW_AT_name)
                .and_then(|name| unit.attr_string(name).ok());
            let call_line = || {
                unit.entry(call)
                    .ok()?
                    .attr_value(dw::DW_AT_call_line)?
                    .udata_value()
            };
            let line = || {
                entry
                    .attr_value(dw::DW_AT_decl_line)
                    .and_then(|line| line.udata_value())
                    .or_else(call_line)
            };
            scopes.push(match name {
                Some(name) => [name.slice(), b"::"].concat(),
                None if entry.tag() == dw::DW_TAG_namespace => b"(anonymous namespace)::".into(),
                None => format!("{{lambda at line {}}}::", line().unwrap_or(0)).into(),
            });
        }
        scopes.reverse();
        Some(scopes.concat())
    }

    fn read(&mut self, unit: Unit<'_, '_>) -> Option<()> {
        self.parents.clear();
        let (mut entries, mut open) = (
            unit.entries_raw(None).ok()?,
            Vec::<(isize, UnitOffset)>::new(),
        );
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(kind) = entries.read_abbreviation().ok()? else {
                continue;
            };
            entries.skip_attributes(kind.attributes()).ok()?;
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if matches!(
                kind.tag(),
                dw::DW_TAG_namespace
                    | dw::DW_TAG_class_type
                    | dw::DW_TAG_structure_type
                    | dw::DW_TAG_union_type
                    | dw::DW_TAG_subprogram
            ) {
                self.parents
                    .extend(open.last().map(|&(_, parent)| (offset, parent)));
                open.push((depth, offset));
            }
        }
        Some(())
    }
}

/// The entry that declares what the one at `offset` is an instance or the definition of.
fn declaration(unit: Unit<'_, '_>, mut offset: UnitOffset) -> Option<UnitOffset> {
    for _ in 0..MOST_STEPS {
        let entry = unit.entry(offset).ok()?;
        match entry
            .attr_value(dw::DW_AT_abstract_origin)
            .or(entry.attr_value(dw::DW_AT_specification))
        {
            None => return Some(offset),
            Some(AttributeValue::UnitRef(next)) => offset = next,
            Some(_) => return None,
        }
    }
    None
}
