//! Keeps a repair from writing over its input.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::read::{Error, Reader};

/// Refuses an output that is, holds or lies in the input, or whose `.old` is or holds it.
pub(super) fn refuse_overlap(reader: &Reader<'_>, output: &Path) -> Result<(), Error> {
    let Some(input) = &reader.origin else {
        return Ok(());
    };
    let real_input = input.canonicalize().unwrap_or_else(|_| input.clone());
    let head = input.join("data");
    let members = reader.parts.iter().chain([&head]).map(PathBuf::as_path);
    let needed: Vec<_> = real_input
        .ancestors()
        .chain(members)
        .filter_map(identity)
        .collect();

    let output_path = std::path::absolute(output).map_err(Error::opening(output))?;
    // Without a trailing slash, which would hide a file and misplace the suffix.
    let replaced: PathBuf = output_path.components().collect();
    let old = replaced.with_added_extension("old");
    let replaces_input = [&replaced, &old]
        .into_iter()
        .filter_map(|path| identity(path))
        .any(|id| needed.contains(&id));
    let lies_in_input = replaced.parent().and_then(identity) == identity(input);
    if replaces_input || lies_in_input {
        return Err(Error::OutputIsInput {
            input: input.clone(),
            output: output.into(),
        });
    }
    Ok(())
}

/// What a path leads to, through any links.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}
