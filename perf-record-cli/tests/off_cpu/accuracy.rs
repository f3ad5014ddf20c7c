//! The recorded times are those that the program measured.

use crate::common::{check, rotated_files};
use crate::support::*;
use testkit::{Printed, ReadBack, require};

fn stolen_nanoseconds() -> u64 {
    let all_cpus = std::fs::read_to_string("/proc/stat").unwrap();
    let hundredths = all_cpus.split_whitespace().nth(8).unwrap();
    hundredths.parse::<u64>().unwrap() * 10_000_000
}

#[test]
fn each_function_and_each_thread_has_its_time() {
    require!(Perf, Root, Cc);
    for (build, flags) in [(FRAME_POINTERS, "-g"), (NO_FRAME_POINTERS, "")] {
        let dir = built(build);
        let stolen_before = stolen_nanoseconds();
        let (measured, messages) = record(&dir, &format!("{flags} -e task-clock ./waits all"));
        // The program takes time that a virtual machine's host kept for waiting, but it is no switch.
        let stolen = stolen_nanoseconds() - stolen_before;
        let assert_near = |what: &str, recorded: u64, name: &str, percent| {
            let expected = measured[name];
            println!("{what}: {recorded} of {expected} ns, {stolen} stolen");
            // Only a disk's waits can be shorter than the 2 ms for which 5% is promised.
            let recorded = match name {
                "on_disk" => less_switching(recorded, &measured, name),
                _ => recorded,
            };
            let excused = expected.saturating_sub(recorded).min(stolen);
            assert_near(what, recorded + excused, expected, percent);
        };
        assert!(!messages.contains("waits are left out"), "{messages}");
        let samples = samples(dir.join("perf.data"));
        for name in [
            "long_sleep",
            "short_sleeps",
            "on_lock",
            "on_pipe",
            "on_child",
            "on_disk",
            "crowded",
        ] {
            assert_near(name, sum(&samples, |it| it.waits_in(name)), name, 5);
        }
        let main = samples[0].pid;
        assert_near(
            "the main thread",
            sum(&samples, |it| it.tid == main),
            "waits",
            2,
        );
        assert_near(
            "a busy thread",
            sum(&samples, |it| it.comm == "in_turn"),
            "in_turn",
            2,
        );

        let preempted = |name| {
            sum(&samples, |it| {
                it.waits_in(name) && it.frames[0] == "[preempted]"
            })
        };
        assert_near("preempted", preempted("crowded"), "crowded", 5);
        assert!(preempted("long_sleep") < measured["long_sleep"] / 10);

        let second = ReadBack::file(dir.join("perf.data"));
        assert_eq!(
            second.samples["offcpu-time"],
            samples.iter().filter(|it| it.is_wait).count() as u64
        );
        assert_eq!(check(dir.join("perf.data"))["samples"], samples.len());
        let mut report = testkit::perf();
        report
            .args(["report", "--stdio", "--no-children", "-g", "none", "-i"])
            .arg(dir.join("perf.data"));
        let report = Printed::from(testkit::output(&mut report)).clean();
        assert!(
            report.contains("'offcpu-time'") && report.contains("[preempted]"),
            "{report}"
        );
    }
}

#[test]
fn the_threshold_decides_which_waits_have_a_sample_each() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    let blocked_in = |flags: &str, name| {
        record(&dir, &format!("-g {flags} ./waits sleeps"));
        let samples = samples(dir.join("perf.data"));
        samples
            .iter()
            .filter(|it| it.waits_in(name) && it.frames[0] != "[preempted]")
            .count()
    };
    // A checkpoint can cut a wait in two.
    assert!((1..=2).contains(&blocked_in("", "long_sleep")));
    assert!((290..=300).contains(&blocked_in("", "short_sleeps")));
    assert!((1..10).contains(&blocked_in("--off-cpu-thresh 500", "short_sleeps")));
    // A sleep can be over before the thread has left its CPU.
    assert!((290..=300).contains(&blocked_in("--off-cpu-thresh 0", "short_sleeps")));
}

#[test]
fn it_combines_with_the_other_options() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    for flags in [
        "-z",
        "--threads",
        "-g --threads -z --writer=uring",
        "-g --per-thread",
        "-g -o -",
        "-g --switch-output=200ms",
        "-z --threads --switch-output=200ms",
        "-g --switch-events --all-user -k monotonic_raw",
        "-g --no-checkpoint --max-size 10M -e {cpu-clock,page-faults}",
    ] {
        let (measured, _) = record(&dir, &format!("{flags} ./waits sleeps"));
        let files = Some(rotated_files(&dir)).filter(|files| !files.is_empty());
        let files = files.unwrap_or_else(|| vec![dir.join("perf.data")]);
        let samples: Vec<_> = files.iter().flat_map(samples).collect();
        for name in ["long_sleep", "short_sleeps"] {
            let recorded = sum(&samples, |it| it.waits_in(name) && it.comm == "waits");
            assert_near(&format!("{flags}: {name}"), recorded, measured[name], 5);
        }
        let script = testkit::script(&files[0], &["--show-switch-events", "-F", "event"]);
        assert_eq!(
            script.contains("PERF_RECORD_SWITCH"),
            flags.contains("--switch-events"),
            "{flags}"
        );
        for file in files {
            std::fs::remove_file(&file)
                .or_else(|_| std::fs::remove_dir_all(&file))
                .unwrap();
        }
    }
}

#[test]
fn whole_cpus_leave_out_the_idle_task_and_the_recorder() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    let cpus = rustix::thread::sched_getaffinity(None).unwrap();
    let mut cpus = (0..1024).filter(|&cpu| cpus.is_set(cpu));
    let (ours, other) = (cpus.next().unwrap(), cpus.next());
    let elsewhere = other.map(|other| (format!("-C {other}"), false));
    for (target, has_it) in [("-a".into(), true), (format!("-C {ours}"), true)]
        .into_iter()
        .chain(elsewhere)
    {
        let pinned = format!("taskset -c {ours} ./waits sleeps");
        std::fs::write(
            dir.join("run"),
            format!("echo recorder $PPID; echo program $$; exec {pinned}"),
        )
        .unwrap();
        let (measured, _) = record(&dir, &format!("-g -N -F 99 {target} sh run"));
        let samples = parse(&testkit::script_lenient(dir.join("perf.data"), &FIELDS).stdout);
        let is_of = |sample: &Sample, name| sample.pid as u64 == measured[name];
        for name in ["long_sleep", "short_sleeps"] {
            let recorded = sum(&samples, |it| it.waits_in(name) && is_of(it, "program"));
            assert_near(
                &target,
                recorded,
                if has_it { measured[name] } else { 0 },
                5,
            );
        }
        assert!(
            !samples
                .iter()
                .any(|it| it.is_wait && (it.tid <= 0 || is_of(it, "recorder")))
        );
    }
}

#[test]
fn a_second_threads_waits_keep_their_names_when_it_calls_exec() {
    require!(Perf, Root, Cc);
    let dir = built(FRAME_POINTERS);
    record(&dir, "-g -e task-clock ./waits exec");
    let named = sum(&samples(dir.join("perf.data")), |it| {
        it.waits_in("before_exec")
    });
    assert!(named >= 19_000_000, "{named}");
}
