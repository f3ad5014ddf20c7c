//! The file or directory that is being written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, OFlags, fchmod};

use super::entry::{DIRECTORY_MODE, Entry, FILE_MODE, Identity, Lock, open_in, remove_members};
use crate::{Escaped, Format};

const CREATE_NEW: OFlags = OFlags::RDWR.union(OFlags::CREATE).union(OFlags::EXCL);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// We made it, under a hidden name.
    Temporary,
    /// It was there, and empty.
    InPlace,
    Device,
}

/// Where a recording is, whatever others have done to its name.
pub(super) enum Whereabouts {
    At(PathBuf),
    /// It has a name, but the kernel does not tell which.
    Unknown,
    Deleted,
}

/// Undoes itself if it is dropped before it is published.
#[derive(Debug)]
pub(in crate::write) struct Draft {
    entry: Entry,
    lock: Lock,
    identity: Identity,
    format: Format,
    origin: Origin,
    /// The files that were made in a directory.
    members: Vec<(String, Identity)>,
    published: bool,
}

impl Draft {
    pub(super) fn temporary(target: &Entry, format: Format) -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let count = COUNT.fetch_add(1, Ordering::Relaxed);
            let entry =
                target.sibling(format!(".recording-{}-{count}.tmp", std::process::id()).into());
            let created = match format {
                Format::Directory => entry.create_directory(),
                _ => entry.open(CREATE_NEW),
            };
            match created.map(Lock::take) {
                Ok(Some(lock)) => return Self::new(entry, lock, format, Origin::Temporary),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
    }

    pub(super) fn in_place(target: &Entry, format: Format, lock: Lock) -> io::Result<Self> {
        Self::new(target.clone(), lock, format, Origin::InPlace)
    }

    pub(super) fn device(target: &Entry) -> io::Result<Self> {
        Self::new(
            target.clone(),
            Lock::needless(target.open(OFlags::RDWR)?),
            Format::File,
            Origin::Device,
        )
    }

    fn new(entry: Entry, lock: Lock, format: Format, origin: Origin) -> io::Result<Self> {
        let identity = Identity::of(&lock.0)?;
        Ok(Self {
            entry,
            lock,
            identity,
            format,
            origin,
            members: Vec::new(),
            published: false,
        })
    }

    /// Two descriptors that share no flags, so that O_DIRECT on one leaves the other usable.
    pub(in crate::write) fn open_file(&self) -> io::Result<(File, File)> {
        Ok((self.reopen()?, self.reopen()?))
    }

    /// A new file in the directory, opened twice like [`open_file`](Self::open_file).
    pub(in crate::write) fn create_member(&mut self, name: &str) -> io::Result<(File, File)> {
        if self.origin == Origin::Device {
            return self.open_file();
        }
        let directory = &self.lock.0;
        let ours = open_in(directory, name.as_ref(), CREATE_NEW)?;
        let identity = Identity::of(&ours)?;
        let theirs = same(open_in(directory, name.as_ref(), OFlags::RDWR)?, identity)?;
        self.members.push((name.to_owned(), identity));
        if self.origin == Origin::InPlace {
            // Whoever made the directory means to read it. Only root can grant that.
            let owner = directory.metadata()?;
            let _ = fchown(&ours, Some(owner.uid()), Some(owner.gid()));
        }
        Ok((ours, theirs))
    }

    fn reopen(&self) -> io::Result<File> {
        same(self.entry.open(OFlags::RDWR)?, self.identity)
    }

    pub(super) fn entry(&self) -> &Entry {
        &self.entry
    }

    pub(super) fn identity(&self) -> Identity {
        self.identity
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.origin == Origin::Temporary
    }

    pub(super) fn is_published(&self) -> bool {
        self.published
    }

    pub(super) fn publish(&mut self) {
        self.published = true;
        if self.origin == Origin::InPlace {
            // Stacks hold secrets. Only the owner may change the mode, and it is theirs to choose otherwise.
            let mode = if self.format == Format::Directory {
                DIRECTORY_MODE
            } else {
                FILE_MODE
            };
            let _ = fchmod(&self.lock.0, mode);
        }
    }

    /// Takes a name that is free.
    pub(super) fn rename(&mut self, to: &Entry) -> io::Result<()> {
        self.entry.rename(to)?;
        self.entry = to.clone();
        Ok(())
    }

    /// Whether it still has the name that we gave it.
    pub(super) fn has_its_name(&self) -> bool {
        self.entry.is(self.identity)
    }

    pub(super) fn whereabouts(&self) -> Whereabouts {
        let leads_here =
            |path: &Path| fs::stat(path).is_ok_and(|stat| Identity::from(&stat) == self.identity);
        let ours = self.entry.path();
        if leads_here(ours) {
            return Whereabouts::At(ours.to_owned());
        }
        let link = std::fs::read_link(format!("/proc/self/fd/{}", self.lock.0.as_raw_fd()));
        match link.ok().filter(|path| leads_here(path)) {
            Some(path) if is_kept_until_closed(&path) => Whereabouts::Deleted,
            Some(path) => Whereabouts::At(path),
            None if self.has_its_name() => Whereabouts::At(ours.to_owned()),
            None if self.lock.0.metadata().is_ok_and(|file| file.nlink() > 0) => {
                Whereabouts::Unknown
            }
            None => Whereabouts::Deleted,
        }
    }

    /// Whether someone took a file out of the directory, or put another in its place.
    pub(super) fn lacks_members(&self) -> bool {
        self.members.iter().any(|(name, identity)| {
            let stat = fs::statat(&self.lock.0, name, AtFlags::SYMLINK_NOFOLLOW);
            !stat.is_ok_and(|stat| Identity::from(&stat) == *identity)
        })
    }

    /// The protections that the file system did not give.
    pub(super) fn warnings(&self) -> Vec<String> {
        let path = Escaped::path(self.entry.path());
        let unlocked = self.lock.failure().map(|cause| {
            format!(
                "cannot lock {path}: {cause}; another recorder with the same output would go unnoticed"
            )
        });
        // The mode of what another user made for us is theirs to choose.
        let is_exposed = |file: std::fs::Metadata| {
            file.mode() & 0o044 != 0
                && (self.is_temporary() || file.uid() == rustix::process::geteuid().as_raw())
        };
        let exposed = self.origin != Origin::Device && self.lock.0.metadata().is_ok_and(is_exposed);
        let exposed = exposed.then(|| {
            format!("cannot make {path} private, so its mode lets other users read it; choose another file system if that matters")
        });
        unlocked.into_iter().chain(exposed).collect()
    }

    pub(super) fn sync_names(&self) -> io::Result<()> {
        self.lock.0.sync_all()?;
        self.entry.sync_folder()
    }

    fn undo(&self) -> io::Result<()> {
        match (self.origin, self.format) {
            (Origin::Temporary, _) if self.entry.is(self.identity) => self.entry.remove(),
            (Origin::InPlace, Format::Directory) => remove_members(&self.lock.0),
            (Origin::InPlace, _) => self.reopen()?.set_len(0),
            _ => Ok(()),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published {
            let _ = self.undo();
        }
    }
}

/// NFS and FUSE delete an open file by giving it such a name.
fn is_kept_until_closed(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".nfs") || name.starts_with(b".fuse_hidden")
}

fn same(file: File, expected: Identity) -> io::Result<File> {
    if Identity::of(&file)? == expected {
        Ok(file)
    } else {
        Err(io::Error::other("replaced while it was being opened"))
    }
}
