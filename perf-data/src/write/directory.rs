//! The directory layout: a head file `data`, and bare records in `data.0`, `data.1` and so on.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::container::Container;
use super::medium::Medium;
use super::place::{HEAD_NAME, Place};
use super::salvage::{self, last_boundary};
use super::{DataWriter, Error, Finished, Format, NOT_BEGUN, Stream, StreamEnd, WRONG_ENDS};
use crate::{BuildIdEntry, Features, Header};

/// Writes recordings that are a directory each. See [`Output`](crate::Output).
///
/// One is readable whenever all of its streams end between records. Its head file ends in a
/// checkpoint until `finish`, which is how a killed recording can be told from a finished one.
#[derive(Debug)]
pub struct DirectoryWriter {
    place: Place,
    open: Option<Files>,
}

#[derive(Debug)]
struct Files {
    head: Container,
    streams: Vec<File>,
}

impl DirectoryWriter {
    pub(super) fn new(place: Place) -> Self {
        Self { place, open: None }
    }
}

impl DataWriter for DirectoryWriter {
    fn format(&self) -> Format {
        Format::Directory
    }

    fn begin(
        &mut self,
        header: &Header,
        prelude: &[u8],
        rings: usize,
    ) -> Result<Vec<Stream>, Error> {
        super::check_header(header)?;
        let medium = self.place.medium();
        let (files, theirs) = self.place.begin(|draft| {
            let (head, _) = draft.create_member(HEAD_NAME)?;
            let head = Container::create(head, medium, header, prelude, Format::Directory)?;
            let members =
                (0..rings).map(|ring| draft.create_member(&format!("{HEAD_NAME}.{ring}")));
            let (streams, theirs): (_, Vec<_>) = members.collect::<io::Result<_>>()?;
            Ok((Files { head, streams }, theirs))
        })?;
        self.open = Some(files);
        Ok(theirs
            .into_iter()
            .map(|file| Stream { file, offset: 0 })
            .collect())
    }

    fn publish(&mut self) -> Result<(), Error> {
        self.place.publish()
    }

    fn checkpoint_with_build_ids(
        &mut self,
        build_ids: &[BuildIdEntry],
        room: u64,
        _append: &mut dyn FnMut(&[u8]) -> io::Result<u64>,
    ) -> Result<(), Error> {
        let Files { head, streams } = self.open.as_mut().ok_or(NOT_BEGUN)?;
        let synced = streams.iter().try_for_each(|file| head.medium.sync(file));
        synced
            .and_then(|()| list_in_head(head, build_ids, room))
            .map_err(Error::at(self.place.path()))
    }

    fn finish(&mut self, ends: &[StreamEnd], late: &Features) -> Result<Finished, Error> {
        let Files { head, streams } = self.open.as_mut().ok_or(NOT_BEGUN)?;
        if ends.len() != streams.len() {
            return Err(WRONG_ENDS);
        }
        self.place.publish()?;
        let (mut bytes, mut failure) = (0, None);
        for (file, &end) in streams.iter().zip(ends) {
            let len = last_boundary_of(file, end);
            bytes += len;
            failure = failure.or(end_stream(file, head.medium, len).err());
        }
        failure = failure.or(salvage::finish(
            head,
            StreamEnd::whole(head.committed()),
            late,
        ));
        failure = failure.or(ends.iter().find_map(|end| end.failure()));
        bytes += head.committed();
        self.open = None;
        self.place.finish(bytes, failure)
    }

    fn is_lost(&self) -> bool {
        self.place.is_lost()
    }

    fn overhead(&self, late: &Features) -> u64 {
        self.open.as_ref().map_or(0, |Files { head, .. }| {
            head.committed() + head.trailer_len(late)
        })
    }
}

/// Gives the head a new checkpoint if its list lacks any of `build_ids`.
fn list_in_head(head: &mut Container, build_ids: &[BuildIdEntry], room: u64) -> io::Result<()> {
    let Some(room) = room.checked_sub(head.checkpoint_len()) else {
        return Ok(());
    };
    let mut end = head.committed();
    let mut append = |records: &[u8]| {
        head.file.write_all_at(records, end)?;
        end += records.len() as u64;
        Ok(end)
    };
    let Some(ids) = head.place_ids(build_ids, room, &mut append)? else {
        return Ok(());
    };
    let checkpoint = head.append_checkpoint(Some(ids), &mut append)?;
    head.commit_checkpoint(checkpoint)
}

fn last_boundary_of(file: &File, end: StreamEnd) -> u64 {
    if end.torn {
        last_boundary(file, end.boundary, end.written)
    } else {
        end.written
    }
}

fn end_stream(file: &File, medium: Medium, len: u64) -> io::Result<()> {
    medium.trim(file, len)?;
    medium.sync(file)
}
