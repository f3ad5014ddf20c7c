//! Samples that wait for a stalled pipe never cost the workload, or the recorder, its life.

use crate::{kept_and_lost, run, text};
use std::time::Duration;
use testkit::{Guest, Kernel, require};

struct Case {
    name: &'static str,
    /// `outer`, or `outer/inner`, which is where the recorder runs.
    limited: &'static str,
    limit_mb: u64,
    /// What the workload takes before its calls, and after them.
    held_mb: (u64, u64),
    calls: u64,
}

const fn case(name: &'static str, limit_mb: u64, held_mb: (u64, u64), calls: u64) -> Case {
    let limited = "outer/inner";
    Case {
        name,
        limited,
        limit_mb,
        held_mb,
        calls,
    }
}

/// In each, the samples and the workload together are well over the limit.
const QUICK: [Case; 3] = [
    case("own", 160, (100, 0), 1500),
    Case {
        limited: "outer",
        ..case("ancestor", 48, (0, 0), 1000)
    },
    case("growing", 256, (0, 215), 1500),
];

const LARGE: [Case; 4] = [
    case("own", 512, (300, 0), 5000),
    case("small", 128, (0, 0), 5000),
    Case {
        limited: "outer",
        ..case("ancestor", 512, (300, 0), 5000)
    },
    case("growing", 512, (0, 450), 5000),
];

/// Records into a pipe that is read only once the workload is done, or dead.
const STALLED: &str = r#"
stalled() {
    name=$1 limited=$2 limit=$3; shift 3
    mkdir -p /cg/outer/inner
    [ $file != memory.max ] || for parent in /cg /cg/outer; do echo +memory >$parent/cgroup.subtree_control; done
    echo ${limit}M >/cg/$limited/$file || exit
    rm -f done
    {
        sh -c 'echo $$ >/cg/outer/inner/cgroup.procs; exec "$@"' sh perf-record $large -o - -- hog "$@" 2>$name.messages
        echo $? >$name.status
    } | {
        dd bs=1k count=64 iflag=fullblock status=none
        for _ in $(seq 600); do [ -e done ] || [ -e $name.status ] || sleep 0.1; done
        cat
    } >$name.data
    rmdir /cg/outer/inner /cg/outer
}
"#;

fn both_live(version: u8, cases: &[Case]) {
    let (kernel, mount, file) = match version {
        // Debian builds later kernels without the memory controller of version 1.
        1 => (Kernel::V6_1, "cgroup -o memory", "memory.limit_in_bytes"),
        _ => (Kernel::V6_12, "cgroup2", "memory.max"),
    };
    let guest = Guest::new().kernel(kernel).memory_mib(2048);
    if !guest.check() {
        return;
    }
    let mut script = format!("mkdir /cg; mount -t {mount} none /cg; file={file}\n{STALLED}");
    for Case {
        name,
        limited,
        limit_mb,
        held_mb: (first, later),
        calls,
    } in cases
    {
        script += &format!("stalled {name} {limited} {limit_mb} {first} {calls} {later}\n");
    }
    // The advice: with a higher limit, the same recording loses nothing for want of memory.
    script += "stalled raised outer 1024 0 1000 0\n";
    // So does one that is raised meanwhile, however low it was.
    script +=
        "(sleep 2; echo 1024M >/cg/outer/$file; touch go) & stalled later outer 24 0 1000 0 go\n";
    let run = run(guest.time_limit(Duration::from_secs(400)), &script);
    for Case {
        name,
        limited,
        limit_mb,
        calls,
        ..
    } in cases
    {
        let messages = text(&run, &format!("{name}.messages"));
        assert_eq!(
            text(&run, &format!("{name}.status")),
            "0\n",
            "{name}: {messages}"
        );
        let (kept, lost) = kept_and_lost(&run, &format!("{name}.data"));
        println!("{name}: {kept} kept, {lost} lost");
        assert!(
            kept > 0 && kept + lost == *calls,
            "{name}: {kept} kept, {lost} lost"
        );
        let limit = format!("the limit of {limit_mb} MB in /cg/{limited}/{file}");
        assert!(messages.contains(&limit), "{name}: {messages}");
    }
    for name in ["raised.messages", "later.messages"] {
        let messages = text(&run, name);
        assert!(
            messages.contains("Captured") && !messages.contains("fell behind"),
            "{messages}"
        );
    }
}

#[test]
fn under_a_version_1_limit_both_live() {
    require!(Perf, Cc);
    both_live(1, &QUICK);
}

#[test]
fn under_a_version_2_limit_both_live() {
    require!(Perf, Cc);
    both_live(2, &QUICK);
}

#[test]
#[ignore = "takes minutes"]
fn under_larger_limits_both_live() {
    require!(Perf, Cc);
    both_live(1, &LARGE);
    both_live(2, &LARGE);
}

#[test]
fn on_a_small_machine_both_live() {
    require!(Perf, Cc, Guest);
    let script = "perf-record $large -o - -- hog 120 3000 0 2>messages |
        { dd bs=1k count=64 iflag=fullblock status=none; until [ -e done ]; do sleep 0.1; done; cat; } | perf-record --check - --json >check";
    let run = run(Guest::new().memory_mib(320), script);
    let check: serde_json::Value = serde_json::from_str(&text(&run, "check")).unwrap();
    let count = |name: &str| check[name].as_u64().unwrap();
    assert_eq!(count("samples") + count("lost"), 3000);
    let messages = text(&run, "messages");
    assert!(messages.contains("MB of memory; free some"), "{messages}");
}
