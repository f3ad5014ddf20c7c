//! What a recording shows while it grows, which is also what a kill would leave.

use super::rig::{Setup, shapes};
use crate::testing::gate::wait_until;
use crate::testing::kernel::Kernel;
use crate::testing::reading::{Recording, assert_same};
use perf_compress::Decompressor;
use perf_data::read::{Reader, check};
use std::path::Path;

/// A look that meets a write half done counts as none.
fn samples_shown(path: &Path) -> usize {
    Reader::open(path).map_or(0, |reader| {
        let report = check(reader.inflating(Decompressor::new, Decompressor::inflate));
        report.damage.map_or(report.samples as usize, |_| 0)
    })
}

fn grow(compressed: bool) {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let mut setup = Setup::new(shape);
        setup.compressed = compressed;
        let rig = setup.start(&mut kernel);
        for _ in 0..4 {
            kernel.run_jobs(shell);
            wait_until("a checkpoint shows all samples", || {
                samples_shown(&rig.path) == kernel.samples.len()
            });
            if shape.directory {
                // Its files grow apart, so only a snapshot promises the names too.
                rig.snapshot();
            }
            let shown = Recording::read(&rig.path);
            assert!(!shown.finished);
            assert_same(&shown.samples, &kernel.samples);
        }
        assert_same(&rig.stop().1[0].samples, &kernel.samples);
    }
}

#[test]
fn a_growing_recording_comes_to_show_every_sample() {
    grow(false);
}

#[test]
fn a_growing_compressed_recording_comes_to_show_every_sample() {
    grow(true);
}

#[test]
fn a_growing_file_gets_valid_round_markers() {
    for shape in shapes().filter(|shape| !shape.directory) {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).start(&mut kernel);
        wait_until("there are several rounds", || {
            for cpu in [1, 0, 1] {
                let job = kernel.spawn(1 - cpu, shell, "/bin/cc");
                kernel.run(cpu, job, 3);
            }
            rig.snapshot();
            kernel.gates[0].wait_for_passages(1);
            Recording::read(&rig.path).markers >= 4
        });
        assert_same(&rig.stop().1[0].samples, &kernel.samples);
    }
}
