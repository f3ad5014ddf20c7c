//! The same command line gives the same attrs as with stock perf.

use crate::common::{recorder, succeeded};
use crate::support::{assert_refused, gated, is_perf_7, perf_in};
use std::collections::BTreeSet;
use testkit::{Scratch, output, require};

/// Each is followed by `true`. PID is an idle process.
const LINES: &[&str] = &[
    "",
    "-g",
    "-e cpu-clock",
    "-e task-clock:u",
    "-e cpu-clock:k",
    "-e cpu-clock:H",
    "-e cpu-clock:G",
    "-e cpu-clock:uIDpp",
    "-e cs,faults,migrations",
    "-e cpu-clock -F 99",
    "-e cpu-clock -c 100000",
    "-e cpu-clock -c 100000 -P",
    "-e cpu-clock --no-period",
    "-e cpu-clock --no-timestamp",
    "-e cpu-clock -g --user-callchains",
    "-e cpu-clock -g --kernel-callchains",
    "-e cpu-clock --call-graph fp,32",
    "-e cpu-clock --call-graph dwarf",
    "-e cpu-clock --call-graph dwarf,4096 -g",
    "-e faults -d",
    "-e faults --phys-data",
    "-e faults -d --data-page-size --code-page-size",
    "-e cpu-clock -W --transaction",
    "-e cpu-clock -R",
    "-e cpu-clock -s",
    "-e cpu-clock -n",
    "-e cpu-clock --sample-cpu --sample-identifier",
    "-e cpu-clock -I",
    "-e cpu-clock --user-regs=sp",
    "-e cpu-clock -k monotonic",
    "-e cpu-clock -k CLOCK_BOOTTIME",
    "-e cpu-clock --all-user",
    "-e cpu-clock --all-kernel",
    "-e cpu-clock --switch-events",
    "-e cpu-clock --namespaces",
    "-e cpu-clock --all-cgroups",
    "-e cpu-clock --buildid-mmap",
    "-e cpu-clock --no-buffering",
    "-e cpu-clock --overwrite",
    "-e cpu-clock -i",
    "-e cpu-clock --per-thread",
    "-e cpu-clock -D 1",
    "-e cpu-clock -a --synth=no",
    "-e cpu-clock -C 0 --synth=no",
    "-e cpu-clock -p PID",
    "-e cpu-clock -t PID",
    "-e cpu-clock/period=200000,name=slow/ -e faults/freq=50/",
    "-e cpu-clock/call-graph=dwarf,stack-size=1024/ -e faults",
    "-e cpu-clock/call-graph=no/ -e faults -g",
    "-e cpu-clock/no-inherit/",
    "-e software/config=2/",
    "-e {cpu-clock,faults}",
    "-e {cpu-clock,faults}:u",
    "-e {cpu-clock,faults}:S",
    "-e {cpu-clock,faults}:S --running-time",
    "-e sched:sched_switch",
    "-e sched:sched_switch -c 10 -g",
    "-e sched:sched_wakeup_n* -e cpu-clock",
    "-e mem:0x1000/8:w",
    "-e mem:0x1000:x",
    "-e cpu-clock:b",
];

/// What perf 6.1 does not take, and a fact about its events; after a `!`, one that must be false.
const OF_PERF_7: &[(&str, &str)] = &[
    ("-e cpu-clock --latency", "context_switch: 1"),
    ("-e cpu-clock --data-mmap", "mmap_data: 1"),
    ("-e cpu-clock -d --no-data-mmap", "!mmap_data: 1"),
    (
        "-e cpu-clock --call-graph dwarf --no-data-mmap",
        "!mmap_data: 1",
    ),
    ("-e cpu-clock --sample-mem-info", "sample_type: DATA_SRC"),
    (
        "-e cpu-clock -C 0 --synth=no --sample-mem-info",
        "!sample_type: ADDR",
    ),
    (
        "-e cpu-clock -d --no-sample-mem-info",
        "sample_type: DATA_SRC",
    ),
    ("-e cpu-clock --no-buildid-mmap", "!build_id: 1"),
    ("-e cpu-clock:R", "sample_type: WEIGHT_STRUCT"),
    ("-e {cpu-clock,faults}:X", "name: faults"),
    ("-e task-clock/cpu=0/", "name: task-clock/cpu=0/"),
];

/// perf 6.1 cannot even read these files.
const DEFERRING: &[&str] = &[
    "-e cpu-clock --call-graph fp,defer",
    "-e cpu-clock,faults --call-graph fp,defer -D 1",
    "-e cpu-clock --call-graph fp,defer --kernel-callchains",
    "-e cpu-clock --call-graph fp,defer -C 0 --synth=no",
];

/// A fact about an event that may be true for only one of the two recorders.
struct Difference {
    /// It applies to the command lines for which this holds.
    lines: fn(&str) -> bool,
    /// The beginning of `EVENT: FIELD: VALUE`, where the event is `dummy` or `event`.
    facts: &'static [&'static str],
    reason: &'static str,
}

