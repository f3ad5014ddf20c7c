//! Throughput, CPU time per GB and ratio, on batches shaped like the two common kinds of sample.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use perf_compress::{Compressor, Decompressor, Zstd};
use perf_data::record::{Kind, records};
use rustix::time::{ClockId, clock_gettime};

const BATCH_LEN: usize = 1 << 20;

/// Samples of `len` bytes that differ in their time and in `varying` more bytes.
fn batch(len: usize, varying: usize) -> Vec<u8> {
    // Pointers and small numbers: one word in four holds something.
    let mut body = common::noise(1, len - 8);
    body.chunks_mut(32).for_each(|words| words[6..].fill(0));
    let mut time = 1_u64 << 40;
    let samples = (0..BATCH_LEN / len).flat_map(|index| {
        let noise = common::noise(index as u64, 1 + varying);
        time += 300 + u64::from(noise[0] % 64);
        body[16..24].copy_from_slice(&time.to_ne_bytes());
        body[24..24 + varying].copy_from_slice(&noise[1..]);
        common::record(Kind::SAMPLE, &body)
    });
    samples.collect()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// Benchmarks `pass`, which handles `len` bytes, and prints what criterion does not measure.
fn measure(criterion: &mut Criterion, name: &str, len: usize, mut pass: impl FnMut()) {
    let (mut bytes, start) = (0, cpu_time());
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Bytes(len as u64));
    group.bench_function("batch", |bencher| {
        bencher.iter_custom(|passes| {
            bytes += passes * len as u64;
            let clock = std::time::Instant::now();
            (0..passes).for_each(|_| pass());
            clock.elapsed()
        });
    });
    group.finish();
    if bytes > 0 {
        let seconds = (cpu_time() - start).as_secs_f64();
        println!(
            "{name}: {:.3} CPU seconds per GB\n",
            seconds * 1e9 / bytes as f64
        );
    }
}

fn compress_and_inflate(criterion: &mut Criterion) {
    for (name, batch) in [("tracepoints", batch(72, 0)), ("stacks", batch(14_400, 32))] {
        let mut out = Vec::new();
        for level in [-1, 3, 9, 1] {
            let mut zstd = Zstd::new(level).unwrap();
            let mut pass = |out: &mut Vec<u8>| {
                out.clear();
                zstd.compress(black_box(&batch), out).unwrap();
            };
            pass(&mut out);
            let name = format!("{name}, level {level}, ratio {}", batch.len() / out.len());
            measure(criterion, &name, batch.len(), || pass(&mut out));
        }
        let (mut decompressor, mut piece) = (Decompressor::new(), vec![0; 128 << 10]);
        measure(criterion, &format!("{name}, inflate"), batch.len(), || {
            for mut payload in records(&out).map(|record| record.body()) {
                while decompressor.inflate(&mut payload, &mut piece).unwrap() > 0 {}
            }
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).nresamples(1001).warm_up_time(Duration::from_millis(500));
    targets = compress_and_inflate
}
criterion_main!(benches);
