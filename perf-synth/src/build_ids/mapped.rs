//! The code behind a mapping, for those who read more of it than its build id.

use std::fs::File;

use perf_data::Mapping;

use super::{debug_link, elf, open, sys};
use crate::Machine;

/// What a process has mapped.
#[derive(Debug)]
#[non_exhaustive]
pub enum MappedCode {
    /// The very file, also in another mount namespace.
    File(File),
    /// The image of the vdso.
    Vdso(&'static [u8]),
}

impl Machine {
    /// Opens what `mapping` maps. A deleted file can be had only while its process lives: by root,
    /// or by anyone if it is the program itself.
    pub fn open_mapped(&self, mapping: &Mapping<'_>) -> Option<MappedCode> {
        if mapping.path == b"[vdso]" {
            return sys::vdso().map(MappedCode::Vdso);
        }
        open::mapped(self, mapping).map(MappedCode::File)
    }

    /// Opens the separate debug file with the build id of `binary`, which `mapping` maps.
    pub fn open_debug_file(&self, mapping: &Mapping<'_>, binary: &File) -> Option<File> {
        let id = elf::of_file(binary)?;
        let found = debug_link::find(self, mapping, id, binary).into_iter();
        found
            .filter_map(|(_, source)| source.into_file())
            .find(|file| elf::of_file(file) == Some(id))
    }
}
