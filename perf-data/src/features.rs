//! The optional sections that describe the machine and the run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::BuildIdEntry;
use crate::wire::Put;

/// The number of a feature section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Feature(pub u8);

impl Feature {
    /// Tracepoint formats.
    pub const TRACING_DATA: Self = Self(1);
    /// The build ids of mapped files.
    pub const BUILD_ID: Self = Self(2);
    /// The machine's name.
    pub const HOSTNAME: Self = Self(3);
    /// The kernel's release.
    pub const OSRELEASE: Self = Self(4);
    /// The recorder's version.
    pub const VERSION: Self = Self(5);
    /// The machine's architecture.
    pub const ARCH: Self = Self(6);
    /// How many CPUs there are.
    pub const NRCPUS: Self = Self(7);
    /// The CPU's model name.
    pub const CPUDESC: Self = Self(8);
    /// The CPU's vendor, family and model.
    pub const CPUID: Self = Self(9);
    /// The size of memory.
    pub const TOTAL_MEM: Self = Self(10);
    /// The recorder's command line.
    pub const CMDLINE: Self = Self(11);
    /// The events' names and ids.
    pub const EVENT_DESC: Self = Self(12);
    /// Packages, dies and cores.
    pub const CPU_TOPOLOGY: Self = Self(13);
    /// Memory nodes.
    pub const NUMA_TOPOLOGY: Self = Self(14);
    /// Marks a recording with branch stacks.
    pub const BRANCH_STACK: Self = Self(15);
    /// The names of PMU types.
    pub const PMU_MAPPINGS: Self = Self(16);
    /// Event groups.
    pub const GROUP_DESC: Self = Self(17);
    /// The times of the first and last sample.
    pub const SAMPLE_TIME: Self = Self(21);
    /// Which blocks of physical memory each NUMA node has.
    pub const MEM_TOPOLOGY: Self = Self(22);
    /// The clock's resolution.
    pub const CLOCKID: Self = Self(23);
    /// Marks the head file of a directory.
    pub const DIR_FORMAT: Self = Self(24);
    /// The code and the lines of BPF programs.
    pub const BPF_PROG_INFO: Self = Self(25);
    /// Their type information.
    pub const BPF_BTF: Self = Self(26);
    /// How records are compressed.
    pub const COMPRESSED: Self = Self(27);
    /// What the first core PMU can do.
    pub const CPU_PMU_CAPS: Self = Self(28);
    /// Ties the clock to the time of day.
    pub const CLOCK_DATA: Self = Self(29);
    /// The CPUs of each kind of core.
    pub const HYBRID_TOPOLOGY: Self = Self(30);
    /// What the PMUs other than `cpu` can do.
    pub const PMU_CAPS: Self = Self(31);
}

/// How CPUs are grouped. Lists are in the kernel's form, such as `0-3,8`, each given once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuTopology {
    /// The CPUs of each package.
    pub packages: Vec<String>,
    /// The CPUs of each die, or nothing if the kernel does not say.
    pub dies: Vec<String>,
    /// The CPUs of each core.
    pub cores: Vec<String>,
    /// One for each CPU that [`Features::cpu_counts`] calls available.
    pub cpus: Vec<CpuPlace>,
}

/// Where one CPU is, with -1 for unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuPlace {
    /// The core's id.
    pub core: i32,
    /// The die's id.
    pub die: i32,
    /// The package's id.
    pub package: i32,
}

impl CpuPlace {
    /// A CPU of this core, die and package.
    pub fn new(core: i32, die: i32, package: i32) -> Self {
        Self { core, die, package }
    }
}

/// One memory node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumaNode {
    /// Its number.
    pub node: u32,
    /// Its memory, in kB.
    pub total_kb: u64,
    /// How much of that is free.
    pub free_kb: u64,
    /// Its CPUs, such as `0-7`.
    pub cpus: String,
}

/// The length of one entry in the feature table.
pub(crate) const TABLE_ENTRY_LEN: usize = 16;

/// Feature sections by number. Each setter replaces its section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features(BTreeMap<Feature, Vec<u8>>);

impl Features {
    /// A section's body.
    pub fn get(&self, feature: Feature) -> Option<&[u8]> {
        self.0.get(&feature).map(Vec::as_slice)
    }

