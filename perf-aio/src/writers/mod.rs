//! The built-in writers.

pub(crate) mod mapped;
pub(crate) mod plain;
pub(crate) mod queued;
mod reservation;
pub(crate) mod sticky;
mod window;
mod writeback;

use rustix::io::Errno;

/// Whether the disk, the quota or the file-size limit is in the way, so that less may still fit.
fn is_out_of_room(error: &std::io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOSPC | Errno::DQUOT | Errno::FBIG)
    )
}
