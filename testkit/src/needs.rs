//! Skipping a test, visibly, on a machine that lacks what it needs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::process::succeeds;
use crate::skipping::skip;

/// Something that a test needs from the machine. See [`require!`](crate::require).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Stock `perf`, on the path or named by `PERF`.
    Perf,
    /// An effective user id of 0.
    Root,
    /// Readable system call tracepoints. Mounts tracefs if it is missing and we may, as perf does.
    Tracefs,
    /// Permission to call `perf_event_open` on our own processes.
    PerfEvents,
    /// Permission to mount a tmpfs.
    Mount,
    /// A C compiler named `cc`, which builds the workloads.
    Cc,
    /// QEMU and the default kernel of a [`Guest`](crate::Guest). For others, see [`check`](crate::Guest::check).
    Guest,
}

impl Need {
    /// Whether this machine has it.
    pub fn is_met(self) -> bool {
        static PERF: LazyLock<bool> = LazyLock::new(|| succeeds(crate::perf().arg("version")));
        static TRACEFS: LazyLock<bool> = LazyLock::new(find_or_mount_tracefs);
        match self {
            Self::Perf => *PERF,
            Self::Root => rustix::process::geteuid().is_root(),
            Self::Tracefs => *TRACEFS,
            Self::PerfEvents => paranoia().is_some_and(|level| level <= 2 || Self::Root.is_met()),
            Self::Mount => rustix::thread::capabilities(None).is_ok_and(|sets| {
                sets.effective
                    .contains(rustix::thread::CapabilitySet::SYS_ADMIN)
            }),
            Self::Cc => succeeds(Command::new("cc").arg("--version")),
            Self::Guest => crate::Guest::new().is_available(),
        }
    }

    /// True if it is met; otherwise calls [`skip`].
    #[track_caller]
    pub fn check(self) -> bool {
        let met = self.is_met();
        if !met {
            skip(match self {
                Self::Perf => "stock perf",
                Self::Root => "root",
                Self::Tracefs => "a readable tracefs",
                Self::PerfEvents => "perf_event_open",
                Self::Mount => "permission to mount",
                Self::Cc => "a C compiler",
                Self::Guest => "QEMU, cpio and the kernel from .ci/fetch-guest",
            });
        }
        met
    }
}

/// Returns from the test, saying so, unless every [`Need`] named is met. Panics instead when `CI` is set.
///
/// ```no_run
/// testkit::require!(Perf, Root, Tracefs);
/// ```
#[macro_export]
macro_rules! require {
    ($($need:ident),+ $(,)?) => {
        if !($($crate::Need::$need.check())&&+) {
            return;
        }
    };
}

fn paranoia() -> Option<i32> {
    let text = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?;
    text.trim().parse().ok()
}

fn find_or_mount_tracefs() -> bool {
    let root = Path::new("/sys/kernel/tracing");
    if Need::Mount.is_met() && !root.join("events").exists() {
        succeeds(
            Command::new("mount")
                .args(["-t", "tracefs", "nodev"])
                .arg(root),
        );
    }
    std::fs::read(root.join("events/syscalls/sys_enter_getppid/id")).is_ok()
}

/// Finds a program among those that `.ci/install-tools` has put aside, or else on the path. If it is
/// missing, the test says that it skipped.
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let aside = Path::new("/opt/perf-record-tools")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let aside = aside.flat_map(|tool| [tool.path().join("bin"), tool.path().join("lib/dotnet")]);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = (aside.chain(std::env::split_paths(&path)))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    if found.is_none() {
        skip(name);
    }
    found
}
