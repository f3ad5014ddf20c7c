//! An ELF file in memory.
#![allow(unsafe_code)]

use memmap2::Mmap;
use perf_binaries::{Elf, Located};
use std::fs::File;

pub(crate) enum Image {
    Mapped(Mmap),
    Vdso(&'static [u8]),
}

impl Image {
    /// The one with the code comes first.
    pub(crate) fn all(Located { image, others }: Located) -> Vec<Self> {
        let image = image.and_then(|image| match image {
            Elf::File(file) => Self::map(&file),
            Elf::Vdso(image) => Some(Self::Vdso(image)),
        });
        image
            .into_iter()
            .chain(others.iter().filter_map(Self::map))
            .collect()
    }

    /// Debug files can have gigabytes, of which little is needed, so they are mapped and not read.
    pub(crate) fn map(file: &File) -> Option<Self> {
        // SAFETY: nothing here writes to the file, and linkers and package managers replace a binary
        // rather than change it. One that is written over meanwhile gives wrong names, or SIGBUS.
        unsafe { Mmap::map(file) }.ok().map(Self::Mapped)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Vdso(bytes) => bytes,
        }
    }

    pub(crate) fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }
}
