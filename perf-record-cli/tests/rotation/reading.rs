//! What readers find in one recording, given nothing else.

use std::path::{Path, PathBuf};
use testkit::{Printed, ReadBack};

/// The fields that show a numbered call with its thread's name and its symbol.
pub(crate) const FIELDS: [&str; 3] = ["-G", "-F", "trace:comm,ip,sym,trace"];

/// Each numbered call with the name of its thread. All must resolve to the function that made them.
#[track_caller]
pub(crate) fn parse_calls(script: &str) -> Vec<(u64, String)> {
    let mut calls = Vec::new();
    for line in script.lines() {
        for number in testkit::numbers(line) {
            assert!(line.ends_with(" call_numbered"), "no symbol in {line:?}");
            calls.push((number, line.split_whitespace().next().unwrap().to_owned()));
        }
    }
    calls
}

/// The calls in a recording, on which both readers agree, and whose program has its build id there.
#[track_caller]
pub(crate) fn calls(path: &Path) -> Vec<(u64, String)> {
    let script = testkit::script(path, &FIELDS);
    let calls = parse_calls(&script);
    let program = testkit::workload_path();
    let lists_program = if path.is_file() {
        let second = ReadBack::file(path);
        // perf leaves an empty line after a wait.
        let samples = script.lines().filter(|line| !line.is_empty());
        assert_eq!(second.total_samples(), samples.count() as u64);
        second.build_ids.contains_key(program)
    } else {
        let list = perf_says(&["buildid-list"], path);
        list.contains(program.to_str().unwrap())
    };
    assert!(calls.is_empty() || lists_program, "no build id in {path:?}");
    calls
}

/// The numbers of the calls in a recording, which must all come from threads of this name.
#[track_caller]
pub(crate) fn numbers_of(name: &str, path: &Path) -> Vec<u64> {
    only(name, calls(path))
}

#[track_caller]
pub(crate) fn only(name: &str, calls: Vec<(u64, String)>) -> Vec<u64> {
    let stranger = calls.iter().find(|(_, thread)| thread != name);
    assert_eq!(stranger, None, "every call should be by {name}");
    calls.into_iter().map(|(number, _)| number).collect()
}

/// Like [`numbers_of`] for each file, for the gated workload itself.
#[track_caller]
pub(crate) fn by_file(files: &[PathBuf]) -> Vec<Vec<u64>> {
    files
        .iter()
        .map(|file| numbers_of("workload", file))
        .collect()
}

pub(crate) fn run_of(numbers: std::ops::Range<u64>) -> Vec<u64> {
    numbers.collect()
}

#[track_caller]
pub(crate) fn perf_says(words: &[&str], path: &Path) -> String {
    Printed::from(testkit::output(
        testkit::perf().args(words).arg("-i").arg(path),
    ))
    .clean()
}
