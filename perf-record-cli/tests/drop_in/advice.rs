//! Each piece of advice, followed, makes its message go away.

use crate::common::{recorder, stderr, succeeded};
use crate::support::{assert_has, under};
use std::fs;
use testkit::{Scratch, output, require};

/// The flags that get the advice, words of it, and the flags that follow it.
#[track_caller]
fn assert_cured(dir: &Scratch, cases: &[(&str, &str, &str)]) {
    let run = |flags: &str| output(&mut recorder(dir, &format!("-N {flags} true")));
    let is_cured = |(flags, advice, cured): &(&str, &str, &str)| {
        let (before, after) = (stderr(&run(flags)), run(cured));
        before.contains(advice) && after.status.success() && !stderr(&after).contains(advice)
    };
    let failed = cases.iter().filter(|case| !is_cured(case));
    let failed: Vec<_> = failed
        .map(|(flags, _, cured)| (flags, stderr(&run(flags)), stderr(&run(cured))))
        .collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn on_events_and_options() {
    require!(Root, Tracefs);
    let many_breakpoints = format!("-e {}", ["mem:0x1000"; 17].join(","));
    assert_cured(
        &Scratch::new(),
        &[
            (
                "-e page-fault",
                "did you mean 'page-faults'?",
                "-e page-faults",
            ),
            (
                "-e sched_switch",
                "'sched:sched_switch'?",
                "-e sched:sched_switch",
            ),
            (
                "-e software",
                "as in software/config=1/",
                "-e software/config=1/",
            ),
            ("-e duration_time", "try cpu-clock", "-e cpu-clock"),
            (
                "-e sched:sched_switch:u:k",
                "write modifiers together",
                "-e sched:sched_switch:uk",
            ),
            ("-e cs:pppp", "the most is 'ppp'", "-e cs:ppp"),
            ("-e cs:z", "the modifiers are", "-e cs:u"),
            (
                "-e software/config=x/",
                "decimal or 0x number",
                "-e software/config=0x1/",
            ),
            ("-e cs/name/", "needs '=' and a value", "-e cs/name=mine/"),
            ("-e mem:here", "mem:0x1000/8:rw", "-e mem:0x1000/8:rw"),
            (
                "-e mem:0x1001/8:rw",
                "align the address",
                "-e mem:0x1000/8:rw",
            ),
            (&many_breakpoints, "set fewer breakpoints", "-e mem:0x1000"),
            (
                "-e tracepoint/config=999999/",
                "name it as system:tracepoint",
                "-e sched:sched_switch",
            ),
            (
                "--filter x",
                "a -e of their own, before the --filter",
                "-e sched:sched_switch --filter common_pid!=1",
            ),
            (
                "-e sched:sched_switch --filter x",
                "'common_pid != 1'",
                "-e sched:sched_switch --filter common_pid!=1",
            ),
            (
                "-e cs --exclude-perf",
                "only tracepoints",
                "-e sched:sched_switch --exclude-perf",
            ),
            ("-e cs -G /", "add -a or -C", "-e cs -G / -C 0"),
            ("-e cs -G /,/ -a", "repeat the event", "-e cs,cs -G /,/ -a"),
            ("-k sundial", "is no clock", "-k monotonic"),
            (
                "--call-graph dwarf,100000",
                "give 8 to 65528",
                "--call-graph dwarf,65528",
            ),
            (
                "--call-graph fp,60000",
                "ask for fewer",
                "--call-graph fp,16",
            ),
            ("-e cs -b", "leave out -b", "-e cs"),
            ("-c 0", "such as 100000", "-c 100000"),
            ("-F fast", "such as 99", "-F 99"),
            (
                "-F 2000000000 --strict-freq",
                "use -F max",
                "-F max --strict-freq",
            ),
            ("--all-user --all-kernel", "give one of them", "--all-user"),
            (
                "-g --user-callchains --kernel-callchains",
                "give one of them",
                "-g --user-callchains",
            ),
            ("-m 2G", "give a smaller -m", "-m 1M"),
            (
                "-m 1 --call-graph dwarf",
                "use -m 128K or more",
                "-m 128K --call-graph dwarf",
            ),
            ("-C 4000", "choose from 0", "-C 0"),
            (
                "--threads=x",
                "give cpu, core, package, numa",
                "--threads=package",
            ),
            ("--threads=0/0:0/0", "name it only once", "--threads=0/0"),
            ("--threads=4000/0", "choose from 0", "--threads=0/0"),
        ],
    );
}

#[test]
fn on_outputs() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let shell = |line: &str| {
        succeeded(&output(
            std::process::Command::new("sh")
                .args(["-c", line])
                .current_dir(&dir),
        ))
    };
    succeeded(&output(&mut recorder(&dir, "--threads -o b true")));
    shell("mkdir a && touch a/mine b/mine");
    for (flags, advice, cure) in [
        ("-o new/out", "create it", "mkdir new"),
        ("-o a", "not a recording; move it away", "mv a moved"),
        (
            "-o b",
            "b/mine is not part of the recording around it; move it away",
            "mv b/mine .",
        ),
    ] {
        let run = || output(&mut recorder(&dir, &format!("{flags} true")));
        assert_has(&stderr(&run()), advice);
        shell(cure);
        succeeded(&run());
    }
    let rotating_to = |len| format!("--switch-output -o {}", "x".repeat(len));
    assert_cured(
        &dir,
        &[
            (&rotating_to(239), "at most 238 bytes", &rotating_to(238)),
            ("-o mine/out", "choose another output", "-o out"),
        ],
    );
    let limited = |bytes| {
        output(&mut under(
            &format!("prlimit --fsize={bytes}"),
            &recorder(&dir, "-N true"),
        ))
    };
    assert_has(&stderr(&limited(100)), "ulimit -f");
    succeeded(&limited(100 << 20));
}

#[test]
fn text_from_outside_is_escaped() {
    require!(Root, Tracefs);
    let dir = Scratch::new();
    fs::write(dir.join("file"), "").unwrap();
    for flags in [
        "-e @",
        "-e cs:@",
        "-e cs/@/",
        "-e cs/period=@/",
        "-e @/x/",
        "-e sched:@",
        "-e mem:@",
        "-e {@",
        "-e sched:sched_switch:u:@",
        "-e cs/name=@/ -b",
        "-e sched:sched_switch/name=@/ --filter @",
        "-e cs -a -G @",
        "-u @",
        "--call-graph fp,@",
        "--threads=@",
        "-o @/out",
        "-o file/@",
        "--check @",
    ] {
        let words = flags.split(' ').map(|word| word.replace('@', "é\x1b\nz"));
        let message = stderr(&output(
            recorder(&dir, "")
                .args(words)
                .args((!flags.contains("check")).then_some("true")),
        ));
        assert!(
            !message.contains('\x1b') && !message.contains("\nz"),
            "{flags}: {message:?}"
        );
        assert!(message.contains(r"é\x1b\nz"), "{flags}: {message:?}");
    }
}
