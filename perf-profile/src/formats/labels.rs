//! What a row or a box is called. Functions with one label count as one.

use super::pairing::Pairing;
use crate::binary::FrameKind;
use crate::profile::Profile;
use crate::reason::Ownership;
use crate::text::{Numbered, number};
use crate::view::View;

#[derive(Clone, Copy, Debug)]
pub(super) struct Label<'a> {
    pub(super) name: &'a str,
    pub(super) binary: &'a str,
    /// A thread's name has none.
    pub(super) kind: Option<FrameKind>,
    pub(super) ownership: Ownership,
}

impl<'a> Label<'a> {
    /// For what is no function, but a `thread` or the `root`.
    pub(super) fn of(name: &'a str, what: &'static str) -> Self {
        Self {
            name,
            binary: what,
            kind: None,
            ownership: Ownership::NoCode,
        }
    }
}

pub(super) struct Labels<'a> {
    pub(super) list: Vec<Label<'a>>,
    tells_binaries_apart: bool,
    keys: Numbered<(&'a str, &'a str)>,
    pairing: Pairing<'a>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(view: &View<'a>, tells_binaries_apart: bool) -> Self {
        let pairing = view
            .base
            .as_ref()
            .map(|base| Pairing::new([view.profile, base.profile]));
        Self {
            list: Vec::new(),
            // Builds differ in the names of their binaries.
            tells_binaries_apart: tells_binaries_apart && view.base.is_none(),
            keys: Numbered::default(),
            pairing: pairing.unwrap_or_default(),
        }
    }

    pub(super) fn number(&mut self, label: Label<'a>) -> u32 {
        let is_told_apart = self.tells_binaries_apart || label.kind.is_none();
        let number = number(
            &mut self.keys,
            (label.name, if is_told_apart { label.binary } else { "" }),
        );
        if number as usize == self.list.len() {
            self.list.push(label);
        }
        number
    }

    /// The number for each of a profile's functions.
    pub(super) fn of_functions(&mut self, Profile { names, .. }: &'a Profile) -> Vec<u32> {
        let functions = names.functions.iter().map(|function| {
            let binary = &names.texts[function.binary as usize];
            let name = self.pairing.name(&function.name, binary);
            self.number(Label {
                name,
                binary,
                kind: Some(function.kind),
                ownership: function.ownership,
            })
        });
        functions.collect()
    }
}
