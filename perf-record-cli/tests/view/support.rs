//! The test programs, and what the viewer and stock perf make of their recordings.

pub(crate) use crate::common::viewer;
use crate::common::{recorder, stderr, succeeded};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use testkit::{Printed, Scratch};

pub(crate) const VIEWER: &str = env!("CARGO_BIN_EXE_perf-view");
pub(crate) const SHOP: &str = include_str!("shop.c");

pub(crate) type Weights = BTreeMap<String, u64>;

/// A directory with the programs `shop` and `jit`.
pub(crate) fn built() -> Scratch {
    let dir = Scratch::public();
    compile(&dir, SHOP, "-o shop");
    compile(&dir, include_str!("jit.c"), "-o jit");
    dir
}

pub(crate) fn compile(dir: &Scratch, source: &str, flags: &str) {
    std::fs::write(dir.join("shop.c"), source).unwrap();
    let common = "-w -g -O1 -fno-builtin -fno-omit-frame-pointer -pthread -Wl,--build-id";
    run(dir, &format!("cc {common} shop.c {flags}"));
}

/// The standard output of a command whose words are separated by spaces.
#[track_caller]
pub(crate) fn run(dir: &Scratch, words: &str) -> String {
    let mut words = words.split_whitespace();
    let output = testkit::output(
        Command::new(words.next().unwrap())
            .args(words)
            .current_dir(dir)
            .env("HOME", dir.path()),
    );
    succeeded(&output);
    String::from_utf8(output.stdout).unwrap()
}

/// Without `-e`, it samples the clock, so that weights mean the same where there are hardware counters.
#[track_caller]
pub(crate) fn record(dir: &Scratch, flags_and_command: &str) -> Vec<u8> {
    let has_event = flags_and_command.split(' ').any(|word| word == "-e");
    let event = if has_event { "" } else { "-e task-clock" };
    let output = testkit::output(&mut recorder(dir, &format!("{event} {flags_and_command}")));
    succeeded(&output);
    output.stdout
}

/// Whether a program is installed. If not, the test says that it skipped.
#[track_caller]
pub(crate) fn has(program: &str) -> bool {
    testkit::program(program).is_some()
}

/// What a run printed, which must have succeeded.
#[track_caller]
pub(crate) fn view(dir: &Scratch, flags: &str) -> Printed {
    let output = testkit::output(&mut viewer(dir, flags));
    succeeded(&output);
    assert!(str::from_utf8(&output.stdout).is_ok() && str::from_utf8(&output.stderr).is_ok());
    output.into()
}

/// The message of a run, which must have ended with this status and printed nothing else.
#[track_caller]
pub(crate) fn refusal(dir: &Scratch, flags: &str, status: i32) -> String {
    let output = testkit::output(&mut viewer(dir, flags));
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(status), &[][..]),
        "{flags}: {}",
        stderr(&output)
    );
    stderr(&output)
}

#[track_caller]
pub(crate) fn folded(dir: &Scratch, flags: &str) -> Weights {
    parse_folded(&view(dir, &format!("--format folded {flags}")).stdout)
}

pub(crate) fn parse_folded(text: &str) -> Weights {
    let line = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        (stack.to_owned(), weight.parse().unwrap())
    };
    summed(text.lines().map(line))
}

pub(crate) fn summed(weights: impl IntoIterator<Item = (String, u64)>) -> Weights {
    let mut sums = Weights::new();
    weights
        .into_iter()
        .for_each(|(name, weight)| *sums.entry(name).or_default() += weight);
    sums
}

/// The weight of the stacks that have `part` in their line.
pub(crate) fn weight_of(stacks: &Weights, part: &str) -> u64 {
    stacks
        .iter()
        .filter(|(stack, _)| format!("{stack};").contains(part))
        .map(|(_, weight)| weight)
        .sum()
}

/// `thread;function`. perf has one name for all that has none, and version 6 gets stubs wrong.
fn own_key(thread: &str, function: &str) -> String {
    let is_nameless = function.contains("+0x")
        || function.ends_with("@plt")
        || ["_init", "_fini", ".plt"].contains(&function);
    format!(
        "{thread};{}",
        if is_nameless { "[unknown]" } else { function }
    )
}

pub(crate) const AS_PERF: &str = "--no-inline --no-demangle";

pub(crate) fn own_weights(stacks: Weights) -> Weights {
    let key = |stack: &str| {
        own_key(
            stack.split(';').next().unwrap(),
            stack.rsplit(';').next().unwrap(),
        )
    };
    summed(
        stacks
            .into_iter()
            .map(|(stack, weight)| (key(&stack), weight)),
    )
}

pub(crate) const SCRIPT_FLAGS: [&str; 4] =
    ["-G", "--no-demangle", "-F", "comm,period,event,ip,sym"];

/// By event.
pub(crate) fn parse_script(script: &str) -> BTreeMap<String, Weights> {
    let mut events = BTreeMap::<String, Weights>::new();
    for line in script.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let at = words.iter().position(|word| word.ends_with(':')).unwrap();
        let key = own_key(&words[..at - 1].join(" "), &words[at + 2..].join(" "));
        *events
            .entry(words[at].trim_end_matches(':').into())
            .or_default()
            .entry(key)
            .or_default() += words[at - 1].parse::<u64>().unwrap();
    }
    events
}

pub(crate) fn by_perf(dir: &Scratch, path: impl AsRef<Path>) -> BTreeMap<String, Weights> {
    let mut perf = testkit::perf();
    perf.env("HOME", dir.path())
        .args(["script", "-f", "-i"])
        .arg(dir.join(path))
        .args(SCRIPT_FLAGS);
    let output = testkit::output(&mut perf);
    succeeded(&output);
    parse_script(&String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
pub(crate) fn assert_same(ours: &Weights, theirs: &Weights, what: &str) {
    let only_in = |one: &Weights, other: &Weights| -> Weights {
        one.iter()
            .filter(|(name, weight)| other.get(*name) != Some(weight))
            .map(|(name, weight)| (name.clone(), *weight))
            .collect()
    };
    assert!(!theirs.is_empty(), "{what}: no samples");
    assert_eq!(only_in(ours, theirs), only_in(theirs, ours), "{what}");
}

/// For every event, thread name and function.
#[track_caller]
pub(crate) fn assert_own_weights_are_perfs(dir: &Scratch, path: &str, what: &str) {
    let events = by_perf(dir, path);
    assert!(!events.is_empty(), "{what}: no samples");
    for (event, theirs) in events {
        assert_same(
            &own_weights(folded(dir, &format!("{path} {AS_PERF} -e {event}"))),
            &theirs,
            &format!("{what}, {event}"),
        );
    }
}
