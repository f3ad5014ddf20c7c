//! From the path that was typed to the name that will be written.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self, FileType};
use rustix::io::Errno;

use super::entry::{Entry, Identity, kind};
use super::folder::{self, MAX_LINKS};
use crate::{Error, Format};

/// Where an output's path leads. The folder is held open, so no later change to the path matters.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resolved {
    /// For the `*at` system calls.
    pub folder: Arc<OwnedFd>,
    /// It is no link, and need not exist.
    pub name: OsString,
    /// Whether the path names an open descriptor, as `/dev/stdout` does.
    pub is_descriptor: bool,
}

impl Resolved {
    /// Follows links as a recording's output does, and refuses those by which another user steers it.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let chain = Chain::follow(&entry_at(path)?)?;
        let Entry { folder, name, .. } = chain.last;
        Ok(Self {
            folder,
            name,
            is_descriptor: chain.names_descriptor,
        })
    }
}

pub(super) fn target(path: &Path, format: Format) -> Result<Entry, Error> {
    if format == Format::File && path.as_os_str().as_bytes().ends_with(b"/") && !path.exists() {
        return Err(Error::NoFolder(path.to_owned()));
    }
    let named = entry_at(path)?;
    let chain = Chain::follow(&named)?;
    let Ok(stat) = fs::stat(path) else {
        return Ok(chain.last);
    };
    let has_contents = match kind(&stat) {
        FileType::RegularFile => stat.st_size > 0,
        FileType::Directory => path.join(super::HEAD_NAME).is_file(),
        FileType::Fifo | FileType::Socket => {
            return Err(named.unsuitable("is a pipe or socket, which takes only pipe format"));
        }
        _ => false,
    };
    if chain.names_descriptor && (has_contents || !chain.last.is(Identity::from(&stat))) {
        return Err(
            named.unsuitable("is an open descriptor, and not one of an empty file with a name")
        );
    }
    // A link to something with contents is replaced itself, so that they are never touched.
    Ok(if has_contents { named } else { chain.last })
}

/// Where symbolic links lead.
struct Chain {
    last: Entry,
    /// Whether they pass through `/proc`, as `/dev/stdout` does.
    names_descriptor: bool,
}

impl Chain {
    fn follow(named: &Entry) -> Result<Self, Error> {
        let (mut last, mut names_descriptor) = (named.clone(), false);
        for _ in 0..MAX_LINKS {
            last.check_room_for(0)?;
            let Some((owner, target)) = last.link().map_err(Error::at(named.path()))? else {
                return Ok(Self {
                    last,
                    names_descriptor,
                });
            };
            if ![0, rustix::process::geteuid().as_raw()].contains(&owner) {
                return Err(last.unsuitable("is a symbolic link that belongs to another user"));
            }
            names_descriptor |= last.is_in_procfs();
            last = entry_at(&target)?;
        }
        Err(Error::at(named.path())(Errno::LOOP))
    }
}

fn entry_at(path: &Path) -> Result<Entry, Error> {
    if path.as_os_str().is_empty() {
        return Err(Error::Misuse(
            "the output's name is empty; give a file name",
        ));
    }
    // `.` and `..` have a name only in their parent.
    let path = match path.file_name() {
        Some(_) => path.to_owned(),
        None => folder::open(path)
            .and_then(|_| path.canonicalize())
            .map_err(Error::at(path))?,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::ForeignDirectory(path));
    };
    let folder = if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    };
    match folder::open(folder) {
        Ok(folder) => Ok(Entry::new(folder, name, path.clone())),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            Err(Error::NoFolder(folder.to_owned()))
        }
        Err(cause) => Err(Error::at(&path)(cause)),
    }
}
