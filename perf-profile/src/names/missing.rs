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
    lacks.iter().any(Option::is_some).then_some(())?;
    let mut samples_through = vec![0_u64; stacks.places.len()];
    for (key, sum) in &stacks.sums {
        (stacks.places_of(key.leaf))
            .for_each(|place| samples_through[place as usize] += sum.samples);
    }
    let mut frames: BTreeMap<Lack, BTreeMap<&str, u64>> = BTreeMap::new();
    for ((place, lack), samples) in stacks.places.iter().zip(lacks).zip(samples_through) {
        if let Some(lack) = *lack {
            let label = &binaries[place.binary as usize].label;
            *frames.entry(lack).or_default().entry(label).or_default() += samples;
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
    Some(Caveat::Unnamed(
        frames.into_iter().map(heaviest_first).collect(),
    ))
}
