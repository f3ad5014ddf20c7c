//! Opens the very file that a process mapped, or nothing.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_data::{FileId, Mapping};
use rustix::fs::{Mode, OFlags};

use super::{elf, sys};
use crate::{Machine, text};

const OVERLAYFS: u32 = 0x794c_7630;
const BTRFS: u32 = 0x9123_683e;

/// Opens `path` for reading if it is a regular file. Anything else is not even opened, since that
/// can block, or act on a device.
pub(super) fn regular(path: &Path) -> io::Result<File> {
    let handle = File::from(rustix::fs::open(
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    if !handle.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // Without NONBLOCK, opening would wait for the holder of a lease.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match rustix::fs::open(descriptor_path(&handle), flags, Mode::empty()) {
        // Without `/proc` there is only the name, which may lead elsewhere by now.
        Err(rustix::io::Errno::NOENT) => {
            let file = File::from(rustix::fs::open(
                path,
                flags | OFlags::NOCTTY,
                Mode::empty(),
            )?);
            let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
            if identity(&file)? != identity(&handle)? {
                return Err(io::Error::other("replaced while it was being opened"));
            }
            Ok(file)
        }
        file => Ok(file?.into()),
    }
}

/// A path that leads to an open file, whatever has become of its name.
pub(super) fn descriptor_path(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The kernel's link to the file behind a mapping. Following it takes privileges.
pub(crate) fn map_file(machine: &Machine, mapping: &Mapping<'_>) -> PathBuf {
    let Mapping {
        pid, start, len, ..
    } = *mapping;
    machine.path(format!(
        "proc/{pid}/map_files/{start:x}-{:x}",
        start.wrapping_add(len)
    ))
}

/// The mapping's path as its process sees it, and as we do.
pub(super) fn places(machine: &Machine, mapping: &Mapping<'_>) -> [PathBuf; 2] {
    let root = format!("proc/{}/root", mapping.pid);
    let inside = [root.as_bytes(), mapping.path].concat();
    [&inside[..], mapping.path].map(|path| machine.path(text::as_path(path)))
}

pub(crate) fn mapped(machine: &Machine, mapping: &Mapping<'_>) -> Option<File> {
    let mut by_name = places(machine, mapping)
        .into_iter()
        .filter_map(|path| regular(&path).ok());
    by_name
        .find(|file| is_same(file, mapping.file))
        .or_else(|| {
            let link = map_file(machine, mapping);
            let file = regular(&link).ok()?;
            // An overlay may number its inodes unlike the layer that the record describes. The link
            // cannot lead to a replacement, so it is enough that the range still maps this path.
            let through_overlay = file_system(&file) == Some(OVERLAYFS)
                && fs::read_link(&link).is_ok_and(|target| target == text::as_path(mapping.path));
            (through_overlay || is_same(&file, mapping.file)).then_some(file)
        })
        .or_else(|| {
            let program = regular(&machine.path(format!("proc/{}/exe", mapping.pid))).ok()?;
            (mapping.file != FileId::Unknown && is_same(&program, mapping.file)).then_some(program)
        })
}

fn is_same(file: &File, recorded: FileId) -> bool {
    match recorded {
        FileId::Unknown => true,
        FileId::BuildId(id) => elf::of_file(file) == Some(id),
        FileId::Inode {
            major,
            minor,
            inode,
            generation,
        } => file.metadata().is_ok_and(|found| {
            // These two show stat(2) another device than they show in mappings.
            let same_device = found.dev() == rustix::fs::makedev(major, minor)
                || matches!(file_system(file), Some(OVERLAYFS | BTRFS));
            same_device && has_inode(file, inode, generation)
        }),
        _ => false,
    }
}

pub(super) fn has_inode(file: &File, inode: u64, generation: u64) -> bool {
    // A new file often gets the number of one that was just deleted.
    file.metadata().is_ok_and(|found| found.ino() == inode)
        && (generation == 0
            || sys::generation(file).is_none_or(|found| u64::from(found) == generation))
}

fn file_system(file: &File) -> Option<u32> {
    Some(rustix::fs::fstatfs(file).ok()?.f_type as u32)
}
