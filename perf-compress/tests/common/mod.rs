//! Made-up records, and the framing of COMPRESSED ones.
#![allow(dead_code, reason = "each test file uses a part")]

use perf_compress::Decompressor;
use perf_data::record::{Kind, records};

/// Seeded bytes that do not compress.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let words = std::iter::repeat_with(|| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state.to_le_bytes()
    });
    words.flatten().take(len).collect()
}

pub(crate) fn record(kind: Kind, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [
        &kind.0.to_ne_bytes()[..],
        &[0; 2],
        &size.to_ne_bytes(),
        body,
    ]
    .concat()
}

/// What each COMPRESSED record inflates to.
pub(crate) fn inflate_each(compressed: &[u8]) -> Vec<Vec<u8>> {
    let framed: usize = records(compressed).map(|record| record.bytes().len()).sum();
    assert_eq!(framed, compressed.len(), "only whole records");
    let mut decompressor = Decompressor::new();
    let each = records(compressed).map(|record| {
        assert_eq!((record.kind(), record.misc()), (Kind::COMPRESSED, 0));
        inflate(&mut decompressor, record.body(), 10_000)
    });
    each.collect()
}

pub(crate) fn inflate(decompressor: &mut Decompressor, mut payload: &[u8], step: usize) -> Vec<u8> {
    let (mut piece, mut all) = (vec![0; step], Vec::new());
    while let len @ 1.. = decompressor.inflate(&mut payload, &mut piece).unwrap() {
        all.extend_from_slice(&piece[..len]);
    }
    assert!(payload.is_empty());
    all
}
