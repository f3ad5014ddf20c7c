//! The short way to write one file.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::{DataWriter, Error, FileWriter, Finished, Output, Stream, StreamEnd};
use crate::{Features, Header};

const BUFFER_LEN: usize = 128 << 10;
const AFTER_FAILURE: Error = Error::Misuse("an earlier write to this recording failed");

/// One file, written from start to end. It takes its name only at [`finish`](Self::finish),
/// when an older file of that name moves to `<name>.old`.
#[derive(Debug)]
pub struct Recording {
    /// Gone after a failed write. Declared first, so that it flushes before the writer cleans up.
    stream: Option<BufWriter<File>>,
    writer: FileWriter,
    path: PathBuf,
    end: u64,
}

impl Recording {
    /// Starts a recording at `path`, under the rules of [`Output`].
    pub fn create(path: impl Into<PathBuf>, header: &Header) -> Result<Self, Error> {
        let path = path.into();
        let mut writer = Output::new(&path).file()?;
        let Stream { mut file, offset } = writer.begin(header, &[], 1)?.remove(0);
        file.seek(SeekFrom::Start(offset))
            .map_err(Error::at(&path))?;
        let stream = Some(BufWriter::with_capacity(BUFFER_LEN, file));
        Ok(Self {
            stream,
            writer,
            path,
            end: offset,
        })
    }

    /// Adds whole records, such as an [`Encoder`](crate::Encoder) makes.
    pub fn append(&mut self, records: &[u8]) -> Result<(), Error> {
        let mut stream = self.stream.take().ok_or(AFTER_FAILURE)?;
        stream.write_all(records).map_err(Error::at(&self.path))?;
        self.stream = Some(stream);
        self.end += records.len() as u64;
        Ok(())
    }

    /// Completes the file. The features in `late` override the header's. Any loss is an error.
    pub fn finish(mut self, late: &Features) -> Result<Finished, Error> {
        let flushed = self.stream.take().ok_or(AFTER_FAILURE)?.flush();
        flushed.map_err(Error::at(&self.path))?;
        let mut finished = self.writer.finish(&[StreamEnd::whole(self.end)], late)?;
        match finished.failure.take() {
            Some(cause) => Err(Error::Io {
                path: self.path,
                cause,
            }),
            None => Ok(finished),
        }
    }
}
