//! A recording that can be read more than once.

use crate::error::Error;
use perf_compress::Decompressor;
use perf_data::read::{self, Reader};
use std::fs::File;
use std::io::{self, Read};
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

    /// Copies a stream in either format into a temporary file. Messages call it `name`.
    pub fn from_stream(stream: impl Read, name: impl Into<PathBuf>) -> Result<Self, Error> {
        let copied = tempfile::tempfile().and_then(|mut copy| {
            // What is no recording is not worth filling a disk with. The reader says what it is.
            let (format, stream) = read::peek_format(stream)?;
            io::copy(&mut stream.take(format.map_or(16, |_| u64::MAX)), &mut copy)?;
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
        let reader = match &self.copy {
            Some(copy) => {
                let file = copy.try_clone().map_err(|error| read::Error::Open {
                    path: self.name.clone(),
                    error,
                })?;
                Reader::from_file(file, &self.name)
            }
            None => Reader::open(&self.name),
        };
        Ok(reader?.inflating(Decompressor::new, Decompressor::inflate))
    }

    /// Where it is, unless it was a stream.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.copy.is_none().then_some(&self.name)
    }
}
