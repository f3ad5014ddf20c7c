//! The virtual machine keeps the promises that other tests build on.

use std::fs;
use std::time::Duration;

use testkit::{Guest, Kernel, Rng, Scratch, require};

#[test]
fn a_script_gets_its_machine_and_its_results_come_back() {
    require!(Guest, Cc);
    let dir = Scratch::new();
    let mut bytes = vec![0; 1_000_003];
    Rng::with_seed(1).fill(&mut bytes);
    fs::write(dir.join("input"), &bytes).unwrap();
    let run = Guest::new()
        .cpus(3)
        .kernel_arg("testkit.mark=1")
        .program(testkit::workload_path())
        .file(dir.join("input"), "/tmp/an input")
        .run(
            "set -e
            nproc
            grep -o testkit.mark=1 /proc/cmdline
            su nobody -c 'workload grandchild getppid 2 10 && id -u'
            mount -t cgroup2 none /sys/fs/cgroup
            grep -ow memory /sys/fs/cgroup/cgroup.controllers
            ls /sys/class/net
            mkdir folder
            cp '/tmp/an input' 'folder/a copy'
            sleep 1000 &
            echo complaint >&2
            exit 42",
        );
    assert_eq!(run.stderr, "complaint\n");
    assert_eq!(run.stdout, "3\ntestkit.mark=1\n65534\nmemory\nlo\n");
    assert_eq!(run.status, 42);
    assert_eq!(testkit::names(&run.files), ["folder"]);
    assert!(fs::read(run.files.join("folder/a copy")).unwrap() == bytes);
}

#[test]
fn the_drive_keeps_its_write_limit_and_only_synced_data_outlasts_a_power_cut() {
    let guest = Guest::new().kernel(Kernel::V6_1);
    if !guest.check() {
        return;
    }
    let run = guest.drive(64 << 20, Some(2 << 20)).run_across_power_cut(
        "set -e
        cd /disk
        time -f %e -o seconds dd if=/dev/zero of=direct bs=64k count=64 oflag=direct
        sync
        echo lost >unsynced",
        "cd /disk; cat seconds; stat -c %s direct; cat unsynced",
    );
    let [seconds, size] = run.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("expected a time, a size and nothing unsynced: {run:?}");
    };
    // QEMU allows a burst of a tenth of a second.
    assert!(seconds.parse::<f64>().unwrap() > 1.8, "{seconds} s");
    assert_eq!(size, "4194304");
}

#[test]
fn stock_perf_samples_in_the_guest_and_finds_the_symbols_outside() {
    require!(Guest, Perf, Cc);
    let run = Guest::new()
        .program("/usr/bin/perf")
        .program(testkit::workload_path())
        .run("perf record -e cpu-clock:u -F 200 workload deep 1 1");
    run.success();
    let symbols = testkit::script(run.files.join("perf.data"), &["-F", "ip,sym"]);
    let spins = symbols.matches(" spin\n").count();
    // A second's worth, less what a busy host takes away.
    assert!((20..300).contains(&spins), "{spins} of:\n{symbols}");
}

#[test]
fn a_hung_script_fails_at_the_time_limit() {
    require!(Guest);
    let guest = Guest::new().time_limit(Duration::from_secs(10));
    let panic = std::panic::catch_unwind(|| guest.run("sleep 1000")).unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("still ran after 10s"), "{message}");
}
