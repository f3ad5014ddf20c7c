//! A flight recorder: samples stay in overwrite rings until somebody asks for them.

use super::rig::{Setup, shapes};
use crate::testing::kernel::{Kernel, OVERWRITE_RING_LEN, Process, SAMPLE_LEN};
use crate::testing::reading::{Recording, assert_same};

/// Adds 60 samples, most of them of processes that have exited by the end.
fn run_briefly(kernel: &mut Kernel, shell: Process, name: &'static str) {
    let job = kernel.spawn(0, shell, name);
    let child = kernel.fork(1, job);
    kernel.run(1, job, 20);
    kernel.exit(0, job);
    kernel.run(0, child, 20);
    kernel.exit(1, child);
    (0..2).for_each(|cpu| kernel.run(cpu, shell, 10));
}

#[test]
fn each_snapshot_adds_its_samples_to_one_recording() {
    for shape in shapes() {
        let mut kernel = Kernel::overwriting();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).start(&mut kernel);
        for name in ["/bin/first", "/bin/second"] {
            let saved = kernel.samples.len();
            run_briefly(&mut kernel, shell, name);
            (0..2).for_each(|cpu| kernel.wait_until_drained(cpu));
            assert_eq!(rig.handle.progress().samples, saved as u64);
            rig.snapshot();
            assert_same(&Recording::read(&rig.path).samples, &kernel.samples);
        }
        rig.snapshot();
        run_briefly(&mut kernel, shell, "/bin/last");
        assert_same(&rig.stop().1[0].samples, &kernel.samples);
    }
}

#[test]
fn with_rotation_each_snapshot_is_a_file_that_stands_alone() {
    for shape in shapes() {
        let mut kernel = Kernel::overwriting();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).rotating(None).start(&mut kernel);
        let daemon = kernel.spawn(1, shell, "/bin/daemon");
        for name in ["/bin/first", "/bin/second"] {
            run_briefly(&mut kernel, shell, name);
            rig.snapshot();
        }
        run_briefly(&mut kernel, daemon, "/bin/last");
        let (_, files) = rig.stop();
        assert_eq!(files.len(), 3);
        for (file, expected) in files.iter().zip(kernel.samples.chunks(60)) {
            assert_same(&file.samples, expected);
        }
    }
}

#[test]
fn a_ring_that_has_wrapped_gives_its_newest_samples() {
    for shape in shapes() {
        let mut kernel = Kernel::overwriting();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).start(&mut kernel);
        let job = kernel.spawn(0, shell, "/bin/long");
        kernel.run(1, job, 1000);
        let (summary, files) = rig.stop();
        let kept = files[0].samples.len();
        // The oldest few are left out, lest a write that was under way has damaged them.
        let capacity = OVERWRITE_RING_LEN / SAMPLE_LEN;
        assert!((capacity - 4..=capacity).contains(&kept), "{kept}");
        assert_same(&files[0].samples, &kernel.samples[1000 - kept..]);
        assert_eq!(summary.lost(), 0);
    }
}

#[test]
fn a_dead_task_keeps_its_name_while_a_ring_holds_its_samples() {
    for shape in shapes() {
        let mut kernel = Kernel::overwriting();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).rotating(None).start(&mut kernel);
        run_briefly(&mut kernel, shell, "/bin/early");
        // Enough deaths, and enough passes, for the recorder to forget what it can.
        for _ in 0..24 {
            for _ in 0..100 {
                let child = kernel.fork(0, shell);
                kernel.exit(0, child);
            }
            kernel.gates[0].wait_for_passages(1);
        }
        assert_same(&rig.stop().1[0].samples, &kernel.samples);
    }
}
