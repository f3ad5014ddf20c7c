//! A worker: does to one chunk whatever takes long. It knows nothing of order or of files.

use crate::chunk::Chunk;
use crate::error::Error;
use crate::panics;
use perf_compress::Compressor;
use perf_synth::ProcessMaps;
use rustc_hash::FxHashMap;

/// A job's place in the sequence.
pub(crate) type Ticket = u64;

/// By process.
pub(crate) type Maps = FxHashMap<u32, ProcessMaps>;

pub(crate) struct Job {
    pub(crate) ticket: Ticket,
    pub(crate) chunk: Chunk,
    /// Empty unless the sequencer was asked for them.
    #[cfg_attr(not(test), expect(dead_code, reason = "compression needs no mappings"))]
    pub(crate) maps: Maps,
}

pub(crate) struct Worker {
    compressor: Box<dyn Compressor>,
}

impl Worker {
    pub(crate) fn new(compressor: Box<dyn Compressor>) -> Self {
        Self { compressor }
    }

    pub(crate) fn work(&mut self, job: Job) -> Result<(Ticket, Chunk), Error> {
        let Job {
            ticket, mut chunk, ..
        } = job;
        chunk.compressed = Some(compress(&mut *self.compressor, &chunk.batch)?);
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
