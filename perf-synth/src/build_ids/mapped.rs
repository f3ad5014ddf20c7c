//! The code behind a mapping, for those who read more of it than its build id.

use std::fs::File;
use std::path::Path;

use perf_data::{BuildId, FileId, Mapping};

use super::cache::Cache;
use super::{debug_link, elf, open, sys};
use crate::{Machine, text};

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

    /// Opens what `mapping` mapped in an earlier recording: the binary with this `id` in `cache`,
    /// or else at its path. Without an id, the file at its path if that has the recorded inode
    /// number, and the running kernel's vdso.
    pub fn open_recorded(
        &self,
        mapping: &Mapping<'_>,
        id: Option<BuildId>,
        cache: Option<&Path>,
    ) -> Option<MappedCode> {
        if let Some((id, cache)) = id.zip(cache)
            && let Some(file) = Cache(cache.into()).open_binary(id)
        {
            return Some(MappedCode::File(file));
        }
        if mapping.path == b"[vdso]" {
            let image = sys::vdso()?;
            let is_it = |id| elf::of_image(image).is_some_and(|ours| ours.is_recorded_as(id));
            return id.is_none_or(is_it).then_some(MappedCode::Vdso(image));
        }
        let file = open::regular(&self.path(text::as_path(mapping.path))).ok()?;
        let is_it = match (id, mapping.file) {
            (Some(id), _) | (None, FileId::BuildId(id)) => elf::has_id(&file, id),
            // Devices get other numbers at a reboot.
            (
                None,
                FileId::Inode {
                    inode, generation, ..
                },
            ) => open::has_inode(&file, inode, generation),
            (None, _) => true,
        };
        is_it.then_some(MappedCode::File(file))
    }

    /// Opens `path` on this machine if it is a regular file. A FIFO or a device is not touched.
    pub fn open_file(&self, path: impl AsRef<Path>) -> Option<File> {
        open::regular(&self.path(path)).ok()
    }

    /// The build id of the running kernel, or of a `module` that it has loaded.
    pub fn kernel_build_id(&self, module: Option<&str>) -> Option<BuildId> {
        let notes = module.map_or("sys/kernel/notes".into(), |name| {
            format!("sys/module/{name}/notes/.note.gnu.build-id")
        });
        elf::of_notes(&text::read(self.path(notes)).ok()?)
    }

    /// Opens the debug file that `cache` has for `binary`.
    pub fn open_cached_debug_file(&self, binary: &File, cache: &Path) -> Option<File> {
        Cache(cache.into()).open_debug_file(elf::of_file(binary)?)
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
