//! Gets one file into the cache, whole or not at all.
//!
//! A hard link would be quickest, but it changes when its original is overwritten in place. So it
//! is only the last resort, when there is no time or no space for a copy.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::JITDUMP_LEAF;
use super::folder::{Folder, Staged};
use crate::debug_files::Proof;
use crate::memo::Version;
use crate::outside::{self, MOST_BYTES};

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
pub(crate) struct Original {
    held: Option<File>,
    /// The root directories under which to look for `path`, if it is not held.
    roots: Vec<PathBuf>,
    path: PathBuf,
    /// Its length when it was identified.
    pub(super) len: u64,
    /// What a file that grows will have next.
    sequel: Vec<u8>,
}

impl Original {
    pub(crate) fn new(file: File, roots: Vec<PathBuf>, path: impl Into<PathBuf>) -> Self {
        Self {
            len: file.metadata().map_or(0, |found| found.len()),
            held: Some(file),
            roots,
            path: path.into(),
            sequel: Vec::new(),
        }
    }

    /// Its first `len` bytes and then `sequel`.
    pub(crate) fn continued(self, len: u64, sequel: Vec<u8>) -> Self {
        match len <= self.len {
            true => Self {
                len,
                sequel,
                ..self
            },
            false => self,
        }
    }

    /// The length of the file, if it is open and so keeps its disk space even when deleted.
    pub(super) fn held_len(&self) -> Option<u64> {
        self.held.as_ref().map(|_| self.len)
    }

    pub(super) fn held(&self) -> Option<&File> {
        self.held.as_ref()
    }

    pub(super) fn close(&mut self) {
        self.held = None;
    }

    /// Opens it again if it was closed, and is still there.
    pub(super) fn reopen(&mut self, proof: Proof) -> Option<&File> {
        let open = |root: &PathBuf| outside::open_within(root, &self.path, &[]);
        let mut found = self.roots.iter().flat_map(open);
        self.held = (self.held.take()).or_else(|| found.find(|file| proof.may_hold_for(file)));
        self.held.as_ref()
    }

    /// Whether it is open, has kept its length, and belongs to the binary.
    fn is_proven(&self, proof: Proof) -> bool {
        self.held.as_ref().is_some_and(|file| {
            file.metadata().is_ok_and(|now| now.len() == self.len) && proof.holds_for(file)
        })
    }

    /// `place` is asked for only if there is something to put there.
    pub(super) fn keep_as(
        mut self,
        (place, leaf): (impl FnOnce() -> io::Result<Folder>, &str),
        proof: Proof,
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let Some(before) = self.reopen(proof).map(File::metadata).transpose()? else {
            return Ok(Kept::Gone);
        };
        let Some(file) = self.held().filter(|_| self.is_proven(proof)) else {
            return Ok(match proof.checksum {
                Some(_) => Kept::Needless,
                None => Kept::Overwritten,
            });
        };
        let folder = place()?;
        let linked_for_time = || allowance.is_late() && folder.link(file, leaf).is_ok();
        match copy(file, self.len, &folder, allowance, linked_for_time) {
            Ok(Some(_)) if Version::of(&file.metadata()?) != Version::of(&before) => {
                Ok(Kept::Overwritten)
            }
            Ok(Some(staged)) => {
                // A made-up id can depend on it.
                staged.file().set_modified(before.modified()?)?;
                staged.persist(leaf).map(|()| Kept::Safely)
            }
            Ok(None) => Ok(Kept::Linked("there was no time for a copy".into())),
            Err(cause) if folder.link(file, leaf).is_ok() => Ok(Kept::Linked(cause.to_string())),
            Err(cause) => Err(cause),
        }
    }

    /// For a file that grows: adds to `leaf` what it lacks, or copies all if it has been rewritten.
    pub(super) fn catch_up(
        self,
        (folder, leaf): (&Folder, &str),
        allowance: &dyn Allowance,
    ) -> io::Result<Kept> {
        let Some(file) = &self.held else {
            return Ok(Kept::Gone);
        };
        let add_from = |mut kept: &File, start: u64| {
            extend(kept, file, start..self.len, allowance)?;
            let had = start.saturating_sub(self.len) as usize;
            kept.write_all(self.sequel.get(had..).unwrap_or_default())
        };
        // The copy of a dump can have an earlier sequel, and so be ahead of it.
        let compared = if leaf == JITDUMP_LEAF {
            self.len
        } else {
            u64::MAX
        };
        let kept = folder.open_to_append(leaf);
        match kept.and_then(|kept| Ok((common_len(&kept, file, compared)?, kept))) {
            Ok((Some(len), kept)) => add_from(&kept, len)?,
            _ => {
                let staged = folder.stage()?;
                add_from(staged.file(), 0)?;
                staged.persist(leaf)?;
            }
        }
        Ok(Kept::Safely)
    }
}

/// The length of `kept`, if `file` has the same bytes just before that point, or before `compared` if that is less.
fn common_len(kept: &File, file: &File, compared: u64) -> io::Result<Option<u64>> {
    let len = kept.metadata()?.len();
    let end_of = |file: &File| {
        let mut end = vec![0; len.min(compared).min(4096) as usize];
        let offset = len.min(compared) - end.len() as u64;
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
fn copy<'a>(
    mut file: &File,
    len: u64,
    folder: &'a Folder,
    allowance: &dyn Allowance,
    gives_up: impl Fn() -> bool,
) -> io::Result<Option<Staged<'a>>> {
    let staged = folder.stage()?;
    if rustix::fs::ioctl_ficlone(staged.file(), file).is_ok() {
        return Ok(Some(staged));
    }
    outside::check_size(file, MOST_BYTES)?;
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
