//! Where `/proc` and `/sys` are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use perf_data::BuildId;

use crate::text;

pub(crate) const NO_PROC: &str = "/proc is not mounted, so the kernel and the tasks that were \
    already running have no symbols; mount it: sudo mount -t proc proc /proc";

/// A machine, as its `/proc` and `/sys` show it. Files that are missing or make no sense are
/// passed over, since a recording is still useful without what they would have told.
#[derive(Clone, Debug)]
pub struct Machine {
    root: Arc<Path>,
}

impl Machine {
    /// The machine that this process runs on.
    pub fn current() -> Self {
        Self::at("/")
    }

    /// The machine whose `proc`, `sys` and other files are under `root`.
    pub fn at(root: impl AsRef<Path>) -> Self {
        Self {
            root: root.as_ref().into(),
        }
    }

    /// The build id of the running kernel, or of a `module` that it has loaded.
    pub fn kernel_build_id(&self, module: Option<&str>) -> Option<BuildId> {
        let notes = module.map_or("sys/kernel/notes".into(), |name| {
            format!("sys/module/{name}/notes/.note.gnu.build-id")
        });
        perf_binaries::build_id_in_notes(&text::read(self.path(notes)).ok()?)
    }

    /// The directory that its files are under.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether system calls reach the same kernel as the files do.
    pub(crate) fn is_current(&self) -> bool {
        *self.root == *Path::new("/")
    }

    pub(crate) fn lacks_proc(&self) -> bool {
        let is_proc = |found: rustix::fs::StatFs| found.f_type == rustix::fs::PROC_SUPER_MAGIC;
        self.is_current() && !rustix::fs::statfs("/proc").is_ok_and(is_proc)
    }

    /// Where to find the machine's `path`, with or without its leading slash.
    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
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
