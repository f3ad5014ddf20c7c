//! The directory in which perf finds binaries by their build id.
//!
//! A binary is at `<its path>/<id>/elf`, and `.build-id/<id, split after two digits>` links to
//! that directory. Every name appears by one atomic step and only when its contents are whole, so
//! recorders may share a cache.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};

use perf_data::BuildId;
use tempfile::Builder;

use super::copy::{Allowance, Kept, Source, Staged, copy_with_time};
use super::{elf, open};

const BINARY_LEAF: &str = "elf";
const DEBUG_LEAF: &str = "debug";
const PERF_MAP_LEAF: &str = "map";
pub(super) const KALLSYMS_LEAF: &str = "kallsyms";
pub(super) const VDSO_LEAF: &str = "vdso";

#[derive(Clone, Debug)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    /// Whether it has a copy of its own. A hard link changes with its original, or has already.
    pub(super) fn has_binary(&self, id: BuildId) -> bool {
        open::regular(&self.link(id).join(BINARY_LEAF)).is_ok_and(|kept| {
            kept.metadata().is_ok_and(|found| found.nlink() == 1) && elf::of_file(&kept) == Some(id)
        })
    }

    /// The binary or the vdso with this id.
    pub(super) fn open_binary(&self, id: BuildId) -> Option<File> {
        self.open(id, BINARY_LEAF)
            .or_else(|| self.open(id, VDSO_LEAF))
    }

    pub(super) fn open_debug_file(&self, id: BuildId) -> Option<File> {
        self.open(id, DEBUG_LEAF)
    }

    fn open(&self, id: BuildId, leaf: &str) -> Option<File> {
        let file = open::regular(&self.link(id).join(leaf)).ok()?;
        elf::has_id(&file, id).then_some(file)
    }

    pub(super) fn has_debug_file(&self, id: BuildId) -> bool {
        fs::metadata(self.link(id).join(DEBUG_LEAF)).is_ok_and(|found| found.nlink() == 1)
    }

    pub(super) fn has_special(&self, name: &Path, leaf: &str, id: BuildId) -> bool {
        self.0.join(directory_for(name, id)).join(leaf).exists() && self.link(id).exists()
    }

    pub(super) fn store_binary(
        &self,
        path: &Path,
        id: BuildId,
        source: Source,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        if self.has_binary(id) {
            return Ok(Kept::Safely);
        }
        let older = self.link(id).join(BINARY_LEAF);
        if older.exists() {
            return source.keep_as(&older, id, allowance);
        }
        let directory = directory_for(path, id);
        fs::create_dir_all(self.0.join(&directory))?;
        let kept = source.keep_as(&self.0.join(&directory).join(BINARY_LEAF), id, allowance)?;
        if let Kept::Safely | Kept::Linked(_) = kept {
            self.point_link(id, &directory)?;
        }
        Ok(kept)
    }

    /// Adds a debug file to the entry of its binary, if there is one.
    pub(super) fn store_debug_file(
        &self,
        id: BuildId,
        source: Source,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        if self.has_debug_file(id) || !self.link(id).is_dir() {
            return Ok(Kept::Needless);
        }
        source.keep_as(&self.link(id).join(DEBUG_LEAF), id, allowance)
    }

    /// Keeps a JIT's map. If there is none at `place`, where stock perf looks, a copy goes there too.
    pub(super) fn store_perf_map(
        &self,
        name: &Path,
        id: BuildId,
        source: Source,
        place: &Path,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let directory = directory_for(name, id);
        let entry = self.0.join(&directory).join(PERF_MAP_LEAF);
        fs::create_dir_all(self.0.join(&directory))?;
        // Any other file there may be in use by a JIT, and is not ours to replace.
        let is_for_us = fs::symlink_metadata(place).ok().is_none_or(|there| {
            let is_as_we_left_it = fs::metadata(&entry).is_ok_and(|kept| {
                (kept.len(), kept.uid(), kept.modified().ok())
                    == (there.len(), there.uid(), there.modified().ok())
            });
            is_as_we_left_it && !source.is(&there)
        });
        let kept = source.catch_up(&entry, allowance)?;
        self.point_link(id, &directory)?;
        if is_for_us {
            // The cache has it even if `/tmp` takes nothing.
            drop(copy_with_time(&entry, place, allowance));
        }
        Ok(kept)
    }

    /// Keeps something that is not a file on disk as `<name>/<id>/<leaf>`.
    pub(super) fn store_special(
        &self,
        name: &Path,
        leaf: &str,
        id: BuildId,
        mut contents: impl io::Read,
    ) -> io::Result<Kept> {
        let directory = directory_for(name, id);
        let entry = self.0.join(&directory).join(leaf);
        if !entry.exists() {
            fs::create_dir_all(self.0.join(&directory))?;
            let staged = Staged::beside(&entry)?;
            io::copy(&mut contents, &mut staged.file())?;
            staged.persist(&entry)?;
        }
        if !self.link(id).exists() {
            self.point_link(id, &directory)?;
        }
        Ok(Kept::Safely)
    }

    fn link(&self, id: BuildId) -> PathBuf {
        let digits = id.to_string();
        let (first, rest) = digits.split_at(2);
        self.0.join(format!(".build-id/{first}/{rest}"))
    }

    fn point_link(&self, id: BuildId, directory: &Path) -> io::Result<()> {
        let link = self.link(id);
        let parent = link.parent().unwrap_or(&self.0);
        fs::create_dir_all(parent)?;
        let target = Path::new("../..").join(directory);
        let staged = Builder::new().make_in(parent, |name| symlink(&target, name))?;
        Ok(staged.persist(&link)?)
    }
}

/// Relative to the cache, and inside it whatever `path` holds.
fn directory_for(path: &Path, id: BuildId) -> PathBuf {
    let names = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    names.collect::<PathBuf>().join(id.to_string())
}
