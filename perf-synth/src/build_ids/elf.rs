//! Finds a build id or a debug link, reading little more than headers and notes.

use std::fs::File;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endian, Endianness, ReadCache, ReadRef};
use perf_data::BuildId;

/// Larger note areas are passed over, so that a size in a file never decides an allocation.
const MAX_NOTES_LEN: u64 = 1 << 20;
/// How many note areas of each kind, segments and sections, are searched.
const MAX_NOTE_AREAS: usize = 32;

pub(crate) fn of_file(file: &File) -> Option<BuildId> {
    of_image(&ReadCache::new(file))
}

pub(super) fn has_id(file: &File, recorded: BuildId) -> bool {
    of_file(file).is_some_and(|found| found.is_recorded_as(recorded))
}

pub(crate) fn of_image<'a>(image: impl ReadRef<'a>) -> Option<BuildId> {
    search::<FileHeader64<Endianness>>(image).or_else(|| search::<FileHeader32<Endianness>>(image))
}

/// The file name and the CRC in `.gnu_debuglink`.
pub(super) fn debug_link(file: &File) -> Option<(Vec<u8>, u32)> {
    let image = &ReadCache::new(file);
    link_in::<FileHeader64<Endianness>>(image)
        .or_else(|| link_in::<FileHeader32<Endianness>>(image))
}

fn link_in<'a, Elf: FileHeader>(image: impl ReadRef<'a>) -> Option<(Vec<u8>, u32)> {
    let header = Elf::parse(image).ok()?;
    let endian = header.endian().ok()?;
    (header.e_shnum(endian) != 0).then_some(())?;
    let sections = header.section_headers(endian, image).ok()?;
    let contents = |section: &Elf::SectionHeader| {
        (section.sh_size(endian).into() <= MAX_NOTES_LEN).then_some(())?;
        section.data(endian, image).ok()
    };
    let names = contents(sections.get(header.shstrndx(endian, image).ok()? as usize)?)?;
    let link = contents(sections.iter().find(|section| {
        let name = names.get(section.sh_name(endian) as usize..);
        name.is_some_and(|name| name.starts_with(b".gnu_debuglink\0"))
    })?)?;
    let name = link.split(|&byte| byte == 0).next()?;
    let crc = link.get((name.len() + 1).next_multiple_of(4)..)?;
    Some((name.into(), endian.read_u32(*crc.first_chunk()?)))
}

/// The id among bare notes, as sysfs shows them for the kernel and its modules.
pub(crate) fn of_notes(notes: &[u8]) -> Option<BuildId> {
    let endian = Endianness::default();
    among::<FileHeader32<Endianness>>(NoteIterator::new(endian, 4, notes).ok()?, endian)
}

fn search<'a, Elf: FileHeader>(image: impl ReadRef<'a>) -> Option<BuildId> {
    let header = Elf::parse(image).ok()?;
    let endian = header.endian().ok()?;
    // The escape values announce tables of any length, which nothing that runs has.
    let in_segments = || {
        (header.e_phnum(endian) != elf::PN_XNUM).then_some(())?;
        let segments = header.program_headers(endian, image).ok()?.iter();
        segments
            .filter(|segment| segment.p_filesz(endian).into() <= MAX_NOTES_LEN)
            .filter_map(|segment| segment.notes(endian, image).ok()?)
            .take(MAX_NOTE_AREAS)
            .find_map(|notes| among(notes, endian))
    };
    let in_sections = || {
        (header.e_shnum(endian) != 0).then_some(())?;
        let sections = header.section_headers(endian, image).ok()?.iter();
        sections
            .filter(|section| section.sh_size(endian).into() <= MAX_NOTES_LEN)
            .filter_map(|section| section.notes(endian, image).ok()?)
            .take(MAX_NOTE_AREAS)
            .find_map(|notes| among(notes, endian))
    };
    in_segments().or_else(in_sections)
}

fn among<Elf: FileHeader>(
    mut notes: NoteIterator<'_, Elf>,
    endian: Elf::Endian,
) -> Option<BuildId> {
    let note = std::iter::from_fn(|| notes.next().ok()?).find(|note| {
        note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
    })?;
    let id = note.desc();
    (!id.is_empty()).then(|| BuildId::new(id))
}
