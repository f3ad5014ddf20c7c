//! `perf-record-shim` records by itself, and hands all else to the real perf.

use crate::support::{assert_has, assert_refused, shim};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use testkit::{Printed, Scratch, output, require};

const SHIM: &str = env!("CARGO_BIN_EXE_perf-record-shim");

/// A directory with a shell script named `perf`.
fn perf_script(body: &str) -> Scratch {
    let (source, dir) = (Scratch::new(), Scratch::new());
    fs::write(source.join("perf"), format!("#!/bin/sh\n{body}\n")).unwrap();
    dir.install(source.join("perf"));
    dir
}

fn real_perf() -> Scratch {
    perf_script(r#"printf '%s|' real "$@"; exit 3"#)
}

/// Each way to put the shim in the place of `perf`.
fn disguises() -> [Scratch; 5] {
    let (link, copy) = (Scratch::new(), Scratch::new());
    symlink(SHIM, link.join("perf")).unwrap();
    fs::rename(copy.install(SHIM), copy.join("perf")).unwrap();
    // The depth ends the recursion of a shim that does not.
    let guard = r#"export DEPTH="x$DEPTH"; [ ${#DEPTH} -lt 9 ] || exit 99"#;
    let [execs, calls, nests] = [
        r#"exec "$SHIM" "$@""#,
        r#""$SHIM" "$@"; exit"#,
        r#"("$SHIM" "$@"; exit); exit"#,
    ]
    .map(|call| perf_script(&format!("{guard}\n{call}")));
    [link, copy, execs, calls, nests]
}

fn perf_from<'a>(path: impl IntoIterator<Item = &'a Scratch>) -> Command {
    let mut command = Command::new("perf");
    command.env(
        "PATH",
        std::env::join_paths(path.into_iter().map(Scratch::path)).unwrap(),
    );
    command.env("SHIM", SHIM).env_remove("REAL_PERF");
    command
}

#[track_caller]
fn assert_reaches_real_perf(command: &mut Command) {
    let printed = Printed::from(output(command.args(["report", "a b", "record"])));
    assert_eq!(
        (printed.status.code(), &*printed.stdout),
        (Some(3), "real|report|a b|record|"),
        "{printed:?}"
    );
}

#[test]
fn other_commands_reach_the_real_perf_and_never_the_shim() {
    let (disguises, real) = (disguises(), real_perf());
    for disguise in &disguises {
        assert_reaches_real_perf(&mut perf_from([disguise, &real]));
        assert_reaches_real_perf(perf_from([disguise]).env("REAL_PERF", real.join("perf")));
        assert_reaches_real_perf(
            perf_from([disguise, &real]).env("REAL_PERF", disguise.join("perf")),
        );

        let alone = Printed::from(output(perf_from([disguise]).arg("report")));
        assert_eq!(alone.status.code(), Some(255));
        assert_has(&alone.stderr, "no other perf in PATH");
    }
    assert_reaches_real_perf(&mut perf_from(disguises.iter().chain([&real])));
}

#[test]
fn record_is_ours_in_any_disguise() {
    require!(Perf, PerfEvents);
    let real = real_perf();
    for disguise in &disguises() {
        let mut perf = perf_from([disguise, &real]);
        perf.current_dir(disguise)
            .args(["record", "-Nqo", "perf.data", "/bin/true"]);
        Printed::from(output(&mut perf)).clean();
        let header = crate::support::perf_in(disguise, "report --header-only -i perf.data").clean();
        assert_has(&header, "perf version : perf-record");
    }
}

#[test]
fn the_real_perf_may_run_the_shim_as_its_workload() {
    require!(Perf, PerfEvents);
    let mut stat = Command::new(SHIM);
    // perf adds to PATH, and behind a wrapper script that can lead to a program that does not start.
    let path = format!("PATH={}", std::env::var("PATH").unwrap());
    stat.args(["stat", "-e", "task-clock:u", "env", &path, SHIM, "version"])
        .envs(std::env::var_os("PERF").map(|perf| ("REAL_PERF", perf)));
    assert_has(&Printed::from(output(&mut stat)).stdout, "perf version");
}

#[test]
fn what_we_refuse_goes_to_perf_with_one_line_that_says_so() {
    let (real, dir) = (real_perf(), Scratch::new());
    for (line, reason) in [
        ("record --kcore true", "--kcore is not supported"),
        (
            "--no-pager record -S -- true",
            "--snapshot is not supported",
        ),
        ("record -e intel_pt// true", "intel_pt"),
        ("record -e cpu-clock --filter period>9 true", "filter"),
        (
            "record --of-the-future true",
            "unknown flag --of-the-future",
        ),
        ("sched record --kcore true", "--kcore is not supported"),
        ("timechart record --new true", "--new is left to perf"),
        (
            "--debugfs-dir /x record true",
            "--debugfs-dir is left to perf",
        ),
    ] {
        let mut command = shim(&dir, line);
        let printed = Printed::from(output(command.env("REAL_PERF", real.join("perf"))));
        assert_eq!(printed.stdout, format!("real|{}|", line.replace(' ', "|")));
        assert_eq!(
            (printed.status.code(), printed.stderr.lines().count()),
            (Some(3), 1)
        );
        assert_has(&printed.stderr, "handing over to");
        assert_has(&printed.stderr, reason);

        assert_refused(command.env_remove("REAL_PERF").env("PATH", ""), 129, reason);
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn perf_gets_no_line_that_it_must_reject_and_all_that_do_not_record() {
    let (real, dir) = (real_perf(), Scratch::new());
    let with_perf = |line| {
        let mut command = shim(&dir, line);
        command.env("REAL_PERF", real.join("perf"));
        command
    };
    assert_refused(
        &mut with_perf("record --fsync --kcore true"),
        129,
        "--kcore",
    );
    assert_refused(
        &mut with_perf("record --unwind --bogus true"),
        129,
        "--bogus",
    );
    for line in [
        "sched latency",
        "sched -i record latency",
        "sched stats record",
        "mem record true",
        "--version",
    ] {
        let printed = Printed::from(output(&mut with_perf(line)));
        assert_eq!(
            (printed.status.code(), &*printed.stderr),
            (Some(3), ""),
            "{line}"
        );
    }
}

#[test]
fn perf_keeps_the_control_descriptors_after_a_handover() {
    let (real, dir) = (perf_script("echo alive >&2"), Scratch::new());
    let mut command = shim(&dir, "record -o x --control fd:0,2 -e intel_pt// true");
    assert_has(
        &Printed::from(output(command.env("REAL_PERF", real.join("perf")))).stderr,
        "\nalive",
    );
}
