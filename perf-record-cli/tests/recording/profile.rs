//! Samples are all there, and have their names, symbols and stacks.

use crate::common::{self, RECORDER, number_before, record, recorder, succeeded};
use std::process::Command;
use testkit::{GETPPID_EVENT, NUMBERED_EVENT, ReadBack, Scratch, require};

/// The functions of each sample's stack, innermost first.
fn stacks(script: &str) -> Vec<Vec<&str>> {
    let samples = script.split("\n\n").map(|sample| {
        sample
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1))
            .collect::<Vec<_>>()
    });
    samples.filter(|stack| !stack.is_empty()).collect()
}

fn assert_split_is_three_to_one(path: &std::path::Path) {
    let script = testkit::script(path, &["-F", "ip,sym", "--no-inline"]);
    let stacks = stacks(&script);
    let count = |leaf| {
        stacks
            .iter()
            .filter(|stack| stack.starts_with(&[leaf, "split_inner", "split_outer", "run", "main"]))
            .count() as f64
    };
    let (heavy, light) = (count("heavy"), count("light"));
    assert!((2.4..3.7).contains(&(heavy / light)), "{heavy} to {light}");
    assert!(
        heavy + light > 0.8 * stacks.len() as f64,
        "{heavy} and {light} of {} stacks are whole",
        stacks.len()
    );
}

#[test]
fn both_readers_count_every_call() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let messages = record(
        &dir,
        &format!("-e {GETPPID_EVENT} -e {NUMBERED_EVENT}"),
        "getppid 3 5000",
    );
    let path = dir.join("perf.data");
    assert_eq!(
        testkit::script(&path, &["-F", "event"])
            .matches(GETPPID_EVENT)
            .count(),
        15000
    );
    let read_back = ReadBack::file(&path);
    assert_eq!(
        (read_back.samples[GETPPID_EVENT], read_back.total_lost()),
        (15000, 0)
    );
    assert!(read_back.times.is_sorted());

    let lines: Vec<_> = messages.lines().collect();
    assert!(
        matches!(lines[..], [woken, wrote] if woken.starts_with("[ perf record: Woken up ") && wrote.contains(" MB perf.data (")),
        "{messages}"
    );
    assert_eq!(
        number_before("samples)", &messages),
        Some(read_back.total_samples())
    );
}

#[test]
fn frame_pointer_stacks_show_the_split_of_work() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    record(&dir, "-g", "split");
    assert_split_is_three_to_one(&dir.join("perf.data"));
}

#[test]
fn dwarf_stacks_show_the_split_of_work() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    record(&dir, "--call-graph dwarf -F 1500", "split");
    assert_split_is_three_to_one(&dir.join("perf.data"));
}

#[test]
fn an_ordinary_user_gets_call_stacks() {
    require!(Perf, Root);
    let dir = Scratch::public();
    let mut command = Command::new(dir.install(RECORDER));
    command
        .current_dir(dir.path())
        .env("HOME", dir.path())
        .args(["-o", "perf.data", "-g"])
        .args(testkit::workload_argv("split"));
    let messages = succeeded(&testkit::output(testkit::as_nobody(&mut command)));
    // On a busy machine it does wait, for a CPU.
    let lines = messages.lines().filter(|line| !line.contains("waited"));
    assert_eq!(lines.count(), 2, "{messages}");
    std::os::unix::fs::chown(dir.join("perf.data"), Some(0), None).unwrap();
    assert_split_is_three_to_one(&dir.join("perf.data"));
}

#[test]
fn kernel_frames_have_symbols_and_modifiers_choose_a_side() {
    require!(Perf, Root);
    let dir = Scratch::new();
    let script_of = |event| {
        record(&dir, &format!("-e {event}"), "getppid 1 2000000");
        testkit::script(dir.join("perf.data"), &["-F", "ip,sym,dso"])
    };
    let kernel = script_of("cpu-clock:k");
    assert!(
        kernel.lines().count() > 20 && kernel.contains("syscall"),
        "{kernel}"
    );
    assert!(
        kernel
            .lines()
            .filter(|line| line.contains("[unknown]"))
            .count()
            * 20
            < kernel.lines().count(),
        "{kernel}"
    );
    let user = script_of("cpu-clock:u");
    assert!(
        !user.is_empty() && !user.contains("kernel.kallsyms"),
        "{user}"
    );
}

