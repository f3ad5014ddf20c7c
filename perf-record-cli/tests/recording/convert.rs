//! `--convert`: stock perf must see in the new recording what it saw in the old one.

use crate::common::{
    RECORDER, check, number_before, record, recorder, recorder_of, size, stderr, succeeded,
};
use crate::unwind::{ALL_WAYS_TO_SPIN, build, percent_whole, ways_to_spin};
use perf_data::read::Reader;
use perf_data::record::{FINISHED_ROUND, Kind};
use perf_data::{Attr, Encoder, Event, Feature, Features, Header, Recording, Sample, SampleType};
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use testkit::{NUMBERED_EVENT, ReadBack, Scratch, require};

const CALLS: u64 = 600;

/// Runs a line of shell in which `$R` is the recorder.
fn shell(dir: &Scratch, line: &str) -> Output {
    let mut shell = Command::new("sh");
    shell
        .current_dir(dir)
        .env("HOME", dir.path())
        .env_remove("PERF_BUILDID_DIR");
    testkit::output(shell.env("R", RECORDER).args(["-ec", line]))
}

fn numbered(flags: &str) -> String {
    format!("-m 8M -e {NUMBERED_EVENT} --filter fd>999 {flags}")
}

fn script(path: &Path) -> String {
    testkit::script(
        path,
        &["--ns", "--no-inline", "-F", "+ip,+sym,+symoff,+dso"],
    )
}

fn features(path: &Path) -> Features {
    Reader::open(path).unwrap().header().features.clone()
}

fn rounds(path: &Path) -> usize {
    let (mut reader, mut count) = (Reader::open(path).unwrap(), 0);
    while let Some(record) = reader.next_record().unwrap() {
        count += usize::from(record.kind() == Kind::FINISHED_ROUND);
    }
    count
}

#[test]
fn each_kind_of_input_becomes_a_plain_file() {
    require!(Perf, Tracefs, Cc);
    let workload = format!("range 0 {CALLS}");
    for flags in [
        "-g",
        "-z",
        "--threads",
        "--threads -z",
        "-o -",
        "-z -o -",
        "--overwrite",
        "--per-thread",
    ] {
        for by_perf in [false, true] {
            let dir = Scratch::new();
            let mut command = recorder_of(&dir, &numbered(flags), &workload);
            if by_perf {
                let ours = std::mem::replace(&mut command, testkit::perf());
                command
                    .current_dir(&dir)
                    .args(["record", "-N", "--no-bpf-event"]);
                // An overwrite ring is read only at the end, and not at all below the flush size.
                if flags != "--overwrite" {
                    command.args(testkit::DRAIN_AT_EXIT);
                }
                command.args(ours.get_args());
            }
            let (output, input) = (testkit::output(&mut command), dir.join("perf.data"));
            succeeded(&output);
            let line = match output.stdout.is_empty() {
                true => "$R --convert perf.data -o new",
                false => {
                    fs::write(&input, &output.stdout).unwrap();
                    "cat perf.data | $R --convert - -o new"
                }
            };
            let (messages, new) = (succeeded(&shell(&dir, line)), dir.join("new"));
            let case = format!("{flags}, by perf: {by_perf}: {messages}");
            assert_eq!(
                (
                    number_before("samples)", &messages),
                    messages.lines().count()
                ),
                (Some(CALLS), 1),
                "{case}"
            );
            assert!(script(&new) == script(&input), "{case}");
            assert_eq!(
                ReadBack::file(&new).samples[NUMBERED_EVENT],
                CALLS,
                "{case}"
            );
            let report = check(&new);
            assert!(
                report["format"] == "file"
                    && report["compressed"] == false
                    && report["finished"] == true,
                "{case}"
            );
            let (before, after) = (features(&input), features(&new));
            assert_eq!(
                before.build_id_entries(),
                after.build_id_entries(),
                "{case}"
            );
            assert_eq!(
                before.get(Feature::CMDLINE),
                after.get(Feature::CMDLINE),
                "{case}"
            );
        }
    }
}

