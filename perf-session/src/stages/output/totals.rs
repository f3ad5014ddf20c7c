//! The sums over the segments that are finished.

use super::segment::Contents;
use crate::error::Error;
use crate::handover::requests::Requests;
use crate::summary::{Compression, Ending, Summary};
use perf_data::{Escaped, Finished};
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct Totals {
    summary: Summary,
    compression: Compression,
}

impl Totals {
    pub(super) fn bytes(&self) -> u64 {
        self.summary.bytes
    }

    /// Counts a segment, and returns its path unless someone has deleted it. That is an error only
    /// if nothing at all is saved.
    pub(super) fn add(
        &mut self,
        contents: &Contents,
        finished: Result<Finished, Error>,
        is_last: bool,
        requests: &mut Requests,
    ) -> Result<Option<PathBuf>, Error> {
        let mut finished = finished.inspect_err(|_| self.count(contents))?;
        finished
            .warnings
            .drain(..)
            .for_each(|text| requests.warn(text));
        self.summary.deleted.includes_last = finished.fate.is_lost();
        if let Some(cause) = finished.failure.take_if(|_| finished.fate.is_lost()) {
            let samples = contents.tally.samples;
            self.summary.deleted.samples += samples;
            if is_last && self.summary.files == 0 {
                return Err(Error::Write(cause));
            }
            let path = Escaped::path(&finished.path);
            requests.warn(format!(
                "{path} was {cause}; its {samples} samples are not counted"
            ));
            return Ok(None);
        }
        self.count(contents);
        self.summary.files += 1;
        self.summary.bytes += finished.bytes;
        self.summary.path.clone_from(&finished.path);
        finished
            .failure
            .map_or(Ok(Some(finished.path)), |cause| Err(Error::Write(cause)))
    }

    fn count(
        &mut self,
        Contents {
            tally, compression, ..
        }: &Contents,
    ) {
        self.summary.samples += tally.samples;
        self.summary.stacks.copies += tally.stacks;
        self.summary.stacks.cut_short += tally.stacks_cut_short;
        self.compression.original += compression.original;
        self.compression.compressed += compression.compressed;
    }

    pub(super) fn into_summary(
        self,
        ending: Result<Ending, Error>,
        is_compressed: bool,
    ) -> Summary {
        Summary {
            ending: *ending.as_ref().unwrap_or(&Ending::Failed),
            failure: ending.err(),
            compression: is_compressed.then_some(self.compression),
            ..self.summary
        }
    }
}
