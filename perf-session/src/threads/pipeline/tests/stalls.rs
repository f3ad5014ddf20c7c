//! An output that takes nothing for a while.

use super::rig::{Rig, Setup, Shape, shapes};
use crate::testing::gate::Gate;
use crate::testing::kernel::Kernel;
use crate::testing::reading::assert_same;
use std::path::Path;
use std::sync::Arc;

/// Returns once 1.6 MB of samples have left the rings while the disk stood still.
fn stall(kernel: &mut Kernel, shape: Shape, buffer_bytes: usize) -> (Rig, Arc<Gate>) {
    let shell = kernel.existing("/bin/sh");
    let disk = Arc::new(Gate::default());
    let mut setup = Setup::new(shape);
    setup.config.buffer_bytes = buffer_bytes;
    let gate = disk.clone();
    setup.before_write = Arc::new(move |_: &Path| gate.pass());
    let rig = setup.start(kernel);
    disk.close();
    kernel.run(0, shell, 1);
    disk.wait_until_it_holds();
    (0..8).for_each(|_| kernel.run_jobs(shell));
    (0..2).for_each(|cpu| kernel.wait_until_drained(cpu));
    (rig, disk)
}

#[test]
fn a_stall_that_fits_the_buffer_loses_nothing() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let (rig, disk) = stall(&mut kernel, shape, 64 << 20);
        disk.open();
        let (summary, files) = rig.stop();
        assert_eq!(summary.lost(), 0);
        assert_same(&files[0].samples, &kernel.samples);
    }
}

#[test]
fn a_longer_stall_counts_every_dropped_sample_and_drops_no_name() {
    const BUFFER: usize = 512 << 10;
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let parent = kernel.existing("/bin/init");
        let (rig, disk) = stall(&mut kernel, shape, BUFFER);
        let job = kernel.spawn(0, parent, "/bin/unlucky");
        kernel.wait_until_drained(0);
        disk.open();
        rig.snapshot();
        let before = kernel.samples.len();
        kernel.run(1, job, 10);
        let (summary, files) = rig.stop();

        let kept = &files[0].samples;
        assert!(
            summary.causes.full_buffer > 0 && kept.len() > 10,
            "{summary:?}"
        );
        assert_eq!(
            kept.len() + summary.causes.full_buffer as usize,
            kernel.samples.len()
        );
        assert_eq!(summary.lost(), summary.causes.full_buffer);
        assert_eq!(summary.side_band_lost, 0);
        assert!(summary.peak_buffer_bytes <= BUFFER);
        assert!(kept.ends_with(&kernel.samples[before..]));
        let is_kept = |time| kept.binary_search_by_key(&time, |kept| kept.time).is_ok();
        kernel.samples.retain(|sample| is_kept(sample.time));
        assert_same(kept, &kernel.samples);
    }
}
