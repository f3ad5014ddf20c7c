//! Tools that were written for perf's recordings, or that run `perf record` themselves.

use crate::common::{record, recorder, succeeded};
use crate::support::{assert_has, gated, lines_with, perf_in, script};
use rustix::fs::{CWD, Mode, mkfifoat};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use testkit::{
    ChildGuard, NUMBERED_EVENT, Printed, Scratch, assert_numbered, output, require, workload_path,
};

#[test]
fn inject_keeps_every_sample() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    for flags in ["", "-z", "--threads --single-file"] {
        record(
            &dir,
            &format!("-e {NUMBERED_EVENT} {flags}"),
            "numbered 2 100",
        );
        for mode in ["", "--build-ids"] {
            perf_in(
                &dir,
                &format!("inject {mode} -i perf.data -o injected.data"),
            )
            .clean();
            assert_numbered(dir.join("injected.data"), 0..200);
        }
    }
}

#[test]
fn buildid_list_and_archive_find_the_binaries() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    record(&dir, "-e cpu-clock:u", "split 10");
    let id = perf_in(
        &dir,
        &format!("buildid-list -i {}", workload_path().display()),
    )
    .clean();
    let entry = format!("{} {}", id.trim(), workload_path().display());
    assert_has(&perf_in(&dir, "buildid-list -i perf.data").clean(), &entry);

    // It is a script that runs `perf`, which must be the same one.
    let scripts = perf_in(&dir, "--exec-path").clean();
    if let Some(perf) = std::env::var_os("PERF") {
        std::os::unix::fs::symlink(perf, dir.join("perf")).unwrap();
    }
    let archived = perf_in(
        &dir,
        &format!(
            "--exec-path={}:{} archive",
            dir.path().display(),
            scripts.trim()
        ),
    );
    if archived.stderr.contains("is not a perf-command") {
        return testkit::skip("perf archive");
    }
    let listed = Printed::from(output(
        Command::new("tar")
            .arg("tf")
            .arg(dir.join("perf.data.tar.bz2")),
    ));
    assert_has(&listed.clean(), &format!("workload/{}/elf", id.trim()));
}

#[test]
fn sched_latency_counts_the_switches() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    // What `perf sched record` passes on, with a shorter list of events.
    let flags = "-a -R -m 1024 -c 1 -e sched:sched_switch -e sched:sched_stat_runtime -e sched:sched_waking -e sched:sched_wakeup";
    let program = dir.join("sleeper");
    fs::rename(dir.install(workload_path()), &program).unwrap();
    succeeded(&output(
        recorder(&dir, flags)
            .arg(program)
            .args("numbered 1 20 1000 every 1".split(' ')),
    ));
    let table = perf_in(&dir, "sched latency -i perf.data").stdout;
    let row = table
        .lines()
        .find(|line| line.contains("sleeper"))
        .expect(&table);
    let switches: u32 = row.split('|').nth(2).unwrap().trim().parse().unwrap();
    assert!(switches >= 10, "{row}");
}

#[test]
fn inject_resolves_the_names_of_javascript_functions() {
    require!(Perf, PerfEvents);
    if Command::new("node").arg("--version").output().is_err() {
        return testkit::skip("node");
    }
    let dir = Scratch::new();
    let program = "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2) } fibonacci(35)";
    fs::write(dir.join("hot.js"), program).unwrap();
    succeeded(&output(&mut recorder(
        &dir,
        "-N -k 1 -g node --perf-prof hot.js",
    )));
    assert!(
        perf_in(&dir, "inject --jit -i perf.data -o jit.data")
            .status
            .success()
    );
    assert_has(
        &perf_in(
            &dir,
            "script -i jit.data -F ip,sym --max-stack 1 --no-inline",
        )
        .stdout,
        "fibonacci",
    );
}

#[test]
fn the_line_of_hotspot_records_while_it_is_enabled() {
    require!(Perf, Root, Cc);
    let (dir, mut target) = (Scratch::new(), gated());
    let [mut commands, mut acks] = ["a", "b"].map(|name| {
        mkfifoat(CWD, dir.join(name), Mode::RWXU).unwrap();
        File::options()
            .read(true)
            .write(true)
            .open(dir.join(name))
            .unwrap()
    });
    let flags = format!(
        "--call-graph dwarf,8192 --aio -z --sample-cpu --mmap-pages 16M --control fifo:a,b --pid {} -D -1",
        target.child.id()
    );
    let recording = ChildGuard::spawn(recorder(&dir, &flags).stderr(Stdio::piped()));
    for (command, work) in [
        ("ping", "getppid 300000"),
        ("enable", "spin 30"),
        ("disable", "getppid 300000"),
    ] {
        commands
            .write_all(format!("{command}\n").as_bytes())
            .unwrap();
        testkit::wait_until("an answer", || {
            rustix::io::ioctl_fionread(&acks).unwrap() > 0
        });
        acks.read_exact(&mut [0; 5]).unwrap();
        target.request(work);
    }
    recording.signal(libc::SIGTERM);
    assert_eq!(recording.output().status.signal(), Some(libc::SIGTERM));
    let stacks = script(&dir, "-F cpu,ip,sym --no-inline");
    assert!(
        lines_with(&stacks, " spin") > 0
            && lines_with(&stacks, " gated") >= lines_with(&stacks, " spin"),
        "{stacks}"
    );
    assert_eq!(lines_with(&stacks, "getppid"), 0);
}
