//! On a slow disk the backlog waits in the page cache, as it does under perf.

use crate::common::number_before;
use crate::{run, text};
use std::time::Duration;
use testkit::{Guest, GuestRun, require};

/// Each run leaves its messages, the seconds from the workload's end to the recorder's, and the
/// kilobytes that the disk had yet to take then.
const BURST: &str = r#"
burst() {
    name=$1 calls=$2; shift 2
    "$@" $large -o /disk/$name -- hog 0 $calls 0 2>$name.messages
    awk '{ getline done <"done"; print $1 - done }' /proc/uptime >$name.exit
    awk '/^(Dirty|Writeback):/ { sum += $2 } END { printf sum }' /proc/meminfo >$name.unwritten
    rm -r /disk/$name
    sync
}
"#;

fn on_a_slow_disk(guest: Guest, bytes_per_second: u64, script: &str) -> GuestRun {
    let guest = guest.drive(2 << 30, Some(bytes_per_second));
    run(
        guest.time_limit(Duration::from_secs(600)),
        &format!("{BURST}{script}"),
    )
}

fn fell_behind(run: &GuestRun, name: &str) -> bool {
    let messages = text(run, &format!("{name}.messages"));
    assert!(number_before("samples)", &messages).is_some(), "{messages}");
    messages.contains("the output fell behind")
}

#[test]
fn a_burst_beyond_the_buffer_is_kept_and_the_exit_does_not_wait_for_the_disk() {
    require!(Cc, Guest);
    // The burst is twice the buffer. In a directory, each CPU's writer finds out by itself that the
    // disk is slow, and up to 20 MB wait meanwhile.
    let script = "burst default 2000 perf-record -m 32M --buffer-size 64M
        burst directory 2000 env HOP=1 perf-record -m 32M --buffer-size 64M --threads
        burst direct 500 perf-record --buffer-size 8M --writer=direct";
    let run = on_a_slow_disk(Guest::new().memory_mib(2048), 4_000_000, script);
    assert!(
        fell_behind(&run, "direct"),
        "the disk is not slow enough to tell"
    );
    for name in ["default", "directory"] {
        let messages = text(&run, &format!("{name}.messages"));
        assert_eq!(
            number_before("samples)", &messages),
            Some(2000),
            "{messages}"
        );
        let unwritten: u64 = text(&run, &format!("{name}.unwritten")).parse().unwrap();
        assert!(unwritten > 10_000, "{name}: {unwritten} KB");
    }
}

#[test]
#[ignore = "takes minutes, and prints figures"]
fn large_bursts_beside_perf() {
    require!(Perf, Cc, Guest);
    let guest = Guest::new().memory_mib(8192).program("/usr/bin/perf");
    let script = "burst default 11700 perf-record
        burst write 11700 perf-record --writer=write
        burst short 3250 perf-record
        burst perf 3250 /bin/perf record --no-bpf-event";
    let run = on_a_slow_disk(guest, 15_000_000, script);
    for name in ["default", "write", "short", "perf"] {
        let [exit, messages] =
            ["exit", "messages"].map(|kind| text(&run, &format!("{name}.{kind}")));
        println!("{name}: seconds to exit {exit}{messages}");
    }
    assert!(!fell_behind(&run, "default"));
}
