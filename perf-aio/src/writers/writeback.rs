//! Hearing of writes that the page cache took, and the disk then refused.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// No file has pages here, so there is nothing to wait for.
const NOWHERE: i64 = 1 << 62;

/// Fails if the kernel has failed to write back any part of `file`. It neither starts a write nor
/// waits for one: waiting on a range reports the errors of the whole file.
pub(super) fn check(file: &File) -> io::Result<()> {
    // SAFETY: the call takes no pointers.
    let result = unsafe {
        libc::sync_file_range(
            file.as_raw_fd(),
            NOWHERE,
            1,
            libc::SYNC_FILE_RANGE_WAIT_BEFORE,
        )
    };
    let error = io::Error::last_os_error();
    // Any other error only says that the question cannot be asked here, as of a pipe.
    if result < 0 && (error.raw_os_error() == Some(libc::EIO) || super::is_out_of_room(&error)) {
        return Err(error);
    }
    Ok(())
}
