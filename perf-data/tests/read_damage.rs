//! Damage is named, with its file and offset, after all that is whole.

mod read_fixtures;

use std::fs;

use perf_data::read::{Cause, Error, Reader};
use perf_data::record::Kind;
use read_fixtures::*;
use testkit::Scratch;
use zerocopy::IntoBytes;

#[test]
fn what_is_no_recording_is_refused_by_name() {
    let dir = Scratch::new();
    let swapped = [&b"2ELIFREP"[..], &104_u64.swap_bytes().to_ne_bytes()].concat();
    let short = [b"PERFILE2", 104_u64.as_bytes()].concat();
    for (bytes, expected) in [
        (&b""[..], "empty"),
        (b"#!/bin/sh\n", "not a perf recording"),
        (&swapped, "other byte order"),
        (&short, "end of the header"),
    ] {
        fs::write(dir.join("input"), bytes).unwrap();
        let message = Reader::open(dir.join("input")).unwrap_err().to_string();
        assert!(
            message.contains("input, offset 0: ") && message.contains(expected),
            "{message}"
        );
    }
    assert!(matches!(
        Reader::from_stream(&short[..], "-"),
        Err(Error::NotPipeFormat(_))
    ));
}

#[test]
fn a_data_size_of_zero() {
    let dir = Scratch::new();
    sizeless_file(&dir.join("killed"), &samples(1..11));
    assert_eq!(
        damage(&dir.join("killed")),
        (10, DATA_SIZE_FIELD, Cause::NoDataSize)
    );
    assert!(!report(&dir.join("killed")).finished);
}

#[test]
fn a_file_cut_short() {
    let dir = Scratch::new();
    let path = dir.join("cut");
    finished_file(&path, &samples(1..11));
    let end = data_end(&path);
    for (len, expected) in [
        (end, (10, end, Cause::Truncated("the feature table"))),
        (end - 1, (9, end - SAMPLE_LEN, Cause::Truncated("a record"))),
        (
            end - SAMPLE_LEN,
            (9, end - SAMPLE_LEN, Cause::Truncated("the data section")),
        ),
    ] {
        cut(&path, len);
        assert_eq!(damage(&path), expected);
    }
}

#[test]
fn a_wild_feature_table() {
    for (field, value) in [(0, 0), (0, u64::MAX), (8, 1 << 40)] {
        let dir = Scratch::new();
        let path = dir.join("wild");
        finished_file(&path, &samples(1..11));
        let table = data_end(&path);
        patch(&path, table + field, value);
        assert_eq!(
            damage(&path),
            (10, table, Cause::Invalid("an entry of the feature table"))
        );
    }
}

#[test]
fn torn_and_zero_tails_of_parts_and_pipes() {
    let next = samples(11..12);
    for (tail, cause) in [
        (next[..3].to_vec(), Cause::Truncated("a record")),
        (next[..20].to_vec(), Cause::Truncated("a record")),
        (vec![0; 4096], Cause::Zeros),
        ([&next[..24], &[0; 4096]].concat(), Cause::Zeros),
        (
            compressed(&next[..20]),
            Cause::Truncated("a record inside compressed ones"),
        ),
    ] {
        let dir = Scratch::new();
        let records = [&samples(1..11)[..], &tail].concat();
        let whole = if tail == compressed(&next[..20]) {
            records.len() as u64
        } else {
            10 * SAMPLE_LEN
        };
        directory(&dir.join("directory"), &[&records, &samples(20..25)], true);
        assert_eq!(damage(&dir.join("directory")), (15, whole, cause.clone()));
        assert_eq!(
            report(&dir.join("directory")).damage.unwrap().path,
            dir.join("directory/data.0")
        );

        pipe_file(&dir.join("pipe"), &records);
        let start = len(&dir.join("pipe")) - records.len() as u64;
        assert_eq!(damage(&dir.join("pipe")), (10, start + whole, cause));
    }
}

#[test]
fn garbage_among_good_records() {
    let dir = Scratch::new();
    let path = dir.join("bad");
    let rest = [record(Kind(4000), &[]), samples(6..10)].concat();
    finished_file(&path, &[&samples(1..5)[..], &rest].concat());
    let (found, at, cause) = damage(&path);
    assert_eq!((found, at), (4, data_end(&path) - rest.len() as u64));
    assert!(matches!(
        cause,
        Cause::NotARecord {
            kind: 4000,
            size: 8,
            ..
        }
    ));
}

#[test]
fn bad_records_among_good_ones() {
    for (bad, samples_found, cause) in [
        (sample(99, 5), 8, Cause::UnknownId),
        (
            record(Kind::SAMPLE, [0_u64, 0, 5, 10].as_bytes()),
            8,
            Cause::ShortSample,
        ),
        (
            compressed(&compressed(&samples(5..6))),
            4,
            Cause::Invalid("the type of a record inside a compressed one"),
        ),
    ] {
        let dir = Scratch::new();
        let path = dir.join("bad");
        let rest = [bad, samples(6..10)].concat();
        finished_file(&path, &[&samples(1..5)[..], &rest].concat());
        assert_eq!(
            damage(&path),
            (samples_found, data_end(&path) - rest.len() as u64, cause)
        );
    }
}

#[test]
fn sizes_past_the_limits_are_refused_on_sight() {
    let dir = Scratch::new();
    let path = dir.join("huge");
    for kind in [Kind::AUXTRACE, Kind::HEADER_TRACING_DATA] {
        pipe_file(&path, &record(kind, &[0xff; 40]));
        assert!(matches!(damage(&path).2, Cause::OverLimit { .. }));
    }
    finished_file(&path, &samples(1..3));
    cut(&path, 1 << 30);
    patch(&path, data_end(&path) + 8, 1 << 29);
    assert!(matches!(damage(&path).2, Cause::OverLimit { .. }));

    let first_id_len = word(&path, 24) + word(&path, 16) - 8;
    for (field, expected) in [
        (first_id_len, "more event ids than"),
        (32, "more events than"),
    ] {
        patch(&path, field, 1 << 29);
        let message = Reader::open(&path).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
