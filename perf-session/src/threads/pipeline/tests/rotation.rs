//! A series of files, each of which stands alone.

use super::rig::{Setup, shapes};
use crate::testing::kernel::Kernel;
use crate::testing::reading::{assert_same, assert_series};

const SIZE: u64 = 256 << 10;
/// The most by which a file may pass a size this small.
const BATCH: u64 = 128 << 10;

fn rotate_by_size(compressed: bool) {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        (0..8).for_each(|_| kernel.run_jobs(shell));
        let mut setup = Setup::new(shape).rotating(Some(SIZE));
        setup.compressed = compressed;
        let (_, files) = setup.start(&mut kernel).stop();
        assert_series(&files, &kernel.samples);
        let sizes: Vec<_> = files.iter().map(|file| file.bytes).collect();
        let (last, full) = sizes.split_last().unwrap();
        let allowed = SIZE - BATCH / 4..=SIZE + BATCH;
        assert!(full.len() >= 2 && last <= allowed.end(), "{sizes:?}");
        assert!(full.iter().all(|size| allowed.contains(size)), "{sizes:?}");
    }
}

#[test]
fn files_end_near_their_size_and_name_every_sample() {
    rotate_by_size(false);
}

#[test]
fn compressed_files_end_near_their_size_and_name_every_sample() {
    rotate_by_size(true);
}

#[test]
fn a_request_ends_the_file_with_exactly_the_samples_so_far() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        let rig = Setup::new(shape).rotating(None).start(&mut kernel);
        let daemon = kernel.spawn(0, shell, "/bin/daemon");
        kernel.run_jobs(shell);
        let first = kernel.samples.len();
        rig.snapshot();
        rig.snapshot();
        kernel.run(1, daemon, 10);
        kernel.run_jobs(shell);
        let (_, files) = rig.stop();
        assert_eq!(files.len(), 3);
        assert_same(&files[0].samples, &kernel.samples[..first]);
        assert_same(&files[1].samples, &[]);
        assert_same(&files[2].samples, &kernel.samples[first..]);
    }
}
