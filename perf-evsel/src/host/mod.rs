//! What a machine says about itself in `/proc`, `/sys` and tracefs.

mod cgroup;
mod cpus;
mod pmu;
mod tasks;
mod tracefs;
mod tracepoint_ids;

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use perf_procfs::Procfs;
use perf_procfs::text::{number as read_value, value as read};
use rustix::thread::{SecureComputingMode, secure_computing_mode};

pub(crate) use pmu::{Field, Pmu};
pub(crate) use tasks::Thread;
pub(crate) use tracefs::Tracefs;

use crate::sys;

pub(crate) const MOUNT_PROC: &str = "mount it: sudo mount -t proc proc /proc";

/// A capability, by its bit number.
#[derive(Clone, Copy)]
pub(crate) enum Capability {
    IpcLock = 14,
    SysAdmin = 21,
    Perfmon = 38,
}

/// The machine to record on. Nothing is read until it is needed.
#[derive(Clone, Debug)]
pub struct Host {
    proc: Procfs,
    pub(crate) finds_vendor_names: bool,
    pub(crate) open_event: sys::OpenEvent,
    pub(crate) set_output: sys::SetOutput,
}

impl Host {
    /// Whether tracepoints number threads as samples do, which is so in the machine's first pid namespace.
    pub(crate) fn is_in_first_pid_namespace(&self) -> bool {
        std::fs::read_link("/proc/self/ns/pid").is_ok_and(|it| it.as_os_str() == "pid:[4026531836]")
    }

    /// This machine.
    pub fn current() -> Self {
        Self::at("/")
    }

    /// A machine whose `proc` and `sys` are under `root`. Unless that is `/`, nothing gets mounted,
    /// and [no program is run](Self::with_vendor_names).
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let proc = Procfs::at(root.into());
        Self {
            finds_vendor_names: proc.is_current(),
            proc,
            open_event: sys::open_event,
            set_output: sys::set_output,
        }
    }

    /// Whether an event name that sysfs lacks is looked up by running `perf list` (`REAL_PERF`, or
    /// `perf` in `PATH`), or without a perf by loading libpfm4. By default only this machine does so.
    #[must_use]
    pub fn with_vendor_names(mut self, on: bool) -> Self {
        self.finds_vendor_names = on;
        self
    }

    /// Where its `/sys` is, unless that is this machine's.
    pub(crate) fn made_up_sysfs(&self) -> Option<PathBuf> {
        (!self.is_current()).then(|| self.path("/sys"))
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.proc.path(path)
    }

    /// The value of `kernel.<name>`.
    pub(crate) fn sysctl<T: FromStr>(&self, name: &str) -> Option<T> {
        read_value(self.path("/proc/sys/kernel").join(name))
    }

    pub(crate) fn paranoid(&self) -> Option<i32> {
        self.sysctl("perf_event_paranoid")
    }

    /// Whether its CPUs have Arm's vectors of any length.
    pub(crate) fn has_sve(&self) -> bool {
        self.path("/proc/sys/abi/sve_default_vector_length")
            .exists()
    }

    /// Whether system calls reach the same kernel as the files do.
    fn is_current(&self) -> bool {
        self.proc.is_current()
    }

    pub(crate) fn lacks_proc(&self) -> bool {
        self.proc.is_missing()
    }

    pub(crate) fn lacks_sysfs(&self) -> bool {
        self.is_current() && !self.path("/sys/devices").exists()
    }

    /// The command that mounts something under `/sys`, after sysfs itself if that is missing.
    pub(crate) fn mount_command(&self, arguments: &str) -> String {
        let first = if self.lacks_sysfs() {
            "sudo mount -t sysfs sysfs /sys && "
        } else {
            ""
        };
        format!("{first}sudo mount {arguments}")
    }

    /// Capabilities in a user namespace count for nothing with perf events.
    pub(crate) fn has(&self, capability: Capability) -> bool {
        let map = read(self.path("/proc/self/uid_map"));
        let initial = map.is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
        let held = self
            .proc
            .status::<String>("self", "CapEff")
            .and_then(|bits| crate::text::hex(&bits))
            .or_else(|| {
                let sets = rustix::thread::capabilities(None).ok();
                Some(sets.filter(|_| self.is_current())?.effective.bits())
            });
        initial && held.is_some_and(|bits| bits >> capability as u32 & 1 == 1)
    }

    pub(crate) fn is_privileged(&self) -> bool {
        self.has(Capability::Perfmon) || self.has(Capability::SysAdmin)
    }

    pub(crate) fn has_seccomp_filter(&self) -> bool {
        match self.proc.status::<u32>("self", "Seccomp") {
            Some(mode) => mode != 0,
            None => self.is_current() && secure_computing_mode() == Ok(SecureComputingMode::Filter),
        }
    }

    /// Root may still lack capabilities, as in a container.
    pub(crate) fn is_root(&self) -> bool {
        self.is_current() && rustix::process::geteuid().is_root()
    }

    /// The soft limit on locked memory in bytes, if there is one.
    pub(crate) fn locked_memory_limit(&self) -> Option<usize> {
        let limits = read(self.path("/proc/self/limits"))?;
        let line = limits
            .lines()
            .find_map(|line| line.strip_prefix("Max locked memory"))?;
        line.split_whitespace().next()?.parse().ok()
    }

    pub(crate) fn open_descriptors(&self) -> usize {
        entries(&self.path("/proc/self/fd")).len()
    }
}

/// The names in a directory, sorted; none if it cannot be read.
fn entries(directory: &Path) -> Vec<String> {
    let listing = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .map_while(|entry| entry.ok());
    let mut names: Vec<_> = listing
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    names
}