#[test]
fn each_kind_of_output_holds_the_same() {
    require!(Perf, Tracefs, Cc);
    let dir = Scratch::new();
    record(
        &dir,
        &numbered("--call-graph dwarf,4096 --no-trim-stacks"),
        &format!("range 0 {CALLS}"),
    );
    let input = dir.join("perf.data");
    let (expected, ids) = (script(&input), features(&input).build_id_entries());
    assert!(!ids.is_empty());
    for (index, (flags, format, compressed)) in [
        ("-o", "file", false),
        ("--no-trim-stacks --fsync -o", "file", false),
        ("-z --writer=write -o", "file", true),
        ("--writer=mmap -o", "file", false),
        ("--aio -o", "file", false),
        ("--threads -o", "directory", false),
        ("--threads -z -o", "directory", true),
        ("-o - >", "pipe", false),
        ("-z -o - | cat >", "pipe", true),
    ]
    .into_iter()
    .enumerate()
    {
        succeeded(&shell(
            &dir,
            &format!("$R --convert perf.data {flags} {index}"),
        ));
        let new = dir.join(index.to_string());
        let report = check(&new);
        assert!(
            report["format"] == format && report["compressed"] == compressed,
            "{flags}: {report}"
        );
        assert_eq!(report["samples"], CALLS, "{flags}");
        assert!(script(&new) == expected, "{flags}");
        assert_eq!(features(&new).build_id_entries(), ids, "{flags}");
    }
    assert_eq!(rounds(&dir.join("0")), rounds(&input));
    assert!(size(&dir.join("2")) < size(&input) / 4);
}

#[test]
fn a_killed_recording_keeps_what_is_whole_and_says_so() {
    require!(Perf, Tracefs, Cc);
    let dir = Scratch::new();
    let mut perf = testkit::perf();
    perf.current_dir(&dir)
        .args(["record", "-N", "--no-bpf-event", "-o", "perf.data"]);
    perf.args(numbered("--").split(' '))
        .args(testkit::workload_argv(&format!("range 0 {CALLS}")));
    succeeded(&testkit::output(&mut perf));
    // A killed perf leaves neither the size of the data nor the features.
    let mut bytes = fs::read(dir.join("perf.data")).unwrap();
    let word = |at: usize| u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    bytes.truncate(word(40) + word(48));
    bytes[48..56].fill(0);
    fs::write(dir.join("killed"), bytes).unwrap();
    let messages = succeeded(&shell(&dir, "$R --convert killed -z -o new"));
    assert!(messages.contains("the recording ends early"), "{messages}");
    assert!(script(&dir.join("new")) == script(&dir.join("perf.data")));
}

#[test]
fn our_own_killed_recording_becomes_a_finished_one() {
    require!(Perf, Tracefs, Cc);
    let dir = Scratch::new();
    let wait_and_kill = format!(
        r#""$@"; until "$0" --check perf.data | grep -q "samples: *{CALLS}"; do sleep 0.05; done; kill -9 $PPID"#
    );
    let mut command = recorder(&dir, &numbered("-z --checkpoint=20ms sh -c"));
    command
        .args([&wait_and_kill, RECORDER])
        .args(testkit::workload_argv(&format!("range 0 {CALLS}")));
    assert_eq!(testkit::output(&mut command).status.code(), None);
    let messages = succeeded(&shell(&dir, "$R --convert perf.data -o new"));
    assert!(messages.contains("the recording ends early"), "{messages}");
    assert_eq!(check(dir.join("new"))["finished"], true);
    testkit::assert_numbered(dir.join("new"), 0..CALLS);
}

#[test]
fn perf_reads_a_pipe_from_a_machine_without_dies() {
    require!(Perf);
    let dir = Scratch::new();
    made_up(&dir.join("old"), &[10, 20], SampleType::empty(), "aarch64");
    succeeded(&shell(&dir, "$R --convert old -o - > new"));
    assert_eq!(
        testkit::script(dir.join("new"), &["-F", "time"])
            .lines()
            .count(),
        2
    );
    let topology = |name| {
        features(&dir.join(name))
            .remove(Feature::CPU_TOPOLOGY)
            .unwrap()
    };
    assert_eq!(topology("new"), topology("old"));
}

