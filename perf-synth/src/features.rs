//! The facts about a machine that go into a recording's header.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use perf_data::{CpuPlace, CpuTopology, Features, NumaNode};

use crate::machine::Uname;
use crate::topology::{Domain, UNKNOWN_ID};
use crate::{Machine, Topology, text};

const PMU_DIRECTORY: &str = "sys/bus/event_source/devices";
/// With the usual 128 MiB each, they cover 2 PiB of addresses.
const MOST_MEMORY_BLOCKS: u32 = 1 << 24;

impl Machine {
    /// The host name, kernel release, architecture, CPU counts, description and id, size of memory,
    /// CPU, NUMA, memory and hybrid topology, and the types and capabilities of PMUs, as far as the machine tells them.
    pub fn features(&self) -> Features {
        let mut features = Features::default();
        if let Some(name) = self.uname(Uname::Host) {
            features.hostname(name.as_bytes());
        }
        if let Some(release) = self.uname(Uname::Release) {
            features.os_release(release.as_bytes());
        }
        if let Some(arch) = self.uname(Uname::Arch) {
            features.arch(arch.as_bytes());
        }
        if let Some(kb) = self.proc.meminfo("MemTotal") {
            features.total_memory(kb);
        }
        self.add_cpu_model(&mut features);
        self.add_topology(&mut features);
        self.add_pmus(&mut features);
        features
    }

    fn add_cpu_model(&self, features: &mut Features) {
        // Only the first CPU's block: some kernels interrupt each CPU to ask for its frequency.
        let first_cpu = text::lines(self.path("proc/cpuinfo")).take_while(|line| !line.is_empty());
        let mut facts = HashMap::new();
        for line in first_cpu {
            if let Some((key, value)) = String::from_utf8_lossy(&line).split_once(':') {
                facts.insert(key.trim().to_owned(), value.trim().to_owned());
                if key.trim() == "stepping" {
                    break;
                }
            }
        }
        if let Some(name) = facts.get("model name") {
            features.cpu_description(name.as_bytes());
        }
        let x86: Option<Vec<&str>> = ["vendor_id", "cpu family", "model", "stepping"]
            .iter()
            .map(|key| facts.get(*key).map(String::as_str))
            .collect();
        let arm = "sys/devices/system/cpu/cpu0/regs/identification/midr_el1";
        let id = x86.map(|parts| parts.join(","));
        if let Some(id) = id.or_else(|| text::value(self.path(arm))) {
            features.cpu_id(id.as_bytes());
        }
    }

    fn add_topology(&self, features: &mut Features) {
        let topology = self.topology();
        if topology.available > 0 {
            features.cpu_counts(topology.available, topology.online.iter().count() as u32);
        }
        if !topology.cores.is_empty() && !topology.packages.is_empty() {
            features.cpu_topology(&cpu_topology(&topology));
        }
        let nodes: Vec<_> = topology
            .nodes
            .iter()
            .map(|node| self.numa_node(node))
            .collect();
        if !nodes.is_empty() {
            features.numa_topology(&nodes);
            self.add_memory_blocks(&topology.nodes, features);
        }
    }

    fn add_memory_blocks(&self, nodes: &[Domain], features: &mut Features) {
        let size = text::value(self.path("sys/devices/system/memory/block_size_bytes"));
        let Some(block_bytes) = size.and_then(|size| text::hex(size.as_bytes())) else {
            return;
        };
        let blocks_of = |node: &Domain| {
            let names = names_in(&self.path(format!("sys/devices/system/node/node{}", node.id)));
            let blocks = names
                .iter()
                .filter_map(|name| name.strip_prefix("memory")?.parse().ok());
            (
                node.id.cast_unsigned(),
                blocks.filter(|&block| block < MOST_MEMORY_BLOCKS).collect(),
            )
        };
        features.memory_topology(
            block_bytes,
            &nodes.iter().map(blocks_of).collect::<Vec<_>>(),
        );
    }

    fn numa_node(&self, node: &Domain) -> NumaNode {
        let path = self.path(format!("sys/devices/system/node/node{}/meminfo", node.id));
        let memory = text::read(path).unwrap_or_default();
        NumaNode {
            node: node.id.cast_unsigned(),
            total_kb: text::number_after(&memory, "MemTotal:").unwrap_or(0),
            free_kb: text::number_after(&memory, "MemFree:").unwrap_or(0),
            cpus: node.cpus.to_string(),
        }
    }

    fn add_pmus(&self, features: &mut Features) {
        let (mut types, mut kinds_of_core, mut capable) = (Vec::new(), Vec::new(), Vec::new());
        let pmus = fs::read_dir(self.path(PMU_DIRECTORY)).into_iter().flatten();
        for pmu in pmus.map_while(Result::ok) {
            let name = pmu.file_name().to_string_lossy().into_owned();
            // Only core PMUs have `cpus`; the others have `cpumask` or nothing.
            let cpus = text::value(pmu.path().join("cpus"));
            let caps = capabilities(&pmu.path().join("caps"));
            if !caps.is_empty() {
                capable.push((name != "cpu" && cpus.is_none(), name.clone(), caps));
            }
            if let Some(cpus) = cpus {
                kinds_of_core.push((name.clone(), cpus));
            }
            let number = text::value(pmu.path().join("type")).and_then(|n| n.parse::<u32>().ok());
            types.extend(number.map(|number| (number, name)));
        }
        types.sort();
        kinds_of_core.sort();
        if !types.is_empty() {
            features.pmu_mappings(&types);
        }
        if kinds_of_core.len() > 1 {
            features.hybrid_topology(&kinds_of_core);
        }
        // Intel's large cores come before its small ones.
        capable.sort_by_key(|(is_uncore, name, _)| (*is_uncore, name != "cpu_core", name.clone()));
        if let Some((false, _, caps)) = capable.first() {
            features.cpu_pmu_caps(caps);
        }
        let others: Vec<_> = capable
            .into_iter()
            .filter(|(_, name, _)| name != "cpu")
            .map(|(_, name, caps)| (name, caps))
            .collect();
        if !others.is_empty() {
            features.pmu_caps(&others);
        }
    }
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

/// Each file's name and first line.
fn capabilities(directory: &Path) -> Vec<(String, String)> {
    let with_value = |name: String| {
        let value = text::value(directory.join(&name))?
            .lines()
            .next()?
            .to_owned();
        Some((name, value))
    };
    names_in(directory)
        .into_iter()
        .filter_map(with_value)
        .collect()
}

fn cpu_topology(topology: &Topology) -> CpuTopology {
    let lists = |domains: &[Domain]| {
        domains
            .iter()
            .map(|domain| domain.cpus.to_string())
            .collect()
    };
    let ids = |domains: &[Domain]| {
        let mut ids = vec![UNKNOWN_ID; topology.available as usize];
        for domain in domains {
            for cpu in domain
                .cpus
                .iter()
                .take_while(|&cpu| cpu < topology.available)
            {
                ids[cpu as usize] = domain.id;
            }
        }
        ids
    };
    let (cores, dies, packages) = (
        ids(&topology.cores),
        ids(&topology.dies),
        ids(&topology.packages),
    );
    let places = cores.into_iter().zip(dies).zip(packages);
    let mut stored = CpuTopology::default();
    stored.packages = lists(&topology.packages);
    stored.dies = lists(&topology.dies);
    stored.cores = lists(&topology.cores);
    stored.cpus = places
        .map(|((core, die), package)| CpuPlace::new(core, die, package))
        .collect();
    stored
}
