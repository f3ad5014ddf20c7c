//! Attaching to many threads, and rings that are small for their load.

use crate::common::{RECORDER, recorder, succeeded};
use crate::support::{Running, allowed_cpus, compile, thread_ids};
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Gated, NUMBERED_EVENT, Scratch, as_nobody, output, require, wait_until};

#[test]
fn each_of_a_crowd_is_recorded_once_also_if_one_is_born_while_attaching() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let program = compile(&dir, "crowd");
    for is_born_meanwhile in [false, true] {
        let mut crowd = Gated::spawn(&mut Command::new(&program));
        if !is_born_meanwhile {
            crowd.request("/");
        }
        let flags = format!(
            "-e {NUMBERED_EVENT} --filter fd>999 -p {}",
            crowd.child.id()
        );
        let recorder = ChildGuard::spawn(recorder(&dir, &flags).stderr(Stdio::piped()));
        if is_born_meanwhile {
            crowd.request(&format!("/proc/{}/fd/100", recorder.id()));
        }
        wait_until("the recording", || dir.join("perf.data").exists());
        crowd.child.wait();
        succeeded(&recorder.output());
        testkit::assert_numbered(dir.join("perf.data"), 0..1001);
        std::fs::remove_file(dir.join("perf.data")).unwrap();
    }
}

#[test]
fn tight_rings_get_a_thread_on_each_cpu_unless_the_target_is_realtime() {
    require!(Root, Cc);
    let cpus = allowed_cpus().len();
    let dir = Scratch::public();
    let (ours, workload) = (dir.install(RECORDER), dir.install(testkit::workload_path()));
    for (rate, is_realtime, lanes) in [(99, false, 1), (10_000, false, cpus), (10_000, true, 1)] {
        let target = Gated::spawn(as_nobody(Command::new(&workload).arg("gated")));
        let pid = target.child.id().to_string();
        if is_realtime {
            succeeded(&output(Command::new("chrt").args(["-fp", "1", &pid])));
        }
        let flags = format!(
            "--control fd:0,1 -B -o /dev/null --call-graph dwarf,64000 -c {} -p {pid}",
            1_000_000_000 / rate
        );
        let mut command = Command::new(&ours);
        command.args(flags.split(' ')).args(["-e", "task-clock:u"]);
        let recorder = Running::spawn(as_nobody(&mut command));
        let id = recorder.0.id();
        let name = |tid| std::fs::read_to_string(format!("/proc/{id}/task/{tid}/comm")).unwrap();
        let found = thread_ids(id)
            .into_iter()
            .filter(|&tid| name(tid).starts_with("lane-"));
        assert_eq!(found.count(), lanes, "{rate} Hz");
        recorder.stop();
    }
}
