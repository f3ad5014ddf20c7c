//! Drives up to 256 simulated rings through one lane to the disk, and prints what a gigabyte
//! costs, and what a stalled output does to memory.
//!
//! `cargo run --release -p perf-session --features replay --example many_rings`

#[path = "common/mod.rs"]
mod common;

use common::{MIB, Outcome, backend, median, percent_lost, replay};
use perf_aio::{AsyncWriter, Batch, WriterKind};
use perf_data::Format;
use perf_session::{Config, ReplaySummary};
use std::time::Duration;
use std::{io, thread};

const RUNS: usize = 5;

fn main() -> Outcome<()> {
    println!(
        "| Rings | Output | CPU s per GiB (least to most) | Peak buffer MiB (cap 256) | Lost |\n|---|---|---|---|---|"
    );
    for (rings, layout) in [
        (1, "file"),
        (16, "file"),
        (256, "file"),
        (16, "directory"),
        (256, "directory"),
        (256, "stalled file"),
    ] {
        let mut runs = (0..RUNS)
            .map(|_| measure(rings, layout))
            .collect::<Result<Vec<_>, _>>()?;
        runs.sort_by_key(|run| run.cpu_time);
        let cost = |run: &ReplaySummary| {
            run.cpu_time.as_secs_f64() * (1024 * MIB) as f64 / run.offered_bytes as f64
        };
        let peak = runs
            .iter()
            .map(|run| run.recording.peak_buffer_bytes as u64)
            .max()
            .unwrap_or(0)
            / MIB;
        let (least, most) = (&runs[0], &runs[RUNS - 1]);
        let lost = median(runs.iter().map(percent_lost));
        println!(
            "| {rings} | {layout} | {:.2} ({:.2} to {:.2}) | {peak} | {lost:.1}% |",
            median(runs.iter().map(cost)),
            cost(least),
            cost(most)
        );
    }
    Ok(())
}

/// Offers 600 MiB of 72-byte samples at 400 MiB a second.
fn measure(rings: usize, layout: &'static str) -> Outcome<ReplaySummary> {
    let folder = tempfile::tempdir_in(".")?;
    let format = if layout == "directory" {
        Format::Directory
    } else {
        Format::File
    };
    let backend = backend(folder.path(), format, move |destination| {
        let writer = WriterKind::Direct.open(destination)?.writer;
        Ok(if layout == "stalled file" {
            Box::new(Stalling(writer, Duration::from_millis(1500)))
        } else {
            writer
        })
    })?;
    // The rings share 256 MiB, as they would by default.
    let replay = replay().rings(rings, (256 << 20) / rings.max(16));
    Ok(replay
        .rate(400 * MIB)
        .total(600 * MIB)
        .run(&Config::default(), backend)?)
}

/// Sleeps before its first write.
struct Stalling(Box<dyn AsyncWriter>, Duration);

impl AsyncWriter for Stalling {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        thread::sleep(std::mem::take(&mut self.1));
        self.0.submit(batch)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn written(&self) -> u64 {
        self.0.written()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.finish()
    }
}
