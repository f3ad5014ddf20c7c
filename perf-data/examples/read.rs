//! Prints the busiest processes of any recording, and then what a check says of it.
//! Given an output, it also writes a repaired copy there.
//!
//! `cargo run -p perf-data --example read -- perf.data [repaired.data]`

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use perf_compress::Decompressor;
use perf_data::read::{Reader, check, repair};
use perf_data::record::Kind;
use perf_data::{Comm, Features, Layouts};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("usage: read RECORDING [OUTPUT]")?;
    let open = || {
        Reader::open(&path).map(|reader| reader.inflating(Decompressor::new, Decompressor::inflate))
    };
    print_processes(open()?);

    let report = check(open()?);
    let state = if report.finished {
        "finished"
    } else {
        "unfinished"
    };
    println!(
        "{}: {state} {:?}, {} samples, {} lost",
        Path::new(&path).display(),
        report.format,
        report.samples,
        report.lost
    );
    for event in &report.events {
        println!("{:>10}  {}", event.samples, event.name);
    }
    if let Some(damage) = report.damage {
        println!("damaged: {damage}");
    }
    if let Some(output) = std::env::args_os().nth(2) {
        let repaired = repair(open()?, output, |_| Features::default())?;
        println!("kept {} samples", repaired.samples);
        repaired
            .unrecovered
            .iter()
            .for_each(|what| println!("  {what}"));
    }
    Ok(())
}

fn print_processes(mut reader: Reader<'_>) {
    let layouts = Layouts::new(&reader.header().events);
    let mut names = HashMap::new();
    let mut samples = HashMap::<u32, u64>::new();
    while let Ok(Some(record)) = reader.next_record() {
        if let Some(comm) = Comm::parse(record).filter(|comm| comm.pid == comm.tid) {
            names.insert(comm.pid, comm.name.escape_ascii().to_string());
        } else if let (Kind::SAMPLE, Some(pid)) = (record.kind(), layouts.pid(record)) {
            *samples.entry(pid).or_default() += 1;
        }
    }
    let mut busiest: Vec<_> = samples
        .into_iter()
        .map(|(pid, count)| (count, pid))
        .collect();
    busiest.sort_unstable();
    for (count, pid) in busiest.iter().rev().take(10) {
        println!(
            "{count:>10}  {} ({pid})",
            names.get(pid).map_or("?", String::as_str)
        );
    }
}
