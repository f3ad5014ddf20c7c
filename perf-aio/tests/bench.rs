//! The measuring harness accounts for every byte.
#![cfg(feature = "bench")]

use std::io::{self, Write};

use perf_aio::bench::Bench;
use perf_aio::{AsyncWriter, Batch, Destination, WriterKind};

fn bench() -> Bench {
    Bench::new()
        .directory(env!("CARGO_TARGET_TMPDIR"))
        .batch_len(10_024)
}

fn plain(destination: Destination) -> io::Result<Box<dyn AsyncWriter>> {
    Ok(WriterKind::Write.open(destination)?.writer)
}

#[test]
fn the_table_has_the_built_in_writers_and_then_yours() {
    let table = bench().bytes(123_456).compare("mine", plain).unwrap();
    assert!(
        table
            .rows()
            .iter()
            .all(|row| (row.bytes, row.lost_bytes) == (123_456, 0))
    );
    let text = table.to_string();
    let names: Vec<_> = text
        .lines()
        .skip(2)
        .filter_map(|line| line.split(' ').nth(1))
        .collect();
    assert_eq!(
        names,
        ["write", "direct", "mmap", "uring", "threads", "mine"]
    );
}

#[test]
fn a_writer_that_writes_elsewhere_gets_no_figure() {
    let elsewhere = |_| plain(Destination::new(tempfile::tempfile()?, 0));
    let error = bench().bytes(5000).measure("cheat", elsewhere).unwrap_err();
    assert_eq!(error.to_string(), "cheat left 1000 bytes, not 6000");
}

#[test]
fn a_missing_recording_is_named() {
    let error = bench()
        .replay("no-such-file")
        .measure("mine", plain)
        .unwrap_err();
    assert!(error.to_string().starts_with("no-such-file: "), "{error}");
}

/// Keeps every batch until the finish.
struct Stalled(Box<dyn AsyncWriter>, Vec<Batch>);

impl AsyncWriter for Stalled {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        self.1.push(batch);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.drain(..).try_for_each(|batch| self.0.submit(batch))
    }

    fn written(&self) -> u64 {
        self.0.written()
    }
}

#[test]
fn a_paced_replay_counts_what_a_stalled_writer_loses() {
    let mut recording = tempfile::NamedTempFile::new().unwrap();
    recording.write_all(&[7; 95_000]).unwrap();
    let paced = bench()
        .replay(recording.path())
        .rate(50_000_000)
        .pool_bytes(3 * 10_024);
    let row = paced
        .measure("stalled", |to| {
            Ok(Box::new(Stalled(plain(to)?, Vec::new())))
        })
        .unwrap();
    assert_eq!((row.bytes, row.lost_bytes), (30_000, 65_000));
}
