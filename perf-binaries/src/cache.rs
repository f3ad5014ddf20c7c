//! The directory in which perf finds binaries by their build id.
//!
//! A binary is at `<its path>/<id>/elf`, and `.build-id/<id, split after two digits>` links to
//! that directory. Every name appears by one atomic step and only when its contents are whole, so
//! recorders may share a cache.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{env, io};

use perf_data::BuildId;

mod copy;
mod folder;
mod queue;

use crate::debug_files::{Proof, link_of};
use crate::{elf, outside};
pub(crate) use copy::Original;
use copy::{Allowance, Kept};
use folder::Folder;
pub use queue::CacheQueue;
pub(crate) use queue::Job;

pub(crate) const BINARY_LEAF: &str = "elf";
pub(crate) const DEBUG_LEAF: &str = "debug";
pub(crate) const PERF_MAP_LEAF: &str = "map";
pub(crate) const JITDUMP_LEAF: &str = "dump";
pub(crate) const KALLSYMS_LEAF: &str = "kallsyms";
pub(crate) const VDSO_LEAF: &str = "vdso";

/// perf's build-id cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    directory: PathBuf,
}

impl Cache {
    /// The one in `directory`, which need not exist.
    pub fn at(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
        }
    }

    /// `$PERF_BUILDID_DIR`, or else `$HOME/.debug`.
    pub fn default_directory() -> Option<PathBuf> {
        let directory = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        directory("PERF_BUILDID_DIR").or_else(|| Some(directory("HOME")?.join(".debug")))
    }

    /// Where it is.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Whether it belongs to our user, or is theirs to make, and no link of another user leads there.
    /// Nothing is ever written to any other.
    pub fn is_ours(&self) -> bool {
        !Folder::approach(&self.directory)
            .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// Itself if it [is ours](Self::is_ours). Otherwise `.debug` in the home that `/etc/passwd` gives
    /// our user, if that exists: under `sudo -E`, `$HOME` is another's.
    #[must_use]
    pub fn or_our_own(self) -> Self {
        let own = || {
            Some(Self::at(
                own_home().filter(|it| it.is_dir())?.join(".debug"),
            ))
        };
        let own = (!self.is_ours()).then(own).flatten();
        own.filter(Self::is_ours).unwrap_or(self)
    }

    /// A file of the entry for `id`. In an old cache, the entry is the binary itself: the leaf `""`.
    pub(crate) fn open(&self, id: BuildId, leaf: &str) -> Option<File> {
        // The usual link is followed here, since a path without links opens in one system call.
        let link = fs::read_link(self.directory.join(link_of(id))).unwrap_or_default();
        let entry = link
            .strip_prefix("../..")
            .map_or_else(|_| link_of(id), Path::to_owned);
        let path = self.directory.join(entry).join(leaf);
        // In caches from before perf 4.8 the entry is the file, and the leaf is empty.
        outside::open_regular(path.components().as_path()).ok()
    }

    /// Whether it has a copy of its own that names as much as `file`. A hard link changes with its
    /// original, or has already.
    pub(crate) fn has_as_good_as(&self, file: &File, id: BuildId) -> bool {
        let len = |file: &File| file.metadata().ok().map(|found| found.len());
        self.own_copy(id, BINARY_LEAF).is_some_and(|kept| {
            elf::has_id(&kept, id)
                && (len(&kept) == len(file) || elf::contents(&kept) >= elf::contents(file))
        })
    }

    pub(crate) fn has_debug_file(&self, id: BuildId) -> bool {
        self.own_copy(id, DEBUG_LEAF).is_some()
    }

    fn own_copy(&self, id: BuildId, leaf: &str) -> Option<File> {
        let is_own = |kept: &File| kept.metadata().is_ok_and(|found| found.nlink() == 1);
        self.open(id, leaf).filter(is_own)
    }

    fn has_special(&self, name: &Path, leaf: &str, id: BuildId) -> bool {
        let entry = self.directory.join(directory_for(name, id));
        entry.join(leaf).exists() && self.directory.join(link_of(id)).exists()
    }

    fn store_binary(
        &self,
        path: &Path,
        id: BuildId,
        mut source: Original,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let proof = Proof { id, checksum: None };
        if (source.reopen(proof)).is_some_and(|file| self.has_as_good_as(file, id)) {
            return Ok(Kept::Safely);
        }
        let (root, older) = (
            Folder::at(&self.directory)?,
            self.entry_with(id, BINARY_LEAF),
        );
        let entry = older.unwrap_or_else(|| directory_for(path, id));
        let kept = source.keep_as((|| root.descend(&entry), BINARY_LEAF), proof, allowance)?;
        if let Kept::Safely | Kept::Linked(_) = kept {
            point_link(&root, id, &entry)?;
        }
        Ok(kept)
    }

    /// Adds a debug file to the entry of its binary, if there is one.
    fn store_debug_file(
        &self,
        source: Original,
        proof: Proof,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let entry = self.entry_with(proof.id, BINARY_LEAF);
        let Some(entry) = entry.filter(|_| !self.has_debug_file(proof.id)) else {
            return Ok(Kept::Needless);
        };
        let place = || Folder::at(&self.directory)?.descend(&entry);
        source.keep_as((place, DEBUG_LEAF), proof, allowance)
    }

    fn store_jit_file(
        &self,
        (name, leaf): (&Path, &str),
        id: BuildId,
        source: Original,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let (root, entry) = (Folder::at(&self.directory)?, directory_for(name, id));
        let kept = source.catch_up((&root.descend(&entry)?, leaf), allowance)?;
        point_link(&root, id, &entry).map(|()| kept)
    }

    /// Keeps something that is not a file on disk as `<name>/<id>/<leaf>`.
    fn store_special(
        &self,
        name: &Path,
        leaf: &str,
        id: BuildId,
        mut contents: impl io::Read,
    ) -> io::Result<Kept> {
        let (root, entry) = (Folder::at(&self.directory)?, directory_for(name, id));
        if !self.directory.join(&entry).join(leaf).exists() {
            let folder = root.descend(&entry)?;
            let staged = folder.stage()?;
            io::copy(&mut contents, &mut staged.file())?;
            staged.persist(leaf)?;
        }
        if !self.directory.join(link_of(id)).exists() {
            point_link(&root, id, &entry)?;
        }
        Ok(Kept::Safely)
    }

    /// Where the link for `id` leads within the cache, if there is a `leaf`.
    fn entry_with(&self, id: BuildId, leaf: &str) -> Option<PathBuf> {
        let entry = inside(&fs::read_link(self.directory.join(link_of(id))).ok()?);
        self.directory
            .join(&entry)
            .join(leaf)
            .exists()
            .then_some(entry)
    }
}

fn own_home() -> Option<PathBuf> {
    let us = rustix::process::geteuid().as_raw().to_string();
    let users = fs::read("/etc/passwd").ok()?;
    users.split(|&byte| byte == b'\n').find_map(|line| {
        let fields: Vec<_> = line.split(|&byte| byte == b':').collect();
        (*fields.get(2)? == us.as_bytes()).then_some(outside::as_path(fields.get(5)?).into())
    })
}

fn point_link(root: &Folder, id: BuildId, entry: &Path) -> io::Result<()> {
    let link = link_of(id);
    let folder = root.descend(link.parent().unwrap_or(&link))?;
    let (name, target) = (
        link.file_name().unwrap_or_default(),
        Path::new("../..").join(entry),
    );
    match folder.read_link(name) {
        Ok(present) if present == target => Ok(()),
        _ => folder.symlink(&target, name),
    }
}

fn directory_for(path: &Path, id: BuildId) -> PathBuf {
    inside(path).join(id.to_string())
}

/// Relative to the cache, and inside it whatever `path` holds.
fn inside(path: &Path) -> PathBuf {
    let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_));
    path.components().filter(is_name).collect()
}
