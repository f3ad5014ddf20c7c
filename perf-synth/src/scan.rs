//! The tasks that exist already, as the records that the kernel would have written for them.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use perf_data::Encoder;
use rustix::thread::{CapabilitySet, capabilities};

use crate::Machine;
use crate::machine::NO_PROC;

mod process;
mod sharing;

use process::Scanner;
use sharing::Lenders;

const MAX_THREADS: usize = 256;

/// Reads tasks and their mappings from `/proc`, into FORK, COMM, NAMESPACES and MMAP2 records.
///
/// Tasks that end meanwhile are passed over. A process with hundreds of mappings, most of which its
/// parent or a sibling has too, gets a FORK from that process which copies them, and records for
/// only the rest.
#[derive(Clone, Debug)]
#[must_use]
pub struct TaskScan {
    machine: Machine,
    maps: bool,
    data_maps: bool,
    namespaces: bool,
    build_ids_in_maps: bool,
    timeout: Duration,
    threads: usize,
}

impl TaskScan {
    /// A scan for names and executable mappings.
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            maps: true,
            data_maps: false,
            namespaces: false,
            build_ids_in_maps: false,
            timeout: Duration::from_millis(500),
            threads: 1,
        }
    }

    /// Whether to give mappings at all. On by default.
    pub fn maps(self, maps: bool) -> Self {
        Self { maps, ..self }
    }

    /// Whether to give readable mappings that are not executable too.
    pub fn data_maps(self, data_maps: bool) -> Self {
        Self { data_maps, ..self }
    }

    /// Whether to give each thread's namespaces.
    pub fn namespaces(self, namespaces: bool) -> Self {
        Self { namespaces, ..self }
    }

    /// Whether mappings carry their file's build id, where it has one, in place of its inode.
    pub fn build_ids_in_maps(self, build_ids_in_maps: bool) -> Self {
        Self {
            build_ids_in_maps,
            ..self
        }
    }

    /// How long to spend on the mappings of one process. 500 ms by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many threads share the processes, from 1, the default, to 256.
    pub fn threads(self, threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        Self { threads, ..self }
    }

    /// Appends the records of these processes, and returns warnings. A thread's id stands for its
    /// whole process, and each process is given once.
    pub fn processes(&self, pids: &[u32], encoder: &Encoder, out: &mut Vec<u8>) -> Vec<String> {
        let process_of = |id| self.machine.proc.status::<u32>(id, "Tgid");
        let pids: BTreeSet<u32> = pids.iter().filter_map(process_of).collect();
        self.run(&Vec::from_iter(pids), encoder, out)
    }

    /// Appends the records of every process, and returns warnings.
    pub fn all(&self, encoder: &Encoder, out: &mut Vec<u8>) -> Vec<String> {
        if self.machine.proc.is_missing() {
            return vec![NO_PROC.to_owned()];
        }
        let pids = self.machine.proc.processes();
        let mut warnings = self.run(&pids, encoder, out);
        // Process 1 always exists.
        if self.machine.is_current() && pids.first() != Some(&1) {
            warnings.push(hidden("some processes"));
        }
        warnings
    }

    fn run(&self, pids: &[u32], encoder: &Encoder, out: &mut Vec<u8>) -> Vec<String> {
        let next = AtomicUsize::new(0);
        let lenders = Lenders::default();
        let work = || {
            let mut scanner = Scanner {
                options: self,
                encoder,
                lenders: &lenders,
                build_ids: HashMap::new(),
            };
            let turns = std::iter::from_fn(|| pids.get(next.fetch_add(1, Ordering::Relaxed)));
            turns.map(|&pid| scanner.process(pid)).collect::<Vec<_>>()
        };
        let mut found = thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            let helpers: Vec<_> = (1..self.threads.min(pids.len()))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            let mut found = work();
            for helper in helpers {
                found.extend(
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            found
        });
        found.sort_unstable_by_key(|process| (process.depth, process.pid));
        for process in &found {
            out.extend_from_slice(&process.records);
        }
        self.warnings(&found)
    }

    fn warnings(&self, found: &[process::Found]) -> Vec<String> {
        let affected = |gap| {
            let mut processes = found.iter().filter(|process| process.gap == Some(gap));
            let first = processes.next()?.pid;
            Some(match processes.count() {
                0 => format!("process {first}"),
                more => format!("process {first} and {more} more"),
            })
        };
        let slow = affected(process::Gap::TimedOut).map(|whom| {
            format!(
                "reading the mappings of {whom} took over {} ms, so some symbols will not \
                 resolve; raise --proc-map-timeout",
                self.timeout.as_millis()
            )
        });
        let denied = affected(process::Gap::Denied).map(|whom| {
            let cure = match may_trace() {
                true => "a security policy keeps us out, despite CAP_SYS_PTRACE",
                false if rustix::process::geteuid().is_root() => "record with CAP_SYS_PTRACE",
                false => "record as root or with CAP_SYS_PTRACE",
            };
            format!(
                "not allowed to read the mappings of {whom}, so some symbols will not resolve; {cure}"
            )
        });
        let hidden = affected(process::Gap::Hidden).map(|whom| hidden(&whom));
        slow.into_iter().chain(denied).chain(hidden).collect()
    }
}

fn hidden(whom: &str) -> String {
    let cure = match may_trace() {
        true => "mount /proc without hidepid",
        false => "record with CAP_SYS_PTRACE, or mount /proc without hidepid",
    };
    format!(
        "/proc hides {whom}, so those that were already running have no names or symbols; {cure}"
    )
}

/// Even so, a security policy can keep us out.
fn may_trace() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE))
}
