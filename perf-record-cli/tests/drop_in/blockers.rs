//! A refusal names what really stands in the way, and its cure works.

use crate::common::{RECORDER, number_before, recorder, succeeded};
use crate::support::{Running, assert_has, assert_refused, compile, gated, script, sysctl, under};
use std::path::Path;
use std::process::Command;
use testkit::{Gated, Scratch, output, require};

/// A user with no other recordings, whose allowance of locked memory is therefore whole.
struct Stranger {
    dir: Scratch,
    id: u32,
}

impl Stranger {
    fn new(number: u32) -> Option<Self> {
        if sysctl("perf_event_paranoid") != 2 {
            testkit::skip("kernel.perf_event_paranoid=2");
            return None;
        }
        let dir = Scratch::public();
        dir.install(RECORDER);
        Some(Self {
            dir,
            id: 1_000_000_000 + std::process::id() * 8 + number,
        })
    }

    fn recorder(&self, flags: &str) -> Command {
        let mut command = Command::new(self.dir.join("perf-record"));
        command.current_dir(&self.dir).env("HOME", self.dir.path());
        command
            .args(["-o", "perf.data"])
            .args(flags.split_whitespace());
        let id = self.id;
        under(
            &format!("prlimit --memlock=1048576 setpriv --reuid={id} --regid={id} --clear-groups"),
            &command,
        )
    }
}

#[test]
fn the_paranoid_level_and_missing_capabilities() {
    require!(Root, Cc);
    let Some(user) = Stranger::new(0) else { return };
    let roots = gated();
    for (flags, words) in [
        ("-a", "sudo sysctl kernel.perf_event_paranoid=0"),
        (
            "-e cpu-clock:k",
            "CAP_PERFMON while kernel.perf_event_paranoid is 2",
        ),
        ("-e faults --phys-data", "--phys-data needs CAP_PERFMON"),
        ("--namespaces", "--namespaces needs CAP_PERFMON"),
        (&format!("-p {}", roots.child.id()), "is another user's"),
        ("-r 1", "CAP_SYS_NICE"),
    ] {
        assert_refused(&mut user.recorder(&format!("-q {flags} true")), 255, words);
    }
}

#[test]
fn an_ordinary_user_gets_call_stacks_of_user_space() {
    require!(Perf, Root, Cc);
    let Some(user) = Stranger::new(1) else { return };
    let messages = succeeded(&output(
        user.recorder("-g").args(testkit::workload_argv("split 10")),
    ));
    assert!(
        number_before(" samples)", &messages) > Some(0),
        "{messages}"
    );
    assert!(!messages.contains("warning"), "{messages}");
    assert_has(&script(&user.dir, ""), "split_outer");
    assert_has(
        &succeeded(&output(&mut user.recorder("-e faults true"))),
        "recording user space only",
    );
}

#[test]
fn locked_memory_with_the_largest_ring_that_fits() {
    require!(Root);
    let Some(user) = Stranger::new(2) else { return };
    let message = assert_refused(&mut user.recorder("-m 256M true"), 255, "locked memory");
    let (_, advice) = message.rsplit_once("-m ").unwrap();
    let size = advice.split([' ', ',', ';', '\n']).next().unwrap();
    let (number, unit) = size.split_at(size.len() - 1);
    let double = number.parse::<u32>().unwrap() * 2;
    assert_refused(
        &mut user.recorder(&format!("-m {double}{unit} true")),
        255,
        "locked memory",
    );
    succeeded(&output(&mut user.recorder(&format!("-m {size} true"))));
}

#[test]
fn the_largest_rings_are_chosen_and_leave_room_for_another_recorder() {
    require!(Root);
    let Some(user) = Stranger::new(3) else { return };
    let heavy = "-N -F 10000 --call-graph dwarf,64000";
    let refusal = assert_refused(&mut user.recorder("-m 256M true"), 255, "locked memory");
    let (_, advice) = refusal.rsplit_once("-m ").unwrap();
    let (largest, _) = advice.split_once(';').unwrap();
    let nested = format!("-v {heavy} ./perf-record {heavy} -o inner.data true");
    let messages = succeeded(&output(&mut user.recorder(&nested)));
    assert_has(&messages, &format!("rings of up to {largest}"));
    assert_has(&messages, "inner.data (");
}

#[test]
fn a_seccomp_filter() {
    require!(Cc);
    let dir = Scratch::new();
    compile(&dir, "seccomp");
    assert_refused(
        &mut under(
            &format!(
                "env ./seccomp {} {}",
                libc::EPERM,
                libc::SYS_perf_event_open
            ),
            &recorder(&dir, "true"),
        ),
        255,
        "a seccomp filter blocks",
    );
}

#[test]
fn a_hardware_event_works_or_the_missing_pmu_is_named() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let devices = Path::new("/sys/bus/event_source/devices")
        .read_dir()
        .unwrap();
    let is_core = |pmu: &Path| pmu.ends_with("cpu") || pmu.join("cpus").exists();
    let mut command = recorder(&dir, "-e instructions:u true");
    if devices.flatten().any(|pmu| is_core(&pmu.path())) {
        succeeded(&output(&mut command));
    } else {
        assert_has(
            &assert_refused(&mut command, 255, "no CPU PMU"),
            "-e cpu-clock",
        );
        assert_refused(
            &mut recorder(&dir, "--call-graph lbr true"),
            255,
            "no CPU PMU",
        );
    }
}

#[test]
fn the_descriptor_limit_is_raised_or_the_need_is_named() {
    require!(Root, Cc);
    let dir = Scratch::new();
    let target = Gated::spawn(&mut testkit::workload("threads 100"));
    let attach = recorder(&dir, &format!("--control fd:0,1 -p {}", target.child.id()));
    let limited = |limits: &str| {
        under(
            &format!("prlimit --nofile={limits} setpriv --bounding-set=-sys_resource"),
            &attach,
        )
    };

    let message = assert_refused(&mut limited("64:64"), 255, "the hard limit is 64");
    let needed = number_before(" file descriptors", &message).unwrap();
    let messages = Running::spawn(&mut limited(&format!("64:{needed}"))).stop();
    assert!(!messages.contains("may be missing"), "{messages}");
}

#[test]
fn a_missing_tracefs_is_mounted_or_named() {
    require!(Root, Mount, Tracefs);
    let dir = Scratch::new();
    std::fs::write(
        dir.join("without"),
        "umount -alt tracefs,debugfs && exec \"$@\"",
    )
    .unwrap();
    let without = |wrapper| {
        under(
            &format!("unshare --mount --propagation private sh without {wrapper}"),
            &recorder(&dir, "-e sched:sched_process_exit true"),
        )
    };
    assert_has(&succeeded(&output(&mut without(""))), "(1 samples)");
    assert_refused(
        &mut without("setpriv --bounding-set=-sys_admin"),
        255,
        "mount -t tracefs",
    );
}
