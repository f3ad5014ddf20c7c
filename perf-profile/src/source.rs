//! A recording that can be read more than once.

use crate::error::Error;
use perf_binaries::{Archive, Packer};
use perf_compress::Decompressor;
use perf_data::read::{self, Reader};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

/// A recording in any format, compressed or not.
#[derive(Clone, Debug)]
pub struct Source {
    name: PathBuf,
    /// It has no name, so the stacks in it go when we do.
    copy: Option<Arc<File>>,
    /// A directory's copy, from an archive.
    unpacked: Option<Arc<TempDir>>,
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
                unpacked: None,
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
            unpacked: None,
        })
    }

    /// The recordings in an archive, which messages call `name`. Read them with that among the [archives](crate::Options::archives).
    pub fn all_in(archive: &Archive, name: &Path) -> Result<Vec<Self>, Error> {
        let mut sources = Vec::new();
        for parts in archive.recordings() {
            let mut source = Self {
                name: name.into(),
                copy: None,
                unpacked: None,
            };
            for (part, file) in parts {
                source.take_part(part, file).map_err(|cause| Error::Spool {
                    directory: std::env::temp_dir(),
                    cause,
                })?;
            }
            sources.push(source);
        }
        Ok(sources)
    }

    fn take_part(&mut self, name: Option<String>, file: io::Result<File>) -> io::Result<()> {
        let Some(name) = name else {
            self.copy = Some(file?.into());
            return Ok(());
        };
        let folder = self
            .unpacked
            .take()
            .map_or_else(|| tempfile::tempdir().map(Arc::new), Ok)?;
        io::copy(
            &mut file?,
            &mut File::create_new(self.unpacked.insert(folder).path().join(name))?,
        )
        .map(drop)
    }

    /// Puts it into an archive, as the recording with this number.
    pub fn pack(&self, number: usize, packer: &Packer) -> io::Result<()> {
        match (&self.copy, self.place()) {
            (Some(copy), _) => packer.add_recording(number, None, copy),
            (None, folder) if folder.is_dir() => {
                for part in folder.read_dir()? {
                    let name = part?.file_name();
                    if let Some(name) = name
                        .to_str()
                        .filter(|name| *name == "data" || name.starts_with("data."))
                    {
                        packer.add_recording(number, Some(name), &File::open(folder.join(name))?);
                    }
                }
            }
            (None, path) => packer.add_recording(number, None, &File::open(path)?),
        }
        Ok(())
    }

    fn place(&self) -> &Path {
        self.unpacked
            .as_ref()
            .map_or(&self.name, |folder| folder.path())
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
            None => Reader::open(self.place()),
        };
        Ok(reader?.inflating(Decompressor::new, Decompressor::inflate))
    }

    /// Where it is, unless it was a stream.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.copy.is_none().then(|| self.place())
    }
}
