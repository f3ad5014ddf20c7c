//! Compression, on as many threads as the backlog calls for.

use crate::Error;
use crate::backend::NewCompressor;
use crate::delivery::Chunk;
use crate::shared::Shared;
use perf_compress::{Compressor, Description};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Each thread is worth starting for this many batches' worth of bytes.
const BATCHES_PER_THREAD: usize = 2;

/// How many threads one lane's backlog may get.
const MOST_THREADS: usize = 8;

pub(super) struct Compressors {
    new_compressor: Box<NewCompressor>,
    /// The first is the output thread's own.
    compressors: Vec<Box<dyn Compressor>>,
    most_threads: usize,
    bytes_per_thread: usize,
}

impl Compressors {
    pub(super) fn new(
        mut new_compressor: Box<NewCompressor>,
        shared: &Shared,
    ) -> Result<Self, Error> {
        let cpus = match shared.threads_are_scarce {
            true => 1,
            false => thread::available_parallelism().map_or(1, usize::from),
        };
        Ok(Self {
            compressors: vec![new_compressor()?],
            new_compressor,
            most_threads: shared.lanes().max(MOST_THREADS).min(cpus),
            bytes_per_thread: shared.pool.batch_len() * BATCHES_PER_THREAD,
        })
    }

    pub(super) fn description(&self) -> Description {
        self.compressors[0].description()
    }

    pub(super) fn bound(&self, len: usize) -> usize {
        self.compressors[0].bound(len)
    }

    pub(super) fn compress(&mut self, records: &[u8]) -> Result<Vec<u8>, Error> {
        compress(&mut *self.compressors[0], records)
    }

    /// Compresses the first of `chunks`, and as many after it as keep all threads busy.
    pub(super) fn compress_ahead<'a>(
        &mut self,
        chunks: impl Iterator<Item = &'a mut Chunk>,
    ) -> Result<(), Error> {
        let (mut bytes, enough) = (0, self.most_threads * self.bytes_per_thread);
        let group = chunks
            .filter(|chunk| chunk.compressed.is_none())
            .take_while(|chunk| {
                let wanted = bytes < enough;
                bytes += chunk.batch.len();
                wanted
            });
        let group: Vec<_> = group.collect();
        let threads = (bytes / self.bytes_per_thread).clamp(1, self.most_threads);
        while self.compressors.len() < threads {
            self.compressors.push((self.new_compressor)()?);
        }

        let queue = Mutex::new(group.into_iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = |compressor: &mut dyn Compressor| {
            while let Some(chunk) = next() {
                chunk.compressed = Some(compress(compressor, &chunk.batch)?);
            }
            Ok(())
        };
        let (own, others) = self.compressors[..threads].split_at_mut(1);
        thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            let helpers = others.iter_mut().filter_map(|compressor| {
                thread::Builder::new()
                    .name("compress".into())
                    .spawn_scoped(scope, || work(&mut **compressor))
                    .ok()
            });
            let helpers: Vec<_> = helpers.collect();
            let result = work(&mut *own[0]);
            helpers
                .into_iter()
                .map(crate::pipeline::join_scoped)
                .fold(result, Result::and)
        })
    }
}

fn compress(compressor: &mut dyn Compressor, records: &[u8]) -> Result<Vec<u8>, Error> {
    let mut compressed = Vec::new();
    crate::panics::caught(|| Ok(compressor.compress(records, &mut compressed)?))?;
    Ok(compressed)
}
