//! How much CPU time a profile lacks because this user may not sample the kernel.

use crate::flags::Flags;
use perf_session::Notice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// How a session's notice begins when it has left the kernel out without being asked to.
const USER_SPACE_ONLY: &str = "recording user space only";

/// Less than this says little: the kernel counts in hundredths of a second.
const LEAST_SECONDS: f64 = 0.1;
const LARGE_SHARE: f64 = 0.25;

/// Clock ticks in user space and in the kernel.
type Times = [u64; 2];

/// A file in the form of proc_pid_stat(5), and what it said first and last.
struct Account {
    path: String,
    /// The place of the two times among the fields after the name.
    field: usize,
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
    pub(crate) fn new(flags: &Flags) -> Self {
        let target = &flags.target;
        let account = |path, field| Account {
            path,
            field,
            span: None,
        };
        let processes = target.pid.iter().flat_map(|ids| &ids.0);
        let threads = target.tid.iter().flat_map(|ids| &ids.0);
        let mut accounts: Vec<_> = processes
            .map(|pid| format!("/proc/{pid}/stat"))
            .chain(threads.map(|tid| format!("/proc/{tid}/task/{tid}/stat")))
            .map(|path| account(path, OWN_TIMES))
            .collect();
        let attached = !accounts.is_empty();
        if accounts.is_empty() && target.uid.is_none() {
            accounts.push(account("/proc/self/stat".into(), CHILDRENS_TIMES));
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

    /// Call it once the command has been waited for.
    pub(crate) fn warning(&self) -> Option<String> {
        let per_second = rustix::param::clock_ticks_per_second() as f64;
        let [user, kernel] = self.read().map(|ticks| ticks as f64 / per_second);
        let share = kernel / (user + kernel);
        // In a container, root can lack the capability too.
        let who = if rustix::process::geteuid().is_root() {
            ""
        } else {
            "as root or "
        };
        (kernel >= LEAST_SECONDS && share >= LARGE_SHARE).then(|| {
            format!(
                "{:.0}% of the CPU time ({kernel:.2} s) was spent in the kernel and is not in the \
                 profile; to get it, record {who}with CAP_PERFMON",
                100.0 * share
            )
        })
    }
}

impl Account {
    fn times(&self) -> Option<Times> {
        let stat = std::fs::read(&self.path).ok()?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields = str::from_utf8(after_name).ok()?.split_whitespace();
        let mut times = fields.skip(self.field).map(str::parse);
        Some([times.next()?.ok()?, times.next()?.ok()?])
    }
}
