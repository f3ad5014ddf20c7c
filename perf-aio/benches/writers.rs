//! Each writer's wall time and CPU time for 64 MiB, and then a table with the slowest submits.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use perf_aio::WriterKind;
use perf_aio::bench::{Bench, Measurement};

const BYTES: u64 = 64 << 20;

fn group(criterion: &mut Criterion, name: &str, bench: &Bench, cost: fn(Measurement) -> Duration) {
    let mut group = criterion.benchmark_group(name);
    group
        .throughput(Throughput::Bytes(BYTES))
        .sampling_mode(SamplingMode::Flat);
    for &kind in WriterKind::ALL {
        let run = |_| cost(bench.measure_kind(kind).expect("the writer failed"));
        group.bench_function(kind.name(), |b| {
            b.iter_custom(|runs| (0..runs).map(run).sum())
        });
    }
    group.finish();
}

fn main() -> std::io::Result<()> {
    let bench = Bench::new()
        .directory(env!("CARGO_TARGET_TMPDIR"))
        .bytes(BYTES)
        .pool_bytes(16 << 20);
    // Short, because a second of CPU time is many gigabytes of direct writes.
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(100))
        .configure_from_args();
    group(&mut criterion, "wall", &bench, |run| run.elapsed);
    group(&mut criterion, "cpu", &bench, |run| run.cpu);
    criterion.final_summary();
    if !std::env::args().any(|argument| argument == "--list") {
        println!("{}", bench.built_in()?);
    }
    Ok(())
}
