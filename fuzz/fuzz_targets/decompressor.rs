//! Any bytes as a zstd stream, cut anywhere; and as data to compress and get back.
#![no_main]

use perf_compress::{Compressor, Decompressor, Zstd};
use perf_data::record::records;

/// A few bytes can inflate to any amount, which takes time but no memory.
const ENOUGH: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (whole, whole_ok) = inflate([bytes], 1 << 16);
    let (cut, cut_ok) = inflate(bytes.chunks(1 + bytes.len() % 61), 509);
    if whole_ok && cut_ok {
        assert_eq!(whole, cut);
    }

    let (mut zstd, mut compressed) = (Zstd::new(1).unwrap(), Vec::new());
    zstd.compress(bytes, &mut compressed).unwrap();
    assert!(compressed.len() <= zstd.bound(bytes.len()));
    let payloads = records(&compressed).map(|record| record.body());
    assert_eq!(inflate(payloads, 4096), (bytes.to_vec(), true));
});

/// What came out, and whether that is all.
fn inflate<'a>(payloads: impl IntoIterator<Item = &'a [u8]>, step: usize) -> (Vec<u8>, bool) {
    let (mut decompressor, mut buffer, mut out) = (Decompressor::new(), vec![0; step], Vec::new());
    for mut payload in payloads {
        loop {
            match decompressor.inflate(&mut payload, &mut buffer) {
                Ok(0) => break assert!(payload.is_empty()),
                Ok(len) if out.len() < ENOUGH => out.extend_from_slice(&buffer[..len]),
                _ => return (out, false),
            }
        }
    }
    (out, true)
}
