//! The time to walk a stack of about fifty frames, with and without the rules at hand.
#![allow(missing_docs)]

#[path = "../examples/common/mod.rs"]
mod common;

use criterion::{Criterion, criterion_group, criterion_main};
use perf_unwind::{Sample, Unwinder};

fn walk(criterion: &mut Criterion) {
    let ((registers, stack), mut process) = (common::sample_at(40), common::Process::own());
    let (sample, mut unwinder, mut frames) =
        (Sample::new(registers, &stack), Unwinder::new(), Vec::new());
    criterion.bench_function("known rules", |bencher| {
        bencher.iter(|| unwinder.unwind(&sample, &mut process, &mut frames))
    });
    criterion.bench_function("new rules", |bencher| {
        bencher.iter(|| Unwinder::new().unwind(&sample, &mut process, &mut frames))
    });
}

criterion_group!(benches, walk);
criterion_main!(benches);
