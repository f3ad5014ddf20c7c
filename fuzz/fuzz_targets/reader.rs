//! Files, directories and pipe streams, through check and repair.
#![no_main]

use perf_compress::Decompressor;
use perf_data::Features;
use perf_data::read::{Error, Reader, check, repair};
use std::fs;
use std::path::Path;

/// An input with this in it is a directory: `data` comes before it, and `data.0` after.
const NEXT_FILE: &[u8] = b"NEXTFILE";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let scratch = tempfile::tempdir().unwrap();
    let (input, output) = (scratch.path().join("in"), scratch.path().join("out"));
    match bytes
        .windows(NEXT_FILE.len())
        .position(|at| at == NEXT_FILE)
    {
        None => fs::write(&input, bytes).unwrap(),
        Some(at) => {
            fs::create_dir(&input).unwrap();
            fs::write(input.join("data"), &bytes[..at]).unwrap();
            fs::write(input.join("data.0"), &bytes[at + NEXT_FILE.len()..]).unwrap();
        }
    }
    if let Ok(stream) = Reader::from_stream(bytes, "stream") {
        check(stream.inflating(Decompressor::new, Decompressor::inflate));
    }
    let Ok(before) = open(&input).map(check) else {
        return;
    };
    let Ok(repaired) = repair(open(&input).unwrap(), &output, |_| Features::default()) else {
        return;
    };
    let after = check(open(&output).unwrap());
    assert_eq!((after.damage, after.finished), (None, true));
    assert_eq!(after.samples, repaired.samples);
    assert!(after.samples >= before.samples || !repaired.unrecovered.is_empty());
});

fn open(path: &Path) -> Result<Reader<'static>, Error> {
    Ok(Reader::open(path)?.inflating(Decompressor::new, Decompressor::inflate))
}
