//! A worker: does to one chunk whatever takes long. It knows nothing of order or of files.

use crate::error::Error;
use crate::handover::chunk::{Chunk, Tally};
use crate::stages::unwinding::ChunkUnwinder;
pub(crate) use crate::stages::unwinding::Maps;
use crate::system::panics;
use perf_compress::Compressor;
use perf_offcpu::Extractor;

/// A job's place in the sequence.
pub(crate) type Ticket = u64;

pub(crate) struct Job {
    pub(crate) ticket: Ticket,
    pub(crate) chunk: Chunk,
    /// Empty unless the sequencer was asked for them.
    pub(crate) maps: Maps,
}

#[derive(Default)]
pub(crate) struct Worker {
    pub(crate) unwinder: Option<ChunkUnwinder>,
    pub(crate) extractor: Option<Extractor>,
    pub(crate) compressor: Option<Box<dyn Compressor>>,
}

impl Worker {
    #[cfg(test)]
    pub(crate) fn compressing(compressor: Box<dyn Compressor>) -> Self {
        Self {
            compressor: Some(compressor),
            ..Self::default()
        }
    }

    pub(crate) fn work(&mut self, job: Job) -> Result<(Ticket, Chunk), Error> {
        let Job {
            ticket,
            mut chunk,
            maps,
        } = job;
        if let Some(unwinder) = &mut self.unwinder {
            unwinder.unwind(&mut chunk, &maps);
        }
        if let Some(extractor) = &self.extractor {
            let mut kept = Vec::new();
            chunk.switches =
                extractor.switches(&chunk.batch, |it| kept.extend_from_slice(it.bytes()));
            chunk.tally = Tally::of(extractor.layouts(), &kept);
            chunk.batch.clear();
            chunk.batch.extend_from_slice(&kept);
        }
        if let Some(compressor) = self.compressor.as_mut().filter(|_| !chunk.batch.is_empty()) {
            chunk.compressed = Some(compress(&mut **compressor, &chunk.batch)?);
        }
        Ok((ticket, chunk))
    }
}

pub(crate) fn compress(compressor: &mut dyn Compressor, records: &[u8]) -> Result<Vec<u8>, Error> {
    let mut compressed = Vec::new();
    panics::caught(|| Ok(compressor.compress(records, &mut compressed)?))?;
    Ok(compressed)
}

#[cfg(test)]
mod tests;
