//! Real stacks of this process, whole, cut short and garbled.
#![cfg(target_arch = "x86_64")]

#[path = "../examples/common/mod.rs"]
mod common;

use common::{Process, sample_at};
use perf_unwind::{Binary, End, Registers, Sample, Unwinder};

fn walk(registers: Registers, stack: &[u8], process: &mut Process) -> (End, Vec<u64>) {
    let mut frames = Vec::new();
    (
        Unwinder::new().unwind(&Sample::new(registers, stack), process, &mut frames),
        frames,
    )
}

#[test]
fn each_call_is_one_more_frame() {
    let mut process = Process::own();
    let [shallow, deep] = [1, 31]
        .map(sample_at)
        .map(|(registers, stack)| walk(registers, &stack, &mut process));
    assert_eq!(
        (shallow.0, deep.0, deep.1.len() - shallow.1.len()),
        (End::Root, End::Root, 30)
    );
}

#[test]
fn a_shorter_copy_gives_the_first_of_the_same_frames() {
    let ((registers, stack), mut process) = (sample_at(10), Process::own());
    let (_, whole) = walk(registers, &stack, &mut process);
    assert_eq!(
        walk(registers, &[], &mut process),
        (End::NoStack, whole[..1].into())
    );
    for len in (1..stack.len()).step_by(5) {
        let (end, frames) = walk(registers, &stack[..len], &mut process);
        assert!(whole.starts_with(&frames), "{len}");
        assert_eq!(
            end,
            if frames == whole {
                End::Root
            } else {
                End::CopyEnded
            },
            "{len}"
        );
    }
}

#[test]
fn garbled_tables_and_stacks_only_end_the_walk() {
    let ((registers, stack), mut process) = (sample_at(3), Process::own());
    let libc = process
        .0
        .iter()
        .position(|mapping| mapping.path.contains("libc"))
        .unwrap();
    let image = std::fs::read(&process.0[libc].path).unwrap();
    let (mut random, mut ends) = (
        fastrand::Rng::with_seed(7),
        std::collections::BTreeSet::new(),
    );
    for round in 0..300 {
        let (mut image, mut stack) = (image.clone(), stack.clone());
        // The headers are at both ends of the file, and the tables in its last quarter.
        let (places, count) = [
            (0..1024, 8),
            (image.len() - 4096..image.len(), 60),
            (image.len() / 4 * 3..image.len(), 20_000),
        ][round % 3]
            .clone();
        (0..count).for_each(|_| image[random.usize(places.clone())] = random.u8(..));
        (0..round % 7).for_each(|_| stack[random.usize(..600)] = random.u8(..));
        process.0[libc].binary = Binary::from_bytes(&image).ok();
        let (end, frames) = walk(registers, &stack, &mut process);
        let is_mapped = |address| {
            process
                .0
                .iter()
                .any(|mapping| mapping.addresses.contains(address))
        };
        assert!(frames.iter().all(is_mapped));
        ends.insert(end);
    }
    assert!(ends.len() >= 4, "{ends:?}");
}
