//! Prints how often each CPU switched tasks, once a second. Needs root or `CAP_PERFMON`.
//!
//! `cargo run -p perf-mmap --example context_switches -- [SECONDS]`

use perf_event::Builder;
use perf_event::events::Software;
use perf_mmap::{Ring, RingReader};
use std::time::Duration;
use std::{error::Error, thread};

const SAMPLE: u32 = 9;
const LOST: u32 = 2;

fn main() -> Result<(), Box<dyn Error>> {
    let seconds: u32 = std::env::args().nth(1).map_or(Ok(5), |text| text.parse())?;
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let mut rings = Vec::new();
    for cpu in (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
        let mut builder = Builder::new()
            .kind(Software::CONTEXT_SWITCHES)
            .one_cpu(cpu)
            .any_pid();
        builder.sample_period(1).include_kernel();
        let mut counter = builder.build()?;
        let ring = Ring::forward(&counter, 256 << 10)?;
        counter.enable()?;
        rings.push((cpu, ring));
    }
    for _ in 0..seconds {
        thread::sleep(Duration::from_secs(1));
        for (cpu, ring) in &mut rings {
            print!("cpu{cpu}: {:<10}", count_switches(ring)?);
        }
        println!();
    }
    Ok(())
}

fn count_switches(ring: &mut Ring) -> Result<u64, Box<dyn Error>> {
    let mut switches = 0;
    ring.begin_pass()?;
    while let Some(record) = ring.next_record()? {
        match record.kind() {
            SAMPLE => switches += 1,
            LOST => switches += u64::from_ne_bytes(record.body()[8..16].try_into()?),
            _ => {}
        }
    }
    Ok(switches)
}
