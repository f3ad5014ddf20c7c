//! Mistakes get one or two lines with the cause and the cure, and cost no recording.

use crate::common::{recorder, succeeded};
use crate::support::{assert_has, assert_refused};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use testkit::{Scratch, output, require};

#[track_caller]
fn assert_all_refused(status: i32, cases: &[(&str, &str)]) {
    let dir = Scratch::new();
    fs::write(dir.join("perf.data"), "an older recording").unwrap();
    for (flags, words) in cases {
        assert_refused(
            &mut recorder(&dir, &format!("-qB {flags} touch ran")),
            status,
            words,
        );
        assert_eq!(
            dir.path().read_dir().unwrap().count(),
            1,
            "{flags} left a file"
        );
        assert_eq!(
            fs::read(dir.join("perf.data")).unwrap(),
            b"an older recording"
        );
    }
}

#[test]
fn a_mistyped_name_gets_the_nearest() {
    assert_all_refused(
        129,
        &[
            ("--call-grpah dwarf", "did you mean --call-graph?"),
            ("--sampel-cpu", "did you mean --sample-cpu?"),
            ("-all-cpus", "did you mean --all-cpus?"),
            ("--call-graph dwraf", "did you mean 'dwarf'?"),
            ("-e cylces", "did you mean 'cycles'?"),
            ("-e page-fault", "did you mean 'page-faults'?"),
            ("-e cpu-clock/perid=1/", "did you mean 'period'?"),
        ],
    );
}

#[test]
fn bad_usage_exits_with_129() {
    assert_all_refused(
        129,
        &[
            ("-x", "unknown flag -x; see --help"),
            (
                "--switch",
                "ambiguous; it could be --switch-events, --switch-output",
            ),
            ("--data=1", "takes no value"),
            ("-F --", "--freq needs a value"),
            ("-F fast", "such as 99, or 'max'"),
            ("-F 99 -c 1", "give one of them"),
            ("-F 2000000000 --strict-freq", "use -F max"),
            ("-m 0", "try 256 or 16M"),
            ("-p firefox", "pgrep"),
            ("-u no-such-user", "no user is called"),
            ("-C 4000", "not online"),
            ("-k sundial", "monotonic"),
            ("-j sideways", "any_call"),
            ("-Inone", "unknown register"),
            ("--all-user --all-kernel", "give one of them"),
            ("--call-graph dwarf,100000", "65528"),
            ("-e {cpu-clock", "lacks its '}'"),
            ("-e cpu-clock:z", "ukhpPSDGHIWe"),
            ("-e mem:here", "mem:0x1000"),
            ("-e cpu-clock --exclude-perf", "tracepoints"),
            ("record", "perf-record-shim"),
            ("-g dwarf", "write --call-graph dwarf"),
        ],
    );
}

#[test]
fn what_is_left_to_perf_is_refused_by_name() {
    assert_all_refused(
        129,
        &[
            ("-e intel_pt//u", "AUX tracing"),
            ("-e cs_etm//", "AUX tracing"),
            ("-e arm_spe//", "AUX tracing"),
            ("-m 16,16", "AUX tracing"),
            ("-e scriptlet.c", "BPF"),
            ("-e cpu-clock --filter period>1", "BPF"),
        ],
    );
}

#[test]
fn other_failures_exit_with_255() {
    require!(PerfEvents);
    assert_all_refused(
        255,
        &[
            ("-p 2000000000", "no process has the id 2000000000"),
            ("-t 2000000000", "no thread has the id 2000000000"),
            ("-o missing/perf.data", "missing"),
            ("no-such-program", "check its name"),
            ("./perf.data", "a file that you may execute"),
            ("-z 3", "write --compression-level=3"),
        ],
    );
}

#[test]
fn mistakes_in_tracepoints_are_explained() {
    require!(Root, Tracefs);
    assert_all_refused(
        129,
        &[
            ("-e sched:sched_swich", "did you mean 'sched:sched_switch'?"),
            ("-e shed:sched_switch", "did you mean 'sched:sched_switch'?"),
            (
                "-e sched:sched_switch --filter pid>>1",
                "format lists the fields",
            ),
        ],
    );
}

#[test]
fn the_commands_fate_is_ours() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let run = |script| output(recorder(&dir, "sh -c").arg(script)).status;
    assert_eq!(run("exit 7").code(), Some(7));
    assert_eq!(run("kill -USR1 $$").signal(), Some(libc::SIGUSR1));
}

#[test]
fn a_dry_run_checks_the_line_and_does_nothing() {
    let dir = Scratch::new();
    assert_eq!(
        succeeded(&output(&mut recorder(&dir, "--dry-run -g touch ran"))),
        ""
    );
    assert_refused(&mut recorder(&dir, "--dry-run -e cylces"), 129, "cycles");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn listed_events_can_be_recorded() {
    require!(Root, Tracefs);
    let dir = Scratch::new();
    let list = |flags| String::from_utf8(output(&mut recorder(&dir, flags)).stdout).unwrap();
    assert_has(&list("--list-events"), "sched:sched_switch");
    assert_has(&list("--list-events"), "cpu-clock");
    let matching = list("--list-events syscalls:*getppid");
    let names: Vec<_> = matching
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(
        names,
        ["syscalls:sys_enter_getppid", "syscalls:sys_exit_getppid"]
    );
    succeeded(&output(&mut recorder(
        &dir,
        &format!("-e {} true", names.join(",")),
    )));
    assert_refused(
        &mut recorder(&dir, "--list-events nothing-like-it"),
        255,
        "no event matches",
    );
}