#[test]
fn a_wildcard_opens_every_match() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    record(&dir, "-e syscalls:sys_*_getppid", "getppid 1 100");
    let samples = ReadBack::file(dir.join("perf.data")).samples;
    assert_eq!(
        Vec::from_iter(samples),
        [
            (GETPPID_EVENT.into(), 100),
            ("syscalls:sys_exit_getppid".into(), 100)
        ]
    );
}

#[test]
fn a_system_wide_recording_names_a_process_that_was_there_before() {
    require!(Perf, Root, Tracefs);
    let dir = Scratch::new();
    let mut earlier = testkit::Gated::spawn(&mut testkit::workload("gated"));
    let pid = earlier.child.id().to_string();
    let mut command = recorder(
        &dir,
        &format!("-a -g -e {GETPPID_EVENT} --filter common_pid=={pid} --"),
    );
    let mut recording = testkit::Gated::spawn(command.args(testkit::workload_argv("gated")));
    earlier.request("getppid 500");
    assert!(recording.child.wait().success());
    let script = testkit::script(dir.join("perf.data"), &["-F", "comm,ip,sym"]);
    assert_eq!(
        (
            script.matches("workload").count(),
            script.matches("call_getppid").count()
        ),
        (500, 500)
    );
}

#[test]
fn the_cache_keeps_symbols_when_the_program_is_gone() {
    require!(Perf, Root);
    let dir = Scratch::new();
    let program = dir.install(testkit::workload_path());
    succeeded(&testkit::output(
        recorder(&dir, "--").arg(&program).args(["split", "20"]),
    ));
    std::fs::remove_file(&program).unwrap();
    let build_ids = ReadBack::file(dir.join("perf.data")).build_ids;
    for (name, file) in [
        (program.to_str().unwrap(), "elf"),
        ("[vdso]", "vdso"),
        ("[kernel.kallsyms]", "kallsyms"),
    ] {
        let id = &build_ids[std::path::Path::new(name)];
        assert!(
            dir.join(format!(".debug/.build-id/{}/{}/{file}", &id[..2], &id[2..]))
                .is_file(),
            "{name}"
        );
    }
    let script = testkit::output(
        testkit::perf()
            .env("HOME", dir.path())
            .current_dir(dir.path())
            .args(["script", "-i", "perf.data"]),
    );
    assert_eq!(succeeded(&script), "");
    assert!(String::from_utf8_lossy(&script.stdout).contains(" heavy+0x"));
}

#[test]
fn build_ids_and_their_cache_can_be_left_out() {
    require!(PerfEvents);
    for (flag, has_ids) in [("-N", true), ("-B", false)] {
        let dir = Scratch::new();
        assert_eq!(record(&dir, &format!("-q {flag}"), "split 5"), "");
        assert_eq!(
            ReadBack::file(dir.join("perf.data"))
                .build_ids
                .contains_key(testkit::workload_path()),
            has_ids
        );
        assert!(!dir.join(".debug").exists());
    }
}

#[test]
fn trimming_changes_no_stack() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    record(
        &dir,
        "--call-graph dwarf,64000 -F 500 --no-trim-stacks -o padded.data",
        "deep-work 1 200",
    );
    // A replay takes the same samples through the lanes again, and this time they trim.
    succeeded(&testkit::output(&mut recorder(
        &dir,
        "--replay padded.data -m 64M",
    )));
    let [padded, trimmed] = ["padded.data", "perf.data"].map(|name| dir.join(name));
    let script = testkit::script(&padded, &["--no-inline"]);
    assert!(script.matches("descend").count() > 400);
    assert_eq!(testkit::script(&trimmed, &["--no-inline"]), script);
    assert_eq!(
        common::check(&trimmed)["samples"],
        common::check(&padded)["samples"]
    );
    assert!(trimmed.metadata().unwrap().len() * 3 < padded.metadata().unwrap().len());
}

#[test]
fn without_timestamps_the_order_in_the_file_gives_the_names() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    let flags = "--no-timestamp --per-thread -e page-faults:u -c1 -- env";
    succeeded(&testkit::output(
        recorder(&dir, flags).args(testkit::workload_argv("range 0 1")),
    ));
    let script = testkit::script(dir.join("perf.data"), &["-F", "comm"]);
    let mut names: Vec<_> = script.split_whitespace().collect();
    names.dedup();
    assert_eq!(names, ["env", "workload"]);
}
