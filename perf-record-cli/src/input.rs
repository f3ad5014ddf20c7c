//! Opening a recording to read it.

use perf_compress::Decompressor;
use perf_data::read::Reader;
use std::path::Path;

/// A recording in any format, compressed or not. `-` is standard input.
pub(crate) fn open_recording(path: &Path) -> Result<Reader<'static>, perf_data::read::Error> {
    let stdin = Path::new("/dev/stdin");
    let reader = match path == Path::new("-") {
        // Opened by name, a redirected file can be of any format, and is known as the file it is.
        true if stdin.is_file() => Reader::open(stdin),
        true => Reader::from_stream(std::io::stdin(), stdin),
        false => Reader::open(path),
    };
    Ok(reader?.inflating(Decompressor::new, Decompressor::inflate))
}
