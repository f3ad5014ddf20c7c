//! The one line that says which binaries lack symbols, and how to get them.

use super::found::Lack;
use crate::binary::Binary;
use crate::stacks::Stacks;
use crate::text::some_of;
use std::collections::BTreeMap;

/// `lacks` says for each place why it has no name.
pub(super) fn advice(
    stacks: &Stacks,
    binaries: &[Binary],
    lacks: &[Option<Lack>],
) -> Option<String> {
    let mut samples_through = vec![0_u64; stacks.nodes.len()];
    for (key, sum) in &stacks.sums {
        samples_through[key.leaf as usize] += sum.samples;
    }
    let mut frames: BTreeMap<Lack, BTreeMap<&str, u64>> = BTreeMap::new();
    for (number, node) in stacks.nodes.iter().enumerate().rev() {
        let samples = samples_through[number];
        if let Some(callers) = samples_through.get_mut(node.caller as usize) {
            *callers += samples;
        }
        if let Some(lack) = lacks[node.place as usize] {
            let binary = &binaries[stacks.places[node.place as usize].binary as usize];
            *frames
                .entry(lack)
                .or_default()
                .entry(&binary.label)
                .or_default() += samples;
        }
    }
    let clause = |(lack, labels): (Lack, BTreeMap<&str, u64>)| {
        let mut labels: Vec<_> = labels.into_iter().collect();
        labels.sort_by_key(|&(_, frames)| std::cmp::Reverse(frames));
        format!(
            "{} ({})",
            some_of(labels.iter().map(|(label, _)| label), 5),
            cure(lack)
        )
    };
    let clauses: Vec<_> = frames.into_iter().map(clause).collect();
    (!clauses.is_empty()).then(|| format!("symbols are missing for {}", clauses.join(", and for ")))
}

fn cure(lack: Lack) -> &'static str {
    match lack {
        Lack::Stripped => {
            "stripped: install the debug package, or give an unstripped copy with --symbols"
        }
        Lack::NotFound => {
            "the recorded build is neither in the cache nor at its path: put it back, or give it with --symbols"
        }
        Lack::Unproven => {
            "recorded without a build id, and since changed or moved: give that build under its own file name with --symbols"
        }
        Lack::KernelHidden => "its addresses were hidden from the recorder: record as root",
        Lack::OtherKernel => {
            "not in the cache, and not running here with visible addresses: view as root where it was recorded"
        }
        Lack::NoPerfMap => "have the JIT name its code, as node --perf-basic-prof does",
    }
}
