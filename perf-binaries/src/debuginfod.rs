//! Downloads debug files into the cache that all of debuginfod's clients share.

use crate::{elf, outside};
use perf_data::BuildId;
use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const CLIENT: &str = "debuginfod-find";
/// After a failure that took this long, nothing more is asked.
const STALL: Duration = Duration::from_millis(900);
/// Unless the user has set them: seconds without progress, seconds for a file, and further tries.
const LIMITS: [(&str, &str); 3] = [
    ("DEBUGINFOD_TIMEOUT", "10"),
    ("DEBUGINFOD_MAXTIME", "600"),
    ("DEBUGINFOD_RETRY_LIMIT", "0"),
];

pub(crate) fn cache() -> Option<PathBuf> {
    let set = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let older = || Some(set("HOME")?.join(".debuginfod_client_cache")).filter(|it| it.exists());
    let caches = || set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
    set("DEBUGINFOD_CACHE_PATH")
        .or_else(older)
        .or_else(|| Some(caches()?.join("debuginfod_client")))
}

/// Why there is no download, if not because the servers lack the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DownloadError {
    /// There is nobody to ask.
    #[error("DEBUGINFOD_URLS names no server")]
    NoServer,
    /// Nothing is written to another user's folder.
    #[error(
        "debuginfod's cache cannot be made, or is not this user's; name another in DEBUGINFOD_CACHE_PATH"
    )]
    ForeignCache,
    /// The client does not run.
    #[error("cannot run {CLIENT}: {0}; install the debuginfod package")]
    NoClient(io::Error),
    /// The servers refuse, stall or cannot be reached.
    #[error(
        "the debuginfod servers do not answer ({0}); check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT"
    )]
    NoAnswer(String),
    /// It is thrown away, and remembered as a miss.
    #[error("a debuginfod server sent another file than the build {0}")]
    WrongFile(BuildId),
}

/// Asks the servers in `DEBUGINFOD_URLS`, which so learn the build ids. Threads can share it.
#[derive(Debug)]
pub struct Debuginfod {
    cache: PathBuf,
    has_given_up: AtomicBool,
}

impl Debuginfod {
    /// It asks nothing yet.
    pub fn new() -> Result<Self, DownloadError> {
        let urls = env::var_os("DEBUGINFOD_URLS").unwrap_or_default();
        if urls.as_encoded_bytes().trim_ascii().is_empty() {
            return Err(DownloadError::NoServer);
        }
        let cache = cache()
            .filter(|it| crate::Cache::at(it).is_ours() && std::fs::create_dir_all(it).is_ok());
        Ok(Self {
            cache: cache.ok_or(DownloadError::ForeignCache)?,
            has_given_up: false.into(),
        })
    }

    /// Gets a build's debug file, and with `and_code` its binary, to where a [`Locator`](crate::Locator) looks.
    /// Says whether there is either now. The client remembers a miss for ten minutes.
    pub fn fetch(&self, id: BuildId, and_code: bool) -> Result<bool, DownloadError> {
        Ok(self.get(id, "debuginfo")? | (and_code && self.get(id, "executable")?))
    }

    fn get(&self, id: BuildId, kind: &str) -> Result<bool, DownloadError> {
        if elf::is_made_up(id) || self.has_given_up.load(Relaxed) {
            return Ok(false);
        }
        let path = self.cache.join(id.to_string()).join(kind);
        let mut client = Command::new(CLIENT);
        client.args([kind, &id.to_string()]).stdin(Stdio::null());
        client
            .env("DEBUGINFOD_CACHE_PATH", &self.cache)
            .env("LC_ALL", "C");
        client.envs(
            LIMITS
                .into_iter()
                .filter(|(name, _)| env::var_os(name).is_none()),
        );
        let start = Instant::now();
        let output = client.output().map_err(DownloadError::NoClient)?;
        let said = String::from_utf8_lossy(&output.stderr);
        match outside::open_regular(&path) {
            Ok(file) if elf::has_id(&file, id) => Ok(true),
            // An empty file is a remembered miss.
            Ok(file) if file.metadata().is_ok_and(|it| it.len() == 0) => Ok(false),
            Ok(_) => {
                remember_miss(&path);
                Err(DownloadError::WrongFile(id))
            }
            Err(_) if said.contains("No such file") => Ok(false),
            Err(_) => {
                // A server that refuses one file at once may have the next.
                self.has_given_up
                    .fetch_or(start.elapsed() >= STALL, Relaxed);
                Err(DownloadError::NoAnswer(
                    perf_data::Escaped::new(said.trim().as_bytes()).to_string(),
                ))
            }
        }
    }
}

fn remember_miss(path: &Path) {
    let _ = std::fs::remove_file(path).and_then(|()| File::create_new(path));
}
