//! Prints the stack of one of its own threads, as binaries and offsets.

#[path = "common/mod.rs"]
mod common;

use perf_unwind::{Sample, Unwinder};

fn main() {
    let ((registers, stack), mut process) = (common::sample_at(3), common::Process::own());
    let mut frames = Vec::new();
    let end = Unwinder::new().unwind(&Sample::new(registers, &stack), &mut process, &mut frames);
    for address in frames {
        for mapping in process
            .0
            .iter()
            .filter(|mapping| mapping.addresses.contains(&address))
        {
            println!(
                "{} +{:#x}",
                mapping.path,
                address - mapping.addresses.start + mapping.offset
            );
        }
    }
    println!("{end:?}");
}
