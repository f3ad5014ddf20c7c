//! Where the binaries of a recording are to be found.

use perf_data::{BuildId, Feature, Features, FileId, Mapping};
use perf_synth::{Machine, MappedCode};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::path::PathBuf;

/// For each path, the file that was mapped last, and when.
pub(crate) type LastFiles = FxHashMap<Box<[u8]>, (u64, FileId)>;

pub(crate) struct Origin {
    ids: FxHashMap<Vec<u8>, BuildId>,
    last_files: LastFiles,
    cache: Option<PathBuf>,
    pub(crate) is_this_kernel: bool,
}

impl Origin {
    pub(crate) fn new(features: &Features, last_files: LastFiles, cache: Option<PathBuf>) -> Self {
        let entries = features.build_id_entries().into_iter();
        let ours = Machine::current().features();
        let is_ours = |feature| features.text_of(feature) == ours.text_of(feature);
        Self {
            ids: entries.map(|entry| (entry.path, entry.id)).collect(),
            last_files,
            cache,
            is_this_kernel: is_ours(Feature::OSRELEASE) && is_ours(Feature::ARCH),
        }
    }

    pub(crate) fn open(&self, machine: &Machine, mapping: &Mapping<'_>) -> Option<MappedCode> {
        let id = self.id_of(mapping);
        if id.is_none() && mapping.path == b"[vdso]" && !self.is_this_kernel {
            return None;
        }
        machine.open_recorded(mapping, id, self.cache.as_deref())
    }

    pub(crate) fn debug_file(&self, machine: &Machine, binary: &File) -> Option<File> {
        machine.open_cached_debug_file(binary, self.cache.as_deref()?)
    }

    /// The list has one id for each path, which is that of the last file to have it.
    pub(crate) fn id_of(&self, mapping: &Mapping<'_>) -> Option<BuildId> {
        if let FileId::BuildId(id) = mapping.file {
            return Some(id);
        }
        let last = self.last_files.get(mapping.path);
        let was_replaced = last.is_some_and(|&(_, last)| are_different(last, mapping.file));
        self.ids
            .get(mapping.path)
            .copied()
            .filter(|_| !was_replaced)
    }
}

/// Records made from `/proc` have no generation, and can name another device than the kernel's do.
fn are_different(one: FileId, other: FileId) -> bool {
    let numbers = |file| match file {
        FileId::Inode {
            inode, generation, ..
        } => [inode, generation],
        _ => [0, 0],
    };
    std::iter::zip(numbers(one), numbers(other)).any(|(a, b)| a != b && a != 0 && b != 0)
}
