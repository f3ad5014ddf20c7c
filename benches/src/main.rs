#![doc = include_str!("../README.md")]

mod cases;
mod census;
mod chart;
mod lab;
mod report;
mod stats;
mod trial;
mod usage;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use testkit::Need;

use crate::cases::Row;
use crate::lab::Lab;
use crate::report::{Comparison, Report};

/// Runs perf-record and stock perf in turns, and prints what each costs as Markdown.
#[derive(Parser)]
struct Options {
    /// tracepoint, dwarf, overload, pipe, size, startup, exit, memory, attach, system, unwind, stacks,
    /// build, off-cpu, view, flame, always-on, presets, writers or rings; user-ROW to run one as nobody; own or user for a whole group [default: all]
    #[arg(value_name = "ROW")]
    rows: Vec<String>,
    /// Runs of each recorder behind a median
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Stock perf [default: $PERF, or perf]
    #[arg(long, value_name = "PATH")]
    perf: Option<PathBuf>,
    /// Our recorder [default: build it in release mode]
    #[arg(long, value_name = "PATH")]
    recorder: Option<PathBuf>,
    /// Where recordings go: a disk with 5 GB free, which any user can reach
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// Draw the headline ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let rows = cases::select(&options.rows)?;
    let perf = find_perf(options.perf.as_deref())?;
    let machine = describe_machine(&perf)?;
    let recorder = options.recorder.clone().map_or_else(build_recorder, Ok)?;
    ensure!(
        recorder.is_file(),
        "{} is not a file; give --recorder the program's path",
        recorder.display()
    );
    // Mounts tracefs, which an ordinary user's recorder cannot do.
    if !Need::Tracefs.is_met() {
        eprintln!("tracefs is unreadable, so rows with tracepoints will fail; run as root");
    }
    let lab = |as_nobody| {
        Lab::new(
            &recorder,
            &perf,
            &std::path::absolute(&options.dir)?,
            options.runs,
            as_nobody,
        )
    };
    let (own, nobody) = (lab(false)?, lab(true)?);

    println!(
        "{machine} Runs of each recorder: {}. Figures are medians, with the range in brackets.",
        options.runs
    );
    let (mut charted, mut missed, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let Some(report) = run_row(row, if row.as_nobody { &nobody } else { &own }) else {
            failed.push(row.name());
            continue;
        };
        if report
            .comparisons
            .iter()
            .any(|one| one.holds() == Some(false))
        {
            missed.push(row.name());
        }
        if !row.as_nobody {
            charted.extend(report.comparisons);
        }
    }
    if !missed.is_empty() {
        println!("\nRows that miss a target: {}.", missed.join(", "));
    }
    if let Some(path) = &options.chart {
        draw(&charted, path)?;
    }
    ensure!(failed.is_empty(), "could not measure {}", failed.join(", "));
    Ok(())
}

/// Prints the row's section. A failure is printed too, so that the other rows still run.
fn run_row(row: Row, lab: &Lab) -> Option<Report> {
    println!("\n### {}\n\n{}", row.name(), row.case.about);
    if let Some(rights) = row.case.for_nobody.filter(|_| row.as_nobody) {
        if !Need::Root.is_met() {
            println!("Skipped: only root can run it as `nobody`.");
            return Some(Report::default());
        }
        println!("As `nobody`, with 8 MiB of locked memory and {rights}.");
    }
    let start = Instant::now();
    let report = (row.case.run)(lab);
    match &report {
        Ok(report) => print!("\n{}", report.markdown()),
        Err(error) => println!("\n**Failed:**\n\n```text\n{error:#}\n```"),
    }
    eprintln!("[{} took {:.0?}]", row.name(), start.elapsed());
    report.ok()
}

fn draw(comparisons: &[Comparison], path: &Path) -> Result<()> {
    let svg = chart::svg(comparisons).context("none of these rows has a ratio for the chart")?;
    std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

/// A bare name is left to `PATH`; any other path must survive a change of directory.
fn find_perf(given: Option<&Path>) -> Result<PathBuf> {
    let perf = given.map_or_else(|| testkit::perf().get_program().into(), Path::to_owned);
    Ok(if perf.components().count() > 1 {
        std::path::absolute(perf)?
    } else {
        perf
    })
}

fn describe_machine(perf: &Path) -> Result<String> {
    let version = stdout_of(Command::new(perf).arg("version"))
        .context("install stock perf, or name it with --perf")?;
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "{} CPUs ({}), Linux {}, {}, as user {}.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        rustix::system::uname().release().to_string_lossy(),
        version.trim(),
        rustix::process::geteuid().as_raw(),
    ))
}

fn build_recorder() -> Result<PathBuf> {
    cargo("build --release -p perf-record-cli --bins")?;
    let this = std::env::current_exe()?;
    let target = this
        .ancestors()
        .nth(2)
        .context("cannot find cargo's target directory; use --recorder")?;
    Ok(target.join("release/perf-record"))
}

/// Runs cargo in this workspace, and returns its stdout.
fn cargo(words: &str) -> Result<String> {
    stdout_of(
        Command::new(env!("CARGO"))
            .args(words.split(' '))
            .current_dir(env!("CARGO_MANIFEST_DIR")),
    )
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} ended with {}",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