const DELIBERATE: &[Difference] = &[
    Difference {
        lines: |_| true,
        facts: &["event: size: ", "dummy: size: "],
        reason: "We store 128 bytes unless more are used, since perf 6.1 refuses a file with longer attrs",
    },
    Difference {
        lines: |line| !line.contains("-e"),
        facts: &[
            "event: name: cpu-clock",
            "event: name: task-clock",
            "event: config: 0x1",
        ],
        reason: "Without a PMU, a command's default is task-clock, as in perf 6.12 but not 6.1",
    },
    Difference {
        lines: |line| !line.contains("-e"),
        facts: &["event: name: cycles", "event: exclude_guest: 1"],
        reason: "The default event is perf 6.12's; 6.1 names it otherwise, and on Intel leaves out guests",
    },
    Difference {
        lines: |line| line.contains("--per-thread"),
        facts: &["event: sample_type: TIME"],
        reason: "Readers need times to merge the rings of threads, and samply cannot do without them",
    },
    Difference {
        lines: |_| true,
        facts: &["dummy: name: ", "dummy: exclude_"],
        reason: "The tracking event is dummy:u, which any user may open, as in perf 6.12 but not 6.1",
    },
    Difference {
        lines: |line| line.contains("--call-graph dwarf") && !is_perf_7(),
        facts: &["event: sample_type: ADDR", "event: sample_type: DATA_SRC"],
        reason: "Unwinding needs neither, and perf 7 leaves them out",
    },
    Difference {
        lines: |line| !line.contains("buildid-mmap") && is_perf_7(),
        facts: &["event: build_id: 1", "dummy: build_id: 1"],
        reason: "Build ids go into the header by default, as in perf 6, where every reader finds them",
    },
    Difference {
        lines: |line| !line.contains(":H") && is_perf_7(),
        facts: &["event: exclude_guest: 1"],
        reason: "Guests are left out by default, as in perf 6.1, since a file has no names for their code",
    },
    Difference {
        lines: |line| line.contains("--synth=no") && is_perf_7(),
        facts: &["event: inherit: 1", "dummy: inherit: 1"],
        reason: "The bit means nothing for an event on a whole CPU, and perf 6.1 sets it",
    },
    Difference {
        lines: |line| line.contains("}:S") && is_perf_7(),
        facts: &["event: inherit: 1"],
        reason: "New threads are followed, but their counts are stored as one sum, which perf before 6.12 reads too",
    },
    Difference {
        lines: |line| line.contains("defer --kernel-callchains"),
        facts: &["event: defer_output: 1"],
        reason: "Without user frames nothing is deferred, and perf 6.1 can then read the file",
    },
    Difference {
        lines: |line| line.contains("mem:"),
        facts: &["event: name: mem:"],
        reason: "A breakpoint's name keeps its length and access, which tells two at one address apart",
    },
];

/// Every field of every event, with bit sets split into their bits.
fn facts(dir: &Scratch) -> BTreeSet<(usize, String)> {
    let listing = perf_in(dir, "evlist -v -i perf.data").clean();
    let mut facts = BTreeSet::new();
    for (index, line) in listing
        .lines()
        .filter(|line| !line.starts_with('#'))
        .enumerate()
    {
        let (name, fields) = line.split_once(": ").unwrap();
        let event = if name.starts_with("dummy") {
            "dummy"
        } else {
            "event"
        };
        facts.insert((index, format!("{event}: name: {name}")));
        // A union is shown as `{ one, other }: value`.
        for (field, values) in fields
            .split(", ")
            .filter_map(|field| field.split_once(": "))
        {
            let field = field.trim_end_matches(" }");
            facts.extend(
                values
                    .split('|')
                    .map(|value| (index, format!("{event}: {field}: {value}"))),
            );
        }
    }
    assert!(facts.len() > 8, "{listing}");
    facts
}

#[test]
fn attrs_are_those_of_stock_perf() {
    require!(Perf, Root, Tracefs, Cc);
    let idle = gated();
    let mut surprises = Vec::new();
    let newer = OF_PERF_7.iter().map(|(line, _)| line).chain(DEFERRING);
    for line in LINES.iter().chain(newer.filter(|_| is_perf_7())) {
        let flags = format!(
            "-B {} true",
            line.replace("PID", &idle.child.id().to_string())
        );
        let (our_dir, stock_dir) = (Scratch::new(), Scratch::new());
        // Watching for BPF programs costs perf a second at exit, so only the first line has it.
        let quick = if line.is_empty() {
            ""
        } else {
            "--no-bpf-event"
        };
        succeeded(&output(&mut recorder(
            &our_dir,
            &format!("{quick} {flags}"),
        )));
        let stock = perf_in(&stock_dir, &format!("record -o perf.data {quick} {flags}"));
        assert!(stock.status.success(), "{line}: {}", stock.stderr);

        let (ours, stock) = (facts(&our_dir), facts(&stock_dir));
        for entry @ (index, fact) in ours.symmetric_difference(&stock) {
            let covers = |known: &&Difference| {
                (known.lines)(line) && known.facts.iter().any(|start| fact.starts_with(start))
            };
            let owner = if ours.contains(entry) {
                "we have"
            } else {
                "perf has"
            };
            match DELIBERATE.iter().find(covers) {
                Some(known) => println!("{line}: only {owner} {fact}. {}", known.reason),
                None => surprises.push(format!("{line}: only {owner} {index} {fact}")),
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

#[test]
fn the_spellings_of_perf_7_have_their_effect_whichever_perf_reads_them() {
    require!(Perf, Root);
    for (line, fact) in OF_PERF_7 {
        let dir = Scratch::new();
        succeeded(&output(&mut recorder(&dir, &format!("-B {line} true"))));
        let (facts, wanted) = (facts(&dir), format!("event: {}", fact.trim_matches('!')));
        let is_there = facts.iter().any(|(_, found)| *found == wanted);
        assert_eq!(is_there, !fact.starts_with('!'), "{line}: {facts:?}");
    }
    let dir = Scratch::new();
    assert_refused(
        &mut recorder(&dir, "--latency -a true"),
        129,
        "does not work with -a",
    );
}
