//! Where names come from, and how much of them is wanted.

use perf_binaries::Locator;
use perf_synth::Machine;

/// How much to tell of each address. By default, only its function's symbol.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The functions that were inlined there.
    pub inline: bool,
    /// C++ and Rust names as programmers wrote them.
    pub demangle: bool,
    /// The file and line of each frame.
    pub source_lines: bool,
}

pub(crate) struct Sources<'a> {
    pub(crate) options: Options,
    pub(crate) machine: Machine,
    pub(crate) locator: &'a Locator,
}
