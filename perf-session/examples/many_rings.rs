//! Drives up to 256 simulated rings through the real lanes and output, and prints what a gigabyte
//! costs, and what a stalled output does to memory.
//!
//! `cargo run --release -p perf-session --features replay --example many_rings`

use perf_aio::{AsyncWriter, Batch, WriterKind};
use perf_data::{
    Attr, AttrFlags, DataWriter, Encoder, Event, Features, Header, Output, Sample, SampleType,
};
use perf_session::{Backend, Config, Replay, ReplaySummary};
use std::error::Error;
use std::time::Duration;
use std::{io, thread};

const MIB: u64 = 1 << 20;
const RUNS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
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
        let (least, median, most) = (&runs[0], &runs[RUNS / 2], &runs[RUNS - 1]);
        let lost = 100.0 * median.recording.lost() as f64
            / (median.recording.lost() + median.recording.samples) as f64;
        println!(
            "| {rings} | {layout} | {:.2} ({:.2} to {:.2}) | {peak} | {lost:.1}% |",
            cost(median),
            cost(least),
            cost(most)
        );
    }
    Ok(())
}

/// Offers 600 MiB of 72-byte samples at 400 MiB a second.
fn measure(rings: usize, layout: &'static str) -> Result<ReplaySummary, Box<dyn Error>> {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CALLCHAIN,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let mut records = Vec::new();
    for time in 1..100_000 {
        let mut sample = Sample::default();
        (sample.pid, sample.tid, sample.time, sample.callchain) = (1, 1, time, &[1, 2, 3, 4]);
        Encoder::new(&attr).sample(&mut records, &sample);
    }
    let header = Header::new(
        vec![Event::new(attr, "cpu-clock", vec![1])],
        Features::default(),
    );

    let folder = tempfile::tempdir_in(".")?;
    let output = Output::new(folder.path().join("perf.data"));
    let data: Box<dyn DataWriter> = if layout == "directory" {
        Box::new(output.directory()?)
    } else {
        Box::new(output.file()?)
    };
    let backend = Backend::new(data, move |destination| {
        let writer = WriterKind::Direct.open(destination)?.writer;
        Ok(if layout == "stalled file" {
            Box::new(Stalling(writer, Duration::from_millis(1500)))
        } else {
            writer
        })
    });
    // The rings share 256 MiB, as they would by default.
    let replay = Replay::new(header, &records).rings(rings, (256 << 20) / rings.max(16));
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
