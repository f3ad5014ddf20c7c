//! One entry for each sort of code.

use crate::elf::{self, Placement};
use crate::found::{Address, Answers};
use crate::kernel::{Kallsyms, Kernel, Module};
use crate::perf_map;
use crate::sources::{Options, Sources};
use perf_binaries::{Locator, PerfMapKey};
use perf_data::BuildId;
use perf_synth::Machine;

/// Names addresses, from the files that a [`Locator`] finds. Threads can share it.
///
/// Each call reads its files anew, so ask for all addresses of a binary at once, in ascending order.
pub struct Namer<'a> {
    sources: Sources<'a>,
    kallsyms: Kallsyms,
}

impl<'a> Namer<'a> {
    /// It opens nothing yet.
    pub fn new(locator: &'a Locator, options: Options) -> Self {
        let machine = Machine::current();
        Self {
            sources: Sources {
                options,
                machine,
                locator,
            },
            kallsyms: Kallsyms::default(),
        }
    }

    /// For offsets in a program or library. Without an `id` nothing proves the build, and it has no names.
    ///
    /// `placement` matters only if there is nothing but a debug file.
    pub fn in_file(
        &self,
        path: &[u8],
        id: Option<BuildId>,
        placement: Placement,
        offsets: &[Address],
    ) -> Answers {
        elf::name(path, id, placement, offsets, &self.sources)
    }

    /// For addresses in a kernel's image.
    pub fn in_kernel(&self, kernel: &Kernel, addresses: &[Address]) -> Answers {
        self.kallsyms.name(kernel, None, addresses, &self.sources)
    }

    /// For addresses in a module.
    pub fn in_module(&self, module: &Module, addresses: &[Address]) -> Answers {
        self.kallsyms
            .name(&module.kernel, Some(module), addresses, &self.sources)
    }

    /// For addresses in generated code. Of the `maps`, an earlier one wins.
    pub fn in_perf_maps(&self, maps: &[PerfMapKey], addresses: &[Address]) -> Answers {
        perf_map::name(maps, addresses, &self.sources)
    }
}
