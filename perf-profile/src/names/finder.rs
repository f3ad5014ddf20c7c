//! Where the files that hold a binary's names are.

use super::image::Image;
use crate::binary::{Binary, Code};
use crate::error::Error;
use crate::options::Options;
use object::Object;
use perf_data::{BuildId, Mapping};
use perf_synth::{Machine, MappedCode};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const DEBUG_FILES: &str = "/usr/lib/debug";

pub(crate) struct Finder<'a> {
    pub(super) options: &'a Options,
    pub(super) machine: Machine,
    /// The user's own files.
    given: Vec<Given<'a>>,
}

struct Given<'a> {
    path: &'a Path,
    file: File,
    id: Option<BuildId>,
    is_used: AtomicBool,
}

impl Given<'_> {
    fn take(&self) -> Option<File> {
        self.is_used.store(true, Relaxed);
        self.file.try_clone().ok()
    }
}

impl<'a> Finder<'a> {
    pub(crate) fn new(options: &'a Options) -> Result<Self, Error> {
        Self::on(Machine::current(), options)
    }

    pub(super) fn on(machine: Machine, options: &'a Options) -> Result<Self, Error> {
        let open = |path: &'a PathBuf| {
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
            let image = Image::map(&file).filter(|image| image.parse().is_some());
            let id = image
                .ok_or_else(|| failed("it is no ELF file".into()))?
                .build_id();
            Ok(Given {
                path,
                file,
                id,
                is_used: false.into(),
            })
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
        let at_path = Path::new(OsStr::from_bytes(path));
        // With no id to go by, the user's word counts.
        let vouched_for = self
            .given
            .iter()
            .find(|given| id.is_none() && given.path.file_name() == at_path.file_name());
        let recorded = self
            .machine
            .open_recorded(&mapping, *id, self.options.cache.as_deref());
        let (own, linked) = match (vouched_for.and_then(Given::take), recorded) {
            (Some(file), _) => (
                Image::map(&file),
                self.machine.open_debug_file(&mapping, &file),
            ),
            (_, Some(MappedCode::File(file))) if is_unchanged(&file) => (
                Image::map(&file),
                self.machine.open_debug_file(&mapping, &file),
            ),
            (_, Some(MappedCode::Vdso(image))) => (Some(Image::Vdso(image)), None),
            _ => (None, None),
        };
        let others = match own.as_ref().and_then(Image::build_id).or(*id) {
            // The cache may have a stripped copy of what is whole at its path.
            Some(id) => self.files_with(
                id,
                linked.into_iter().chain(self.machine.open_file(at_path)),
            ),
            None => own
                .iter()
                .filter_map(|own| self.linked_by_checksum(own, at_path))
                .collect(),
        };
        own.into_iter().chain(others).collect()
    }

    /// The debug file of a binary that has no build id.
    fn linked_by_checksum(&self, binary: &Image, path: &Path) -> Option<Image> {
        let (name, checksum) = binary.parse()?.gnu_debuglink().ok()??;
        let directory = path.parent()?;
        let places = [
            directory.into(),
            directory.join(".debug"),
            Path::new(DEBUG_FILES).join(directory.strip_prefix("/").ok()?),
        ];
        let mut images = places.iter().filter_map(|place| {
            Image::map(
                &self
                    .machine
                    .open_file(place.join(OsStr::from_bytes(name)))?,
            )
        });
        images.find(|image| crc32fast::hash(image.bytes()) == checksum)
    }

    /// The user's files that have named nothing.
    pub(crate) fn unused(&self) -> impl Iterator<Item = &Path> {
        self.given
            .iter()
            .filter(|given| !given.is_used.load(Relaxed))
            .map(|given| given.path)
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
            .filter(|given| given.id.is_some_and(|found| found.is_recorded_as(id)))
            .filter_map(Given::take);
        let system = self
            .machine
            .open_file(format!("{DEBUG_FILES}/.build-id/{}.debug", split(id)));
        // In an old cache, the entry is the binary itself.
        let filed = [self.cached(id, "debug"), system, self.cached(id, "")];
        let images = given
            .chain(filed.into_iter().flatten())
            .chain(more)
            .filter_map(|file| Image::map(&file));
        images
            .filter(|image| {
                image
                    .build_id()
                    .is_some_and(|found| found.is_recorded_as(id))
            })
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