/// A recording of samples at these times, with a round marker for each 0.
fn made_up(path: &Path, times: &[u64], fields: SampleType, arch: &str) {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(SampleType::TID | SampleType::TIME | fields);
    let (encoder, mut features, mut records) =
        (Encoder::new(&attr), Features::default(), Vec::new());
    let mut topology = perf_data::CpuTopology::default();
    (topology.packages, topology.cores) = (vec!["0-1".into()], vec!["0".into(), "1".into()]);
    topology.cpus = [0, 1]
        .map(|core| perf_data::CpuPlace::new(core, 0, 0))
        .into();
    features
        .arch(arch.as_bytes())
        .cpu_counts(2, 2)
        .cpu_topology(&topology);
    for &time in times {
        let mut sample = Sample::default();
        sample.time = time;
        match time {
            0 => records.extend(FINISHED_ROUND),
            _ => encoder.sample(&mut records, &sample),
        }
    }
    let header = Header::new(vec![Event::new(attr, "cpu-clock", vec![1])], features);
    let mut recording = Recording::create(path, &header).unwrap();
    recording.append(&records).unwrap();
    recording.finish(&Features::default()).unwrap();
}

#[test]
fn round_markers_stay_only_if_they_hold() {
    for (late, kept) in [(20, 2), (19, 0)] {
        let dir = Scratch::new();
        made_up(
            &dir.join("old"),
            &[20, 0, 30, 0, late],
            SampleType::empty(),
            "x86_64",
        );
        succeeded(&shell(
            &dir,
            "$R --convert old -o new; $R --convert old --threads -o directory",
        ));
        assert_eq!(
            (rounds(&dir.join("new")), rounds(&dir.join("directory"))),
            (kept, 0)
        );
        assert_eq!(check(dir.join("new"))["samples"], 3);
    }
}

#[test]
fn a_refusal_or_a_failure_changes_no_file() {
    let dir = Scratch::new();
    let times: Vec<_> = (1..20_000).collect();
    made_up(&dir.join("in.old"), &times, SampleType::empty(), "x86_64");
    made_up(
        &dir.join("riscv"),
        &[],
        SampleType::CALLCHAIN | SampleType::STACK_USER,
        "riscv64",
    );
    made_up(
        &dir.join("chainless"),
        &[],
        SampleType::STACK_USER,
        "x86_64",
    );
    succeeded(&shell(
        &dir,
        "ln in.old hard; ln -s in.old soft; cp in.old older",
    ));
    let (names, bytes) = (testkit::names(&dir), fs::read(dir.join("in.old")).unwrap());
    for (line, words) in [
        ("$R --convert in.old", "with -o"),
        ("$R --convert in.old -o in.old", "would replace"),
        ("$R --convert in.old -o hard", "would replace"),
        ("$R --convert soft -o in.old", "would replace"),
        ("$R --convert in.old -o in", "would replace"),
        ("$R --convert - -o in.old < in.old", "would replace"),
        ("$R --convert in.old -o - >> in.old", "would replace"),
        ("$R --convert in.old -o new -F 99", "--freq has no meaning"),
        ("$R --convert in.old -o new -g", "-g has no meaning"),
        (
            "$R --convert in.old -o new --max-size 1M",
            "--max-size has no meaning",
        ),
        (
            "$R --convert in.old -o new --threads=core",
            "--threads takes no value",
        ),
        ("$R --convert in.old -o - --threads", "a pipe cannot hold"),
        ("$R --convert riscv -o new --unwind", "from riscv64"),
        (
            "$R --convert chainless -o new --unwind",
            "no place for a call chain",
        ),
        (
            "yes | $R --convert - -o new --unwind",
            "not a perf recording",
        ),
        ("$R --convert missing -o new", "cannot open missing"),
        ("ulimit -f 100; $R --convert in.old -o new", "too large"),
        ("ulimit -f 100; $R --convert in.old -o older", "too large"),
        (
            "ulimit -f 100; $R --convert in.old --threads -o new",
            "too large",
        ),
    ] {
        let output = shell(&dir, line);
        assert!(
            !output.status.success() && stderr(&output).contains(words),
            "{line}: {}",
            stderr(&output)
        );
        assert_eq!(testkit::names(&dir), names, "{line}");
        assert!(
            ["in.old", "older"]
                .iter()
                .all(|name| fs::read(dir.join(name)).unwrap() == bytes),
            "{line}"
        );
    }
}

