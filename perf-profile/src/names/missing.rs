//! Which binaries lack symbols, and why.

use crate::binary::Binary;
use crate::caveat::Caveat;
use crate::stacks::Stacks;
use perf_symbols::Lack;
use std::collections::BTreeMap;

/// `lacks` says for each place why it has no name.
pub(super) fn caveat(
    stacks: &Stacks,
    binaries: &[Binary],
    lacks: &[Option<Lack>],
) -> Option<Caveat> {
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
    let heaviest_first = |(lack, labels): (Lack, BTreeMap<&str, u64>)| {
        let mut labels: Vec<_> = labels.into_iter().collect();
        labels.sort_by_key(|&(_, frames)| std::cmp::Reverse(frames));
        (
            lack,
            labels.into_iter().map(|(label, _)| label.into()).collect(),
        )
    };
    (!frames.is_empty()).then(|| Caveat::Unnamed(frames.into_iter().map(heaviest_first).collect()))
}
