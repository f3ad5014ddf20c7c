//! Finds and runs the perf that the shim stands in for.

use perf_data::Escaped;
use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

/// Our pid, then the programs that this process has tried. A `perf` that is a copy of this program,
/// or a script that runs it, comes back here and must not be tried again.
const TRIED: &str = "PERF_RECORD_SHIM_TRIED";

pub(super) struct RealPerf {
    pub(super) path: PathBuf,
    tried: Vec<PathBuf>,
}

impl RealPerf {
    pub(super) fn find() -> Result<Self, String> {
        let mut tried = tried_so_far();
        match candidates().find(|path| !tried.contains(path) && is_another_program(path)) {
            Some(path) => {
                tried.push(path.clone());
                Ok(Self { path, tried })
            }
            None if let Some(named) = env::var_os("REAL_PERF") => Err(format!(
                "there is no other perf in PATH, and REAL_PERF ({}) names none; set it to perf's path",
                Escaped::path(&named)
            )),
            None => Err("only recording is built in, and there is no other perf in PATH; install perf, or set REAL_PERF to its path".into()),
        }
    }

    /// Becomes perf. It returns only to say why it could not.
    pub(super) fn exec(&self, arguments: &[OsString]) -> String {
        let mut perf = Command::new(&self.path);
        let cause = perf
            .args(arguments)
            .env(TRIED, remember(&self.tried))
            .exec();
        format!("cannot run {}: {cause}", Escaped::path(&self.path))
    }
}

fn candidates() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let in_path: Vec<_> = env::split_paths(&path)
        .map(|directory| directory.join("perf"))
        .collect();
    env::var_os("REAL_PERF")
        .map(PathBuf::from)
        .into_iter()
        .chain(in_path)
}

fn is_another_program(path: &Path) -> bool {
    let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    let own = Path::new("/proc/self/exe").metadata().map(identity).ok();
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0 && Some(identity(file)) != own)
}

/// The list counts if it comes from this process, or from one that now runs a script. If that one
/// runs the program that it tried, it is the real perf and we are its workload, which is no loop.
fn tried_so_far() -> Vec<PathBuf> {
    let list = env::var_os(TRIED).unwrap_or_default();
    let mut tried: Vec<_> = env::split_paths(&list).collect();
    let owner = tried.remove(0);
    let last_tried = tried.last().and_then(|path| path.canonicalize().ok());
    let owner_runs = Path::new("/proc").join(&owner).join("exe").canonicalize();
    let came_back = owner == Path::new(&process::id().to_string())
        || owner_runs.is_ok_and(|program| Some(program) != last_tried);
    if came_back { tried } else { Vec::new() }
}

fn remember(tried: &[PathBuf]) -> OsString {
    let pid = PathBuf::from(process::id().to_string());
    env::join_paths([&pid].into_iter().chain(tried)).unwrap_or_default()
}
