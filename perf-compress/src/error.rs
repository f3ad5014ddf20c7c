//! What can go wrong.

use zstd::zstd_safe::{max_c_level, min_c_level};

/// A failure to compress or to inflate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// zstd has no such level.
    #[error(
        "there is no compression level {0}: use 1 (fast) to {max} (small), or -1 to {min} for more speed",
        max = max_c_level(),
        min = min_c_level()
    )]
    Level(i32),
    /// The compressor failed, as it does when memory runs out.
    #[error("cannot compress: {0}")]
    Compress(String),
    /// The data is not zstd, is damaged, or needs a window above 128 MiB.
    #[error("cannot inflate: {0}")]
    Inflate(String),
}
