//! Rings give back what was written, whatever the record sizes and drain points.

use perf_mmap::{RingReader, simulate};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SIZE: usize = 512;

/// A record whose every word after the header is its number.
fn record(number: u32, words: usize) -> Vec<u8> {
    let mut bytes = [
        &number.to_ne_bytes()[..],
        &[0, 0],
        &(words as u16 * 8).to_ne_bytes(),
    ]
    .concat();
    (1..words).for_each(|_| bytes.extend(u64::from(number).to_ne_bytes()));
    bytes
}

fn split(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    while let Some(record) = bytes
        .get(6..8)
        .and_then(|len| bytes.get(..u16::from_ne_bytes([len[0], len[1]]).into()))
    {
        records.push(record.to_vec());
        bytes = &bytes[record.len()..];
    }
    records
}

/// Reads up to `most` records of a new pass.
fn drain(reader: &mut dyn RingReader, most: usize) -> Vec<Vec<u8>> {
    let mut left = reader.begin_pass().unwrap();
    let mut records = Vec::new();
    while left > 0 && records.len() < most {
        let mut whole = split(reader.pending().unwrap());
        assert!(!whole.is_empty(), "pending bytes begin with a whole record");
        whole.truncate(most - records.len());
        let len = whole.iter().map(Vec::len).sum();
        reader.release(len).unwrap();
        left -= len;
        records.append(&mut whole);
    }
    assert_eq!(reader.pending().unwrap().is_empty(), left == 0);
    records
}

#[derive(Clone, Debug)]
enum Step {
    Write { words: usize },
    Drain { most: usize },
}

fn steps(
    words: impl Strategy<Value = usize> + 'static,
    writes_per_drain: u32,
) -> impl Strategy<Value = Vec<Step>> {
    let write = words.prop_map(|words| Step::Write { words });
    let drain = (1..80usize).prop_map(|most| Step::Drain { most });
    vec(prop_oneof![writes_per_drain => write, 1 => drain], 0..400)
}

/// Counters that are about to pass `u64::MAX` in either direction, or any others.
fn position() -> impl Strategy<Value = u64> {
    prop_oneof![u64::MAX - 2048.., 0..2048u64, any::<u64>()]
}

