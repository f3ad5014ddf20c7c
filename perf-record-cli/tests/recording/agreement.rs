//! `--convert --unwind` against stock perf's unwinding of the same raw samples.

use crate::common::{recorder, succeeded};
use std::collections::BTreeMap;
use std::path::Path;
use testkit::{Printed, Scratch, require};

/// The outermost functions of a main thread, of other threads, and of the dynamic loader.
const ROOTS: [&str; 7] = [
    "_start",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "__GI___clone3",
    "_dl_start_user",
];

struct Frame {
    address: u64,
    symbol: String,
    binary: String,
}

/// The thread, the time and the frames of each sample.
fn stacks(recording: &Path, home: &Path) -> Vec<(String, Vec<Frame>)> {
    let mut perf = testkit::perf();
    perf.env("HOME", home)
        .args("script --no-inline --ns --max-stack 8192 -F tid,time,ip,sym,dso -i".split(' '));
    let printed = Printed::from(perf.arg(recording).output().unwrap());
    assert!(printed.status.success(), "{}", printed.stderr);
    let frame = |line: &str| {
        let (address, rest) = line.trim().split_once(' ').unwrap();
        let (symbol, binary) = rest.rsplit_once(" (").unwrap();
        // perf 7 gives a signal handler's return address as it is. perf 6.1 takes one off, as for a call.
        let is_unadjusted = symbol == "__restore_rt";
        Frame {
            address: u64::from_str_radix(address, 16).unwrap() - u64::from(is_unadjusted),
            symbol: symbol.into(),
            binary: binary.trim_end_matches(')').into(),
        }
    };
    let samples = printed.stdout.split("\n\n").filter_map(|sample| {
        let mut lines = sample.lines().filter(|line| !line.is_empty());
        Some((lines.next()?.into(), lines.map(frame).collect()))
    });
    samples.collect()
}

/// Whether the last frame is a thread's outermost. A stripped program has no name for its
/// `_start`, which is known by what it calls.
fn reaches_root(frames: &[Frame]) -> bool {
    match frames {
        [.., last] if ROOTS.contains(&last.symbol.as_str()) => true,
        [.., callee, last] => {
            callee.symbol.starts_with("__libc_start_main") && last.binary != "[unknown]"
        }
        _ => false,
    }
}

struct Agreement {
    samples: usize,
    /// The samples of which perf reaches the root.
    compared: usize,
    /// How often each kind of difference occurs.
    differences: BTreeMap<String, usize>,
}

fn compare(raw: &Path, home: &Path) -> Agreement {
    let dir = Scratch::new();
    let mut convert = recorder(&dir, "--unwind --convert");
    eprint!(
        "{}",
        succeeded(&convert.arg(raw).env("HOME", home).output().unwrap())
    );
    let (theirs, ours) = (stacks(raw, home), stacks(&dir.join("perf.data"), home));
    assert_eq!(theirs.len(), ours.len());
    let mut found = Agreement {
        samples: ours.len(),
        compared: 0,
        differences: BTreeMap::new(),
    };
    for ((their_sample, theirs), (our_sample, ours)) in theirs.iter().zip(&ours) {
        assert_eq!(their_sample, our_sample);
        if !reaches_root(theirs) {
            continue;
        }
        found.compared += 1;
        let same = std::iter::zip(theirs, ours)
            .take_while(|(a, b)| (a.address, &a.binary) == (b.address, &b.binary))
            .count();
        if same < theirs.len().max(ours.len()) {
            let show = |frame: Option<&Frame>| {
                frame.map_or("the end".into(), |frame| {
                    format!("{:x} {} ({})", frame.address, frame.symbol, frame.binary)
                })
            };
            let difference = format!(
                "after {}: perf has {}, we have {}",
                show(theirs[..same].last()),
                show(theirs.get(same)),
                show(ours.get(same))
            );
            *found.differences.entry(difference).or_default() += 1;
        }
    }
    found
}

#[test]
fn the_addresses_are_those_that_perf_finds() {
    require!(Perf, PerfEvents, Cc);
    let dir = crate::unwind::build("$cc -o p");
    succeeded(&testkit::output(&mut recorder(
        &dir,
        "--call-graph dwarf -e cpu-clock:u -F 2000 ./p",
    )));
    let found = compare(&dir.join("perf.data"), dir.path());
    assert!(
        found.compared * 2 > found.samples && found.compared > 100,
        "{} of {}",
        found.compared,
        found.samples
    );
    assert_eq!(found.differences, BTreeMap::new());
}

/// `RECORDINGS` lists files made with `--call-graph dwarf`, with colons between them, and `HOME` holds
/// their build-id cache. `PERF` names the perf to compare with.
#[test]
#[ignore = "a measurement, on recordings that you supply"]
fn measure() {
    let (recordings, home) = (
        std::env::var_os("RECORDINGS").unwrap(),
        std::env::home_dir().unwrap(),
    );
    for path in std::env::split_paths(&recordings) {
        let Agreement {
            samples,
            compared,
            differences,
        } = compare(&path, &home);
        let differing: usize = differences.values().sum();
        let share = 100.0 * (compared - differing) as f64 / compared as f64;
        println!(
            "{path:?}: perf reaches the root in {compared} of {samples}; {differing} differ, {share:.3}% agree"
        );
        differences
            .iter()
            .take(20)
            .for_each(|(what, count)| println!("{count:6} {what}"));
    }
}
