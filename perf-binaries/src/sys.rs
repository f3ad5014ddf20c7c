//! Two things that have no safe form.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use perf_procfs::{MapsLine, text};

/// The generation of a file's inode, if its file system keeps one.
pub(crate) fn generation(file: &File) -> Option<u32> {
    // The request is declared with a long, but file systems store an int.
    let mut generation = [0u32; 2];
    // SAFETY: the request writes at most a long, for which there is room.
    let result = unsafe {
        libc::ioctl(
            file.as_raw_fd(),
            libc::FS_IOC_GETVERSION,
            &raw mut generation,
        )
    };
    (result == 0).then_some(generation[0])
}

/// This process's vdso. `/proc/self/mem` is closed to programs that have file capabilities.
pub(crate) fn vdso() -> Option<&'static [u8]> {
    static PLACE: OnceLock<Option<(usize, usize)>> = OnceLock::new();
    let (start, len) = (*PLACE.get_or_init(|| {
        text::lines("/proc/self/maps").find_map(|line| {
            let place = MapsLine::parse(&line)
                .filter(|it| it.path == b"[vdso]")?
                .addresses;
            Some((place.start as usize, (place.end - place.start) as usize))
        })
    }))?;
    // SAFETY: the kernel keeps this range mapped, readable and unchanged while the process lives.
    Some(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), len) })
}
