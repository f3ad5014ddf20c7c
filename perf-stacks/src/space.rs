//! A process's code, as the unwinder asks for it.

use crate::library::Library;
use crate::regions::{Contents, Recent, Region};
use perf_binaries::{Identity, Runtime};
use perf_synth::ProcessMaps;
use perf_unwind::{AddressSpace, Code};

/// One process's code, for a batch of its samples. It reads files where it has to.
pub struct ProcessSpace<'a> {
    pub(crate) maps: &'a ProcessMaps,
    library: &'a Library,
    /// The time of the sample that is being unwound.
    pub(crate) time: u64,
    pub(crate) recent: Recent,
    /// The starts of the mappings whose instructions could not be read.
    gone: Vec<u64>,
    runtime: LastRuntime,
}

impl<'a> ProcessSpace<'a> {
    /// `time` is the one to go by until a walk gives its own.
    pub fn new(maps: &'a ProcessMaps, library: &'a Library, time: u64) -> Self {
        Self {
            maps,
            library,
            time,
            recent: Recent::default(),
            gone: Vec::new(),
            runtime: LastRuntime::default(),
        }
    }

    pub(crate) fn path_at(&self, address: u64) -> &'a [u8] {
        self.maps
            .at(address, self.time)
            .map_or(&[], |mapping| mapping.path)
    }
}

impl AddressSpace for ProcessSpace<'_> {
    #[inline]
    fn code_at(&mut self, address: u64) -> Code<'_> {
        let Self {
            maps,
            library,
            time,
            ..
        } = *self;
        self.recent
            .code_at(address, time, || look_up(maps, library, address, time))
    }

    fn aligns_generated_frames(&mut self) -> bool {
        self.runtime.is_dotnet(self.maps, self.time)
    }

    fn load_code(&mut self, address: u64) {
        let Self {
            maps,
            library,
            time,
            ..
        } = *self;
        if let Some((mapping, times)) = maps.lasting_at(address, time)
            && !self.gone.contains(&mapping.start)
            && let Identity::Binary(id) = library.identify(&mapping, times.start)
        {
            match (library.image(id, &mapping), self.code_at(address)) {
                (Some(file), Code::Binary(binary, offset)) => binary.read_code(&file, offset),
                _ => self.gone.push(mapping.start),
            }
        }
    }
}

#[cold]
fn look_up(maps: &ProcessMaps, library: &Library, address: u64, time: u64) -> Option<Region> {
    let (mapping, times) = maps.lasting_at(address, time).filter(|(it, _)| !it.data)?;
    let contents = match library.identify(&mapping, times.start) {
        Identity::Binary(id) => library
            .binary(id, &mapping)
            .map_or(Contents::Unreadable, Contents::Binary),
        Identity::Unproven => Contents::Unreadable,
        Identity::Generated => Contents::Generated,
    };
    Some(Region::new(&mapping, times, contents))
}

/// The runtime that has generated a process's code. Python's makes least, and is often there beside another.
pub fn runtime_of(maps: &ProcessMaps, time: u64) -> Option<Runtime> {
    let runtimes = maps
        .binaries(time)
        .filter_map(|it| Runtime::of_binary(it.path));
    runtimes.min_by_key(|&runtime| runtime == Runtime::Python)
}

/// Saves looking through a process's binaries for each sample.
#[derive(Default)]
pub(crate) struct LastRuntime(Option<(u64, bool)>);

impl LastRuntime {
    pub(crate) fn is_dotnet(&mut self, maps: &ProcessMaps, time: u64) -> bool {
        let program = maps.program_began(time);
        self.0.take_if(|(known, _)| *known != program);
        self.0
            .get_or_insert_with(|| (program, runtime_of(maps, time) == Some(Runtime::DotNet)))
            .1
    }
}
