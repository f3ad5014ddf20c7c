//! A name in a folder that is held open, so that no later change to the path can redirect us.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    self, Access, AtFlags, FileType, FlockOperation, Mode, OFlags, RenameFlags, Stat,
};
use rustix::io::Errno;

use super::HEAD_NAME;
use crate::Error;

pub(super) const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);
pub(super) const DIRECTORY_MODE: Mode = Mode::RWXU;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) folder: Arc<OwnedFd>,
    pub(super) name: OsString,
    /// As the user would write it.
    path: PathBuf,
}

impl Entry {
    pub(super) fn new(folder: OwnedFd, name: &OsStr, path: PathBuf) -> Self {
        Self {
            folder: Arc::new(folder),
            name: name.to_owned(),
            path,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn sibling(&self, name: OsString) -> Self {
        Self {
            folder: self.folder.clone(),
            path: self.path.with_file_name(&name),
            name,
        }
    }

    pub(super) fn with_suffix(&self, suffix: &str) -> Self {
        self.sibling([&self.name, OsStr::new(suffix)].into_iter().collect())
    }

    /// What has this name, without following a link.
    pub(super) fn stat(&self) -> io::Result<Option<Stat>> {
        match fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    pub(super) fn is(&self, identity: Identity) -> bool {
        matches!(self.stat(), Ok(Some(stat)) if Identity::from(&stat) == identity)
    }

    pub(super) fn open(&self, flags: OFlags) -> io::Result<File> {
        open_in(&self.folder, &self.name, flags)
    }

    /// If it is a link, its owner and where it leads. Both are of one link, even if it is being swapped.
    pub(super) fn link(&self) -> io::Result<Option<(u32, PathBuf)>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = match fs::openat(&self.folder, &self.name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            handle => handle?,
        };
        let found = fs::fstat(&handle)?;
        if kind(&found) != FileType::Symlink {
            return Ok(None);
        }
        let target = fs::readlinkat(&handle, c"", Vec::new())?;
        Ok(Some((
            found.st_uid,
            self.path
                .with_file_name(OsStr::from_bytes(target.as_bytes())),
        )))
    }

    pub(super) fn is_in_procfs(&self) -> bool {
        fs::fstatfs(&self.folder).is_ok_and(|stat| stat.f_type == fs::PROC_SUPER_MAGIC)
    }

    pub(super) fn create_directory(&self) -> io::Result<File> {
        fs::mkdirat(&self.folder, &self.name, DIRECTORY_MODE)?;
        self.open(OFlags::DIRECTORY)
            .inspect_err(|_| drop(self.remove_directory()))
    }

    pub(super) fn rename_over(&self, to: &Self) -> io::Result<()> {
        Ok(fs::renameat(
            &self.folder,
            &self.name,
            &to.folder,
            &to.name,
        )?)
    }

    /// Renames, unless the new name is taken.
    pub(super) fn rename(&self, to: &Self) -> io::Result<()> {
        match fs::renameat_with(
            &self.folder,
            &self.name,
            &to.folder,
            &to.name,
            RenameFlags::NOREPLACE,
        ) {
            // NFS and some FUSE file systems lack the flag, and old seccomp profiles the call.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP | Errno::PERM) => match to.stat()? {
                Some(_) => Err(Errno::EXIST.into()),
                None => self.rename_over(to),
            },
            result => Ok(result?),
        }
    }

    /// Deletes a file or link, or a directory's recording and then the directory if that was all.
    pub(super) fn remove(&self) -> io::Result<()> {
        match fs::unlinkat(&self.folder, &self.name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {
                remove_members(&self.open(OFlags::DIRECTORY)?)?;
                self.remove_directory()
            }
            result => Ok(result?),
        }
    }

    fn remove_directory(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, &self.name, AtFlags::REMOVEDIR)?)
    }

    pub(super) fn sync_folder(&self) -> io::Result<()> {
        open_in(&self.folder, ".".as_ref(), OFlags::DIRECTORY)?.sync_all()
    }

    /// A no proves nothing: a seccomp filter may have refused the question.
    pub(super) fn folder_is_surely_writable(&self) -> bool {
        let access = Access::WRITE_OK | Access::EXEC_OK;
        fs::accessat(&self.folder, ".", access, AtFlags::EACCESS).is_ok()
    }

    /// In a folder such as `/tmp`, only a file's owner may rename it.
    pub(super) fn check_may_move(&self, stat: &Stat) -> Result<(), Error> {
        let folder = fs::fstat(&self.folder).map_err(Error::at(&self.path))?;
        let sticky = Mode::from_raw_mode(folder.st_mode).contains(Mode::SVTX);
        let me = rustix::process::geteuid().as_raw();
        if sticky && ![0, folder.st_uid, stat.st_uid].contains(&me) {
            return Err(self.unsuitable("belongs to another user, who alone may replace it"));
        }
        Ok(())
    }

    pub(super) fn check_room_for(&self, suffix_len: usize) -> Result<(), Error> {
        const NAME_MAX: usize = 255;
        let limit = fs::fstatvfs(&self.folder).map_or(0, |stat| stat.f_namemax as usize);
        let max = if limit == 0 { NAME_MAX } else { limit }.saturating_sub(suffix_len);
        if self.name.len() > max {
            return Err(Error::NameTooLong {
                path: self.path.clone(),
                max,
            });
        }
        Ok(())
    }

    pub(super) fn unsuitable(&self, reason: &'static str) -> Error {
        Error::Unsuitable {
            path: self.path.clone(),
            reason,
        }
    }
}

