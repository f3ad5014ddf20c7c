//! Filters, groups, breakpoints and probes.

use crate::common::{record, recorder, succeeded};
use crate::support::{
    Running, assert_has, compile, gated, lines_with, perf_in, script, thread_ids,
};
use std::fs::File;
use std::io::Write;
use std::process::Command;
use testkit::{
    GETPPID_EVENT, NUMBERED_EVENT, Printed, Scratch, assert_exactly, numbers, output, require,
};

#[test]
fn a_filter_binds_to_the_event_before_it() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let flags = format!(
        "-e {NUMBERED_EVENT} --filter offset>=10 --filter offset<20 -e syscalls:sys_exit_lseek"
    );
    record(&dir, &flags, "numbered 2 15");
    let samples = script(&dir, "");
    assert_exactly(&numbers(&samples), 10..20);
    assert_eq!(lines_with(&samples, "sys_exit_lseek"), 30);
}

#[test]
fn exclude_perf_leaves_out_all_of_our_threads_and_nothing_else() {
    require!(Perf, Root, Tracefs, Cc);
    for (flags, sees_itself) in [
        ("", true),
        ("--exclude-perf", false),
        ("--exclude-perf --threads --writer=threads", false),
    ] {
        let (dir, mut target) = (Scratch::new(), gated());
        let events =
            format!("-e syscalls:sys_enter_*write*,syscalls:sys_enter_*poll*,{NUMBERED_EVENT}");
        let recording = Running::start(&dir, &format!("-a -m 4M {events} {flags}"));
        target.burst(5);
        let ours = recording.0.id();
        assert!(thread_ids(ours).len() > 3);
        recording.tell("ping").stop();
        let samples =
            testkit::script_lenient(dir.join("perf.data"), &["-F", "pid,event,trace"]).stdout;
        let of = |pid: u32| {
            samples
                .lines()
                .filter(move |line| line.split_whitespace().next() == Some(&pid.to_string()))
        };
        assert_eq!(of(ours).count() > 0, sees_itself, "{flags}");
        assert_eq!(
            of(target.child.id())
                .filter(|line| line.contains("fd: 0xffffffff"))
                .count(),
            5
        );
    }
}

#[test]
fn terms_apply_to_their_own_event() {
    require!(Perf, Root, Tracefs, Cc);
    let (dir, mut target) = (Scratch::new(), gated());
    target.request("cpu 0");
    let events =
        format!("-e {NUMBERED_EVENT}/period=10,name=tenth/ -e {GETPPID_EVENT}/call-graph=fp/");
    let recording = Running::start(&dir, &format!("{events} -p {}", target.child.id()));
    target.burst(100);
    target.request("getppid 7");
    recording.stop();
    let samples = script(&dir, "-F event,ip,sym");
    assert_eq!(
        ["tenth:", GETPPID_EVENT, " gated"].map(|words| lines_with(&samples, words)),
        [10, 7, 7]
    );
}

#[test]
fn a_group_is_shown_as_one_and_each_member_samples() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let members = format!("{NUMBERED_EVENT},syscalls:sys_exit_lseek");
    for flags in [format!("-e {{{members}}}"), format!("--group -e {members}")] {
        record(&dir, &flags, "numbered 2 10");
        assert_has(
            &perf_in(&dir, "evlist -g -i perf.data").clean(),
            &format!("{{{members}}}"),
        );
        assert_eq!(script(&dir, "").lines().count(), 40);
    }
}

#[test]
fn a_leaders_samples_carry_the_counts_of_its_group() {
    require!(Perf, Root, Tracefs, Cc);
    let (dir, mut target) = (Scratch::new(), gated());
    target.request("cpu 0");
    let recording = Running::start(
        &dir,
        &format!(
            "-e {{{NUMBERED_EVENT},{GETPPID_EVENT}}}:S -p {}",
            target.child.id()
        ),
    );
    for calls in [5, 70, 900] {
        target.request(&format!("getppid {calls}"));
        target.burst(1);
    }
    recording.stop();
    let samples = script(&dir, "-F period,event");
    let counts = samples.lines().filter(|line| line.contains(GETPPID_EVENT));
    let counts: Vec<_> = counts
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(counts, ["5", "70", "900"]);
}

#[test]
fn a_group_with_counts_follows_new_threads_and_any_perf_gets_their_periods() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let flags = format!("-e {{{NUMBERED_EVENT},syscalls:sys_exit_lseek}}:S");
    let messages = record(&dir, &flags, "numbered 4 300 100 every 10");
    if messages.contains("without following new threads") {
        return testkit::skip("Linux 6.12");
    }
    let samples = script(&dir, "-F period,event");
    let calls = samples.lines().filter(|line| line.contains(NUMBERED_EVENT));
    let periods = Vec::from_iter(calls.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(periods, ["1"; 1200]);
}

/// The variable's address, the function's address, and the function's offset in the file.
fn build_watched(dir: &Scratch) -> [String; 3] {
    let printed = Printed::from(output(&mut Command::new(compile(dir, "watched")))).clean();
    Vec::from_iter(printed.split_whitespace().map(String::from))
        .try_into()
        .unwrap()
}

#[track_caller]
fn assert_hits_each_call(dir: &Scratch, event: &str) {
    succeeded(&output(&mut recorder(
        dir,
        &format!("-e {event} ./watched"),
    )));
    let samples = script(dir, "-F ip,sym");
    assert_eq!(
        (samples.lines().count(), lines_with(&samples, " bump")),
        (25, 25),
        "{event}: {samples}"
    );
}

#[test]
fn a_breakpoint_samples_each_access() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    let [variable, function, _] = build_watched(&dir);
    assert_hits_each_call(&dir, &format!("mem:{variable}/8:w:u"));
    assert_hits_each_call(&dir, &format!("mem:{function}:x"));
}

#[test]
fn an_existing_uprobe_samples_each_call_and_can_be_removed_at_once() {
    fn tell_kernel(line: &str) -> std::io::Result<()> {
        File::options()
            .append(true)
            .open("/sys/kernel/tracing/uprobe_events")?
            .write_all(line.as_bytes())
    }
    struct Probe(String);
    impl Drop for Probe {
        fn drop(&mut self) {
            let removed = tell_kernel(&format!("-:{}/bump", self.0));
            assert!(removed.is_ok() || std::thread::panicking(), "{removed:?}");
        }
    }

    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let [.., offset] = build_watched(&dir);
    let group = format!("perf_record_test_{}", std::process::id());
    if tell_kernel(&format!(
        "p:{group}/bump {}:{offset}",
        dir.join("watched").display()
    ))
    .is_err()
    {
        return testkit::skip("uprobes");
    }
    let probe = Probe(group);
    assert_hits_each_call(&dir, &format!("{}:bump", probe.0));
}
