#![doc = include_str!("../README.md")]

mod archive;
mod build_list;
mod cache;
mod debug_files;
mod debuginfod;
mod elf;
mod identifier;
mod jit;
mod locator;
mod mapped;
mod memo;
mod outside;
mod sys;

pub use archive::{Archive, Archives, Packer};
pub use build_list::{BuildList, Entered};
pub use cache::{Cache, CacheQueue};
pub use debuginfod::{Debuginfod, DownloadError};
pub use elf::{build_id_in_notes, is_made_up};
pub use identifier::{Identifier, Identity, LastFiles, Stored};
pub use jit::{
    JitNaming, JitSetting, PerfMap, PerfMapKey, PerfMaps, Process, Processes, Runtime, is_jitdump,
    perf_map_path,
};
pub use locator::{BadFile, Elf, Located, Locator};
pub use mapped::{build_id_of_mapped, map_files_link, open_mapped};
pub use outside::{User, open_regular};
