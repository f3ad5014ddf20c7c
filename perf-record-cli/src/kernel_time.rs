//! How much CPU time a profile lacks because this user may not sample the kernel.

use crate::flags::Flags;
use perf_profile::Caveat;
use perf_session::{CpuTimes, Notice};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// How a session's notice begins when it has left the kernel out without being asked to.
const USER_SPACE_ONLY: &str = "recording user space only";

/// Clock ticks in user space and in the kernel.
type Times = [u64; 2];

/// Files in the form of proc_pid_stat(5), and what they added up to first and last.
struct Account {
    /// Each with the place of two times among the fields after the name. Only the first must exist.
    parts: Vec<(String, usize)>,
    span: Option<(Times, Times)>,
}

const OWN_TIMES: usize = 11;
const CHILDRENS_TIMES: usize = 13;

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
            .map(|pid| format!("/proc/{pid}/stat"))
            .chain(threads.map(|tid| format!("/proc/{tid}/task/{tid}/stat")))
            .map(|path| account(vec![(path, OWN_TIMES)]))
            .collect();
        let attached = !accounts.is_empty();
        if accounts.is_empty() && target.uid.is_none() {
            let mut parts = vec![("/proc/self/stat".into(), CHILDRENS_TIMES)];
            // Its times become our children's only once it has been waited for.
            if let Some(pid) = command {
                parts.extend(
                    [OWN_TIMES, CHILDRENS_TIMES].map(|field| (format!("/proc/{pid}/stat"), field)),
                );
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
        if let Notice::Detail(text) | Notice::Warning(text) = notice
            && text.starts_with(USER_SPACE_ONLY)
        {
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

    /// Returns the ticks since the first reading.
    fn read(&self) -> Times {
        if !self.left_out.load(Relaxed) {
            return [0, 0];
        }
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut total = [0, 0];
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
        let per_second = rustix::param::clock_ticks_per_second() as u32;
        let [user, kernel] = self
            .read()
            .map(|ticks| Duration::from_secs(ticks) / per_second);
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
            .map(|(path, field)| times_in(path, *field));
        let first = parts.next()??;
        Some(
            parts
                .flatten()
                .fold(first, |sum, more| [sum[0] + more[0], sum[1] + more[1]]),
        )
    }
}

fn times_in(path: &str, field: usize) -> Option<Times> {
    let stat = std::fs::read(path).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let mut times = fields.skip(field).map(str::parse);
    Some([times.next()?.ok()?, times.next()?.ok()?])
}
