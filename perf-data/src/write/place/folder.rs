//! Opens an output's folder, so that no other user's link takes root where that user could not write.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::entry::kind;

/// The kernel's own limit.
pub(super) const MAX_LINKS: usize = 40;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const FOLDER: OFlags = HANDLE.union(OFlags::DIRECTORY);

pub(super) fn open(path: &Path) -> io::Result<OwnedFd> {
    if !rustix::process::geteuid().is_root() {
        return Ok(fs::open(path, FOLDER, Mode::empty())?);
    }
    let mut links = Vec::new();
    let folder = follow(fs::CWD, path, &mut links)?;
    let found = fs::fstat(&folder)?;
    // A link's group need not be one of its owner's.
    let may_write =
        |link: &&Stat| [0, found.st_uid].contains(&link.st_uid) || found.st_mode & 0o002 != 0;
    match links.iter().find(|link| !may_write(link)) {
        None => Ok(folder),
        Some(link) => Err(io::Error::other(format!(
            "a link of user {} leads to a folder that is neither theirs nor everyone's; name that folder itself",
            link.st_uid
        ))),
    }
}

/// Adds each link on the way to `links`.
fn follow(start: BorrowedFd<'_>, path: &Path, links: &mut Vec<Stat>) -> io::Result<OwnedFd> {
    let mut reached: Option<OwnedFd> = None;
    for name in path.iter() {
        let here = reached.as_ref().map_or(start, AsFd::as_fd);
        reached = Some(
            match fs::openat(here, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
                // The links in `/proc` are the kernel's, and their text is no path.
                Err(Errno::NOTDIR)
                    if fs::fstatfs(here).is_ok_and(|it| it.f_type == fs::PROC_SUPER_MAGIC) =>
                {
                    fs::openat(here, name, FOLDER, Mode::empty())?
                }
                Err(Errno::NOTDIR) => {
                    let link = fs::openat(here, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
                    let found = fs::fstat(&link)?;
                    if kind(&found) != FileType::Symlink {
                        return Err(Errno::NOTDIR.into());
                    } else if links.len() == MAX_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    links.push(found);
                    let target = fs::readlinkat(&link, c"", Vec::new())?;
                    follow(here, Path::new(OsStr::from_bytes(target.as_bytes())), links)?
                }
                next => next?,
            },
        );
    }
    reached.ok_or(Errno::NOENT.into())
}
