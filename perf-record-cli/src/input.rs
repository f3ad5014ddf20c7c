//! Opening a recording to read it.

use perf_compress::Decompressor;
use perf_data::Format;
use perf_data::read::{Error, Inputs, Reader, peek_format};
use perf_profile::Source;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

/// A recording in any format, compressed or not. `-` is standard input.
pub(crate) fn open_recording(path: &Path) -> Result<Reader<'static>, Error> {
    let stdin = Path::new("/dev/stdin");
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { stdin } else { path };
    let failed = |error| Error::Open {
        path: name.into(),
        error,
    };
    // Opened by name, a redirected file is known as the file it is.
    let reader = if name.is_file() || name.is_dir() {
        Reader::open(name)
    } else {
        let stream: Box<dyn Read> = match is_stdin {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(name).map_err(failed)?),
        };
        match peek_format(stream).map_err(failed)? {
            // Its header is completed by what comes last.
            (Some(Format::File), stream) => {
                let copy = Source::from_stream(stream, name);
                return copy
                    .map_err(|error| failed(io::Error::other(error)))?
                    .reader();
            }
            (_, stream) => Reader::from_stream(stream, name),
        }
    };
    Ok(reader?.inflating(Decompressor::new, Decompressor::inflate))
}

/// The same for reading it more than once, for which a stream is copied first.
pub(crate) fn open_source(path: &Path) -> Result<Source, perf_profile::Error> {
    let stdin = Path::new("/dev/stdin");
    match path == Path::new("-") {
        true if stdin.is_file() => Source::open(stdin),
        true if io::stdin().is_terminal() => {
            let error =
                io::Error::other("it is a terminal; pipe a recording into it, or name a file");
            Err(Error::Open {
                path: stdin.into(),
                error,
            }
            .into())
        }
        true => Source::from_stream(io::stdin(), stdin),
        false => Source::open(path),
    }
}

/// The guard for these recordings and other files. `-` is standard input.
pub(crate) fn guard<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Inputs {
    let mut inputs = Inputs::default();
    for path in paths {
        inputs.add(match path == Path::new("-") {
            true => Path::new("/dev/stdin"),
            false => path,
        });
    }
    inputs
}
