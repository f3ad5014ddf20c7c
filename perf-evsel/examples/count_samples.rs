//! Samples a running process, or the whole system, for a second and counts each event's samples.
//!
//! `cargo run -p perf-evsel --example count_samples -- 'cpu-clock,sched:sched_wak*' [PID]`

use std::collections::HashMap;
use std::time::{Duration, Instant};

use perf_evsel::{Host, Plan, Request, Role};
use perf_mmap::RingReader;

const RECORD_SAMPLE: u32 = 9;

fn main() {
    if let Err(error) = run() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let mut request = Request::default();
    request.events(&args.next().ok_or("usage: count_samples EVENTS [PID]")?);
    request.target.pids = args.map(|pid| pid.parse()).collect::<Result<_, _>>()?;
    // Puts the event's id first in each sample.
    request.sampling.sample_identifier = true;

    let plan = Plan::new(&request, &Host::current())?;
    let began = Instant::now();
    let (events, mut rings) = plan.open(None, |fd, bytes, role| match role {
        Role::Overwrite => perf_mmap::Ring::overwrite(&fd, bytes),
        _ => perf_mmap::Ring::forward(&fd, bytes),
    })?;
    eprintln!("opened in {:.1?}", began.elapsed());
    plan.notes()
        .iter()
        .chain(events.notes())
        .for_each(|note| eprintln!("{note}"));

    let mut samples_by_id = HashMap::<u64, u64>::new();
    events.start()?;
    for _ in 0..20 {
        std::thread::sleep(Duration::from_millis(50));
        for ring in &mut rings {
            ring.mapping.begin_pass()?;
            while let Some(record) = ring.mapping.next_record()? {
                if let (RECORD_SAMPLE, Some(id)) = (record.kind(), record.body().first_chunk()) {
                    *samples_by_id.entry(u64::from_ne_bytes(*id)).or_default() += 1;
                }
            }
        }
    }
    events.disable(None)?;

    for event in events.events() {
        let samples: u64 = event
            .ids
            .iter()
            .filter_map(|id| samples_by_id.get(id))
            .sum();
        println!("{samples:>10}  {}", event.name);
    }
    Ok(())
}
