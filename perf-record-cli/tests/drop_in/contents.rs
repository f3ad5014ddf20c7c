//! What each flag adds to samples and to the side band, as stock perf reads it.

use crate::common::{check, record, recorder, succeeded};
use crate::support::{
    Running, assert_has, compile, gated, lines_with, perf_in, script, sysctl, under,
};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;
use testkit::{GETPPID_EVENT, ReadBack, Scratch, output, require, workload_path};

/// Three `getppid` calls on a second thread.
fn three_calls(flags: &str) -> Scratch {
    let dir = Scratch::new();
    record(&dir, &format!("-e {GETPPID_EVENT} {flags}"), "getppid 1 3");
    dir
}

fn dump(dir: &Scratch) -> String {
    perf_in(dir, "report -D -i perf.data").clean()
}

#[test]
fn each_sample_holds_the_field_that_was_asked_for() {
    require!(Perf, Root, Cc);
    let dir = Scratch::new();
    let faults = "-e page-faults:u -c 1";
    record(&dir, faults, "range 0 0");
    let plain = dir.join("plain.data");
    std::fs::rename(dir.join("perf.data"), &plain).unwrap();
    for (flags, field, value) in [
        ("-d", "addr", "7f"),
        ("-d", "data_src", "N/A"),
        ("-d --phys-data", "phys_addr", "0"),
        ("-d --data-page-size", "data_page_size", "4K"),
        ("--code-page-size", "code_page_size", "4K"),
        ("-W", "weight", "0"),
        ("--sample-cpu", "cpu", "[0"),
        ("-R", "cpu", "[0"),
        ("-Isp", "iregs", "SP:0x"),
        ("--user-regs=sp", "uregs", "SP:0x"),
    ] {
        record(&dir, &format!("{faults} {flags}"), "range 0 0");
        let samples = script(&dir, &format!("-F {field}"));
        assert_eq!(
            check(dir.join("perf.data"))["samples"],
            samples.lines().count(),
            "{flags}"
        );
        assert_has(&samples, value);
        assert!(
            !testkit::script_lenient(&plain, &["-F", field])
                .stdout
                .contains(value),
            "{field}"
        );
    }
}

#[test]
fn samples_have_their_true_date_on_any_clock() {
    require!(Perf, Root, Cc);
    let now = || {
        let date = testkit::output(std::process::Command::new("date").arg("+%F %T.%6N"));
        testkit::Printed::from(date).clean()
    };
    for flags in ["", "-k monotonic", "-k realtime", "-a"] {
        let (dir, before) = (Scratch::new(), now());
        record(&dir, &format!("-e page-faults:u -c 1 {flags}"), "range 0 0");
        let (after, dates) = (now(), script(&dir, "-F tod"));
        let is_between = |date: &str| (before.trim()..after.trim()).contains(&date.trim());
        assert!(
            !dates.is_empty() && dates.lines().all(is_between),
            "{flags}: {before}{dates}{after}"
        );
    }
}

#[test]
fn fields_that_only_a_dump_shows() {
    require!(Perf, Root, Tracefs, Cc);
    assert_eq!(
        lines_with(&dump(&three_calls("--transaction")), "... transaction: 0"),
        3
    );
    assert_eq!(lines_with(&dump(&three_calls("-P")), "period: 1 addr"), 3);
    assert_eq!(
        script(&three_calls("--sample-identifier -e dummy"), "")
            .lines()
            .count(),
        3
    );

    let dir = Scratch::new();
    record(
        &dir,
        &format!("-e {GETPPID_EVENT}:S --running-time --per-thread -e faults:S"),
        "range 0 0",
    );
    assert_has(&dump(&dir), "time running");
}

#[test]
fn times_come_from_the_clock_that_was_named() {
    require!(Perf, Root, Tracefs, Cc);
    let now = || {
        Duration::try_from(clock_gettime(ClockId::MonotonicRaw))
            .unwrap()
            .as_secs_f64()
    };
    let (before, dir, after) = (now(), three_calls("-T -k monotonic_raw"), now());
    assert_has(
        &perf_in(&dir, "report --header-only -i perf.data").clean(),
        "clockid: monotonic_raw",
    );
    let times = script(&dir, "-F time");
    let times = times
        .lines()
        .map(|line| line.trim().trim_end_matches(':').parse().unwrap());
    assert_eq!(
        times.filter(|time| (before..after).contains(time)).count(),
        3
    );
}

#[test]
fn call_stacks_hold_the_parts_that_were_asked_for() {
    require!(Perf, Root, Cc);
    let dir = Scratch::new();
    for (flags, user, kernel) in [
        ("-g", true, true),
        ("-g --user-callchains", true, false),
        ("-g --kernel-callchains", false, true),
        ("--call-graph dwarf -m 4M", true, true),
    ] {
        record(
            &dir,
            &format!("-e context-switches -c 1 {flags}"),
            "numbered 1 3 1000 every 1",
        );
        let stacks = script(&dir, "-F ip,sym,dso");
        let found = (
            stacks.contains("libc"),
            stacks.contains("do_nanosleep ([kernel.kallsyms])"),
        );
        assert_eq!(found, (user, kernel), "{flags}: {stacks}");
    }
}

#[test]
fn all_user_and_all_kernel_keep_to_their_side() {
    require!(Perf, Root, Cc);
    let dir = Scratch::new();
    for (flag, mode) in [("--all-user", "U"), ("--all-kernel", "K")] {
        record(&dir, flag, "getppid 1 500000");
        let modes = script(&dir, "-F misc");
        assert!(
            !modes.is_empty() && modes.lines().all(|line| line.trim() == mode),
            "{flag}: {modes}"
        );
    }
}

