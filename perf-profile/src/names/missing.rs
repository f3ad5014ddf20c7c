//! Which binaries lack symbols, and why.

use super::Names;
use crate::binary::{Binary, Code};
use crate::caveat::Caveat;
use crate::stacks::{Place, Stacks};
use perf_binaries::Runtime;
use perf_symbols::Lack;
use std::collections::BTreeMap;

/// Of the samples, in percent.
const LARGE_SHARE: u64 = 10;

/// The runtime that has generated `code`, if it can be told to name that.
fn runtime_to_ask(code: &Code) -> Option<Runtime> {
    match *code {
        Code::Generated(_, runtime) => runtime.filter(|&it| it != Runtime::LuaJit),
        _ => None,
    }
}

/// For each runtime under whose unnamed code, or in whose interpreter, a large share of the samples are.
pub(crate) fn of_runtimes(
    stacks: &Stacks,
    binaries: &[Binary],
    names: &Names,
    lacks: &[Option<Lack>],
) -> Vec<Caveat> {
    let python_is_named = names.functions.iter().any(|it| it.is_python());
    let runtime = |(index, place): (usize, &Place)| match binaries[place.binary as usize].code {
        ref code @ Code::Generated(..) => runtime_to_ask(code).filter(|_| lacks[index].is_some()),
        _ => {
            let function = names.at(index);
            (&*function.name == "_PyEval_EvalFrameDefault" && !python_is_named)
                .then_some(Runtime::Python)
        }
    };
    let runtimes = Vec::from_iter(stacks.places.iter().enumerate().map(runtime));
    if runtimes.iter().all(Option::is_none) {
        return Vec::new();
    }
    let mut samples = BTreeMap::<_, u64>::new();
    for (key, sum) in &stacks.sums {
        *samples
            .entry(
                stacks
                    .places_of(key.leaf)
                    .find_map(|place| runtimes[place as usize]),
            )
            .or_default() += sum.samples;
    }
    let all: u64 = samples.values().sum();
    let caveat = |(runtime, samples): (Option<Runtime>, u64)| {
        let percent = 100 * samples / all.max(1);
        (percent >= LARGE_SHARE).then_some(Caveat::UnnamedRuntime {
            runtime: runtime?,
            percent,
        })
    };
    samples.into_iter().filter_map(caveat).collect()
}

/// `lacks` says for each place why it has no name.
pub(crate) fn caveat(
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
        let has_runtime = runtime_to_ask(&binaries[place.binary as usize].code).is_some();
        if let Some(lack) = lack.filter(|_| !has_runtime && samples > 0) {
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
    (!frames.is_empty()).then(|| Caveat::Unnamed(frames.into_iter().map(heaviest_first).collect()))
}
