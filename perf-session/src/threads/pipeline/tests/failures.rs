//! A lane that cannot go on.

use super::rig::{Setup, shapes};
use crate::Error;
use crate::testing::kernel::Kernel;
use crate::testing::reading::assert_series;
use perf_mmap::RingReader;
use std::io;

/// Panics in the first pass that finds nothing.
struct Buggy(Box<dyn RingReader>);

impl RingReader for Buggy {
    fn begin_pass(&mut self) -> io::Result<usize> {
        let len = self.0.begin_pass()?;
        assert!(len > 0, "made-up bug");
        Ok(len)
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        self.0.pending()
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.0.release(len)
    }
}

#[test]
fn a_panic_in_a_lane_ends_the_recording_whole() {
    for shape in shapes() {
        let mut kernel = Kernel::new();
        let shell = kernel.existing("/bin/sh");
        (0..2).for_each(|cpu| kernel.run(cpu, shell, 5));
        let mut end = kernel.ring_ends.remove(0);
        end.reader = Box::new(Buggy(end.reader));
        kernel.ring_ends.insert(0, end);
        let (summary, files) = Setup::new(shape).start(&mut kernel).wait_for_the_end();
        assert!(matches!(summary.failure, Some(Error::Panic(text)) if text == "made-up bug"));
        assert_series(&files, &kernel.samples);
    }
}
