//! The directory in which perf finds binaries by their build id.
//!
//! A binary is at `<its path>/<id>/elf`, and `.build-id/<id, split after two digits>` links to
//! that directory. Every name appears by one atomic step and only when its contents are whole, so
//! recorders may share a cache.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use perf_data::BuildId;
use rustix::fs::{AtFlags, CWD};
use tempfile::{Builder, NamedTempFile};

use super::{elf, open};

#[derive(Debug)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    /// Keeps `file`, unless the cache has a binary with this id already.
    pub(super) fn store_binary(&self, path: &Path, id: BuildId, mut file: &File) -> io::Result<()> {
        // A hard link changes with its original, so an entry may no longer be what it claims.
        let is_whole =
            |entry: &Path| open::regular(entry).is_ok_and(|kept| elf::of_file(&kept) == Some(id));
        if is_whole(&self.link(id).join("elf")) {
            return Ok(());
        }
        let directory = directory_for(path, id);
        let entry = self.0.join(&directory).join("elf");
        fs::create_dir_all(self.0.join(&directory))?;
        let original = open::descriptor_path(file);
        let linked = rustix::fs::linkat(CWD, original, CWD, &entry, AtFlags::SYMLINK_FOLLOW);
        if linked.is_err() && !is_whole(&entry) {
            file.rewind()?;
            write_atomically(&entry, file)?;
        }
        self.point_link(id, &directory)
    }

    /// Keeps something that is not a file on disk as `<name>/<id>/<leaf>`. `contents` is called
    /// only if it is missing.
    pub(super) fn store_special<R: io::Read>(
        &self,
        (name, leaf): (&str, &str),
        id: BuildId,
        contents: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<()> {
        let directory = directory_for(Path::new(name), id);
        let entry = self.0.join(&directory).join(leaf);
        if !entry.exists() {
            fs::create_dir_all(self.0.join(&directory))?;
            write_atomically(&entry, contents()?)?;
        }
        if self.link(id).exists() {
            return Ok(());
        }
        self.point_link(id, &directory)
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

/// The copy is for its owner alone: the original may be too, and kernel addresses are secrets.
fn write_atomically(entry: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let mut staged = NamedTempFile::new_in(entry.parent().unwrap_or(entry))?;
    io::copy(&mut contents, staged.as_file_mut())?;
    staged.persist(entry)?;
    Ok(())
}
