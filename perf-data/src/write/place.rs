//! Which name a recording has, from its start to its deletion.

use std::io;
use std::path::Path;

use super::container::Medium;
use super::{Error, Finished, Format, NOT_BEGUN, Output};

mod archive;
mod draft;
mod entry;
mod occupant;
mod resolve;

use archive::Archive;
use draft::Draft;
use entry::Entry;
use occupant::Occupant;

/// The head file of a directory. The streams' names add a dot and a number.
pub(super) const HEAD_NAME: &str = "data";

/// An output path and the recording that is being written for it.
#[derive(Debug)]
pub(super) struct Place {
    target: Entry,
    format: Format,
    medium: Medium,
    archive: Option<Archive>,
    draft: Option<Draft>,
}

impl Place {
    pub(super) fn new(output: Output, format: Format) -> Result<Self, Error> {
        let target = resolve::target(&output.path, format)?;
        let occupant = Occupant::of(&target, format)?;
        let medium = match occupant {
            Occupant::Device => Medium::Device,
            _ if output.fsync => Medium::Synced,
            _ => Medium::Cached,
        };
        let renames = output.timestamped && medium != Medium::Device;
        if renames {
            target.check_room_for(archive::SUFFIX_LEN)?;
        }
        if renames || !matches!(occupant, Occupant::Device | Occupant::Reusable(_)) {
            target
                .check_folder_is_writable()
                .map_err(Error::at(target.path()))?;
        }
        occupant.check(&target)?;
        let archive = renames.then(|| Archive::new(output.keep_newest));
        Ok(Self {
            target,
            format,
            medium,
            archive,
            draft: None,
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
        fill: impl FnOnce(&Draft) -> io::Result<T>,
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
        let draft = draft.map_err(Error::at(self.path()))?;
        let filled = fill(&draft).map_err(Error::at(self.path()))?;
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
        sync_names(draft, self.medium).map_err(Error::at(self.target.path()))
    }

    /// Gives the published recording its final name and lets go of it.
    pub(super) fn finish(
        &mut self,
        bytes: u64,
        mut failure: Option<io::Error>,
    ) -> Result<Finished, Error> {
        let mut draft = self.draft.take().ok_or(NOT_BEGUN)?;
        let path = match draft.moved_to() {
            Ok(Some(path)) => path,
            Ok(None) => {
                if let Some(archive) = &mut self.archive {
                    let named = archive.add(&mut draft, &self.target);
                    failure =
                        failure.or(named.and_then(|()| sync_names(&draft, self.medium)).err());
                }
                draft.entry().path().to_owned()
            }
            Err(cause) => {
                failure = failure.or(Some(cause));
                self.path().to_owned()
            }
        };
        Ok(Finished::new(path, bytes, failure))
    }

    fn has_rotated(&self) -> bool {
        self.archive.as_ref().is_some_and(Archive::has_begun)
    }
}

fn sync_names(draft: &Draft, medium: Medium) -> io::Result<()> {
    if medium == Medium::Synced {
        draft.sync_names()
    } else {
        Ok(())
    }
}
