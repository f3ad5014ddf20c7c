//! Samples that are drained before the records that name them, which are in another ring.

use super::rig::{Setup, Shape, shapes};
use crate::testing::gate::wait_until;
use crate::testing::kernel::{Kernel, Process};
use crate::testing::reading::{Recording, assert_beginning, assert_same, assert_series};
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A process begins on CPU 0 just after a pass has fixed that ring's end, and runs on CPU 1.
fn run_ahead_of_names(kernel: &mut Kernel, shape: Shape, shell: Process, samples: usize) {
    kernel.gates[0].close();
    kernel.gates[0].wait_until_it_holds();
    let job = kernel.spawn(0, shell, "/bin/late");
    kernel.run(1, job, samples);
    if shape.lanes > 1 {
        kernel.wait_until_drained(1);
        kernel.gates[1].wait_for_passages(2);
    }
    kernel.gates[0].open();
    kernel.wait_until_drained(1);
}

#[test]
fn a_file_that_is_rotated_waits_for_its_names() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let setup = Setup::new(shape).rotating(Some(128 << 10));
        let rig = setup.start(&mut kernel);
        run_ahead_of_names(&mut kernel, shape, shell, 2500);
        let (_, files) = rig.stop();
        assert!(files.len() >= 3);
        assert_series(&files, &kernel.samples);
    }
}

#[test]
fn a_file_that_reaches_its_limit_keeps_room_for_its_names() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let mut setup = Setup::new(shape);
        setup.config.max_bytes = Some(100 << 10);
        let rig = setup.start(&mut kernel);
        run_ahead_of_names(&mut kernel, shape, shell, 500);
        let (_, files) = rig.wait_for_the_end();
        assert!(files[0].samples.len() > 300);
        assert_beginning(&files[0].samples, &kernel.samples);
    }
}

#[test]
fn no_checkpoint_of_a_file_shows_a_sample_without_its_names() {
    for shape in shapes().filter(|shape| !shape.directory) {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let mut setup = Setup::new(shape);
        setup.config.checkpoint = Some(Duration::from_nanos(1));
        // A write follows every checkpoint, so none goes unseen.
        let copies = Arc::new(Mutex::new(Vec::new()));
        let taken = copies.clone();
        setup.before_write = Arc::new(move |path: &Path| {
            taken.lock().unwrap().extend(fs::read(path));
        });
        let rig = setup.start(&mut kernel);
        run_ahead_of_names(&mut kernel, shape, shell, 50);
        wait_until("they are written", || rig.handle.progress().samples == 50);
        rig.snapshot();
        rig.stop();

        let copy = tempfile::NamedTempFile::new().unwrap();
        let mut shown = Vec::new();
        for bytes in copies.lock().unwrap().iter() {
            fs::write(&copy, bytes).unwrap();
            shown = Recording::read(copy.path()).samples;
            assert_beginning(&shown, &kernel.samples);
        }
        assert_same(&shown, &kernel.samples);
    }
}
