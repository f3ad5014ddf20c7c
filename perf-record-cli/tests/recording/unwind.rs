//! `--unwind` on code without frame pointers, read back by stock perf as plain call chains.

use crate::common::{check, recorder, recorder_of, rotated_files, stderr, succeeded};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use testkit::{NUMBERED_EVENT, Printed, ReadBack, Scratch, require};

const OURS: [&str; 14] = [
    "spin",
    "handler",
    "by_signal",
    "by_alloca",
    "by_realigning",
    "never_returns",
    "by_last_call",
    "in_thread",
    "by_recursion",
    "by_library",
    "first",
    "second",
    "main",
    "_start",
];

pub(crate) const ALL_WAYS_TO_SPIN: [&str; 5] = [
    "spin by_alloca main _start",
    "spin by_realigning main _start",
    "spin handler by_signal main _start",
    "spin in_thread",
    "spin never_returns by_last_call main _start",
];

/// Runs `script` with `$cc` as a compiler of the test program that keeps no frame pointers.
pub(crate) fn build(script: &str) -> Scratch {
    let dir = Scratch::new();
    for (name, source) in [
        ("unwind.c", include_str!("unwind.c")),
        ("unwind_bare.c", include_str!("unwind_bare.c")),
        ("unwind_exact.c", include_str!("unwind_exact.c")),
    ] {
        std::fs::write(dir.join(name), source).unwrap();
    }
    let mut shell = Command::new("sh");
    shell.current_dir(&dir).args(["-ec", script]);
    shell.env(
        "cc",
        "cc -O2 -fomit-frame-pointer -fno-reorder-blocks-and-partition -pthread -w unwind.c",
    );
    succeeded(&testkit::output(&mut shell));
    dir
}

fn record(dir: &Scratch, flags_and_command: &str) -> String {
    let flags = format!("--unwind -e cpu-clock:u -F 2000 {flags_and_command}");
    succeeded(&testkit::output(&mut recorder(dir, &flags)))
}

/// Each sample's heading, and the word after the address in each of its frames.
pub(crate) fn stacks(dir: &Scratch, fields: &str) -> Vec<(String, Vec<String>)> {
    let mut perf = testkit::perf();
    perf.env("HOME", dir.path())
        .args(["script", "-F", fields, "-i"])
        .arg(dir.join("perf.data"));
    let mut output = testkit::output(&mut perf);
    // For any 32-bit process, perf calls a helper that Debian does not ship.
    let errors = stderr(&output).replace("sh: 1: perf-read-vdso32: not found\n", "");
    output.stderr = errors.into();
    let script = Printed::from(output).clean();
    let stack = |sample: &str| {
        let (heading, frames) = sample.split_once('\t')?;
        let names = frames
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1));
        Some((heading.trim().into(), names.map(String::from).collect()))
    };
    script.split("\n\n").filter_map(stack).collect()
}

/// The distinct stacks that end in `spin`, with only the program's own functions.
pub(crate) fn ways_to_spin(dir: &Scratch) -> Vec<String> {
    let own = |(_, mut stack): (String, Vec<String>)| {
        let is_in_spin = stack.first()? == "spin";
        stack.retain(|name| OURS.contains(&name.as_str()));
        is_in_spin.then(|| stack.join(" "))
    };
    Vec::from_iter(BTreeSet::from_iter(
        stacks(dir, "ip,sym").into_iter().filter_map(own),
    ))
}

pub(crate) fn percent_whole(messages: &str) -> f64 {
    let line = messages
        .lines()
        .find(|line| line.contains("user stacks are whole"));
    let (share, _) = line
        .expect(messages)
        .trim_start_matches("[ perf record: ")
        .split_once('%')
        .unwrap();
    share.parse().unwrap()
}

