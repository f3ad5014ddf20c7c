//! Which perfconfig files count, and their text.

use perf_data::Escaped;
use std::env;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;

/// Each file that exists with its text, or why it is skipped. Later ones win.
pub(super) fn read_all() -> Vec<(PathBuf, Result<Vec<u8>, String>)> {
    let with_text = |path: PathBuf, is_personal| {
        let text = read(&path, is_personal).transpose()?;
        let skipped = |cause| format!("{} is skipped: {cause}", Escaped::path(&path));
        let text = text.map_err(skipped);
        Some((path, text))
    };
    if let Some(only) = env::var_os("PERF_CONFIG") {
        return Vec::from_iter(with_text(only.into(), false));
    }
    let system = (!is_set("PERF_CONFIG_NOSYSTEM")).then(|| "/etc/perfconfig".into());
    let personal = env::var_os("HOME")
        .filter(|home| !home.is_empty() && !is_set("PERF_CONFIG_NOGLOBAL"))
        .map(|home| Path::new(&home).join(".perfconfig"));
    let system = system.and_then(|path| with_text(path, false));
    let personal = personal.and_then(|path| with_text(path, true));
    system.into_iter().chain(personal).collect()
}

fn is_set(variable: &str) -> bool {
    let value = env::var(variable).unwrap_or_default();
    !["", "0", "false", "no", "off"].contains(&&*value.trim().to_lowercase())
}

fn read(path: &Path, is_personal: bool) -> Result<Option<Vec<u8>>, String> {
    let file = match perf_binaries::open_regular(path) {
        Ok(file) => file,
        // A user who has changed their id often keeps a home that they cannot look into.
        Err(_)
            if path
                .canonicalize()
                .is_ok_and(|it| it == Path::new("/dev/null"))
                || !path.exists() =>
        {
            return Ok(None);
        }
        Err(cause) => return Err(cause.to_string()),
    };
    let owner = file.metadata().map_err(|cause| cause.to_string())?.uid();
    // Under sudo, another user's file would choose where root writes.
    if is_personal && owner != 0 && owner != rustix::process::geteuid().as_raw() {
        return Err("it belongs to another user; to use it, name it in PERF_CONFIG".into());
    }
    let mut text = Vec::new();
    match file.take(MAX_BYTES + 1).read_to_end(&mut text) {
        Ok(len) if len as u64 > MAX_BYTES => Err("it is larger than 1 MiB".into()),
        Ok(_) => Ok(Some(text)),
        Err(cause) => Err(cause.to_string()),
    }
}
