//! Stands in for `perf`, for tools that take a path to it: `record` runs perf-record, and every
//! other command is handed to the real perf.

use perf_data::Escaped;
use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};

/// Our pid, then the programs that this process has tried. A `perf` that is a copy of this program,
/// or a script that runs it, comes back here and must not be tried again.
const TRIED: &str = "PERF_RECORD_SHIM_TRIED";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some((_, flags)) = arguments
        .split_first()
        .filter(|(command, _)| *command == "record")
    {
        return perf_record_cli::Cli::new().main_with(flags.to_vec());
    }
    let mut tried = tried_so_far();
    let problem = match candidates().find(|path| !tried.contains(path) && is_another_program(path)) {
        Some(perf) => {
            tried.push(perf.clone());
            let cause = Command::new(&perf).args(&arguments).env(TRIED, remember(&tried)).exec();
            format!("cannot run {}: {cause}", Escaped::path(&perf))
        }
        None if let Some(named) = env::var_os("REAL_PERF") => format!(
            "there is no other perf in PATH, and REAL_PERF ({}) names none; set it to perf's path",
            Escaped::path(&named)
        ),
        None => "only `record` is built in, and there is no other perf in PATH; install perf, or set REAL_PERF to its path".into(),
    };
    let reads = arguments
        .first()
        .is_some_and(|command| command == "report" || command == "script");
    let instead = if reads {
        "; perf-view shows a recording without perf"
    } else {
        ""
    };
    eprintln!("perf-record-shim: {problem}{instead}");
    ExitCode::from(255)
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
