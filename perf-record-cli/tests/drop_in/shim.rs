//! `perf-record-shim` records by itself, and hands all else to the real perf.

use crate::support::assert_has;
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
    stat.args(["stat", "-e", "task-clock:u", SHIM, "version"])
        .envs(std::env::var_os("PERF").map(|perf| ("REAL_PERF", perf)));
    assert_has(&Printed::from(output(&mut stat)).stdout, "perf version");
}
