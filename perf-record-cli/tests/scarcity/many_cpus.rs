//! `--threads` on 64 CPUs, where each CPU costs several descriptors.

use crate::{compile, run, text};
use std::time::Duration;
use testkit::{Guest, GuestRun, NUMBERED_EVENT, Scratch, require};

const CPUS: u64 = 64;
const CALLS_ON_EACH: u64 = 200;

/// Runs `script`, in which `record NAME SOFT_LIMIT [FLAGS]` records numbered calls on every CPU.
fn run_on_many_cpus(script: &str) -> GuestRun {
    let dir = Scratch::new();
    let guest = Guest::new()
        .cpus(CPUS as u32)
        .memory_mib(2048)
        .time_limit(Duration::from_secs(600))
        .program(compile("every_cpu", &dir));
    let record = format!(
        r#"head -n 1000 /proc/kallsyms >kallsyms
        record() (
            name=$1; ulimit -Sn $2; shift 2
            perf-record --threads -e {NUMBERED_EVENT} -o $name "$@" -- every_cpu {CALLS_ON_EACH} 2>$name.messages
            echo $? >$name.status
        )"#
    );
    run(guest, &format!("{record}\n{script}"))
}

fn outcome(run: &GuestRun, name: &str) -> [String; 2] {
    ["status", "messages"].map(|kind| text(run, &format!("{name}.{kind}")))
}

#[track_caller]
fn assert_complete(run: &GuestRun, name: &str) {
    let [status, messages] = outcome(run, name);
    assert_eq!(status, "0\n", "{name}: {messages}");
    let recording = run.files.join(name);
    let mut files = testkit::names(&recording);
    files.retain(|file| file.starts_with("data."));
    assert_eq!(files.len() as u64, CPUS, "{name}: {files:?}\n{messages}");
    for cpu in 0..CPUS {
        let size = crate::common::size(&recording.join(format!("data.{cpu}")));
        assert!(size > CALLS_ON_EACH, "{name}: {size} bytes in data.{cpu}");
    }
    // Without the guest's symbols, perf warns that it cannot find that kernel.
    let symbols = format!("--kallsyms={}", run.files.join("kallsyms").display());
    let numbers = testkit::numbers(&testkit::script(&recording, &[&symbols]));
    testkit::assert_exactly(&numbers, 0..CPUS * CALLS_ON_EACH);
}

/// 400 descriptors for 64 CPUs are like the usual 1,024 for 200: enough for the events alone.
#[test]
fn every_call_on_64_cpus_is_recorded_and_only_a_low_hard_limit_is_in_the_way() {
    require!(Perf, Cc, Guest);
    let run = run_on_many_cpus(
        "record plain 1024
        record compressed 400 -z
        sysctl kernel.perf_event_paranoid=2
        cd /tmp
        su nobody -c 'ulimit -n 300; exec perf-record --threads -e cpu-clock -o hard -- every_cpu 1' 2>/out/hard.messages
        echo $? >/out/hard.status",
    );
    let [status, messages] = outcome(&run, "hard");
    assert_complete(&run, "plain");
    assert_complete(&run, "compressed");
    assert!(
        status == "255\n" && messages.contains("ulimit -Hn"),
        "{status}{messages}"
    );
}