/// A snapshot is the newest records, intact, and no more than two records short of a full ring.
fn check_snapshot(snapshot: &[Vec<u8>], fresh: &[Vec<u8>], largest: usize) {
    assert!(snapshot.iter().eq(fresh.iter().rev().take(snapshot.len())));
    let len: usize = snapshot.iter().map(Vec::len).sum();
    assert!(
        snapshot.len() == fresh.len() || len + 2 * largest > SIZE,
        "kept only {len} bytes"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_lookahead_gives_each_wanted_record_once(steps in steps(prop_oneof![1..8usize, 1..=SIZE / 8], 5), position in position()) {
        let (mut kernel, mut reader) = simulate::forward(SIZE, position);
        let ahead = reader.lookahead().unwrap();
        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        for (number, step) in (0..).zip(steps) {
            match step {
                Step::Write { words } => {
                    if kernel.write(&record(number, words)) && number % 2 == 0 {
                        wanted.extend(record(number, words));
                    }
                }
                Step::Drain { most } => {
                    prop_assert!(ahead.catch_up(|kind| kind % 2 == 0, &mut |it| found.extend_from_slice(it)), "it is behind");
                    prop_assert_eq!(&found, &wanted);
                    drain(&mut *reader, most);
                }
            }
        }
        drain(&mut *reader, usize::MAX);
        kernel.write(&record(0, 1));
        drain(&mut *reader, 1);
        prop_assert!(!ahead.catch_up(|_| true, &mut |_| ()), "it does not admit what it missed");
    }

    #[test]
    fn forward_gives_each_record_once(steps in steps(prop_oneof![1..8usize, 1..=SIZE / 8], 5), position in position()) {
        let (mut kernel, mut reader) = simulate::forward(SIZE, position);
        let (mut written, mut read) = (Vec::new(), Vec::new());
        for (number, step) in (0..).zip(steps) {
            match step {
                Step::Write { words } => {
                    let record = record(number, words);
                    let unread: usize = written[read.len()..].iter().map(Vec::len).sum();
                    prop_assert_eq!(kernel.write(&record), unread + record.len() <= SIZE);
                    if unread + record.len() <= SIZE {
                        written.push(record);
                    }
                }
                Step::Drain { most } => read.extend(drain(&mut *reader, most)),
            }
        }
        read.extend(drain(&mut *reader, usize::MAX));
        prop_assert_eq!(read, written);
    }

    #[test]
    fn forward_ring_may_be_exactly_full(position in position()) {
        let (mut kernel, mut reader) = simulate::forward(SIZE, position);
        let written: Vec<_> = (0..8).map(|number| record(number, SIZE / 64)).collect();
        prop_assert!(written.iter().all(|record| kernel.write(record)));
        prop_assert_eq!(kernel.unread(), SIZE);
        prop_assert_eq!(drain(&mut *reader, usize::MAX), written);
    }

    #[test]
    fn snapshots_hold_only_what_is_new(steps in prop_oneof![steps(1..=12usize, 4), steps(1..=12usize, 90)], position in position()) {
        let (mut kernel, mut reader) = simulate::overwrite(SIZE, position);
        let mut fresh = Vec::new();
        for (number, step) in (0..).zip(steps) {
            if let Step::Write { words } = step {
                fresh.push(record(number, words));
                prop_assert!(kernel.write(&record(number, words)), "the ring was left paused");
                continue;
            }
            let mut peeked = Vec::new();
            reader.peek(&mut peeked);
            let snapshot = drain(&mut *reader, usize::MAX);
            prop_assert_eq!(&split(&peeked), &snapshot);
            check_snapshot(&snapshot, &std::mem::take(&mut fresh), 12 * 8);
        }
    }

    #[test]
    fn a_writer_caught_mid_record_tears_nothing(sizes in vec(1..=12usize, 1..60), position in position()) {
        let (mut kernel, mut reader) = simulate::overwrite(SIZE, position);
        let fresh: Vec<_> = (0..).zip(&sizes).map(|(number, &words)| record(number, words)).collect();
        prop_assert!(fresh.iter().all(|record| kernel.write(record)));
        let late = record(1000, *sizes.iter().rev().take(3).max().unwrap());
        prop_assert!(kernel.begin_write(&late));
        check_snapshot(&drain(&mut *reader, usize::MAX), &fresh, 12 * 8);
        kernel.end_write();
        prop_assert_eq!(drain(&mut *reader, usize::MAX), [late]);
    }

    #[test]
    fn an_exactly_full_overwrite_ring_is_not_taken_for_empty(laps in 1..4u32, position in position()) {
        let (mut kernel, mut reader) = simulate::overwrite(SIZE, position);
        prop_assert_eq!(reader.begin_pass().unwrap(), 0);
        let fresh: Vec<_> = (0..8 * laps).map(|number| record(number, SIZE / 64)).collect();
        prop_assert!(fresh.iter().all(|record| kernel.write(record)));
        let snapshot = drain(&mut *reader, usize::MAX);
        prop_assert_eq!(snapshot.len(), 7);
        check_snapshot(&snapshot, &fresh, SIZE / 8);
        prop_assert_eq!(reader.begin_pass().unwrap(), 0);
    }
}

#[test]
fn an_overwrite_ring_is_paused_only_while_it_is_read() {
    let (mut kernel, mut reader) = simulate::overwrite(SIZE, 0);
    assert!(kernel.write(&record(0, 2)));
    assert_eq!(reader.begin_pass().unwrap(), 16);
    assert!(!kernel.write(&record(1, 2)));
    drop(reader);
    assert!(kernel.write(&record(2, 2)));
}

#[test]
fn damage_and_misuse_are_errors() {
    let (mut kernel, mut reader) = simulate::forward(SIZE, 0);
    kernel.write(&[0; 16]);
    reader.begin_pass().unwrap();
    assert!(reader.pending().is_err());
    assert!(reader.release(24).is_err());
    assert!(reader.release(3).is_err());
}

/// A ring that has lapped, of 16-byte records, and the records from newest to oldest.
fn lapped_ring() -> (simulate::OverwriteKernel, Box<dyn RingReader>, Vec<Vec<u8>>) {
    let (mut kernel, reader) = simulate::overwrite(SIZE, 0);
    let mut written: Vec<_> = (0..SIZE as u32).map(|number| record(number, 2)).collect();
    assert!(written.iter().all(|record| kernel.write(record)));
    written.reverse();
    (kernel, reader, written)
}

#[test]
fn a_late_write_larger_than_any_before_only_shortens_the_snapshot() {
    let (mut kernel, mut reader, written) = lapped_ring();
    assert!(kernel.begin_write(&record(0, SIZE / 16)));
    let promised = reader.begin_pass().unwrap();
    kernel.end_write();
    let snapshot = split(reader.pending().unwrap());
    assert!(promised >= SIZE / 2);
    assert_eq!(snapshot, written[..SIZE / 32]);
    reader.release(SIZE / 2).unwrap();
    assert_eq!(reader.pending().unwrap(), []);
    assert!(kernel.write(&record(1, 2)), "the ring was left paused");
}

#[test]
fn a_forward_ring_tells_its_fill_in_the_middle_of_a_pass() {
    let (mut kernel, mut reader) = simulate::forward(SIZE, 0);
    assert!(kernel.write(&record(0, 2)));
    reader.begin_pass().unwrap();
    assert!(kernel.write(&record(1, 3)));
    assert_eq!(reader.unread(), 40);
}
