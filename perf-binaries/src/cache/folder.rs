//! A directory of our own that is held open. Nothing done through it follows a link.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{self, Access, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::outside::{Walk, as_path, descriptor_path};

/// The original may be for its owner alone, and kernel addresses are secrets.
const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

pub(super) struct Folder(File);

impl Folder {
    /// The way to `path`, if that is ours or would be ours to make.
    pub(super) fn approach(path: &Path) -> io::Result<Walk> {
        let walk = Walk::within(Path::new("/"), &std::path::absolute(path)?)?;
        if !walk.link_owners.iter().all(|user| user.is_ours_or_root()) {
            return Err(not_ours("a link of another user leads there"));
        }
        // This asks for our user's own rights, without any capabilities. A seccomp filter may refuse it.
        let may_write = || {
            fs::accessat(&walk.handle, ".", Access::WRITE_OK, AtFlags::empty())
                != Err(Errno::ACCESS)
        };
        match walk.handle.metadata()?.uid() == geteuid().as_raw()
            || !walk.missing.is_empty() && !geteuid().is_root() && may_write()
        {
            true => Ok(walk),
            false => Err(not_ours("it belongs to another user")),
        }
    }

    /// Opens `path` if it is ours, and makes it if need be.
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let walk = Self::approach(path)?;
        Self(walk.handle).descend(&PathBuf::from_iter(walk.missing))
    }

    /// Makes what is missing of the way.
    pub(super) fn descend(&self, way: &Path) -> io::Result<Self> {
        let start = Self(self.0.try_clone()?);
        way.iter()
            .try_fold(start, |folder, name| folder.child(name))
    }

    fn child(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        match self.open_ours(name, flags) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                // The names in it tell what ran, and a hard link keeps its original's mode.
                match fs::mkdirat(&self.0, name, Mode::RWXU) {
                    Ok(()) | Err(Errno::EXIST) => self.open_ours(name, flags),
                    Err(cause) => Err(cause.into()),
                }
            }
            opened => opened,
        }
        .map(Self)
    }

    fn open_ours(&self, name: &OsStr, flags: OFlags) -> io::Result<File> {
        let careful = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(fs::openat(&self.0, name, flags | careful, Mode::empty())?);
        match name != ".." && file.metadata()?.uid() == geteuid().as_raw() {
            true => Ok(file),
            false => Err(not_ours("a part of it belongs to another user")),
        }
    }

    pub(super) fn open_to_append(&self, leaf: &str) -> io::Result<File> {
        let file = self.open_ours(leaf.as_ref(), OFlags::RDWR | OFlags::APPEND)?;
        match file.metadata()? {
            found if found.is_file() && found.nlink() == 1 => Ok(file),
            _ => Err(not_ours("it is no copy of ours")),
        }
    }

    pub(super) fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        Ok(as_path(fs::readlinkat(&self.0, name, Vec::new())?.as_bytes()).into())
    }

    /// Each of these takes the name in one step, even if it is taken.
    pub(super) fn symlink(&self, target: &Path, name: &OsStr) -> io::Result<()> {
        let (draft, ()) = self.draft(|draft| fs::symlinkat(target, &self.0, draft))?;
        draft.rename(name)
    }

    pub(super) fn link(&self, file: &File, leaf: &str) -> io::Result<()> {
        let original = descriptor_path(file);
        let (draft, ()) = self
            .draft(|draft| fs::linkat(CWD, &original, &self.0, draft, AtFlags::SYMLINK_FOLLOW))?;
        draft.rename(leaf.as_ref())
    }

    /// A new file that has no name yet.
    pub(super) fn stage(&self) -> io::Result<Staged<'_>> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        match fs::openat(&self.0, ".", flags, FILE_MODE) {
            // Naming it will take `/proc`.
            Ok(file) if descriptor_path(&file).exists() => Ok(Staged {
                folder: self,
                file: file.into(),
                draft: None,
            }),
            _ => self.stage_with_name(),
        }
    }

    fn stage_with_name(&self) -> io::Result<Staged<'_>> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
        let (draft, file) = self.draft(|draft| fs::openat(&self.0, draft, flags, FILE_MODE))?;
        Ok(Staged {
            folder: self,
            file: file.into(),
            draft: Some(draft),
        })
    }

    fn draft<T>(&self, make: impl Fn(&str) -> rustix::io::Result<T>) -> io::Result<(Draft<'_>, T)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let name = format!(
                ".new-{}-{}",
                std::process::id(),
                COUNT.fetch_add(1, Relaxed)
            );
            match make(&name) {
                Err(Errno::EXIST) => {}
                Err(cause) => return Err(cause.into()),
                Ok(made) => return Ok((Draft { folder: self, name }, made)),
            }
        }
    }
}

fn not_ours(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// A temporary name.
struct Draft<'a> {
    folder: &'a Folder,
    name: String,
}

impl Draft<'_> {
    fn rename(self, name: &OsStr) -> io::Result<()> {
        let folder = &self.folder.0;
        Ok(fs::renameat(folder, &self.name, folder, name)?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // Renaming leaves it if both names are of one file already.
        let _ = fs::unlinkat(&self.folder.0, &self.name, AtFlags::empty());
    }
}

/// A new file. Where it needs no draft, a kill leaves nothing of it.
pub(super) struct Staged<'a> {
    folder: &'a Folder,
    file: File,
    draft: Option<Draft<'a>>,
}

impl Staged<'_> {
    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn persist(mut self, leaf: &str) -> io::Result<()> {
        match self.draft {
            Some(draft) => draft.rename(leaf.as_ref()),
            None => self.folder.link(&self.file, leaf).or_else(|_| {
                // The file system has no links.
                let mut named = self.folder.stage_with_name()?;
                self.file.rewind()?;
                io::copy(&mut self.file, &mut named.file)?;
                named.file.set_modified(self.file.metadata()?.modified()?)?;
                named.persist(leaf)
            }),
        }
    }
}
