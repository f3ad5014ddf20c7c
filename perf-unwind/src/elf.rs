//! Reads the few parts of an ELF file that unwinding needs.
//!
//! They are copied and not mapped, so a file that is changed or cut later can do no harm.

use crate::error::Error;
use crate::registers::Arch;
use object::elf::{self, CompressionHeader64, FileHeader64, SectionHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as Le, pod};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The largest table. Chromium's is a tenth of it.
const MOST_BYTES: u64 = 256 << 20;
const MOST_NAME_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Storage<'a> {
    File(&'a File),
    Bytes(&'a [u8]),
}

impl Storage<'_> {
    pub(crate) fn len(self) -> u64 {
        match self {
            Self::File(file) => file.metadata().map_or(0, |found| found.len()),
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    pub(crate) fn read(self, offset: u64, len: u64) -> Result<Vec<u8>, Error> {
        if offset.checked_add(len).is_none_or(|end| end > self.len()) {
            return Err(Error::Damaged);
        }
        if len > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        match self {
            Self::Bytes(bytes) => Ok(bytes[offset as usize..][..len as usize].to_vec()),
            Self::File(file) => {
                let mut bytes = vec![0; len as usize];
                file.read_exact_at(&mut bytes, offset)
                    .map_err(|_| Error::Damaged)?;
                Ok(bytes)
            }
        }
    }

    fn table<T: pod::Pod>(self, offset: u64, count: u16) -> Result<Vec<T>, Error> {
        let bytes = self.read(offset, u64::from(count) * size_of::<T>() as u64)?;
        Ok(pod::slice_from_all_bytes(&bytes)
            .map_err(|()| Error::Damaged)?
            .to_vec())
    }
}

/// A part of the file that is loaded, and the address that it was linked for.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) offsets: Range<u64>,
    pub(crate) address: u64,
    pub(crate) is_code: bool,
}

/// A section's bytes, and the address of the first.
#[derive(Debug, Default)]
pub(crate) struct Section {
    pub(crate) address: u64,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct Elf<'a> {
    source: Storage<'a>,
    pub(crate) arch: Arch,
    pub(crate) entry: u64,
    pub(crate) segments: Vec<Segment>,
    eh_frame_hdr: Option<Segment>,
    sections: Vec<SectionHeader64<Le>>,
    section_names: Vec<u8>,
}

impl<'a> Elf<'a> {
    pub(crate) fn read(source: Storage<'a>) -> Result<Self, Error> {
        let bytes = source.read(0, size_of::<FileHeader64<Le>>() as u64)?;
        let header = match FileHeader64::<Le>::parse(&bytes[..]) {
            Err(_) if bytes.starts_with(&elf::ELFMAG) => return Err(Error::Foreign),
            parsed => parsed?,
        };
        let arch = match header.e_machine(Le) {
            elf::EM_X86_64 => Arch::X86_64,
            elf::EM_AARCH64 if header.is_little_endian() => Arch::Aarch64,
            _ => return Err(Error::Foreign),
        };
        let programs: Vec<elf::ProgramHeader64<Le>> =
            source.table(header.e_phoff(Le), header.e_phnum(Le))?;
        let segments_of = |kind| {
            let of_kind = programs
                .iter()
                .filter(move |program| program.p_type(Le) == kind);
            of_kind.map(|program| Segment {
                offsets: program.p_offset(Le)
                    ..program.p_offset(Le).saturating_add(program.p_filesz(Le)),
                address: program.p_vaddr(Le),
                is_code: program.p_flags(Le).contains(elf::PF_X),
            })
        };
        // A program runs without its section headers, so they can be missing or wrong.
        let sections: Vec<SectionHeader64<Le>> = source
            .table(header.e_shoff(Le), header.e_shnum(Le))
            .unwrap_or_default();
        let names = header
            .section_strings_index(Le, &bytes[..])
            .ok()
            .and_then(|index| sections.get(index.0));
        let names = names.and_then(|names| {
            source
                .read(names.sh_offset(Le), names.sh_size(Le).min(MOST_NAME_BYTES))
                .ok()
        });
        Ok(Self {
            source,
            arch,
            entry: header.e_entry(Le),
            segments: segments_of(elf::PT_LOAD).take(64).collect(),
            eh_frame_hdr: segments_of(elf::PT_GNU_EH_FRAME).next(),
            section_names: names.unwrap_or_default(),
            sections,
        })
    }

    fn header(&self, name: &str) -> Option<&SectionHeader64<Le>> {
        self.sections.iter().find(|section| {
            let rest = self
                .section_names
                .get(section.sh_name(Le) as usize..)
                .unwrap_or_default();
            let after = rest.strip_prefix(name.as_bytes());
            after.is_some_and(|after| after.starts_with(&[0]))
                && section.sh_type(Le) != elf::SHT_NOBITS
        })
    }

    pub(crate) fn addresses(&self, name: &str) -> Option<Range<u64>> {
        let header = self.header(name)?;
        Some(header.sh_addr(Le)..header.sh_addr(Le).checked_add(header.sh_size(Le))?)
    }

    pub(crate) fn section(&self, name: &str) -> Result<Option<Section>, Error> {
        let Some(header) = self.header(name) else {
            return Ok(None);
        };
        let bytes = self.source.read(header.sh_offset(Le), header.sh_size(Le))?;
        let bytes = match header.sh_flags(Le).contains(elf::SHF_COMPRESSED) {
            true => inflate(&bytes),
            false => Some(bytes),
        };
        let address = header.sh_addr(Le);
        Ok(bytes.map(|bytes| Section { address, bytes }))
    }

    pub(crate) fn eh_frame_hdr(&self) -> Result<Option<Section>, Error> {
        let read = |segment: &Segment| self.read_from(segment, segment.address);
        self.eh_frame_hdr.as_ref().map(read).transpose()
    }

    /// All from `address` to the end of its segment.
    pub(crate) fn loaded_at(&self, address: u64) -> Result<Option<Section>, Error> {
        let holds_it = |segment: &&Segment| {
            let within = address.checked_sub(segment.address);
            within.is_some_and(|within| within < segment.offsets.end - segment.offsets.start)
        };
        self.segments
            .iter()
            .find(holds_it)
            .map(|segment| self.read_from(segment, address))
            .transpose()
    }

    fn read_from(&self, segment: &Segment, address: u64) -> Result<Section, Error> {
        let start = segment.offsets.start + (address - segment.address);
        let bytes = self.source.read(start, segment.offsets.end - start)?;
        Ok(Section { address, bytes })
    }
}

/// Only zlib is known, which is what Go and Debian use.
fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    let (header, packed) = pod::from_bytes::<CompressionHeader64<Le>>(bytes).ok()?;
    (header.ch_type(Le) == elf::ELFCOMPRESS_ZLIB).then_some(())?;
    let most = header.ch_size(Le).min(MOST_BYTES) as usize;
    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, most).ok()
}
