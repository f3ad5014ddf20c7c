//! How fast a ring is drained, for records the size of a tracepoint and of a stack copy.
#![allow(missing_docs)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use perf_mmap::simulate;
use std::time::{Duration, Instant};

const SIZE: usize = 4 << 20;

fn drain(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("drain");
    for len in [72u16, 8400] {
        let mut record = vec![0; len.into()];
        record[6..8].copy_from_slice(&len.to_ne_bytes());
        let records = record.repeat(SIZE / 2 / record.len());
        let (mut kernel, mut reader) = simulate::forward(SIZE, 0);
        let mut copy = Vec::with_capacity(SIZE);
        let mut pass = || {
            assert!(kernel.write(&records));
            copy.clear();
            let began = Instant::now();
            let total = reader.begin_pass().unwrap();
            while copy.len() < total {
                let pending = reader.pending().unwrap();
                let whole = pending.len() - pending.len() % record.len();
                copy.extend_from_slice(&pending[..whole]);
                reader.release(whole).unwrap();
            }
            began.elapsed()
        };
        group.throughput(Throughput::Bytes(records.len() as u64));
        group.bench_function(format!("{len}-byte records"), |bencher| {
            bencher.iter_custom(|passes| (0..passes).map(|_| pass()).sum::<Duration>());
        });
    }
}

criterion_group!(benches, drain);
criterion_main!(benches);
