//! How CPUs are shared out among recording threads.

use std::collections::BTreeSet;
use std::str::FromStr;

use perf_data::CpuList;

use crate::topology::Domain;
use crate::{Error, Topology};

/// A layout of recording threads: `cpu`, `core`, `package`, `numa`, or pairs such as
/// `0,2-4/2-4:1,5-7/5-7`. The default, and the meaning of an empty text, is `cpu`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadSpec(Layout);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Layout {
    #[default]
    Cpu,
    Core,
    Package,
    Numa,
    /// The CPUs and the affinity of each thread.
    Pairs(Vec<(CpuList, CpuList)>),
}

impl FromStr for ThreadSpec {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self, Error> {
        let pair = |part: &str| {
            part.split_once('/')
                .and_then(|(cpus, affinity)| cpus.parse().ok().zip(affinity.parse().ok()))
                .ok_or_else(|| Error::BadThreadSpec(part.trim().to_owned()))
        };
        Ok(Self(match spec.trim().to_ascii_lowercase().as_str() {
            "" | "cpu" => Layout::Cpu,
            "core" => Layout::Core,
            "package" => Layout::Package,
            "numa" => Layout::Numa,
            _ => {
                let parts = spec.trim().trim_end_matches(':').split(':');
                Layout::Pairs(parts.map(pair).collect::<Result<_, _>>()?)
            }
        }))
    }
}

/// The work of one recording thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuGroup {
    /// The CPUs whose rings it drains, ascending and never empty.
    pub cpus: Vec<u32>,
    /// The CPUs that it runs on, ascending. Empty means anywhere.
    pub affinity: Vec<u32>,
}

impl Topology {
    /// Shares out `monitored` so that each of its CPUs is in exactly one group.
    ///
    /// Threads with nothing to monitor are left out, and CPUs that `spec` does not mention form a
    /// last group with no affinity. The named layouts run each thread on the CPUs that it monitors.
    pub fn groups(&self, spec: &ThreadSpec, monitored: &[u32]) -> Result<Vec<CpuGroup>, Error> {
        let mut left: BTreeSet<u32> = monitored.iter().copied().collect();
        let unpinned =
            |domains: &[Domain]| domains.iter().map(|d| (d.cpus.clone(), None)).collect();
        let threads: Vec<(CpuList, Option<Vec<u32>>)> = match &spec.0 {
            Layout::Cpu => left
                .iter()
                .map(|&cpu| (CpuList::from_iter([cpu]), None))
                .collect(),
            Layout::Core => unpinned(&self.cores),
            Layout::Package => unpinned(&self.packages),
            Layout::Numa => unpinned(&self.nodes),
            Layout::Pairs(pairs) => {
                let cpus = self.disjoint(pairs.iter().map(|pair| &pair.0), "monitored")?;
                let affinities = self.disjoint(pairs.iter().map(|pair| &pair.1), "affinity")?;
                let cpus = cpus.into_iter().map(CpuList::from_iter);
                cpus.zip(affinities.into_iter().map(Some)).collect()
            }
        };
        let mut groups = Vec::new();
        for (list, affinity) in threads {
            let cpus: Vec<u32> = list.iter().filter(|cpu| left.remove(cpu)).collect();
            let affinity = affinity.unwrap_or_else(|| cpus.clone());
            groups.push(CpuGroup { cpus, affinity });
        }
        groups.push(CpuGroup {
            cpus: left.into_iter().collect(),
            affinity: Vec::new(),
        });
        groups.retain(|group| !group.cpus.is_empty());
        Ok(groups)
    }

    /// The online CPUs of each list, provided that each has some and shares none.
    fn disjoint<'a>(
        &self,
        lists: impl Iterator<Item = &'a CpuList>,
        role: &'static str,
    ) -> Result<Vec<Vec<u32>>, Error> {
        let mut taken = BTreeSet::new();
        let check = |list: &CpuList| {
            let cpus: Vec<u32> = self
                .online
                .iter()
                .filter(|&cpu| list.contains(cpu))
                .collect();
            if cpus.is_empty() {
                return Err(Error::NoOnlineCpu {
                    list: list.to_string(),
                    online: self.online.to_string(),
                });
            }
            match cpus.iter().find(|&&cpu| !taken.insert(cpu)) {
                Some(&cpu) => Err(Error::OverlappingCpus { cpu, role }),
                None => Ok(cpus),
            }
        };
        lists.map(check).collect()
    }
}