#[test]
fn the_side_band_holds_the_records_that_were_asked_for() {
    require!(Perf, Root, Tracefs, Cc);
    let plain = dump(&three_calls(""));
    for (flag, record) in [
        ("--switch-events", "PERF_RECORD_SWITCH OUT"),
        ("--namespaces", "PERF_RECORD_NAMESPACES"),
        ("--all-cgroups", "PERF_RECORD_CGROUP"),
        ("-s", "PERF_RECORD_READ"),
        ("-d", "]: rw-p"),
        ("--buildid-mmap", ">]: r-xp"),
    ] {
        let dump = dump(&three_calls(flag));
        assert_has(&dump, record);
        assert_eq!(lines_with(&dump, "PERF_RECORD_SAMPLE"), 3, "{flag}");
        assert!(!plain.contains(record), "{record}");
    }
}

#[test]
fn counts_for_each_thread_need_no_samples() {
    require!(Perf, Root, Tracefs, Cc);
    // With all events inherited, the kernel may swap the threads' contexts, and report the wrong one.
    let dump = dump(&three_calls("-s -n -e dummy/no-inherit/"));
    assert_eq!(lines_with(&dump, "PERF_RECORD_SAMPLE"), 0);
    let counts = dump
        .lines()
        .filter(|line| line.contains("PERF_RECORD_READ"));
    let counts = counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), 3);
}

#[test]
fn synth_chooses_what_is_described_at_the_start() {
    require!(Perf, PerfEvents, Cc);
    let (dir, target) = (Scratch::new(), gated());
    for (kinds, task, maps) in [
        ("all", true, true),
        ("mmap", true, true),
        ("task", true, false),
        ("no", false, false),
    ] {
        succeeded(&output(&mut recorder(
            &dir,
            &format!("--synth={kinds} -p {} true", target.child.id()),
        )));
        let records = script(&dir, "--show-task-events --show-mmap-events");
        assert_eq!(
            (
                records.contains("COMM: workload"),
                records.contains("/workload")
            ),
            (task, maps),
            "{kinds}"
        );
    }
}

#[test]
fn build_ids_are_listed_and_cached_as_the_flags_say() {
    require!(Perf, PerfEvents, Cc);
    let mut target = gated();
    for (flags, rounds, listed, cached) in [
        ("", 30, true, true),
        ("", 0, false, false),
        ("--buildid-all", 0, true, true),
        ("--buildid-mmap", 30, true, false),
        ("-N", 30, true, false),
        ("-B", 30, false, false),
    ] {
        let dir = Scratch::new();
        let recording = Running::start(&dir, &format!("{flags} -p {}", target.child.id()));
        if rounds > 0 {
            target.request(&format!("spin {rounds}"));
        }
        recording.stop();
        let in_cache = dir
            .join(format!(".debug{}", workload_path().display()))
            .exists();
        let in_file = ReadBack::file(dir.join("perf.data"))
            .build_ids
            .contains_key(workload_path());
        assert_eq!((in_file, in_cache), (listed, cached), "{flags} {rounds}");
    }
}

#[test]
fn the_frequency_stays_within_the_kernels_limit() {
    require!(Perf, PerfEvents);
    let dir = Scratch::new();
    for (frequency, warns) in [("max", false), ("2000000000", true)] {
        // The kernel may lower its limit at any time.
        let before = sysctl("perf_event_max_sample_rate");
        let messages = succeeded(&output(&mut recorder(
            &dir,
            &format!("-e faults -F {frequency} true"),
        )));
        assert_eq!(
            messages.contains("above the kernel's limit"),
            warns,
            "{messages}"
        );
        let listing = perf_in(&dir, "evlist -F -i perf.data").clean();
        let used = listing.trim().rsplit('=').next().unwrap().parse().unwrap();
        assert!(
            (sysctl("perf_event_max_sample_rate")..=before).contains(&used),
            "{listing}"
        );
    }
}

#[test]
fn bpf_programs_that_were_loaded_before_get_their_names() {
    require!(Perf, Root, Cc);
    let dir = Scratch::new();
    compile(&dir, "bpf");
    for (flags, named) in [("true", true), ("--no-bpf-event true", false)] {
        let run = output(&mut under("env ./bpf", &recorder(&dir, flags)));
        if run.status.code() == Some(77) {
            return testkit::skip("permission to load BPF programs");
        }
        succeeded(&run);
        assert_eq!(
            script(&dir, "--show-bpf-events").contains("_loaded_before"),
            named
        );
    }
}

#[test]
fn the_code_of_bpf_programs_is_described_unless_that_would_crowd_out_samples() {
    require!(Perf, Root, Cc);
    let dir = Scratch::new();
    compile(&dir, "bpf");
    for (flags, is_described) in [
        ("", true),
        ("--max-size 1G", true),
        ("--switch-output=1M", false),
    ] {
        let run = output(&mut under(
            "env ./bpf",
            &recorder(&dir, &format!("{flags} true")),
        ));
        if run.status.code() == Some(77) {
            return testkit::skip("permission to load BPF programs");
        }
        succeeded(&run);
        let path = crate::common::rotated_files(&dir)
            .pop()
            .unwrap_or(dir.join("perf.data"));
        let header = output(
            testkit::perf()
                .args(["report", "--header-only", "-I", "-i"])
                .arg(path),
        );
        assert_eq!(
            String::from_utf8_lossy(&header.stdout).contains("# bpf_prog_info "),
            is_described,
            "{flags}"
        );
    }
}