/// Which file something is, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    pub(super) fn of(file: &File) -> io::Result<Self> {
        Ok(Self::from(&fs::fstat(file)?))
    }
}

impl From<&Stat> for Identity {
    fn from(stat: &Stat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
        }
    }
}

/// An open file or directory that no other recorder will touch.
#[derive(Debug)]
pub(super) struct Lock(pub(super) File, Option<Errno>);

impl Lock {
    /// `None` if another holds it. A file system without locks is no reason to refuse.
    pub(super) fn take(file: File) -> Option<Self> {
        let taken = fs::flock(&file, FlockOperation::NonBlockingLockExclusive);
        (taken != Err(Errno::WOULDBLOCK)).then(|| Self(file, taken.err()))
    }

    /// For what any number of recorders may share.
    pub(super) fn needless(file: File) -> Self {
        Self(file, None)
    }

    /// Why it keeps no one out, if the system would not lock.
    pub(super) fn failure(&self) -> Option<Errno> {
        self.1
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child shares the descriptor.
        let _ = fs::flock(&self.0, FlockOperation::Unlock);
    }
}

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Opens without following a link, or waiting for the other end of a FIFO.
pub(super) fn open_in(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let careful = OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let file = fs::openat(folder, name, flags | careful, FILE_MODE)?;
    fs::fcntl_setfl(&file, OFlags::empty())?;
    Ok(file.into())
}

pub(super) fn names_in(directory: &File) -> io::Result<impl Iterator<Item = io::Result<OsString>>> {
    let entries = fs::Dir::read_from(directory)?;
    let names =
        entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    Ok(names.filter(|name| !matches!(name, Ok(name) if name == "." || name == "..")))
}

/// Whether this is a file that a recorder puts in a directory.
pub(super) fn is_member(directory: &File, name: &OsStr) -> bool {
    let named_so = match name.as_bytes().strip_prefix(HEAD_NAME.as_bytes()) {
        Some([]) => true,
        Some([b'.', number @ ..]) => !number.is_empty() && number.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    named_so
        && fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
            .is_ok_and(|stat| kind(&stat) == FileType::RegularFile)
}

pub(super) fn remove_members(directory: &File) -> io::Result<()> {
    let mut names = names_in(directory)?.collect::<io::Result<Vec<_>>>()?;
    // The head goes last, so that a directory left half emptied is still known for a recording.
    names.sort_unstable_by(|a, b| b.cmp(a));
    for name in names.iter().filter(|name| is_member(directory, name)) {
        fs::unlinkat(directory, name, AtFlags::empty())?;
    }
    Ok(())
}
