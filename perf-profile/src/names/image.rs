//! An ELF file in memory.
#![allow(unsafe_code)]

use memmap2::Mmap;
use object::Object;
use perf_data::BuildId;
use std::fs::File;

pub(super) enum Image {
    Mapped(Mmap),
    Vdso(&'static [u8]),
}

impl Image {
    /// Debug files can have gigabytes, of which little is needed, so they are mapped and not read.
    pub(super) fn map(file: &File) -> Option<Self> {
        // SAFETY: nothing here writes to the file, and linkers and package managers replace a binary
        // rather than change it. One that is written over meanwhile gives wrong names, or SIGBUS.
        unsafe { Mmap::map(file) }.ok().map(Self::Mapped)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Vdso(bytes) => bytes,
        }
    }

    pub(super) fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    pub(super) fn build_id(&self) -> Option<BuildId> {
        Some(BuildId::new(
            self.parse()?.build_id().ok()?.filter(|id| !id.is_empty())?,
        ))
    }
}
