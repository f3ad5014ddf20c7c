#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod compressor;
mod decompressor;
mod error;
mod pieces;
mod zstd_compressor;

pub use compressor::{Compressor, Description};
pub use decompressor::Decompressor;
pub use error::Error;
pub use zstd_compressor::Zstd;
