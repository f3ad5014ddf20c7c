//! From the path that was typed to the name that will be written.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::entry::{Entry, kind};
use crate::{Error, Format};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

pub(super) fn target(path: &Path, format: Format) -> Result<Entry, Error> {
    if format == Format::File && path.as_os_str().as_bytes().ends_with(b"/") && !path.exists() {
        return Err(Error::NoFolder(path.to_owned()));
    }
    let named = entry_at(path)?;
    let follows = leads_to_nothing_of_value(&named)?;
    let mut entry = named.clone();
    for _ in 0..MAX_LINKS {
        entry.check_room_for(0)?;
        let stat = entry.stat().map_err(Error::at(path))?;
        let Some(link) = stat.filter(|stat| kind(stat) == FileType::Symlink) else {
            return Ok(entry);
        };
        if ![0, rustix::process::geteuid().as_raw()].contains(&link.st_uid) {
            return Err(entry.unsuitable("is a symbolic link that belongs to another user"));
        }
        if !follows {
            return Ok(named);
        }
        entry = entry_at(&entry.link_target().map_err(Error::at(path))?)?;
    }
    Err(Error::at(path)(Errno::LOOP))
}

/// A link to a file with contents is replaced, so that the file is never touched.
fn leads_to_nothing_of_value(entry: &Entry) -> Result<bool, Error> {
    let Ok(stat) = fs::stat(entry.path()) else {
        return Ok(true);
    };
    Ok(match kind(&stat) {
        FileType::RegularFile => stat.st_size == 0,
        FileType::Directory => !entry.path().join(super::HEAD_NAME).is_file(),
        FileType::Fifo | FileType::Socket => {
            return Err(entry.unsuitable("is a pipe or socket, which takes only pipe format"));
        }
        _ => true,
    })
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
        None => path.canonicalize().map_err(Error::at(path))?,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::ForeignDirectory(path));
    };
    let folder = if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    };
    match fs::open(
        folder,
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    ) {
        Ok(folder) => Ok(Entry::new(folder, name, path.clone())),
        Err(Errno::NOENT) => Err(Error::NoFolder(folder.to_owned())),
        Err(cause) => Err(Error::at(&path)(cause)),
    }
}
