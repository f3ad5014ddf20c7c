//! Finds out what kind of recording a path or a stream is.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file_header::{FILE_HEADER_LEN, read_file_header};
use super::frames::{End, Frames};
use super::input::Input;
use super::limit::Limit;
use super::regular_file::open_regular;
use super::{Cause, Damage, Error, Reader};
use crate::wire::value_at;
use crate::{Feature, Format};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const PIPE_HEADER_LEN: u64 = 16;

impl Reader<'static> {
    /// Opens a file in either format, a directory, or a FIFO (which waits for its writer).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = File::open(path).map_err(Error::opening(path))?;
        let metadata = file.metadata().map_err(Error::opening(path))?;
        let mut reader = if metadata.is_dir() {
            open_directory(path)?
        } else if !metadata.is_file() {
            Reader::from_stream(file, path)?
        } else {
            Self::from_file(file, path)?
        };
        reader.origin = Some(path.into());
        Ok(reader)
    }

    /// Reads a regular file in either format from its start. Errors call it `name`.
    pub fn from_file(mut file: File, name: impl AsRef<Path>) -> Result<Self, Error> {
        let name = name.as_ref();
        file.rewind().map_err(Error::opening(name))?;
        if read_format(&mut file, name)? != Format::Pipe {
            return open_file(file, name, Format::File);
        }
        Ok(Reader::of_pipe(Frames::new(
            name.into(),
            Input::file(file, PIPE_HEADER_LEN),
            PIPE_HEADER_LEN,
            End::OfFile,
        ))?)
    }
}

impl<'r> Reader<'r> {
    /// Reads a stream in pipe format, up to its first record. Errors call it `name`.
    pub fn from_stream(mut stream: impl Read + 'r, name: impl AsRef<Path>) -> Result<Self, Error> {
        let name = name.as_ref();
        if read_format(&mut stream, name)? != Format::Pipe {
            return Err(Error::NotPipeFormat(name.into()));
        }
        Ok(Self::of_pipe(Frames::new(
            name.into(),
            Input::Stream(Box::new(stream)),
            PIPE_HEADER_LEN,
            End::OfPipe,
        ))?)
    }
}

/// Tells a stream's format, if it is a recording, and gives all of it back.
pub fn peek_format(mut stream: impl Read) -> std::io::Result<(Option<Format>, impl Read)> {
    let mut start = Vec::new();
    (&mut stream)
        .take(PIPE_HEADER_LEN)
        .read_to_end(&mut start)?;
    let format = read_format(&start[..], Path::new("")).ok();
    Ok((format, std::io::Cursor::new(start).chain(stream)))
}

/// Reads the 16 bytes that both formats start with.
fn read_format(input: impl Read, path: &Path) -> Result<Format, Damage> {
    let mut start = Vec::new();
    input
        .take(PIPE_HEADER_LEN)
        .read_to_end(&mut start)
        .map_err(|error| Cause::from(error).at(path, 0))?;
    let (cause, offset) = match (value_at::<u64>(&start, 0), value_at(&start, 8)) {
        (Some(MAGIC), Some(PIPE_HEADER_LEN)) => return Ok(Format::Pipe),
        (Some(MAGIC), Some(FILE_HEADER_LEN)) => return Ok(Format::File),
        (Some(MAGIC), Some(_)) => (Cause::Invalid("the header's size"), 8),
        (Some(MAGIC), None) => (Cause::Truncated("the header"), 0),
        (Some(magic), _) if magic.swap_bytes() == MAGIC => (Cause::OtherByteOrder, 0),
        _ if start.is_empty() => (Cause::Truncated("the header: it is empty"), 0),
        _ => (Cause::NotARecording, 0),
    };
    Err(cause.at(path, offset))
}

fn open_file(file: File, path: &Path, format: Format) -> Result<Reader<'static>, Error> {
    let found = read_file_header(&file, path)?;
    if format == Format::File && found.heads_directory {
        return Err(Error::PartOfDirectory(path.into()));
    }
    let frames = Frames::new(
        path.into(),
        Input::file(file, found.data_offset),
        found.data_offset,
        found.end,
    );
    let mut reader = Reader::new(format, found.header, frames);
    reader.header_damage = found.damage;
    Ok(reader)
}

fn open_directory(directory: &Path) -> Result<Reader<'static>, Error> {
    let head = directory.join("data");
    let mut file = open_regular(&head).map_err(Error::opening(&head))?;
    if read_format(&mut file, &head)? != Format::File {
        return Err(Cause::Invalid("pipe format in a directory")
            .at(&head, 8)
            .into());
    }
    let mut reader = open_file(file, &head, Format::Directory)?;
    reader.parts = list_parts(directory)?;
    let version = reader.header().features.get(Feature::DIR_FORMAT);
    if !reader.parts.is_empty() && version.and_then(|body| value_at(body, 0)) != Some(1_u64) {
        let damage = Cause::Invalid("the directory format feature").at(&head, 72);
        reader.header_damage.get_or_insert(damage);
    }
    Ok(reader)
}

/// The regular files named `data.*`, which are the ones that perf reads, last first.
fn list_parts(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(directory).map_err(Error::opening(directory))? {
        let entry = entry.map_err(Error::opening(directory))?;
        if entry.file_name().as_bytes().starts_with(b"data.") && entry.path().is_file() {
            parts.push(entry.path());
            Limit::FILES
                .admit(parts.len() as u64)
                .map_err(|cause| cause.at(directory, 0))?;
        }
    }
    // By length first, so that `data.10` follows `data.9`.
    parts.sort_by(|a, b| (b.as_os_str().len(), b).cmp(&(a.as_os_str().len(), a)));
    Ok(parts)
}
