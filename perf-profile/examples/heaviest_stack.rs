//! Prints the heaviest stack of a recording, with its source lines.

use perf_profile::{Options, Profile, Source};
use std::collections::HashMap;

fn main() -> Result<(), perf_profile::Error> {
    let path = std::env::args_os()
        .nth(1)
        .unwrap_or_else(|| "perf.data".into());
    let profile = Profile::read(&[Source::open(path)?], &Options::new().source_lines(true))?;
    let mut samples = HashMap::<Vec<_>, u64>::new();
    for stack in profile.stacks() {
        let frames = stack.frames().map(|frame| (frame.name, frame.source));
        *samples.entry(frames.collect()).or_default() += stack.samples();
    }
    if let Some((frames, samples)) = samples.into_iter().max_by_key(|(_, samples)| *samples) {
        println!("{samples} samples:");
        for (name, source) in frames {
            let source = source.map(|(file, line)| format!(" at {file}:{line}"));
            println!("  {name}{}", source.unwrap_or_default());
        }
    }
    Ok(())
}
