//! Opening a recording to read it.

use perf_compress::Decompressor;
use perf_data::read::{Inputs, Reader};
use perf_profile::Source;
use std::io::{self, IsTerminal};
use std::path::Path;

/// A recording in any format, compressed or not. `-` is standard input.
pub(crate) fn open_recording(path: &Path) -> Result<Reader<'static>, perf_data::read::Error> {
    let stdin = Path::new("/dev/stdin");
    let reader = match path == Path::new("-") {
        // Opened by name, a redirected file can be of any format, and is known as the file it is.
        true if stdin.is_file() => Reader::open(stdin),
        true => Reader::from_stream(io::stdin(), stdin),
        false => Reader::open(path),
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
            Err(perf_data::read::Error::Open {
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
