//! How much CPU time a profile lacks because this user may not sample the kernel.

use crate::flags::Flags;
use perf_procfs::{Procfs, Stat};
use perf_profile::Caveat;
use perf_session::{CpuTimes, Notice};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// In user space and in the kernel.
type Times = [Duration; 2];
type TimesIn = fn(&Stat) -> Option<Times>;

/// Tasks, and what their times added up to first and last.
struct Account {
    /// Only the first must exist.
    parts: Vec<(String, TimesIn)>,
    span: Option<(Times, Times)>,
}

const OWN_TIMES: TimesIn = Stat::times;
const CHILDRENS_TIMES: TimesIn = Stat::childrens_times;

pub(crate) struct KernelTime {
    attached: bool,
    started: AtomicBool,
    left_out: AtomicBool,
    accounts: Mutex<Vec<Account>>,
}

impl KernelTime {
    pub(crate) fn new(flags: &Flags, command: Option<u32>) -> Self {
        let target = &flags.target;
        let account = |parts| Account { parts, span: None };
        let processes = target.pid.iter().flat_map(|ids| &ids.0);
        let threads = target.tid.iter().flat_map(|ids| &ids.0);
        let mut accounts: Vec<_> = processes
            .map(|pid| pid.to_string())
            .chain(threads.map(|tid| format!("{tid}/task/{tid}")))
            .map(|path| account(vec![(path, OWN_TIMES)]))
            .collect();
        let attached = !accounts.is_empty();
        if accounts.is_empty() && target.uid.is_none() {
            let mut parts = vec![("self".into(), CHILDRENS_TIMES)];
            // Its times become our children's only once it has been waited for.
            if let Some(pid) = command {
                parts.extend([OWN_TIMES, CHILDRENS_TIMES].map(|field| (pid.to_string(), field)));
            }
            accounts.push(account(parts));
        }
        Self {
            attached,
            started: AtomicBool::new(false),
            left_out: AtomicBool::new(false),
            accounts: Mutex::new(accounts),
        }
    }

    pub(crate) fn observe(&self, notice: &Notice) {
        self.started.fetch_or(*notice == Notice::Started, Relaxed);
        if *notice == Notice::KernelLeftOut {
            self.left_out.store(true, Relaxed);
            self.read();
        }
    }

    /// A process that is not our child takes its times with it when it exits.
    pub(crate) fn needs_watching(&self) -> bool {
        self.attached && (!self.started.load(Relaxed) || self.left_out.load(Relaxed))
    }

    pub(crate) fn watch(&self) {
        if self.attached {
            self.read();
        }
    }

    /// Returns the times since the first reading.
    fn read(&self) -> Times {
        if !self.left_out.load(Relaxed) {
            return Times::default();
        }
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut total = Times::default();
        for account in accounts.iter_mut() {
            if let Some(now) = account.times() {
                account.span.get_or_insert((now, now)).1 = now;
            }
            let (first, last) = account.span.unwrap_or_default();
            total = [0, 1].map(|mode| total[mode] + last[mode].saturating_sub(first[mode]));
        }
        total
    }

    /// Since the first reading. They are zero unless the kernel is left out.
    pub(crate) fn so_far(&self) -> CpuTimes {
        let [user, kernel] = self.read();
        CpuTimes { user, kernel }
    }

    /// Call it once the command has been waited for.
    pub(crate) fn warning(&self) -> Option<String> {
        let CpuTimes { user, kernel } = self.so_far();
        Caveat::of_kernel_time(user, kernel).as_ref().map(advised)
    }
}

/// With the cure for a kernel that was left out.
pub(crate) fn advised(caveat: &Caveat) -> String {
    // In a container, root can lack the capability too.
    let who = if rustix::process::geteuid().is_root() {
        ""
    } else {
        "as root or "
    };
    format!("{caveat}; to get it, record {who}with CAP_PERFMON")
}

impl Account {
    fn times(&self) -> Option<Times> {
        let mut parts = self
            .parts
            .iter()
            .map(|(task, times)| times(&Procfs::current().stat(task).ok()?));
        let first = parts.next()??;
        Some(
            parts
                .flatten()
                .fold(first, |sum, more| [sum[0] + more[0], sum[1] + more[1]]),
        )
    }
}