#[test]
fn hard_frames_unwind_exactly_however_the_program_was_built() {
    require!(Perf, PerfEvents, Cc);
    let no_eh_frame = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    for (script, command) in [
        ("$cc -o p".into(), "./p"),
        ("$cc -static -o p".into(), "./p"),
        ("$cc -o p".into(), "env ./p"),
        ("$cc -o p".into(), "./p p"),
        (format!("$cc {no_eh_frame} -g -gz -o p"), "./p"),
        (
            format!(
                "$cc {no_eh_frame} -g -o p; objcopy --only-keep-debug p p.debug; objcopy -g --add-gnu-debuglink=p.debug p"
            ),
            "./p",
        ),
    ] {
        let dir = build(&script);
        let messages = record(&dir, command);
        // A deleted program is in the cache only if it was seen in time, which is another test's matter.
        if dir.join("p").exists() {
            assert_eq!(ways_to_spin(&dir), ALL_WAYS_TO_SPIN, "{script}");
        }
        assert!(
            percent_whole(&messages) >= 98.0 && !messages.contains("of the stacks"),
            "{script} {command}: {messages}"
        );
    }
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_tables() {
    require!(Perf, PerfEvents, Cc);
    let dir = build(
        "$cc -o p; $cc -shared -fPIC -DLIBRARY=first -DROOM=200 -o a.so; $cc -shared -fPIC -DLIBRARY=second -DROOM=900 -o b.so",
    );
    record(&dir, "./p ./a.so ./b.so ./a.so");
    let mut ways = ways_to_spin(&dir);
    ways.retain(|way| !ALL_WAYS_TO_SPIN.contains(&way.as_str()));
    assert_eq!(
        ways,
        [
            "spin first by_library main _start",
            "spin second by_library main _start"
        ]
    );
}

/// Without any, a test would show only that the workers are right.
#[track_caller]
pub(crate) fn assert_some_were_unwound_in_rings(messages: &str) {
    let (before, _) = messages
        .split_once(" stacks were unwound without a copy")
        .expect(messages);
    assert_ne!(before.rsplit([' ', '\n']).next(), Some("0"), "{messages}");
}

#[test]
fn a_lane_learns_of_a_library_that_was_swapped_on_another_cpu() {
    require!(Perf, PerfEvents, Cc);
    let dir = build(
        "$cc -o p; $cc -shared -fPIC -DLIBRARY=first -DROOM=200 -o a.so; $cc -shared -fPIC -DLIBRARY=second -DROOM=900 -o b.so",
    );
    for lanes in ["", "--threads --single-file"] {
        let messages = record(
            &dir,
            &format!("-v {lanes} ./p apart ./a.so ./b.so ./a.so ./b.so"),
        );
        assert_eq!(
            ways_to_spin(&dir),
            [
                "spin first in_thread",
                "spin in_thread",
                "spin second in_thread"
            ],
            "{lanes}"
        );
        assert_some_were_unwound_in_rings(&messages);
    }
}

#[test]
fn a_program_that_is_gone_with_its_process_is_read_from_the_cache() {
    require!(Perf, PerfEvents, Cc);
    let dir = build("$cc -o p");
    // An overwrite ring is unwound only at the end.
    let script = "./p; until [ -e .debug$(pwd -P)/p/*/elf ]; do sleep 0.05; done; rm p";
    let flags = "--unwind --overwrite -m 64M -e cpu-clock:u -F 1000 sh -c";
    let messages = succeeded(&testkit::output(recorder(&dir, flags).arg(script)));
    assert_eq!(ways_to_spin(&dir), ALL_WAYS_TO_SPIN, "{messages}");
}

#[test]
fn no_stack_memory_reaches_the_file_and_registers_only_on_request() {
    require!(Perf, PerfEvents, Cc);
    let dir = build("$cc -o p");
    let has_secret = || {
        std::fs::read(dir.join("perf.data"))
            .unwrap()
            .windows(8)
            .any(|bytes| bytes == b"A SECRET")
    };
    let fields = || {
        let evlist = testkit::output(
            testkit::perf()
                .args(["evlist", "-v", "-i"])
                .arg(dir.join("perf.data")),
        );
        let attr = Printed::from(evlist).clean();
        ["CALLCHAIN", "REGS_USER", "STACK_USER"].map(|field| attr.contains(field))
    };
    succeeded(&testkit::output(&mut recorder(
        &dir,
        "--call-graph dwarf ./p",
    )));
    assert!(has_secret());
    record(&dir, "./p");
    assert_eq!((has_secret(), fields()), (false, [true, false, false]));
    assert_eq!(
        ReadBack::file(dir.join("perf.data")).samples["cpu-clock:u"],
        check(dir.join("perf.data"))["samples"]
    );
    record(&dir, "--user-regs=sp ./p");
    assert_eq!((has_secret(), fields()), (false, [true, true, false]));
    assert_eq!(ways_to_spin(&dir), ALL_WAYS_TO_SPIN);
}

#[test]
fn with_room_for_the_rings_a_stack_of_over_32_kib_is_whole() {
    require!(Root, Cc);
    let dir = build("$cc -o p");
    assert!(percent_whole(&record(&dir, "-F 500 ./p deep")) > 90.0);
}

#[test]
fn the_advice_for_broken_stacks_works() {
    require!(Perf, PerfEvents, Cc);
    let dir = build(
        "$cc -o p; $cc -fno-asynchronous-unwind-tables -o bare; $cc -fno-omit-frame-pointer -o framed",
    );
    let messages = record(&dir, "-m 1M ./p deep");
    assert!(
        messages.contains("deeper than their copy")
            && messages.contains("--call-graph dwarf,65528"),
        "{messages}"
    );
    assert!(percent_whole(&record(&dir, "--call-graph dwarf,65528 ./p deep")) > 90.0);
    let messages = record(&dir, "./p huge");
    assert!(
        messages.contains("larger than any copy; build it with -fno-omit-frame-pointer"),
        "{messages}"
    );
    record(&dir, "./framed huge");
    assert_eq!(ways_to_spin(&dir), ["spin main"]);
    let messages = record(&dir, "./bare");
    assert!(
        messages.contains("/bare, which has neither")
            && messages.contains("-fasynchronous-unwind-tables"),
        "{messages}"
    );
    assert!(ways_to_spin(&dir).contains(&"spin".into()));
    let refused = testkit::output(&mut recorder(&dir, "--unwind --call-graph lbr true"));
    assert!(
        refused.status.code() == Some(129)
            && stderr(&refused).contains("--unwind does not work with")
    );
}

/// How many samples there are, each of which must reach `main`.
fn whole_numbered_calls(path: &Path) -> usize {
    let script = testkit::script(path, &["-F", "event,ip,sym"]);
    let calls = script
        .split("\n\n")
        .filter(|sample| sample.contains(NUMBERED_EVENT));
    calls
        .inspect(|sample| {
            assert!(
                sample.contains(" call_numbered\n") && sample.contains(" main\n"),
                "{sample}"
            )
        })
        .count()
}

#[test]
fn it_combines_with_the_other_options() {
    require!(Perf, Tracefs, Cc);
    for flags in [
        "-z",
        "--threads",
        "--threads -z --writer=uring",
        "--per-thread",
        "-e cpu-clock -e page-faults/call-graph=no/",
        "--switch-output=20K",
        "--overwrite",
        "--max-size 100M",
        "-o -",
    ] {
        let dir = Scratch::new();
        let all_flags = format!("-m 32M -e {NUMBERED_EVENT} --filter fd>999 {flags}");
        let mut command = recorder_of(&dir, &all_flags, "range 0 800");
        let output = testkit::output(command.env("PERF_RECORD_FLAGS", " --unwind\t"));
        succeeded(&output);
        if !output.stdout.is_empty() {
            std::fs::write(dir.join("perf.data"), &output.stdout).unwrap();
        }
        let files = Some(rotated_files(&dir)).filter(|files| !files.is_empty());
        let files = files.unwrap_or_else(|| vec![dir.join("perf.data")]);
        assert_eq!(
            files
                .iter()
                .map(|file| whole_numbered_calls(file))
                .sum::<usize>(),
            800,
            "{flags}"
        );
        assert!(
            files
                .iter()
                .map(|file| crate::common::size(file))
                .sum::<u64>()
                < 2 << 20,
            "{flags}"
        );
    }
}

#[test]
fn flags_from_the_environment_are_only_flags_and_errors_say_where_they_are_from() {
    let dir = Scratch::new();
    for (added, flags) in [
        ("echo hi", "true"),
        ("--unwnd", "true"),
        ("--", "true"),
        ("-F 99", "-c 5 true"),
    ] {
        let refused = testkit::output(recorder(&dir, flags).env("PERF_RECORD_FLAGS", added));
        assert_eq!(refused.status.code(), Some(129), "{added}");
        assert!(
            stderr(&refused).contains("PERF_RECORD_FLAGS"),
            "{added}: {}",
            stderr(&refused)
        );
    }
}

#[test]
fn the_commonest_reason_counts_all_its_binaries() {
    require!(PerfEvents, Cc);
    let dir = build(
        "$cc -o p; $cc -fno-asynchronous-unwind-tables -o a; cp a b; cp a c; echo './p deep; ./a deep; ./b deep; ./c deep' > all",
    );
    let messages = record(&dir, "sh all");
    assert!(messages.contains("more), which has neither"), "{messages}");
}
