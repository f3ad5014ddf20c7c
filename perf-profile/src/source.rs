//! A recording that can be read more than once.

use crate::error::Error;
use perf_compress::Decompressor;
use perf_data::read::{self, Reader};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A recording in any format, compressed or not.
#[derive(Clone, Debug)]
pub struct Source {
    name: PathBuf,
    /// It has no name, so the stacks in it go when we do.
    copy: Option<Arc<File>>,
}

impl Source {
    /// A file or a directory, or a FIFO, which is read [to its end](Self::from_stream) at once.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let failed = |error| read::Error::Open {
            path: path.clone(),
            error,
        };
        let found = path.metadata().map_err(failed)?;
        if found.is_file() || found.is_dir() {
            return Ok(Self {
                name: path,
                copy: None,
            });
        }
        Self::from_stream(File::open(&path).map_err(failed)?, &path)
    }

    /// Copies a stream in pipe format into a temporary file. Messages call it `name`.
    pub fn from_stream(mut stream: impl Read, name: impl Into<PathBuf>) -> Result<Self, Error> {
        let copied = tempfile::tempfile().and_then(|mut copy| {
            // What is no such stream is not worth filling a disk with. The reader says what it is.
            let mut start = Vec::new();
            (&mut stream).take(16).read_to_end(&mut start)?;
            let is_pipe = start
                == [u64::from_le_bytes(*b"PERFILE2"), 16]
                    .map(u64::to_ne_bytes)
                    .concat();
            io::copy(
                &mut start.chain(stream.take(if is_pipe { u64::MAX } else { 0 })),
                &mut copy,
            )?;
            Ok(copy)
        });
        let copy = copied.map_err(|cause| Error::Spool {
            directory: std::env::temp_dir(),
            cause,
        })?;
        Ok(Self {
            name: name.into(),
            copy: Some(copy.into()),
        })
    }

    /// Its path, or the name of the stream.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Reads it from the start.
    pub fn reader(&self) -> Result<Reader<'static>, read::Error> {
        let reader = match self.copy.clone() {
            Some(file) => Reader::from_stream(Rereader { file, position: 0 }, &self.name),
            None => Reader::open(&self.name),
        };
        Ok(reader?.inflating(Decompressor::new, Decompressor::inflate))
    }

    /// Where it is, unless it was a stream.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.copy.is_none().then_some(&self.name)
    }
}

/// Reads a file that others read too.
struct Rereader {
    file: Arc<File>,
    position: u64,
}

impl Read for Rereader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}
