//! Gets one file into the cache, whole or not at all.
//!
//! A hard link would be quickest, but it changes when its original is overwritten in place. So it
//! is only the last resort, when there is no time or no space for a copy.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use perf_data::BuildId;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{Builder, NamedTempFile};

use super::memo::Version;
use super::{elf, open};

/// How much is copied between two looks at the clock. Smaller files are copied however late it is.
const STEP: u64 = 8 << 20;

/// What became of a file.
#[derive(Debug)]
pub(super) enum Kept {
    Safely,
    Needless,
    /// As a hard link, for this reason.
    Linked(String),
    /// It was closed to wait its turn, and is no longer there.
    Gone,
    Overwritten,
}

/// The time and the disk space that copies may take.
pub(super) trait Allowance {
    fn is_late(&self) -> bool;

    /// Whether `len` more bytes may be written to a disk with `free` bytes left. If so, they count.
    fn grants(&self, len: u64, free: u64) -> bool;
}

/// A file to copy.
#[derive(Debug)]
pub(super) struct Source {
    held: Option<File>,
    /// Where to look for it if it is not held.
    places: Vec<PathBuf>,
    /// Its length when it was identified.
    len: u64,
    /// Stands in for the build id of a debug file that has none.
    crc: Option<u32>,
}

impl Source {
    pub(super) fn new(file: File, places: Vec<PathBuf>, crc: Option<u32>) -> Self {
        Self {
            len: file.metadata().map_or(0, |found| found.len()),
            held: Some(file),
            places,
            crc,
        }
    }

    /// The length of the file, if it is open and so keeps its disk space even when deleted.
    pub(super) fn held_len(&self) -> Option<u64> {
        self.held.as_ref().map(|_| self.len)
    }

    pub(super) fn held(&self) -> Option<&File> {
        self.held.as_ref()
    }

    pub(super) fn into_file(self) -> Option<File> {
        self.held
    }

    pub(super) fn close(&mut self) {
        self.held = None;
    }

    pub(super) fn keep_as(
        mut self,
        entry: &Path,
        id: BuildId,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let expected = self.crc.is_none().then_some(id);
        let has_id = |file: &File| elf::of_file(file) == expected;
        let mut reopened = self.places.iter().flat_map(|place| open::regular(place));
        let Some(file) = self.held.take().or_else(|| reopened.find(has_id)) else {
            return Ok(Kept::Gone);
        };
        let before = file.metadata()?;
        if self.crc.is_some() && self.crc != Some(crc_of(&file)?) {
            return Ok(Kept::Needless);
        }
        if before.len() != self.len || !has_id(&file) {
            return Ok(Kept::Overwritten);
        }
        let linked_for_time = || allowance.is_late() && link(&file, entry).is_ok();
        match copy(&file, self.len, entry, allowance, linked_for_time) {
            Ok(Some(_)) if Version::of(&file.metadata()?) != Version::of(&before) => {
                Ok(Kept::Overwritten)
            }
            Ok(Some(staged)) => staged.persist(entry).map(|()| Kept::Safely),
            Ok(None) => Ok(Kept::Linked("there was no time for a copy".into())),
            Err(cause) if link(&file, entry).is_ok() => Ok(Kept::Linked(cause.to_string())),
            Err(cause) => Err(cause),
        }
    }

    pub(super) fn is(&self, other: &fs::Metadata) -> bool {
        let held = self.held.as_ref().and_then(|file| file.metadata().ok());
        held.is_some_and(|held| (held.dev(), held.ino()) == (other.dev(), other.ino()))
    }

    /// For a file that grows: adds to `entry` what it lacks, or copies all if it has been rewritten.
    pub(super) fn catch_up(self, entry: &Path, allowance: &dyn Allowance) -> io::Result<Kept> {
        let Some(file) = self.held else {
            return Ok(Kept::Gone);
        };
        let kept = File::options().read(true).append(true).open(entry);
        match kept.and_then(|kept| Ok((common_len(&kept, &file)?, kept))) {
            Ok((Some(len), kept)) => extend(&kept, &file, len..self.len, allowance)?,
            _ => {
                let staged = Staged::beside(entry)?;
                extend(staged.file(), &file, 0..self.len, allowance)?;
                staged.persist(entry)?;
            }
        }
        Ok(Kept::Safely)
    }
}

