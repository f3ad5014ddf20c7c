//! Opens what the command line names, and says what to do if that fails.

use crate::input::open_source;
use anyhow::{Context, anyhow};
use perf_data::{Escaped, read};
use perf_profile::{Archive, Archives, Error, Source};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Recordings {
    pub(super) sources: Vec<Source>,
    /// Those that some of them are from.
    pub(super) archives: Archives,
}

impl Recordings {
    /// A file that is named twice, as overlapping patterns do, counts once.
    pub(super) fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut seen, mut all) = (std::collections::HashSet::new(), Self::default());
        let is_new = |path: &&PathBuf| {
            path.metadata()
                .ok()
                .is_none_or(|file| seen.insert((file.dev(), file.ino())))
        };
        for path in paths.iter().filter(is_new) {
            let archive = Archive::open(path).with_context(|| {
                format!(
                    "{} is no whole archive from perf-view -o OUT.tar",
                    Escaped::path(path)
                )
            })?;
            match archive {
                None => all.sources.push(open_source(path).map_err(explain)?),
                Some(archive) => {
                    all.sources.extend(Source::all_in(&archive, path)?);
                    all.archives.read.push(archive.into());
                }
            }
        }
        Ok(all)
    }
}

/// Adds the cure for a file that cannot be opened.
pub(super) fn explain(error: Error) -> anyhow::Error {
    let Error::Read(read::Error::Open { path, error: cause }) = &error else {
        return error.into();
    };
    let (name, user) = (
        Escaped::path(path).to_string(),
        rustix::process::geteuid().as_raw(),
    );
    let owner = path
        .ancestors()
        .find_map(|part| Some((part, part.metadata().ok()?.uid())));
    let cure = match (cause.kind(), owner) {
        (ErrorKind::NotFound, _) if path == Path::new("perf.data") => "record first, with perf-record --unwind -- COMMAND, or name a recording; - is standard input".into(),
        (ErrorKind::PermissionDenied, Some((part, owner))) if owner != user => {
            let is_recording = part == path || path.ends_with("data") && Some(part) == path.parent();
            let part = quoted(&Escaped::path(part).to_string());
            let take = if is_recording { format!(", or take a copy with all its names: sudo perf-view {part} -o {part}.tar && sudo chown {user} {part}.tar") } else { String::new() };
            let owner = if owner == 0 { "root".into() } else { format!("user {owner}") };
            format!("{part} belongs to {owner}; run sudo perf-view{take}")
        }
        (ErrorKind::PermissionDenied, _) => format!("allow it: chmod -R u+rX {}", quoted(&name)),
        _ => return error.into(),
    };
    anyhow!("{error}; {cure}")
}

/// For advice that can be pasted into a shell.
fn quoted(path: &str) -> String {
    let path = if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into()
    };
    match path
        .chars()
        .all(|c| c.is_alphanumeric() || "./_-+".contains(c))
    {
        true => path,
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
