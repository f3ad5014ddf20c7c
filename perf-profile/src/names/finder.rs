//! What all namers share.

use crate::options::Options;
use perf_binaries::Locator;
use perf_synth::Machine;

pub(crate) struct Finder<'a> {
    pub(crate) options: &'a Options,
    pub(crate) machine: Machine,
    pub(crate) locator: &'a Locator,
}
