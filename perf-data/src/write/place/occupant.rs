//! What lies at the output path already, and whether it may be moved.

use std::fs::File;
use std::io::{self, Read};

use rustix::fs::{FileType, OFlags, Stat};

use super::HEAD_NAME;
use super::entry::{Entry, Identity, Lock, is_member, kind, names_in, open_in};
use crate::write::container::FileHeader;
use crate::{Error, Format};

const OLD_SUFFIX: &str = ".old";

#[derive(Debug)]
pub(super) enum Occupant {
    Nothing,
    /// A character device, which is only written to.
    Device,
    /// An empty file or directory that was made for us.
    Reusable(Lock),
    /// An empty file that we cannot use, and that is not worth a backup.
    Placeholder(Held),
    /// A file, a link, or a directory that holds only a recording.
    Valuable(Held),
}

#[derive(Debug)]
pub(super) struct Held {
    stat: Stat,
    /// Links and unreadable files cannot be locked, but can be moved.
    lock: Option<Lock>,
}

impl Occupant {
    pub(super) fn of(entry: &Entry, format: Format) -> Result<Self, Error> {
        let Some(held) = Held::take(entry)? else {
            return Ok(Self::Nothing);
        };
        let stat = held.stat;
        match (kind(&stat), held.lock) {
            (FileType::CharacterDevice, _) => Ok(Self::Device),
            (FileType::Directory, Some(lock))
                if format == Format::Directory && is_empty(&lock.0) =>
            {
                Ok(Self::Reusable(lock))
            }
            // A second name may be a link that was planted to redirect the write.
            (FileType::RegularFile, Some(lock))
                if format == Format::File && stat.st_size == 0 && stat.st_nlink == 1 =>
            {
                Ok(Self::Reusable(lock))
            }
            (FileType::RegularFile, lock) if stat.st_size == 0 => {
                Ok(Self::Placeholder(Held { stat, lock }))
            }
            (_, lock) => Held { stat, lock }.replaceable(entry).map(Self::Valuable),
        }
    }

    /// Fails if using or moving this occupant is sure to fail, and changes nothing.
    pub(super) fn check(&self, entry: &Entry) -> Result<(), Error> {
        match self {
            Self::Nothing => Ok(()),
            Self::Reusable(lock) if lock.0.metadata().is_ok_and(|metadata| metadata.is_dir()) => {
                Ok(())
            }
            Self::Device | Self::Reusable(_) => entry
                .open(OFlags::RDWR)
                .map(drop)
                .map_err(Error::at(entry.path())),
            Self::Placeholder(held) => entry.check_may_move(&held.stat),
            Self::Valuable(held) => {
                entry.check_may_move(&held.stat)?;
                backup_of(entry).map(drop)
            }
        }
    }

    /// Frees the name.
    pub(super) fn make_way(self, entry: &Entry) -> Result<(), Error> {
        match self {
            Self::Nothing => Ok(()),
            Self::Device | Self::Reusable(_) => Err(Error::InUse(entry.path().to_owned())),
            Self::Placeholder(_held) => entry.remove().map_err(Error::at(entry.path())),
            Self::Valuable(held) => {
                let (backup, older) = backup_of(entry)?;
                // One file replaces another in a single step.
                if older
                    .as_ref()
                    .is_some_and(|older| older.is_directory() || held.is_directory())
                {
                    backup.remove().map_err(Error::at(backup.path()))?;
                }
                entry
                    .rename_over(&backup)
                    .map_err(Error::at(backup.path()))?;
                // Renaming does nothing when both are names of one file.
                if entry.is(Identity::from(&held.stat)) {
                    entry.remove().map_err(Error::at(entry.path()))?;
                }
                Ok(())
            }
        }
    }
}

/// The name for the backup, and what would be lost there.
fn backup_of(entry: &Entry) -> Result<(Entry, Option<Held>), Error> {
    entry.check_room_for(OLD_SUFFIX.len())?;
    let backup = entry.with_suffix(OLD_SUFFIX);
    let older = match backup.stat().map_err(Error::at(backup.path()))? {
        // The caller holds the lock of that file.
        Some(stat) if entry.is(Identity::from(&stat)) => None,
        _ => Held::take(&backup)?,
    };
    let older = older.map(|held| held.replaceable(&backup)).transpose()?;
    if let Some(older) = &older {
        backup.check_may_move(&older.stat)?;
    }
    Ok((backup, older))
}

impl Held {
    fn take(entry: &Entry) -> Result<Option<Self>, Error> {
        let stat = || entry.stat().map_err(Error::at(entry.path()));
        let Some(seen) = stat()? else {
            return Ok(None);
        };
        let lockable = matches!(kind(&seen), FileType::RegularFile | FileType::Directory);
        let Some(Ok(file)) = lockable.then(|| entry.open(OFlags::RDONLY)) else {
            return Ok(Some(Self {
                stat: seen,
                lock: None,
            }));
        };
        let in_use = || Error::InUse(entry.path().to_owned());
        let lock = Lock::take(file).ok_or_else(in_use)?;
        // Until the lock was ours, another recorder could fill the file or move it.
        let locked = Identity::of(&lock.0).map_err(Error::at(entry.path()))?;
        let stat = stat()?
            .filter(|stat| Identity::from(stat) == locked)
            .ok_or_else(in_use)?;
        Ok(Some(Self {
            stat,
            lock: Some(lock),
        }))
    }

    fn is_directory(&self) -> bool {
        kind(&self.stat) == FileType::Directory
    }

    fn replaceable(self, entry: &Entry) -> Result<Self, Error> {
        match (kind(&self.stat), &self.lock) {
            (FileType::RegularFile | FileType::Symlink, _) => Ok(self),
            (FileType::Directory, Some(lock)) => {
                check_only_a_recording(&lock.0, entry).map(|()| self)
            }
            (FileType::Directory, None) => {
                Err(entry.unsuitable("is a directory that you may not read"))
            }
            _ => Err(entry.unsuitable("is a device, pipe or socket")),
        }
    }
}

fn is_empty(directory: &File) -> bool {
    names_in(directory).is_ok_and(|mut names| names.next().is_none())
}

fn check_only_a_recording(directory: &File, entry: &Entry) -> Result<(), Error> {
    if !has_head(directory).unwrap_or(false) {
        return Err(Error::ForeignDirectory(entry.path().to_owned()));
    }
    for name in names_in(directory).map_err(Error::at(entry.path()))? {
        let name = name.map_err(Error::at(entry.path()))?;
        if !is_member(directory, &name) {
            return Err(Error::ForeignFile(entry.path().join(name)));
        }
    }
    Ok(())
}

fn has_head(directory: &File) -> io::Result<bool> {
    if !is_member(directory, HEAD_NAME.as_ref()) {
        return Ok(false);
    }
    let mut bytes = [0; size_of::<FileHeader>()];
    open_in(directory, HEAD_NAME.as_ref(), OFlags::RDONLY)?.read_exact(&mut bytes)?;
    Ok(FileHeader::heads_directory(&bytes))
}