    /// Sets a section's body.
    pub fn insert(&mut self, feature: Feature, body: Vec<u8>) -> &mut Self {
        self.0.insert(feature, body);
        self
    }

    /// Takes a section out.
    pub fn remove(&mut self, feature: Feature) -> Option<Vec<u8>> {
        self.0.remove(&feature)
    }

    /// The sections in ascending order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Feature, &[u8])> {
        self.0
            .iter()
            .map(|(&feature, body)| (feature, body.as_slice()))
    }

    /// Copies in the sections of `other`, which win.
    pub fn merge(&mut self, other: &Self) -> &mut Self {
        self.0.extend(other.0.clone());
        self
    }

    /// The bytes that the bodies and their table take in a file.
    pub(crate) fn stored_len(&self) -> u64 {
        self.0
            .values()
            .map(|body| (body.len() + TABLE_ENTRY_LEN) as u64)
            .sum()
    }

    /// The machine's name.
    pub fn hostname(&mut self, name: &[u8]) -> &mut Self {
        self.text(Feature::HOSTNAME, name)
    }

    /// The kernel's release, as `uname -r` gives it.
    pub fn os_release(&mut self, release: &[u8]) -> &mut Self {
        self.text(Feature::OSRELEASE, release)
    }

    /// The architecture, as `uname -m` gives it. Readers pick their unwinder by it.
    pub fn arch(&mut self, machine: &[u8]) -> &mut Self {
        self.text(Feature::ARCH, machine)
    }

    /// The recorder's version.
    pub fn version(&mut self, version: &[u8]) -> &mut Self {
        self.text(Feature::VERSION, version)
    }

    /// The CPU's model name.
    pub fn cpu_description(&mut self, model: &[u8]) -> &mut Self {
        self.text(Feature::CPUDESC, model)
    }

    /// On x86 `vendor,family,model,stepping`.
    pub fn cpu_id(&mut self, id: &[u8]) -> &mut Self {
        self.text(Feature::CPUID, id)
    }

    /// The highest present CPU plus one, and the number online.
    pub fn cpu_counts(&mut self, available: u32, online: u32) -> &mut Self {
        self.build(Feature::NRCPUS, |body| body.put(&[available, online]))
    }

    /// The size of memory.
    pub fn total_memory(&mut self, kb: u64) -> &mut Self {
        self.build(Feature::TOTAL_MEM, |body| body.put(&kb))
    }

    /// The recorder's path and arguments.
    pub fn command_line(&mut self, words: &[OsString]) -> &mut Self {
        self.list(Feature::CMDLINE, words, |body, word| {
            body.put_str(word.as_bytes())
        })
    }

    /// How CPUs are grouped. Readers need [`cpu_counts`](Self::cpu_counts) with it.
    pub fn cpu_topology(&mut self, topology: &CpuTopology) -> &mut Self {
        let cpu_list = |body: &mut Vec<u8>, cpus: &String| body.put_str(cpus.as_bytes());
        self.build(Feature::CPU_TOPOLOGY, |body| {
            put_list(body, &topology.packages, cpu_list);
            put_list(body, &topology.cores, cpu_list);
            topology
                .cpus
                .iter()
                .for_each(|cpu| body.put(&[cpu.core, cpu.package]));
            if !topology.dies.is_empty() {
                put_list(body, &topology.dies, cpu_list);
                topology.cpus.iter().for_each(|cpu| body.put(&cpu.die));
            }
        })
    }

    /// The memory nodes.
    pub fn numa_topology(&mut self, nodes: &[NumaNode]) -> &mut Self {
        self.list(Feature::NUMA_TOPOLOGY, nodes, |body, node| {
            body.put(&node.node);
            body.put(&[node.total_kb, node.free_kb]);
            body.put_str(node.cpus.as_bytes());
        })
    }

    /// Each PMU's type and name.
    pub fn pmu_mappings(&mut self, pmus: &[(u32, String)]) -> &mut Self {
        self.list(Feature::PMU_MAPPINGS, pmus, |body, (kind, name)| {
            body.put(kind);
            body.put_str(name.as_bytes());
        })
    }

    /// Each core PMU's name and CPU list, on a machine with several kinds of core.
    pub fn hybrid_topology(&mut self, pmus: &[(String, String)]) -> &mut Self {
        self.list(Feature::HYBRID_TOPOLOGY, pmus, |body, (name, cpus)| {
            body.put_str(name.as_bytes());
            body.put_str(cpus.as_bytes());
        })
    }

    /// The name and the value of each capability of the first core PMU.
    pub fn cpu_pmu_caps(&mut self, caps: &[(String, String)]) -> &mut Self {
        self.build(Feature::CPU_PMU_CAPS, |body| put_caps(body, caps))
    }

    /// The name and the capabilities of each PMU but `cpu`, those of cores first.
    pub fn pmu_caps(&mut self, pmus: &[(String, Vec<(String, String)>)]) -> &mut Self {
        self.list(Feature::PMU_CAPS, pmus, |body, (name, caps)| {
            put_caps(body, caps);
            body.put_str(name.as_bytes());
        })
    }

    /// The bytes in a block of physical memory, and each node's number and the numbers of its blocks.
    pub fn memory_topology(&mut self, block_bytes: u64, nodes: &[(u32, Vec<u32>)]) -> &mut Self {
        self.build(Feature::MEM_TOPOLOGY, |body| {
            body.put(&[1, block_bytes, nodes.len() as u64]);
            for (node, blocks) in nodes {
                let bits = blocks.iter().max().map_or(0, |&last| u64::from(last) + 1);
                let mut map = vec![0_u64; bits.div_ceil(64) as usize];
                blocks
                    .iter()
                    .for_each(|&block| map[block as usize / 64] |= 1 << (block % 64));
                body.put(&[u64::from(*node), bits, bits]);
                body.put(map.as_slice());
            }
        })
    }

    /// Each group's name (which may be empty), its leader's index and its size with the leader.
    pub fn groups(&mut self, groups: &[(String, u32, u32)]) -> &mut Self {
        self.list(Feature::GROUP_DESC, groups, |body, (name, leader, len)| {
            body.put_str(if name.is_empty() {
                b"{anon_group}"
            } else {
                name.as_bytes()
            });
            body.put(&[*leader, *len]);
        })
    }

    /// The formats of the recorded tracepoints, without which perf does not open them.
    pub fn tracing_data(&mut self, data: Vec<u8>) -> &mut Self {
        self.insert(Feature::TRACING_DATA, data)
    }

    /// The build ids of mapped files.
    pub fn build_ids(&mut self, entries: &[BuildIdEntry]) -> &mut Self {
        self.build(Feature::BUILD_ID, |body| {
            entries.iter().for_each(|entry| entry.put(body))
        })
    }

    /// The times of the first and the last sample.
    pub fn sample_time(&mut self, first: u64, last: u64) -> &mut Self {
        self.build(Feature::SAMPLE_TIME, |body| body.put(&[first, last]))
    }

    /// That of the clock which `-k` names.
    pub fn clock_resolution(&mut self, nanoseconds: u64) -> &mut Self {
        self.build(Feature::CLOCKID, |body| body.put(&nanoseconds))
    }

    /// Announces zstd records, none of which inflates to more than `max_inflated_len`.
    pub fn compression(&mut self, level: i32, ratio: u32, max_inflated_len: u32) -> &mut Self {
        const VERSION: u32 = 0;
        const ZSTD: u32 = 1;
        // Newer readers insist on whole pages.
        let buffer_len = max_inflated_len
            .checked_next_multiple_of(4096)
            .unwrap_or(!4095);
        self.build(Feature::COMPRESSED, |body| {
            body.put(&[VERSION, ZSTD, level.cast_unsigned(), ratio, buffer_len]);
        })
    }

    fn text(&mut self, feature: Feature, text: &[u8]) -> &mut Self {
        self.build(feature, |body| body.put_str(text))
    }

    fn list<T>(
        &mut self,
        feature: Feature,
        items: &[T],
        put: impl Fn(&mut Vec<u8>, &T),
    ) -> &mut Self {
        self.build(feature, |body| put_list(body, items, put))
    }

    fn build(&mut self, feature: Feature, fill: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        let mut body = Vec::new();
        fill(&mut body);
        self.insert(feature, body)
    }
}

fn put_list<T>(body: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    body.put_count(items.len());
    items.iter().for_each(|item| put(body, item));
}

fn put_caps(body: &mut Vec<u8>, caps: &[(String, String)]) {
    body.put_count(caps.len());
    for (name, value) in caps {
        body.put_str(name.as_bytes());
        body.put_str(value.as_bytes());
    }
}