#[test]
fn unwinding_leaves_whole_chains_and_no_stack_memory() {
    require!(Perf, PerfEvents, Cc);
    let dir = build(
        "$cc -o p; $cc -shared -fPIC -DLIBRARY=first -DROOM=200 -o a.so; $cc -shared -fPIC -DLIBRARY=second -DROOM=900 -o b.so",
    );
    let has_secret = |name| {
        fs::read(dir.join(name))
            .unwrap()
            .windows(8)
            .any(|bytes| bytes == b"A SECRET")
    };
    let raw = "--call-graph dwarf -e cpu-clock:u -F 1000 -m 16M";
    let libraries = ["first", "second"].map(|name| format!("spin {name} by_library main _start"));
    for (flags, line) in [
        ("-o raw", "$R --convert raw"),
        ("--threads -z -o directory", "$R --convert directory"),
        ("--overwrite -o snapshot", "$R --convert snapshot"),
        ("-o - > stream", "cat stream | $R --convert -"),
        ("--per-thread -o untimed", "$R --convert untimed"),
    ] {
        let recorded = succeeded(&shell(
            &dir,
            &format!("$R {raw} {flags} env ./p ./a.so ./b.so"),
        ));
        let messages = succeeded(&shell(&dir, &format!("{line} --unwind -o perf.data")));
        assert!(
            percent_whole(&messages) >= 98.0 && !has_secret("perf.data"),
            "{flags}: {messages}"
        );
        assert_eq!(
            Some(ReadBack::file(dir.join("perf.data")).total_samples()),
            number_before("samples)", &recorded)
        );
        let mut ways: Vec<_> = ALL_WAYS_TO_SPIN
            .map(String::from)
            .into_iter()
            .chain(libraries.clone())
            .collect();
        ways.retain(|way| {
            !flags.contains("--per-thread")
                || !way.contains("in_thread") && !way.contains("never_returns")
        });
        ways.sort();
        assert_eq!(ways_to_spin(&dir), ways, "{flags}");
    }
    assert!(has_secret("raw"));
}

#[test]
fn only_the_recorded_build_of_a_binary_is_used() {
    require!(Perf, PerfEvents, Cc);
    let dir = build("$cc -o p; $cc -O1 -o other; cp p original");
    succeeded(&testkit::output(&mut recorder(
        &dir,
        "--call-graph dwarf -e cpu-clock:u -F 1000 -o raw ./p",
    )));
    succeeded(&shell(
        &dir,
        "$R -B --call-graph dwarf -e cpu-clock:u -F 1000 -o no-ids ./p",
    ));
    let after = |change: &str, input: &str| {
        succeeded(&shell(
            &dir,
            &format!("{change}; $R --convert {input} --unwind -o perf.data"),
        ))
    };
    let is_missed = |messages: String| {
        percent_whole(&messages) < 20.0 && messages.contains("/p, whose recorded build is neither")
    };
    assert!(percent_whole(&after("true", "no-ids")) >= 98.0);
    assert!(percent_whole(&after("mv other p", "raw")) >= 98.0);
    assert!(is_missed(after("true", "no-ids")));
    assert!(is_missed(after("rm -r .debug", "raw")));
    assert!(percent_whole(&after("mv original p", "raw")) >= 98.0);
}

#[test]
fn stack_copies_are_trimmed_unless_that_is_turned_off() {
    require!(PerfEvents, Cc);
    let dir = build("$cc -o p");
    succeeded(&shell(
        &dir,
        "$R --call-graph dwarf,32768 -F 500 -e cpu-clock:u --no-trim-stacks -o padded ./p",
    ));
    succeeded(&shell(
        &dir,
        "$R --convert padded -o trimmed; $R --convert padded --no-trim-stacks -o same",
    ));
    let [before, trimmed, same] = ["padded", "trimmed", "same"].map(|name| size(&dir.join(name)));
    assert!(
        trimmed < before * 3 / 4 && same > before * 9 / 10,
        "{before} {trimmed} {same}"
    );
}
