//! Rotation at random points, with the workload running freely across them.

use crate::reading::calls;
use crate::rig::Rig;
use std::io::Write;
use testkit::{Rng, require};

const CHOICES: [&[&str]; 5] = [
    &["", "-z"],
    &["", "--threads", "--threads --single-file"],
    &["", "--tail-synthesize"],
    &[
        "--switch-output",
        "--switch-output=signal,48K",
        "--switch-output=signal,40ms",
    ],
    &[
        "--writer write",
        "--writer direct",
        "--writer mmap",
        "--writer uring",
    ],
];

#[test]
fn each_sample_is_in_one_file_that_resolves_it_alone() {
    require!(Perf, Tracefs, Cc);
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let flags = CHOICES
            .map(|options| options[rng.usize(..options.len())])
            .join(" ");
        println!("seed {seed}: {flags}");
        let mut rig = Rig::launch(&flags);
        let mut names = Vec::new();
        for _ in 0..24 {
            step(&mut rig, &mut rng, &mut names);
        }
        rig.finish();
        let mut found: Vec<_> = rig.files().iter().flat_map(|file| calls(file)).collect();
        found.sort();
        let numbers: Vec<_> = found.iter().map(|(number, _)| *number).collect();
        testkit::assert_exactly(&numbers, 0..names.len() as u64);
        assert_eq!(
            found
                .iter()
                .find(|(number, name)| names[*number as usize] != name),
            None
        );
    }
}

/// Does one thing at random, and notes who is to make each call. It never waits for the workload.
fn step(rig: &mut Rig, rng: &mut Rng, names: &mut Vec<&str>) {
    let (processes, count) = (rng.usize(1..6), rng.usize(0..150));
    let request = match rng.u8(0..8) {
        0 => return rig.sigusr2(),
        1 | 2 => return rig.ask("snapshot"),
        3 => format!("cpu {count}"),
        4 => {
            names.resize(names.len() + count, "workload");
            count.to_string()
        }
        _ => {
            names.resize(names.len() + processes * count, "churner");
            format!("churn {processes} {count}")
        }
    };
    writeln!(rig.work.child.stdin.as_mut().unwrap(), "{request}").unwrap();
}
