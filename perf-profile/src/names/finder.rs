//! Where the files that hold a binary's names are.

use super::image::Image;
use crate::binary::{Binary, Code};
use crate::error::Error;
use crate::options::Options;
use perf_data::{BuildId, Mapping};
use perf_synth::{Machine, MappedCode};
use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) struct Finder<'a> {
    pub(super) options: &'a Options,
    pub(super) machine: Machine,
    /// The user's own files.
    given: Vec<(BuildId, File)>,
}

/// Whether `found` is the id that a recording has as `recorded`. An older perf pads it with zeros.
pub(super) fn is_same(found: BuildId, recorded: BuildId) -> bool {
    let padding = recorded.as_bytes().strip_prefix(found.as_bytes());
    padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}

impl<'a> Finder<'a> {
    pub(crate) fn new(options: &'a Options) -> Result<Self, Error> {
        Self::on(Machine::current(), options)
    }

    pub(super) fn on(machine: Machine, options: &'a Options) -> Result<Self, Error> {
        let open = |path: &PathBuf| {
            let failed = |reason: String| Error::Symbols {
                path: path.clone(),
                reason,
            };
            let absolute = path
                .canonicalize()
                .map_err(|cause| failed(cause.to_string()))?;
            let file = Machine::current()
                .open_file(absolute)
                .ok_or_else(|| failed("it is no file that can be read".into()))?;
            let id = Image::map(&file).and_then(|image| image.build_id());
            Ok((
                id.ok_or_else(|| {
                    failed(
                        "it is no ELF file with a build id, by which to tell what it names".into(),
                    )
                })?,
                file,
            ))
        };
        Ok(Self {
            given: options
                .symbol_files
                .iter()
                .map(open)
                .collect::<Result<_, Error>>()?,
            options,
            machine,
        })
    }

    /// The recorded build of a binary, and the other files with its id, which may have more names.
    pub(super) fn files_of(&self, binary: &Binary) -> Vec<Image> {
        let Code::File { path, id, inode } = &binary.code else {
            return Vec::new();
        };
        // No process has this id, so no other root directory is searched.
        let mapping = Mapping {
            path,
            file: *inode,
            pid: 0,
            ..Mapping::default()
        };
        let is_unchanged = |file: &File| {
            let modified = file.metadata().and_then(|found| found.modified()).ok();
            id.is_some()
                || modified
                    .zip(binary.recorded_by)
                    .is_none_or(|(modified, end)| modified <= end)
        };
        let (own, linked) =
            match self
                .machine
                .open_recorded(&mapping, *id, self.options.cache.as_deref())
            {
                Some(MappedCode::File(file)) if is_unchanged(&file) => (
                    Image::map(&file),
                    self.machine.open_debug_file(&mapping, &file),
                ),
                Some(MappedCode::Vdso(image)) => (Some(Image::Vdso(image)), None),
                _ => (None, None),
            };
        let id = own.as_ref().and_then(Image::build_id).or(*id);
        // The cache may have a stripped copy of what is whole at its path.
        let at_path =
            Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path));
        let others = id.map(|id| {
            self.files_with(
                id,
                linked.into_iter().chain(self.machine.open_file(at_path)),
            )
        });
        own.into_iter()
            .chain(others.into_iter().flatten())
            .collect()
    }

    /// Those of `more`, and of the files that are filed under `id`, which really have it.
    pub(super) fn files_with(
        &self,
        id: BuildId,
        more: impl IntoIterator<Item = File>,
    ) -> Vec<Image> {
        let given = self
            .given
            .iter()
            .filter(|(found, _)| is_same(*found, id))
            .filter_map(|(_, file)| file.try_clone().ok());
        let system = self
            .machine
            .open_file(format!("/usr/lib/debug/.build-id/{}.debug", split(id)));
        // In an old cache, the entry is the binary itself.
        let filed = [self.cached(id, "debug"), system, self.cached(id, "")];
        let images = given
            .chain(filed.into_iter().flatten())
            .chain(more)
            .filter_map(|file| Image::map(&file));
        images
            .filter(|image| image.build_id().is_some_and(|found| is_same(found, id)))
            .collect()
    }

    /// A file of the cache's entry for `id`.
    pub(super) fn cached(&self, id: BuildId, leaf: &str) -> Option<File> {
        let entry = self
            .options
            .cache
            .as_ref()?
            .join(".build-id")
            .join(split(id));
        let path = if leaf.is_empty() {
            entry
        } else {
            entry.join(leaf)
        };
        Machine::current().open_file(std::path::absolute(path).ok()?)
    }
}

fn split(id: BuildId) -> String {
    let mut digits = id.to_string();
    digits.insert(digits.len().min(2), '/');
    digits
}
