//! The single-file layout.

use std::io;

use super::container::Container;
use super::place::Place;
use super::{
    DataWriter, Error, Finished, Format, NOT_BEGUN, Stream, StreamEnd, WRONG_ENDS, salvage,
};
use crate::{BuildIdEntry, Features, Header};

/// Writes recordings that are one file each, readable at every instant. See [`Output`](crate::Output).
#[derive(Debug)]
pub struct FileWriter {
    place: Place,
    open: Option<Container>,
}

impl FileWriter {
    pub(super) fn new(place: Place) -> Self {
        Self { place, open: None }
    }
}

impl DataWriter for FileWriter {
    fn format(&self) -> Format {
        Format::File
    }

    fn begin(
        &mut self,
        header: &Header,
        prelude: &[u8],
        _rings: usize,
    ) -> Result<Vec<Stream>, Error> {
        super::check_header(header)?;
        let medium = self.place.medium();
        let (container, file) = self.place.begin(|draft| {
            let (ours, theirs) = draft.open_file()?;
            Ok((
                Container::create(ours, medium, header, prelude, Format::File)?,
                theirs,
            ))
        })?;
        let offset = self.open.insert(container).committed();
        Ok(vec![Stream { file, offset }])
    }

    fn publish(&mut self) -> Result<(), Error> {
        self.place.publish()
    }

    fn checkpoint_with_build_ids(
        &mut self,
        build_ids: &[BuildIdEntry],
        room: u64,
        append: &mut dyn FnMut(&[u8]) -> io::Result<u64>,
    ) -> Result<(), Error> {
        let container = self.open.as_mut().ok_or(NOT_BEGUN)?;
        let checkpoint = container
            .place_ids(build_ids, room, append)
            .and_then(|ids| container.append_checkpoint(ids, append))
            .map_err(Error::at(self.place.path()))?;
        if checkpoint.start < container.committed() {
            return Err(WRONG_ENDS);
        }
        container
            .commit_checkpoint(checkpoint)
            .map_err(Error::at(self.place.path()))
    }

    fn finish(&mut self, ends: &[StreamEnd], late: &Features) -> Result<Finished, Error> {
        let container = self.open.as_mut().ok_or(NOT_BEGUN)?;
        let end = match *ends {
            [end] if end.torn || end.written >= container.committed() => end,
            _ => return Err(WRONG_ENDS),
        };
        self.place.publish()?;
        let failure = salvage::finish(container, end, late);
        let bytes = container.committed();
        self.open = None;
        self.place.finish(bytes, failure)
    }

    fn is_lost(&self) -> bool {
        self.place.is_lost()
    }

    fn overhead(&self, late: &Features) -> u64 {
        self.open
            .as_ref()
            .map_or(0, |container| container.trailer_len(late))
    }
}
