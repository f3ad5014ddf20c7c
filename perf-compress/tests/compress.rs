//! The rules that perf's reader sets for COMPRESSED records.

mod common;

use common::{inflate_each, noise, record};
use perf_compress::{Compressor, Zstd};
use perf_data::record::{Kind, records};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zstd::zstd_safe::find_frame_compressed_size;

/// Compresses, checks every rule, and gives the pieces that the records hold.
fn compress_and_check(zstd: &mut Zstd, batch: &[u8]) -> Vec<Vec<u8>> {
    let mut out = Vec::with_capacity(3 + zstd.bound(batch.len()));
    let capacity = out.capacity();
    out.extend(b"old");
    zstd.compress(batch, &mut out).unwrap();
    assert_eq!(out.capacity(), capacity, "the bound holds");
    let out = out.strip_prefix(b"old").unwrap();

    let frame: Vec<u8> = records(out)
        .flat_map(|record| record.body())
        .copied()
        .collect();
    assert_eq!(
        find_frame_compressed_size(&frame),
        Ok(frame.len()),
        "one whole frame"
    );
    let pieces = inflate_each(out);
    let max = zstd.description().max_inflated_len as usize;
    assert!(pieces.iter().all(|piece| (1..=max).contains(&piece.len())));
    assert!(pieces.concat() == batch);
    pieces
}

fn noisy_record(len: usize) -> Vec<u8> {
    record(Kind::SAMPLE, &noise(len as u64, len - 8))
}

#[test]
fn levels_outside_the_range_are_refused_with_it() {
    for level in [0, 23, i32::MIN, i32::MAX] {
        let message = Zstd::new(level).unwrap_err().to_string();
        assert!(
            message.contains("1 (fast) to 22") && message.contains("-131072"),
            "{message}"
        );
    }
}

#[test]
fn every_level_fits_the_largest_incompressible_record() {
    for level in (1..=22).chain([-1, -7, -131_072]) {
        let mut zstd = Zstd::new(level).unwrap();
        assert_eq!(zstd.description().level, level);
        assert_eq!(zstd.description().max_inflated_len % 4096, 0);
        assert_eq!(
            compress_and_check(&mut zstd, &noisy_record(65_528)).len(),
            2
        );
    }
}

#[test]
fn empty_input_appends_nothing() {
    let mut out = vec![1];
    Zstd::new(1).unwrap().compress(&[], &mut out).unwrap();
    assert_eq!(out, [1]);
}

#[test]
fn outputs_around_the_record_limit() {
    let mut zstd = Zstd::new(1).unwrap();
    for len in (64_984..=65_528).step_by(8).chain([64_999, 65_001, 65_535]) {
        let alone = compress_and_check(&mut zstd, &noisy_record(len));
        assert_eq!(alone.len(), if len <= 65_000 { 1 } else { 2 });
        compress_and_check(
            &mut zstd,
            &[noisy_record(8), noisy_record(len), noisy_record(8)].concat(),
        );
    }
}

#[test]
fn bytes_that_are_no_records_survive() {
    let mut zstd = Zstd::new(1).unwrap();
    for bytes in [
        vec![7],
        vec![0; 200_000],
        noise(1, 65_003),
        noise(2, 300_001),
    ] {
        compress_and_check(&mut zstd, &bytes);
    }
}

#[test]
fn history_spans_the_records_of_a_batch() {
    let batch = noisy_record(14_000).repeat(70);
    let mut out = Vec::new();
    Zstd::new(1).unwrap().compress(&batch, &mut out).unwrap();
    assert!(records(&out).count() > 15);
    assert!(out.len() < 20_000, "{} bytes", out.len());
}

#[test]
fn the_window_is_no_larger_than_the_batch_at_level_22() {
    let mut out = Vec::new();
    Zstd::new(22)
        .unwrap()
        .compress(&noisy_record(4000).repeat(30), &mut out)
        .unwrap();
    let frame: Vec<u8> = records(&out)
        .flat_map(|record| record.body())
        .copied()
        .collect();
    let mut decoder = zstd::Decoder::new(&frame[..]).unwrap();
    decoder.window_log_max(17).unwrap();
    assert_eq!(
        std::io::copy(&mut decoder, &mut std::io::sink()).unwrap(),
        120_000
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(81), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn round_trips_and_splits_only_overlong_records(
        level in prop::sample::select(vec![-5, 1, 3, 7]),
        shapes in prop::collection::vec((prop_oneof![1..40_usize, 1..8192_usize, 8120..8192_usize], any::<bool>()), 1..24),
    ) {
        let make = |&(words, noisy): &(usize, bool)| match noisy {
            true => noisy_record(8 * words),
            false => record(Kind::SAMPLE, &vec![words as u8; 8 * words - 8]),
        };
        let batch = shapes.iter().map(make).collect::<Vec<_>>().concat();
        let mut cut = 0;
        for piece in compress_and_check(&mut Zstd::new(level).unwrap(), &batch) {
            cut += piece.len();
            let mut start = 0;
            for len in shapes.iter().map(|(words, _)| 8 * words) {
                prop_assert!(cut <= start || cut >= start + len || len > 65_000);
                start += len;
            }
        }
    }
}
