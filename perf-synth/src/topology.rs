//! Which CPUs share a core, a die, a package or a NUMA node.

use std::collections::BTreeSet;
use std::path::Path;

use perf_data::CpuList;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::{Machine, text};

/// How a machine's CPUs are grouped. See [`Machine::topology`].
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) online: CpuList,
    /// One more than the highest CPU that is present, online or not.
    pub(crate) available: u32,
    pub(crate) cores: Vec<Domain>,
    pub(crate) dies: Vec<Domain>,
    pub(crate) packages: Vec<Domain>,
    pub(crate) nodes: Vec<Domain>,
}

/// A core, die, package or node.
#[derive(Clone, Debug)]
pub(crate) struct Domain {
    pub(crate) id: i32,
    pub(crate) cpus: CpuList,
}

/// The id of a domain that the kernel does not number.
pub(crate) const UNKNOWN_ID: i32 = -1;

impl Machine {
    /// Reads the grouping of the CPUs that are online now.
    pub fn topology(&self) -> Topology {
        let directory = self.path("sys/devices/system/cpu");
        let mut online = cpu_list(directory.join("online"));
        if online.is_empty() {
            online = self.online_without_sysfs();
        }
        let present = cpu_list(directory.join("present"));
        let level = |id, list| domains(&directory, &online, id, list);
        Topology {
            available: present
                .iter()
                .chain(online.iter())
                .max()
                .map_or(0, |cpu| cpu + 1),
            cores: level("core_id", "thread_siblings_list"),
            dies: level("die_id", "die_cpus_list"),
            packages: level("physical_package_id", "core_siblings_list"),
            nodes: self.nodes(),
            online,
        }
    }

    /// The CPUs in `/proc/stat`, or else those that we may run on.
    fn online_without_sysfs(&self) -> CpuList {
        let listed: CpuList = self.proc.cpus().collect();
        if !listed.is_empty() || !self.is_current() {
            return listed;
        }
        let allowed = sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU as u32)
            .filter(|&cpu| allowed.is_set(cpu as usize))
            .collect()
    }

    fn nodes(&self) -> Vec<Domain> {
        let directory = self.path("sys/devices/system/node");
        let node = |id: u32| Domain {
            id: id.cast_signed(),
            cpus: cpu_list(directory.join(format!("node{id}/cpulist"))),
        };
        text::numbered(&directory, "node")
            .into_iter()
            .map(node)
            .collect()
    }
}

/// The list in a sysfs file, or an empty one.
fn cpu_list(path: impl AsRef<Path>) -> CpuList {
    text::value(path)
        .and_then(|list| list.parse().ok())
        .unwrap_or_default()
}

/// Asks only the first CPU of each domain, which saves most of the reads on a large machine.
fn domains(directory: &Path, online: &CpuList, id_file: &str, list_file: &str) -> Vec<Domain> {
    let mut left: BTreeSet<u32> = online.iter().collect();
    let mut domains = Vec::new();
    while let Some(cpu) = left.pop_first() {
        let files = directory.join(format!("cpu{cpu}/topology"));
        let cpus = cpu_list(files.join(list_file));
        if !cpus.contains(cpu) {
            continue;
        }
        for sibling in cpus.iter() {
            left.remove(&sibling);
        }
        let id = text::value(files.join(id_file)).and_then(|id| id.parse().ok());
        domains.push(Domain {
            id: id.unwrap_or(UNKNOWN_ID),
            cpus,
        });
    }
    domains
}

impl Topology {
    /// The online CPUs of the NUMA node that holds `cpu`, or all of them if no node does.
    pub fn node_cpus(&self, cpu: u32) -> Vec<u32> {
        let node = self.nodes.iter().find(|node| node.cpus.contains(cpu));
        let list = node.map_or(&self.online, |node| &node.cpus);
        list.iter()
            .filter(|&cpu| self.online.contains(cpu))
            .collect()
    }
}