/// The copy has the original's time of change, by which it can be told from another's file.
pub(super) fn copy_with_time(
    original: &Path,
    to: &Path,
    allowance: &dyn Allowance,
) -> io::Result<()> {
    let (file, staged) = (File::open(original)?, Staged::beside(to)?);
    let found = file.metadata()?;
    extend(staged.file(), &file, 0..found.len(), allowance)?;
    staged.file().set_modified(found.modified()?)?;
    staged.persist(to)
}

/// The length of `kept`, if `file` has the same bytes just before that point.
fn common_len(kept: &File, file: &File) -> io::Result<Option<u64>> {
    let len = kept.metadata()?.len();
    let end_of = |file: &File| {
        let mut end = vec![0; len.min(4096) as usize];
        let offset = len - end.len() as u64;
        file.read_exact_at(&mut end, offset).map(|()| end)
    };
    Ok((end_of(kept)? == end_of(file)?).then_some(len))
}

fn extend(
    mut kept: &File,
    mut file: &File,
    part: Range<u64>,
    allowance: &dyn Allowance,
) -> io::Result<()> {
    let len = part.end.saturating_sub(part.start);
    check_room(kept, len, allowance)?;
    file.seek(SeekFrom::Start(part.start))?;
    io::copy(&mut file.take(len), &mut kept).map(drop)
}

/// The recording and the workload may need the same disk.
fn check_room(target: &File, len: u64, allowance: &dyn Allowance) -> io::Result<()> {
    match rustix::fs::fstatvfs(target) {
        Ok(disk)
            if disk.f_blocks > 0
                && !allowance.grants(len, disk.f_bavail.saturating_mul(disk.f_frsize)) =>
        {
            Err(io::Error::other(
                "copies would take over a tenth of the free space",
            ))
        }
        _ => Ok(()),
    }
}

/// A copy that has no name yet, or none if `gives_up` said so.
fn copy(
    mut file: &File,
    len: u64,
    entry: &Path,
    allowance: &dyn Allowance,
    gives_up: impl Fn() -> bool,
) -> io::Result<Option<Staged>> {
    let staged = Staged::beside(entry)?;
    if rustix::fs::ioctl_ficlone(staged.file(), file).is_ok() {
        return Ok(Some(staged));
    }
    check_room(staged.file(), len, allowance)?;
    file.rewind()?;
    for done in (0..len).step_by(STEP as usize) {
        if len - done > STEP && gives_up() {
            return Ok(None);
        }
        io::copy(&mut file.take(STEP), &mut staged.file())?;
    }
    Ok(Some(staged))
}

fn crc_of(mut file: &File) -> io::Result<u32> {
    let (mut crc, mut buffer) = (crc32fast::Hasher::new(), Vec::new());
    file.rewind()?;
    while file.take(1 << 16).read_to_end(&mut buffer)? > 0 {
        crc.update(&buffer);
        buffer.clear();
    }
    Ok(crc.finalize())
}

/// Gives an open file the name `entry`, in one step even if that is taken.
fn link(file: &File, entry: &Path) -> io::Result<()> {
    let original = open::descriptor_path(file);
    let staged = Builder::new().make_in(entry.parent().unwrap_or(entry), |name| {
        Ok(rustix::fs::linkat(
            CWD,
            &original,
            CWD,
            name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    })?;
    // Dropping `staged` removes its name, which stays if both names are of one file already.
    fs::rename(staged.path(), entry)
}

/// A new file for its owner alone: the original may be too, and kernel addresses are secrets.
pub(super) enum Staged {
    /// A kill leaves nothing of it.
    Nameless(File),
    Named(NamedTempFile),
}

impl Staged {
    pub(super) fn beside(entry: &Path) -> io::Result<Self> {
        let directory = entry.parent().unwrap_or(entry);
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        match rustix::fs::open(directory, flags, Mode::RUSR | Mode::WUSR) {
            // Naming it will take `/proc`.
            Ok(file) if open::descriptor_path(&file).exists() => Ok(Self::Nameless(file.into())),
            _ => NamedTempFile::new_in(directory).map(Self::Named),
        }
    }

    pub(super) fn file(&self) -> &File {
        match self {
            Self::Nameless(file) => file,
            Self::Named(named) => named.as_file(),
        }
    }

    pub(super) fn persist(self, entry: &Path) -> io::Result<()> {
        match self {
            Self::Nameless(mut file) => link(&file, entry).or_else(|_| {
                // The file system has no links.
                let mut named = NamedTempFile::new_in(entry.parent().unwrap_or(entry))?;
                file.rewind()?;
                io::copy(&mut file, &mut named)?;
                Self::Named(named).persist(entry)
            }),
            Self::Named(named) => Ok(named.persist(entry).map(drop)?),
        }
    }
}
