//! Drives simulated rings through the real stages with up to 1,024 lanes, and prints how the cost
//! grows. No byte reaches a disk.
//!
//! `cargo run --release -p perf-session --features replay --example many_lanes [cost|disks|set-up]`

#[path = "common/mod.rs"]
mod common;

use common::{MIB, Outcome, backend, median, replay};
use perf_aio::{AsyncWriter, Batch};
use perf_data::Format;
use perf_session::{Config, ReplaySummary};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, process, thread};

const RUNS: usize = 3;

fn main() -> Outcome<()> {
    match env::args().nth(1).as_deref() {
        None => cost_per_byte()
            .and_then(|()| slow_disks())
            .and_then(|()| set_up()),
        Some("cost") => cost_per_byte(),
        Some("disks") => slow_disks(),
        Some("set-up") => set_up(),
        Some(lanes) => set_up_once(lanes.parse()?),
    }
}

/// Takes the time of a disk with this many bytes a second, or none, and keeps nothing.
struct Discarding {
    written: u64,
    rate: Option<f64>,
}

impl AsyncWriter for Discarding {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        if let Some(rate) = self.rate {
            thread::sleep(Duration::from_secs_f64(batch.len() as f64 / rate));
        }
        self.written += batch.len() as u64;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn written(&self) -> u64 {
        self.written
    }
}

/// Offers `total` bytes as fast as they are taken.
fn run(
    (rings, lanes): (usize, usize),
    format: Format,
    total: u64,
    rate: Option<f64>,
) -> Outcome<ReplaySummary> {
    let folder = tempfile::tempdir()?;
    let backend = backend(folder.path(), format, move |to| {
        let written = to.offset();
        Ok(Box::new(Discarding { written, rate }))
    })?;
    // The rings share 256 MiB, as they would by default.
    let replay = replay()
        .rings(rings, (256 << 20) / rings.max(16))
        .lanes(lanes);
    Ok(replay.total(total).run(&Config::default(), backend)?)
}

fn cost_per_byte() -> Outcome<()> {
    println!(
        "| Output | Rings | Lanes | CPU s per GiB | Against the first | Shared part | Ceiling, GB/s | Lost |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for format in [Format::File, Format::Directory] {
        let mut runs =
            [(256, 1), (256, 16), (256, 256), (1, 1), (16, 16)].map(|shape| (shape, Vec::new()));
        for _ in 0..RUNS {
            for (shape, runs) in &mut runs {
                runs.push(run(*shape, format, 3072 * MIB, None)?);
            }
        }
        let cost = |run: &ReplaySummary| {
            run.cpu_time.as_secs_f64() * (1024 * MIB) as f64 / run.offered_bytes as f64
        };
        let one_lane = median(runs[0].1.iter().map(cost));
        for ((rings, lanes), runs) in &runs {
            let of = |figure: &dyn Fn(&ReplaySummary) -> f64| median(runs.iter().map(figure));
            println!(
                "| {format:?} | {rings} | {lanes} | {:.3} | {:.2} | {:.1}% | {:.0} | {:.2}% |",
                of(&cost),
                of(&cost) / one_lane,
                of(&|run| 100.0 * run.shared_cpu_time.div_duration_f64(run.cpu_time)),
                of(&|run| run.offered_bytes as f64 / 1e9 / run.shared_cpu_time.as_secs_f64()),
                of(&common::percent_lost),
            );
        }
    }
    Ok(())
}

fn slow_disks() -> Outcome<()> {
    println!("\n| Lanes, each with a disk of 100 MB/s | MB/s written | Lost |\n|---|---|---|");
    for lanes in [1, 8] {
        let total = 500 * MIB * lanes as u64;
        let runs = (0..3).map(|_| run((lanes, lanes), Format::Directory, total, Some(100e6)));
        let runs = runs.collect::<Outcome<Vec<_>>>()?;
        let rate =
            |run: &ReplaySummary| run.recording.bytes as f64 / 1e6 / run.elapsed.as_secs_f64();
        let lost = median(runs.iter().map(common::percent_lost));
        println!(
            "| {lanes} | {:.0} | {lost:.2}% |",
            median(runs.iter().map(rate))
        );
    }
    Ok(())
}

fn set_up() -> Outcome<()> {
    println!("\n| Rings and lanes | Set-up, ms | Memory, MiB |\n|---|---|---|");
    for lanes in ["128", "1024"] {
        let (mut times, mut sizes) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            // A process of its own, so that no earlier run has left it memory.
            let printed = process::Command::new(env::current_exe()?)
                .arg(lanes)
                .output()?;
            let printed = String::from_utf8(printed.stdout)?;
            let (time, size) = printed.split_once(' ').ok_or("the run failed")?;
            times.push(time.parse()?);
            sizes.push(size.parse()?);
        }
        println!("| {lanes} | {:.1} | {:.1} |", median(times), median(sizes));
    }
    Ok(())
}

/// Prints the milliseconds and the MiB that it takes to begin a directory.
fn set_up_once(lanes: usize) -> Outcome<()> {
    const RING: usize = 256 << 10;
    let (folder, replay) = (
        tempfile::tempdir()?,
        replay().rings(lanes, RING).lanes(lanes),
    );
    let (before, begun) = (resident_kib()?, Arc::new(AtomicU64::new(0)));
    let (at_last_file, mut files) = (begun.clone(), 0);
    let backend = backend(folder.path(), Format::Directory, move |_| {
        files += 1;
        if files == lanes {
            at_last_file.store(resident_kib()?, Relaxed);
        }
        Ok(Box::new(Discarding {
            written: 0,
            rate: None,
        }))
    })?;
    let run = replay.total(1).run(&Config::default(), backend)?;
    let kib = (begun.load(Relaxed) - before) as f64;
    print!("{} {}", run.set_up_time.as_secs_f64() * 1e3, kib / 1024.0);
    Ok(())
}

fn resident_kib() -> io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = status
        .split_once("RssAnon:")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    field.unwrap_or_default().parse().map_err(io::Error::other)
}
