//! Where `/proc` is, and its files of one value a line.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use crate::text;

/// A machine's `/proc`. A *task* is an id, `self`, or `PID/task/TID`.
#[derive(Clone, Debug)]
pub struct Procfs {
    root: Arc<Path>,
}

impl Procfs {
    /// This machine's.
    pub fn current() -> Self {
        Self::at("/")
    }

    /// That of the machine whose `proc`, `sys` and other files are under `root`.
    pub fn at(root: impl AsRef<Path>) -> Self {
        Self {
            root: root.as_ref().into(),
        }
    }

    /// The directory that the machine's files are under.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether system calls reach the same kernel as the files do.
    pub fn is_current(&self) -> bool {
        *self.root == *Path::new("/")
    }

    /// Whether this machine has none mounted.
    pub fn is_missing(&self) -> bool {
        self.is_current() && !self.path("proc/self").exists()
    }

    /// Where to find the machine's `path`, with or without its leading slash.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The ids of all processes that it shows, ascending.
    pub fn processes(&self) -> Vec<u32> {
        text::numbered(self.path("proc"), "")
    }

    /// The same for the threads of one.
    pub fn threads(&self, process: impl Display) -> Vec<u32> {
        text::numbered(self.path(format!("proc/{process}/task")), "")
    }

    /// The last word on a line of a task's `status`, such as `Tgid`. Of `NStgid`, that is the pid
    /// which the process sees as its own.
    pub fn status<T: FromStr>(&self, task: impl Display, key: &str) -> Option<T> {
        text::lines(self.path(format!("proc/{task}/status"))).find_map(|line| {
            let value = line.strip_prefix(key.as_bytes())?.strip_prefix(b":")?;
            text::decimal(text::words(value).last()?)
        })
    }

    /// A line of `meminfo`, such as `MemTotal`, in KiB.
    pub fn meminfo(&self, key: &str) -> Option<u64> {
        let key = format!("{key}:");
        text::lines(self.path("proc/meminfo")).find_map(|line| text::number_after(&line, &key))
    }

    /// The CPUs that are online, by their lines in `stat`. It serves where there is no sysfs.
    pub fn cpus(&self) -> impl Iterator<Item = u32> {
        text::lines(self.path("proc/stat"))
            .filter_map(|line| text::decimal(text::words(&line).next()?.strip_prefix(b"cpu")?))
    }

    /// The nanoseconds that our time namespace adds to `monotonic` or `boottime`.
    pub fn clock_offset(&self, clock: &str) -> i128 {
        let offset = text::lines(self.path("proc/self/timens_offsets")).find_map(|line| {
            let mut numbers = text::words(line.strip_prefix(clock.as_bytes())?);
            let mut next = || text::decimal::<i64>(numbers.next()?).map(i128::from);
            Some(next()? * 1_000_000_000 + next()?)
        });
        offset.unwrap_or(0)
    }
}
