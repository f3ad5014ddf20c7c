//! Finds the separate debug file that a binary names, in the places where gdb looks.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_data::{BuildId, Mapping};

use super::copy::Source;
use super::{elf, open};
use crate::{Machine, text};

const GLOBAL_DIRECTORY: &str = "/usr/lib/debug";

/// The file with the binary's id; failing that, those without an id, whose CRC is yet to be checked.
pub(super) fn find(
    machine: &Machine,
    mapping: &Mapping<'_>,
    id: BuildId,
    binary: &File,
) -> Vec<(PathBuf, Source)> {
    let mut unproven = Vec::new();
    let Some((name, crc)) = elf::debug_link(binary).filter(|(name, _)| !name.contains(&b'/'))
    else {
        return unproven;
    };
    for path in candidates(text::as_path(mapping.path), text::as_path(&name), id) {
        let mut beside = *mapping;
        beside.path = path.as_os_str().as_bytes();
        let places = open::places(machine, &beside);
        let Some(file) = places.iter().find_map(|place| open::regular(place).ok()) else {
            continue;
        };
        match elf::of_file(&file) {
            _ if inode(&file) == inode(binary) => {}
            Some(found) if found == id => {
                return vec![(path, Source::new(file, places.into(), None))];
            }
            Some(_) => {}
            None => unproven.push((path, Source::new(file, places.into(), Some(crc)))),
        }
    }
    unproven
}

fn candidates(binary: &Path, name: &Path, id: BuildId) -> [PathBuf; 4] {
    let (directory, global) = (
        binary.parent().unwrap_or(binary),
        Path::new(GLOBAL_DIRECTORY),
    );
    let digits = id.to_string();
    let (first, rest) = digits.split_at(2);
    let relative = directory.strip_prefix("/").unwrap_or(directory);
    [
        global.join(format!(".build-id/{first}/{rest}.debug")),
        directory.join(name),
        directory.join(".debug").join(name),
        global.join(relative).join(name),
    ]
}

fn inode(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|found| (found.dev(), found.ino()))
}
