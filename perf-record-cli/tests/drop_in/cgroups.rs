//! `-G` and `--all-cgroups`.

use crate::common::{recorder, succeeded};
use crate::support::{Running, assert_has, assert_refused, gated, lines_with, perf_in, script};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use testkit::{GETPPID_EVENT, Gated, NUMBERED_EVENT, Printed, Scratch, output, require};

/// A cgroup with one gated workload in it.
struct Cgroup {
    name: String,
    path: PathBuf,
    member: Gated,
}

impl Cgroup {
    fn new(top: &Path, suffix: &str) -> Self {
        let name = format!("perf-record-test-{}-{suffix}", std::process::id());
        let cgroup = Self {
            path: top.join(&name),
            name,
            member: gated(),
        };
        fs::create_dir(&cgroup.path).unwrap();
        fs::write(
            cgroup.path.join("cgroup.procs"),
            cgroup.member.child.id().to_string(),
        )
        .unwrap();
        cgroup
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.member.child.wait();
        testkit::wait_until("the cgroup to empty", || {
            fs::remove_dir(&self.path).is_ok() || !self.path.exists()
        });
    }
}

fn hierarchy() -> Option<PathBuf> {
    let top = testkit::cgroup_hierarchy();
    if top.is_none() {
        testkit::skip("a writable cgroup hierarchy");
    }
    top
}

fn assert_each_event_keeps_to_its_cgroup(top: &Path) {
    let dir = Scratch::new();
    let (mut a, mut b, mut outsider) = (Cgroup::new(top, "a"), Cgroup::new(top, "b"), gated());
    let (first, second) = (a.name.clone(), b.name.clone());
    for (flags, getppids) in [
        (
            format!("-e {NUMBERED_EVENT} -G {first} -e {GETPPID_EVENT} -G {second} -a"),
            20,
        ),
        (
            format!("-e {NUMBERED_EVENT},{GETPPID_EVENT} -G {first},{second}"),
            20,
        ),
        (
            format!("-a -e {NUMBERED_EVENT} -e {GETPPID_EVENT} -G /{first}"),
            10,
        ),
    ] {
        let recording = Running::start(&dir, &flags);
        for (workload, calls) in [
            (&mut a.member, 10),
            (&mut b.member, 20),
            (&mut outsider, 40),
        ] {
            workload.burst(calls);
            workload.request(&format!("getppid {calls}"));
        }
        recording.stop();
        let samples = script(&dir, "");
        let counts = [
            testkit::numbers(&samples).len(),
            lines_with(&samples, GETPPID_EVENT),
        ];
        assert_eq!(counts, [10, getppids], "{flags}");
    }
    let mistyped = format!("-a -e cpu-clock -G {first}a true");
    assert_refused(
        &mut recorder(&dir, &mistyped),
        255,
        &format!("did you mean '{first}'?"),
    );
}

#[test]
fn each_event_keeps_to_its_cgroup() {
    require!(Perf, Root, Tracefs, Cc);
    let Some(top) = hierarchy() else { return };
    assert_each_event_keeps_to_its_cgroup(&top);
}

#[test]
#[ignore = "takes the perf_event controller from the machine's version 2 hierarchy while it runs"]
fn each_event_keeps_to_its_version_1_cgroup() {
    struct Mounted(Scratch);
    impl Drop for Mounted {
        fn drop(&mut self) {
            // A hierarchy that is unmounted while it has dying cgroups keeps its controller.
            testkit::wait_until("removed cgroups to be freed", || {
                let controllers = fs::read_to_string("/proc/cgroups").unwrap();
                controllers
                    .lines()
                    .any(|line| line.starts_with("perf_event") && line.ends_with("\t1\t1"))
            });
            Printed::from(output(Command::new("umount").arg(self.0.path()))).clean();
        }
    }

    require!(Perf, Root, Tracefs, Mount, Cc);
    let top = Scratch::new();
    let mut mount = Command::new("mount");
    Printed::from(output(
        mount
            .args(["-t", "cgroup", "-o", "perf_event", "none"])
            .arg(top.path()),
    ))
    .clean();
    assert_each_event_keeps_to_its_cgroup(Mounted(top).0.path());
}

#[test]
fn samples_name_their_cgroup() {
    require!(Perf, Root, Tracefs, Cc);
    let Some(top) = hierarchy() else { return };
    let (dir, mut cgroup) = (Scratch::new(), Cgroup::new(&top, "named"));
    let pid = cgroup.member.child.id();
    let recording = Running::start(&dir, &format!("--all-cgroups -e {NUMBERED_EVENT} -p {pid}"));
    cgroup.member.burst(10);
    recording.stop();
    let report = perf_in(&dir, "report --stdio -i perf.data --sort cgroup").stdout;
    assert_has(&report, &format!("100.00%  /{}", cgroup.name));

    succeeded(&output(&mut recorder(
        &dir,
        &format!("--all-cgroups --synth=task -p {pid} true"),
    )));
    assert_eq!(
        lines_with(&script(&dir, "--show-cgroup-events"), &cgroup.name),
        0
    );
}
