//! Which name a recording has, from its start to its deletion.

use std::io;
use std::path::{Path, PathBuf};

use super::medium::Medium;
use super::{Error, Fate, Finished, Format, NOT_BEGUN};
use crate::Escaped;

mod archive;
mod draft;
mod entry;
mod folder;
mod occupant;
mod resolve;

pub use resolve::Resolved;

use archive::Archive;
use draft::{Draft, Whereabouts};
use entry::Entry;
use occupant::Occupant;

/// The head file of a directory. The streams' names add a dot and a number.
pub(super) const HEAD_NAME: &str = "data";

/// What the user chose through [`Output`](crate::Output).
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) path: PathBuf,
    pub(super) fsync: bool,
    pub(super) timestamped: bool,
    pub(super) keep_newest: Option<usize>,
}

/// An output path and the recording that is being written for it.
#[derive(Debug)]
pub(super) struct Place {
    target: Entry,
    format: Format,
    medium: Medium,
    archive: Option<Archive>,
    draft: Option<Draft>,
    has_finished_one: bool,
    /// For the first [`Finished`].
    warnings: Vec<String>,
}

impl Place {
    pub(super) fn new(settings: Settings, format: Format) -> Result<Self, Error> {
        let target = resolve::target(&settings.path, format)?;
        let occupant = Occupant::of(&target, format)?;
        let medium = match occupant {
            Occupant::Device => Medium::Device,
            _ if settings.fsync => Medium::Synced,
            _ => Medium::Cached,
        };
        let renames = settings.timestamped && medium != Medium::Device;
        if renames {
            target.check_room_for(archive::SUFFIX_LEN)?;
        }
        let needs_folder = renames || !matches!(occupant, Occupant::Device | Occupant::Reusable(_));
        if needs_folder && !target.folder_is_surely_writable() {
            // Only trying tells. The draft removes itself.
            Draft::temporary(&target, format).map_err(Error::at(target.path()))?;
        }
        occupant.check(&target)?;
        let archive = renames.then(|| Archive::new(settings.keep_newest));
        Ok(Self {
            target,
            format,
            medium,
            archive,
            draft: None,
            has_finished_one: false,
            warnings: Vec::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.target.path()
    }

    pub(super) fn medium(&self) -> Medium {
        self.medium
    }

    /// Makes an empty file or directory for `fill`, and undoes that if it fails.
    pub(super) fn begin<T>(
        &mut self,
        fill: impl FnOnce(&mut Draft) -> io::Result<T>,
    ) -> Result<T, Error> {
        if self.draft.is_some() {
            return Err(Error::Misuse("the last recording is not finished"));
        }
        let occupant = if self.has_rotated() {
            Occupant::Nothing
        } else {
            Occupant::of(&self.target, self.format)?
        };
        let draft = match occupant {
            Occupant::Device => Draft::device(&self.target),
            Occupant::Reusable(lock) => Draft::in_place(&self.target, self.format, lock),
            _ => Draft::temporary(&self.target, self.format),
        };
        let mut draft = draft.map_err(Error::at(self.path()))?;
        let filled = fill(&mut draft).map_err(Error::at(self.path()))?;
        self.draft = Some(draft);
        Ok(filled)
    }

    pub(super) fn publish(&mut self) -> Result<(), Error> {
        let has_rotated = self.has_rotated();
        let draft = self.draft.as_mut().ok_or(NOT_BEGUN)?;
        if draft.is_published() {
            return Ok(());
        }
        if has_rotated {
            // What took the name between two files is not ours to move, and no reason to stop:
            // this file then stays hidden until it gets its timestamp.
            let _ = draft.rename(&self.target);
        } else if draft.is_temporary() {
            Occupant::of(&self.target, self.format)?.make_way(&self.target)?;
            draft
                .rename(&self.target)
                .map_err(|cause| match cause.kind() {
                    io::ErrorKind::AlreadyExists => Error::InUse(self.target.path().to_owned()),
                    _ => Error::at(self.target.path())(cause),
                })?;
        }
        draft.publish();
        if !self.has_finished_one {
            self.warnings = draft.warnings();
        }
        sync_names(draft, self.medium).map_err(Error::at(self.target.path()))
    }

    pub(super) fn is_lost(&self) -> bool {
        let is_lost = |draft: &Draft| {
            matches!(draft.whereabouts(), Whereabouts::Deleted) || draft.lacks_members()
        };
        self.draft.as_ref().is_some_and(is_lost)
    }

    /// Gives the published recording its final name and lets go of it.
    pub(super) fn finish(
        &mut self,
        bytes: u64,
        mut failure: Option<io::Error>,
    ) -> Result<Finished, Error> {
        let mut draft = self.draft.take().ok_or(NOT_BEGUN)?;
        self.has_finished_one = true;
        let last_name = draft.entry().path().to_owned();
        if let Some(archive) = &mut self.archive
            && draft.has_its_name()
        {
            let named = archive.add(&mut draft, &self.target);
            // It may have been taken away just now.
            if draft.has_its_name() {
                failure = failure.or(named.and_then(|()| sync_names(&draft, self.medium)).err());
            }
        }
        let (path, fate, news) = match draft.whereabouts() {
            Whereabouts::Deleted => (last_name.clone(), Fate::Deleted, None),
            Whereabouts::Unknown => {
                let news = "was moved while it was being written, and its new name is not known";
                (last_name.clone(), Fate::Moved, Some(news.to_owned()))
            }
            Whereabouts::At(path) if draft.lacks_members() => (path, Fate::PartlyDeleted, None),
            Whereabouts::At(path) if path == draft.entry().path() => (path, Fate::InPlace, None),
            Whereabouts::At(path) => {
                let news = format!("was moved, and is now {}", Escaped::path(&path));
                // A folder that has moved would be reported for each file.
                (path, Fate::Moved, (!draft.has_its_name()).then_some(news))
            }
        };
        let loss = fate
            .loss()
            .map(|loss| io::Error::new(io::ErrorKind::NotFound, loss));
        let mut finished = Finished::new(path, bytes, loss.or(failure));
        finished.fate = fate;
        finished.warnings = std::mem::take(&mut self.warnings);
        let news = news.map(|news| format!("{} {news}", Escaped::path(&last_name)));
        finished.warnings.extend(news);
        Ok(finished)
    }

    fn has_rotated(&self) -> bool {
        self.archive.is_some() && self.has_finished_one
    }
}

fn sync_names(draft: &Draft, medium: Medium) -> io::Result<()> {
    if medium == Medium::Synced {
        draft.sync_names()
    } else {
        Ok(())
    }
}
