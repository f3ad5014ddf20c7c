//! Tracepoints, and the probes that someone has defined.

use std::io;
use std::path::{Path, PathBuf};

use perf_data::Escaped;
use rustix::mount::{MountFlags, mount};

use super::{Host, entries, read_value};
use crate::error::{Error, ErrorKind, Result};
use crate::text::Wildcard;

const USUAL_PLACE: &str = "/sys/kernel/tracing";

#[derive(Clone, Debug)]
pub(crate) struct Tracefs {
    pub(crate) path: PathBuf,
}

pub(crate) struct Tracepoint {
    pub(crate) system: String,
    pub(crate) name: String,
    pub(crate) id: u64,
}

impl Tracefs {
    pub(crate) fn find(host: &Host) -> Option<Self> {
        let usual = host.path(USUAL_PLACE);
        if usual.join("events").is_dir() {
            return Some(Self { path: usual });
        }
        let mounts = host.proc.mounts();
        let of_kind = |kind| mounts.iter().find(|mount| mount.kind == kind);
        let in_debugfs =
            || Some(of_kind("debugfs")?.path.join("tracing")).filter(|path| path.is_dir());
        let path = of_kind("tracefs")
            .map(|mount| mount.path.clone())
            .or_else(in_debugfs)?;
        Some(Self { path })
    }

    pub(crate) fn find_or_mount(host: &Host) -> Result<Self> {
        if let Some(found) = Self::find(host) {
            return Ok(found);
        }
        let path = host.path(USUAL_PLACE);
        // Another recorder may have mounted it meanwhile.
        if path == Path::new(USUAL_PLACE)
            && (mount("nodev", &path, "tracefs", MountFlags::empty(), None).is_ok()
                || path.join("events").is_dir())
        {
            return Ok(Self { path });
        }
        let message = format!(
            "tracepoints need tracefs, which is not mounted\n\
             mount it: {}",
            host.mount_command(&format!("-t tracefs nodev {USUAL_PLACE}"))
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The tracepoints that two patterns match. Exact names cost one read.
    pub(crate) fn matching(&self, system: &str, name: &str) -> Vec<Tracepoint> {
        if let Some(exact) = self.tracepoint(system, name) {
            return vec![exact];
        }
        let names = self.names_matching(system, name);
        names
            .iter()
            .filter_map(|(system, name)| self.tracepoint(system, name))
            .collect()
    }

    /// Every tracepoint, as `system:name`.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names = self.names_matching("*", "*");
        names.retain(|(system, name)| self.id_file(system, name).exists());
        names
            .iter()
            .map(|(system, name)| format!("{system}:{name}"))
            .collect()
    }

    /// The system and name of each kprobe, uprobe and other event that a user has defined.
    #[cfg(feature = "uring")]
    pub(crate) fn probes(&self) -> Vec<(String, String)> {
        let definitions = super::read(self.path.join("dynamic_events")).unwrap_or_default();
        let probe = |line: &str| {
            let (system, name) = line
                .split_whitespace()
                .next()?
                .split_once(':')?
                .1
                .split_once('/')?;
            Some((system.into(), name.into()))
        };
        definitions.lines().filter_map(probe).collect()
    }

    fn names_matching(&self, system: &str, name: &str) -> Vec<(String, String)> {
        let (systems, names) = (Wildcard::new(system), Wildcard::new(name));
        let events = self.path.join("events");
        let mut found = Vec::new();
        for system in entries(&events)
            .into_iter()
            .filter(|system| systems.matches(system))
        {
            let matching = entries(&events.join(&system))
                .into_iter()
                .filter(|name| names.matches(name));
            found.extend(matching.map(|name| (system.clone(), name)));
        }
        found
    }

    fn id_file(&self, system: &str, name: &str) -> PathBuf {
        self.path.join(format!("events/{system}/{name}/id"))
    }

    fn tracepoint(&self, system: &str, name: &str) -> Option<Tracepoint> {
        let id = read_value(self.id_file(system, name))?;
        Some(Tracepoint {
            system: system.into(),
            name: name.into(),
            id,
        })
    }

    /// Whether these tracepoints exist but are not for this user to read.
    pub(crate) fn is_forbidden(&self, system: &str, name: &str) -> bool {
        self.names_matching(system, name)
            .iter()
            .any(|(system, name)| {
                let id = std::fs::File::open(self.id_file(system, name));
                id.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            })
    }

    pub(crate) fn forbidden(&self) -> Error {
        let path = Escaped::path(&self.path);
        let message = format!(
            "no permission to read the tracepoints in {path}\n\
             run as root, or let your group in: sudo mount -o remount,mode=750,gid=$(id -g) {path}"
        );
        Error::new(ErrorKind::Denied, message)
    }
}
