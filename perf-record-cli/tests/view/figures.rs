//! A figure is the program's own, or there is none.

use crate::common::{RECORDER, check, recorder, rotated_files, succeeded};
use crate::support::*;
use std::process::Command;
use testkit::{ReadBack, Scratch};

/// It prints how many nanoseconds it lived, and how many of them on a CPU.
const NAPPER: &str = r#"
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000L + t.tv_nsec; }
int main(void) {
    struct perf_event_attr attr = {.size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
    long began = now(), clock = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), ran;
    for (int i = 0; i < 300; i++) {
        for (long end = now() + 1000000; now() < end;) getppid();
        usleep(1000);
    }
    read(clock, &ran, sizeof ran);
    printf("%ld %ld", now() - began, ran);
}"#;

fn total(dir: &Scratch, flags: &str) -> u64 {
    folded(dir, flags).values().sum()
}

#[track_caller]
fn assert_within_a_tenth(shown: u64, truth: u64) {
    assert!(shown.abs_diff(truth) < truth / 10, "{shown} for {truth}");
}

fn rotated(dir: &Scratch) -> Vec<String> {
    let files = rotated_files(dir);
    assert!(files.len() > 1);
    files
        .iter()
        .map(|path| path.to_str().unwrap().into())
        .collect()
}

#[test]
fn running_time_is_true_whatever_the_event() {
    testkit::require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::public();
    compile(&dir, NAPPER, "-o napper");
    let cycles = "-e syscalls:sys_enter_getppid/name=cycles,freq=1000/";
    for (flags, frame) in [(cycles, ";main;"), ("-e page-faults -z", ";[running];")] {
        let printed = record(&dir, &format!("--off-cpu {flags} ./napper"));
        let printed = String::from_utf8(printed).unwrap();
        let (lived, ran) = printed.split_once(' ').unwrap();
        assert_within_a_tenth(
            weight_of(&folded(&dir, "--running"), frame),
            ran.parse().unwrap(),
        );
        assert!(total(&dir, "--wall") > lived.parse::<u64>().unwrap() / 10 * 9);

        assert!(!view(&dir, "--running").stderr.contains("no samples"));
        assert_own_weights_are_perfs(&dir, "perf.data", flags);
        testkit::script(dir.join("perf.data"), &[]);
        let samples: u64 = ReadBack::file(dir.join("perf.data")).samples.values().sum();
        assert_eq!(check(dir.join("perf.data"))["samples"], samples);
        succeeded(&testkit::output(&mut recorder(
            &dir,
            "--convert perf.data -o converted",
        )));
        assert_eq!(total(&dir, "converted --running"), total(&dir, "--running"));
    }
}

#[test]
fn an_ordinary_users_time_in_the_kernel_is_shown_or_told() {
    testkit::require!(Perf, Root);
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap() != "2\n" {
        return testkit::skip("kernel.perf_event_paranoid at 2");
    }
    let dir = Scratch::public();
    let program = dir.install(RECORDER);
    let record = |flags: &str| {
        let line = format!(
            "-B -o perf.data {flags} prlimit --cpu=1 dd if=/dev/urandom of=/dev/null bs=1M"
        );
        let mut command = Command::new(&program);
        command.current_dir(&dir).args(line.split_whitespace());
        testkit::output(testkit::as_nobody(&mut command));
        testkit::script(dir.join("perf.data"), &["-f"]);
    };
    const MISSING: &str = "was spent in the kernel and is not in the profile";
    record("");
    for format in ["table", "folded", "svg"] {
        assert!(
            view(&dir, &format!("--format {format}"))
                .stderr
                .contains(MISSING)
        );
    }
    record("--off-cpu");
    assert!(weight_of(&folded(&dir, ""), "dd;[in the kernel];") > 800_000_000);
    assert!(!view(&dir, "").stderr.contains(MISSING));
}

#[test]
fn counters_of_a_rotation_add_up_together_and_alone() {
    testkit::require!(Root, Cc);
    let dir = Scratch::public();
    compile(
        &dir,
        &NAPPER.replace("usleep(1000);", "").replace("300", "900"),
        "-o busy",
    );
    let printed = record(
        &dir,
        "-e {cpu-clock,task-clock}:S --switch-output=200ms ./busy",
    );
    let printed = String::from_utf8(printed).unwrap();
    let ran: u64 = printed.split_once(' ').unwrap().1.parse().unwrap();
    let files = rotated(&dir);
    let together = total(&dir, &format!("-e task-clock {}", files.join(" ")));
    assert_within_a_tenth(together, ran);
    let alone = files
        .iter()
        .map(|file| total(&dir, &format!("-e task-clock {file}")));
    assert_eq!(alone.sum::<u64>(), together);
}

#[test]
fn a_diff_compares_like_with_like() {
    testkit::require!(Root, Cc);
    let dir = Scratch::public();
    let source = "int main(void) { for (volatile int i = 0; i < 50000000; i++); }";
    compile(&dir, source, "-s -o old");
    compile(
        &dir,
        &format!("void pad(void) {{ asm(\".fill 999\"); }} {source}"),
        "-s -o new",
    );
    record(&dir, "-o base ./old");
    record(&dir, "-o again ./old");
    record(&dir, "./new");
    let lines = view(&dir, "--diff base --format folded").stdout;
    let pooled = lines
        .lines()
        .find(|line| line.starts_with("[unnamed] "))
        .unwrap();
    assert!(!pooled.split(' ').any(|weight| weight == "0"), "{lines}");
    assert!(
        !lines.contains("old+0x") && !lines.contains("new+0x"),
        "{lines}"
    );
    assert!(view(&dir, "again --diff base").stdout.contains(" old+0x"));
    assert!(
        view(&dir, "--diff base --diff again")
            .stdout
            .contains(", 1 recording against 2\n")
    );

    record(&dir, "--all-user -o user ./old");
    let cause = "user has samples of user space only, and base of user space and the kernel";
    assert!(refusal(&dir, "user --diff base", 255).contains(cause));
}

#[test]
fn a_file_on_a_pipe_is_read_by_every_command() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record(&dir, "-z -g ./shop 2");
    let piped = |program: &str, flags: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("cat perf.data | \"$0\" {flags}"), program]);
        let output = testkit::output(crate::common::at_home(&mut shell, &dir));
        succeeded(&output);
        String::from_utf8(output.stdout).unwrap()
    };
    let expected = folded(&dir, "");
    for name in ["-", "/dev/stdin"] {
        assert_eq!(
            parse_folded(&piped(VIEWER, &format!("--format folded {name}"))),
            expected
        );
        assert_eq!(
            piped(RECORDER, &format!("--check {name}")),
            piped(RECORDER, "--check perf.data")
        );
        for tool in ["--convert", "--repair"] {
            piped(RECORDER, &format!("{tool} {name} -o copy"));
            assert_eq!(folded(&dir, "copy"), expected, "{tool}");
            std::fs::remove_file(dir.join("copy")).unwrap();
        }
    }
}
