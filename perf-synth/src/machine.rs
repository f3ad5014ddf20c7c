//! Where `/proc` and `/sys` are.

use std::path::{Path, PathBuf};

use perf_data::BuildId;
use perf_procfs::Procfs;

use crate::text;

pub(crate) const NO_PROC: &str = "/proc is not mounted, so the kernel and the tasks that were \
    already running have no symbols; mount it: sudo mount -t proc proc /proc";

/// A machine, as its `/proc` and `/sys` show it. Files that are missing or make no sense are
/// passed over, since a recording is still useful without what they would have told.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) proc: Procfs,
}

impl Machine {
    /// The machine that this process runs on.
    pub fn current() -> Self {
        Self::at("/")
    }

    /// The machine whose `proc`, `sys` and other files are under `root`.
    pub fn at(root: impl AsRef<Path>) -> Self {
        Self {
            proc: Procfs::at(root),
        }
    }

    /// The build id of the running kernel, or of a `module` that it has loaded.
    pub fn kernel_build_id(&self, module: Option<&str>) -> Option<BuildId> {
        let notes = module.map_or("sys/kernel/notes".into(), |name| {
            format!("sys/module/{name}/notes/.note.gnu.build-id")
        });
        perf_binaries::build_id_in_notes(&text::read(self.path(notes)).ok()?)
    }

    /// Its `/proc`.
    pub fn proc(&self) -> &Procfs {
        &self.proc
    }

    pub(crate) fn is_current(&self) -> bool {
        self.proc.is_current()
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.proc.path(path)
    }

    /// A fact that both uname(2) and `/proc/sys/kernel` give, the latter only on recent kernels.
    pub(crate) fn uname(&self, name: Uname) -> Option<String> {
        let uname = rustix::system::uname();
        let (own, file) = match name {
            Uname::Host => (uname.nodename(), "proc/sys/kernel/hostname"),
            Uname::Release => (uname.release(), "proc/sys/kernel/osrelease"),
            Uname::Arch => (uname.machine(), "proc/sys/kernel/arch"),
        };
        if self.is_current() {
            Some(own.to_string_lossy().into_owned())
        } else {
            text::value(self.path(file))
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Uname {
    Host,
    Release,
    Arch,
}
