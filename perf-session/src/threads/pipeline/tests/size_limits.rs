//! A recording that ends because it may grow no further.

use super::rig::{Setup, shapes};
use crate::Ending;
use crate::testing::kernel::Kernel;
use crate::testing::reading::{assert_beginning, assert_same};

/// The most of its limit that a recording may leave unused.
const SLACK: u64 = 8 << 10;

fn reach_limits(compressed: bool) {
    for shape in shapes() {
        // Within the first batch, and after several.
        for limit in [40_001, 300_007] {
            let mut kernel = Kernel::new();
            let shell = kernel.existing("/bin/sh");
            (0..5).for_each(|_| kernel.run_jobs(shell));
            let mut setup = Setup::new(shape);
            (setup.compressed, setup.config.max_bytes) = (compressed, Some(limit));
            setup.config.buffer_bytes = 2 << 20;
            let (summary, files) = setup.start(&mut kernel).wait_for_the_end();
            assert!(summary.failure.is_none(), "{:?}", summary.failure);
            assert_eq!((summary.ending, files.len()), (Ending::SizeLimit, 1));
            let (bytes, samples) = (files[0].bytes, &files[0].samples);
            assert!((limit - SLACK..=limit).contains(&bytes), "{bytes}/{limit}");
            assert!(samples.len() as u64 > limit / 400, "{}", samples.len());
            assert_beginning(samples, &kernel.samples);
        }
    }
}

#[test]
fn a_recording_fills_its_limit_with_whole_named_samples() {
    reach_limits(false);
}

#[test]
fn a_compressed_recording_fills_its_limit_with_whole_named_samples() {
    reach_limits(true);
}

#[test]
fn a_limit_that_is_not_reached_costs_no_sample() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        kernel.run_jobs(shell);
        let mut setup = Setup::new(shape);
        setup.config.max_bytes = Some(230 << 10);
        let (_, files) = setup.start(&mut kernel).stop();
        assert_same(&files[0].samples, &kernel.samples);
    }
}
