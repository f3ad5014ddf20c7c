//! Opens the very file that a running process mapped, or nothing.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_data::{BuildId, FileId, Mapping};

use crate::outside::{self, Walk, as_path, file_system};
use crate::{elf, sys};

const OVERLAYFS: u32 = 0x794c_7630;
const BTRFS: u32 = 0x9123_683e;

/// The kernel's link to the file behind a mapping, on the machine whose `proc` is under `root`.
/// Following it takes privileges.
pub fn map_files_link(root: &Path, mapping: &Mapping<'_>) -> PathBuf {
    let Mapping {
        pid, start, len, ..
    } = *mapping;
    let end = start.wrapping_add(len);
    root.join(format!("proc/{pid}/map_files/{start:x}-{end:x}"))
}

/// The root directory as a process sees it, and as we do.
pub(crate) fn roots(root: &Path, pid: Option<u32>) -> impl Iterator<Item = PathBuf> {
    let its_own = pid.map(|pid| root.join(format!("proc/{pid}/root")));
    its_own.into_iter().chain([root.into()])
}

/// Opens what `mapping` maps, also in another mount namespace. A deleted file can be had only while
/// its process lives: by root, or by anyone if it is the program itself.
pub fn open_mapped(root: &Path, mapping: &Mapping<'_>) -> Option<File> {
    let by_name = |root: PathBuf| match mapping.file {
        // The kernel has named this very file, so it does not matter who made the way to it.
        FileId::Inode { .. } => {
            let path = as_path(mapping.path);
            let walked = || Ok(Walk::within(&root, path)?.handle);
            let handle = outside::without_links(&root, path)
                .unwrap_or_else(walked)
                .ok()?;
            outside::reopen(&handle, &root.join(path.strip_prefix("/").ok()?)).ok()
        }
        _ => outside::open_within(&root, as_path(mapping.path), &[]).ok(),
    };
    roots(root, Some(mapping.pid))
        .filter_map(by_name)
        .find(|file| is_same(file, mapping.file))
        .or_else(|| {
            let link = map_files_link(root, mapping);
            let file = outside::open_following(&link).ok()?;
            // An overlay may number its inodes unlike the layer that the record describes. The link
            // cannot lead to a replacement, so it is enough that the range still maps this path.
            let through_overlay = file_system(&file) == Some(OVERLAYFS)
                && fs::read_link(&link).is_ok_and(|target| target == as_path(mapping.path));
            (through_overlay || is_same(&file, mapping.file)).then_some(file)
        })
        .or_else(|| {
            let program = root.join(format!("proc/{}/exe", mapping.pid));
            let program = outside::open_following(&program).ok()?;
            (mapping.file != FileId::Unknown && is_same(&program, mapping.file)).then_some(program)
        })
}

/// The GNU build id of what `mapping` maps, if it has one.
pub fn build_id_of_mapped(root: &Path, mapping: &Mapping<'_>) -> Option<BuildId> {
    elf::build_id(&open_mapped(root, mapping)?)
}

fn is_same(file: &File, recorded: FileId) -> bool {
    let is_on_its_device = match recorded {
        FileId::Inode { major, minor, .. } => file.metadata().is_ok_and(|found| {
            // These two show stat(2) another device than they show in mappings.
            found.dev() == rustix::fs::makedev(major, minor)
                || matches!(file_system(file), Some(OVERLAYFS | BTRFS))
        }),
        _ => true,
    };
    is_on_its_device && fits(file, recorded)
}

/// Whether `file` is as recorded but for its device, which gets another number at a reboot.
pub(crate) fn fits(file: &File, recorded: FileId) -> bool {
    match recorded {
        FileId::Unknown => true,
        FileId::BuildId(id) => elf::has_id(file, id),
        // A new file often gets the number of one that was just deleted.
        FileId::Inode {
            inode, generation, ..
        } => {
            file.metadata().is_ok_and(|found| found.ino() == inode)
                && (generation == 0
                    || sys::generation(file).is_none_or(|found| u64::from(found) == generation))
        }
        _ => false,
    }
}
