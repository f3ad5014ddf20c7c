//! One stream of records, written by the calling thread, and published only when it is complete.

use crate::{Backend, Compression, Error};
use perf_aio::{AsyncWriter, Batch, Destination, Pool};
use perf_compress::Compressor;
use perf_data::{DataWriter, Fate, Features, Finished, Format, Header, StreamEnd};
use std::fs;

const BATCH_LEN: usize = 512 << 10;
/// Above what any writer keeps in flight. Only those in use take memory.
const MOST_BATCHES: usize = 512;

pub(super) struct Sink {
    // Dropped first, so that nothing writes to a draft that has been taken back.
    batches: Batches,
    data: Box<dyn DataWriter>,
    compressor: Option<Box<dyn Compressor>>,
    uncompressed: Vec<u8>,
    compressed: Vec<u8>,
    totals: Compression,
}

struct Batches {
    writer: Box<dyn AsyncWriter>,
    pool: Pool,
    open: Option<Batch>,
    end: u64,
}

impl Sink {
    pub(super) fn begin(backend: Backend, mut header: Header) -> Result<Self, Error> {
        let Backend {
            mut data,
            mut open_writer,
            new_compressor,
        } = backend;
        let compressor = new_compressor.map(|mut new| new()).transpose()?;
        if let Some(compressor) = &compressor {
            describe(&mut header.features, &**compressor, 0);
        }
        let prelude = match data.format() {
            Format::Pipe => super::pipe::prelude(&mut header.features),
            _ => Vec::new(),
        };
        let stream = data.begin(&header, &prelude, 1)?.pop();
        let stream = stream.ok_or(perf_data::Error::Misuse("a recording needs a stream"))?;
        let destination = Destination::new(stream.file, stream.offset)
            .exact_length(data.format() != Format::File)
            .spill_to_cache(true);
        Ok(Self {
            batches: Batches {
                writer: open_writer(destination).map_err(Error::Write)?,
                pool: Pool::new(BATCH_LEN, MOST_BATCHES * BATCH_LEN),
                open: None,
                end: stream.offset,
            },
            data,
            compressor,
            uncompressed: Vec::new(),
            compressed: Vec::new(),
            totals: Compression::default(),
        })
    }

    pub(super) fn push_compressible(&mut self, records: &[u8]) -> Result<(), Error> {
        if self.compressor.is_none() {
            return self.batches.append(records);
        }
        self.uncompressed.extend_from_slice(records);
        if self.uncompressed.len() >= BATCH_LEN {
            self.compress()?;
        }
        Ok(())
    }

    pub(super) fn push_plain(&mut self, records: &[u8]) -> Result<(), Error> {
        if !records.is_empty() {
            self.compress()?;
        }
        self.batches.append(records)
    }

    pub(super) fn finish(
        mut self,
        mut late: Features,
    ) -> Result<(Finished, Option<Compression>), Error> {
        self.compress()?;
        self.batches.submit()?;
        self.batches.writer.finish().map_err(Error::Write)?;
        if let Some(compressor) = &self.compressor {
            describe(&mut late, &**compressor, self.totals.ratio().round() as u32);
        }
        let mut finished = self
            .data
            .finish(&[StreamEnd::whole(self.batches.end)], &late)?;
        if let Some(failure) = finished.failure.take() {
            remove(&finished, self.data.format());
            return Err(Error::Write(failure));
        }
        Ok((finished, self.compressor.map(|_| self.totals)))
    }

    fn compress(&mut self) -> Result<(), Error> {
        let Some(compressor) = &mut self.compressor else {
            return Ok(());
        };
        self.compressed.clear();
        compressor.compress(&self.uncompressed, &mut self.compressed)?;
        self.totals
            .add(self.uncompressed.len(), self.compressed.len());
        self.uncompressed.clear();
        self.batches.append(&self.compressed)
    }
}

impl Batches {
    fn append(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let batch = match &mut self.open {
                Some(batch) => batch,
                None => {
                    let mut batch = self.pool.take().map_err(Error::Write)?;
                    batch.align_for(self.end);
                    self.open.insert(batch)
                }
            };
            let (fitting, rest) = bytes.split_at(bytes.len().min(batch.room()));
            batch.extend_from_slice(fitting);
            (self.end, bytes) = (self.end + fitting.len() as u64, rest);
            if batch.room() == 0 {
                self.submit()?;
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<(), Error> {
        let submitted = self.open.take().map(|batch| self.writer.submit(batch));
        submitted.unwrap_or(Ok(())).map_err(Error::Write)
    }
}

fn describe(features: &mut Features, compressor: &dyn Compressor, ratio: u32) {
    let description = compressor.description();
    features.compression(description.level, ratio, description.max_inflated_len);
}

/// A recorder keeps what fitted. Here the input still has it all, and a part would only mislead.
fn remove(finished: &Finished, format: Format) {
    let path = &finished.path;
    let _ = match format {
        _ if finished.fate != Fate::InPlace => Ok(()),
        Format::File if path.is_file() => fs::remove_file(path),
        Format::Directory => ["data.0", "data"]
            .iter()
            .try_for_each(|member| fs::remove_file(path.join(member)))
            .and_then(|()| fs::remove_dir(path)),
        _ => Ok(()),
    };
}
