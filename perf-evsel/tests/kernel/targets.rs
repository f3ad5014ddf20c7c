use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use perf_evsel::{ErrorKind, Host, Plan, Request, Role};
use testkit::{ChildGuard, GETPPID_EVENT, Gated, require, workload, workload_argv};

use crate::recording::{Recording, gated, map};

#[test]
fn a_launched_command_is_recorded_from_its_exec() {
    require!(Tracefs, Cc);
    let mut held = Command::new("sh");
    held.args(["-c", r#"echo ready; read _; exec "$@""#, "sh"])
        .args(workload_argv("grandchild getppid 3 100"));
    let mut child = ChildGuard::spawn(held.stdin(Stdio::piped()).stdout(Stdio::piped()));
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
    let mut request = Request::default();
    request.events(GETPPID_EVENT).target.launches = true;
    let mut recording = Recording::open(&request, Some(child.id())).unwrap();
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    assert!(child.wait().success());
    assert_eq!(recording.counts(Role::Forward), [300]);
    // The hidden tracking event's ids go with the first event's.
    assert_eq!(
        recording.events.events()[0].ids.len(),
        2 * recording.rings.len()
    );
}

#[test]
fn many_threads_are_attached_to_together_or_apart() {
    require!(Root, Tracefs, Cc);
    for per_thread in [false, true] {
        let mut threads = Gated::spawn(&mut workload("threads 200"));
        let mut request = Request::default();
        request.events(testkit::NUMBERED_EVENT).target.pids =
            vec![threads.child.id(), threads.child.id()];
        request.target.per_thread = per_thread;
        request.sampling.rings.bytes = Some(64 << 10);
        let mut recording = Recording::start(&request);
        assert_eq!(recording.events.processes(), [threads.child.id()]);
        let polled = if per_thread {
            recording.rings.len()
        } else {
            recording.rings[0].descriptors.len()
        };
        assert_eq!(polled, 201);
        assert!(threads.child.wait().success());
        let samples = recording.samples(Role::Forward);
        let tids: BTreeSet<_> = samples.iter().map(|sample| sample.tid).collect();
        assert_eq!((samples.len(), tids.len()), (200, 200));
    }
}

#[test]
fn a_user_is_recorded_through_all_their_processes() {
    require!(Root, Tracefs, Cc);
    // An id of our own, so that nobody else's processes are recorded.
    let user = 1_000_000_000 + std::process::id();
    let spawn = || {
        Gated::spawn(std::os::unix::process::CommandExt::uid(
            &mut workload("gated"),
            user,
        ))
    };
    let mut workloads = [spawn(), spawn()];
    let mut request = Request::default();
    request.events(GETPPID_EVENT).target.user = Some(user.to_string());
    let mut recording = Recording::start(&request);
    workloads
        .iter_mut()
        .for_each(|workload| workload.request("getppid 4"));
    assert_eq!(recording.counts(Role::Forward), [8]);
}

#[test]
fn a_target_may_exit_before_its_rings_are_mapped() {
    require!(PerfEvents, Cc);
    let (mut workload, request) = gated("{cs,faults}:uS,cs/overwrite/u");
    let plan = Plan::new(&request, &Host::current()).unwrap();
    let late = plan.open(None, |fd, bytes, role| {
        workload.child.wait();
        map(fd, bytes, role)
    });
    let (events, _rings) = late.unwrap();
    events.start().unwrap();
    assert!(
        events
            .losses()
            .is_none_or(|losses| losses.per_event == [0; 3])
    );
}

#[test]
fn a_missing_process_is_named() {
    let mut request = Request::default();
    request.target.pids = vec![u32::MAX];
    let error = Recording::open(&request, None).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NoTarget);
    assert!(error.to_string().contains("4294967295"), "{error}");
}

struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.0).unwrap();
    }
}

#[test]
fn a_cgroup_confines_only_its_own_event() {
    require!(Root, Tracefs, Cc);
    let name = format!("perf-evsel-{}", std::process::id());
    let tops = ["perf_event", "unified", ""].map(|top| PathBuf::from("/sys/fs/cgroup").join(top));
    let top = tops.iter().find(|top| top.join("cgroup.procs").exists());
    let Some(cgroup) = top
        .map(|top| top.join(&name))
        .filter(|path| fs::create_dir(path).is_ok())
        .map(Cgroup)
    else {
        return testkit::skip("a writable cgroup hierarchy");
    };
    let ((mut inside, _), (mut outside, _)) = (gated("@"), gated("@"));
    fs::write(cgroup.0.join("cgroup.procs"), inside.child.id().to_string()).unwrap();
    let mut request = Request::default();
    request
        .events(&[GETPPID_EVENT; 2].join(","))
        .cgroups(&format!(",{name}"));
    request.filter(&format!(
        "common_pid == {} || common_pid == {}",
        inside.child.id(),
        outside.child.id()
    ));
    let mut recording = Recording::start(&request);
    inside.request("getppid 5");
    outside.request("getppid 20");
    assert_eq!(recording.counts(Role::Forward), [25, 5, 0]);
}
