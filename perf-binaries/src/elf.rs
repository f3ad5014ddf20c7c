//! Identifies an ELF file and tells what it holds, reading little more than headers and notes.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endian, Endianness, ReadCache, ReadRef};
use perf_data::BuildId;

/// Larger note areas are passed over, so that a size in a file never decides an allocation.
const MAX_NOTES_LEN: u64 = 1 << 20;
/// How many note areas of each kind, segments and sections, are searched.
const MAX_NOTE_AREAS: usize = 32;

/// A larger file without a build id is known by its two ends, its length and its date.
const MOST_HASHED_WHOLE: u64 = 1 << 20;
const HASHED_END: usize = 64 << 10;
/// Ends each id that is a hash of ours, and makes it 20 bytes long, as older readers expect.
const HASH_MARK: &[u8] = b"sum\0";

/// Whether `id` was made up for a binary that has no GNU build id.
pub fn is_made_up(id: BuildId) -> bool {
    id.as_bytes().get(16..) == Some(HASH_MARK)
}

pub(crate) fn is_elf(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == elf::ELFMAG
}

pub(crate) fn build_id(file: &File) -> Option<BuildId> {
    of_image(&ReadCache::new(file))
}

/// Its build id, or else a made-up one. What is no ELF file has neither.
pub(crate) fn identity(file: &File) -> Option<BuildId> {
    build_id(file).or_else(|| hash(file))
}

pub(crate) fn has_id(file: &File, recorded: BuildId) -> bool {
    let found = match is_made_up(recorded) {
        true => hash(file),
        false => build_id(file),
    };
    found.is_some_and(|found| found.is_recorded_as(recorded))
}

fn hash(file: &File) -> Option<BuildId> {
    let found = file.metadata().ok().filter(|_| is_elf(file))?;
    let read = |offset, len| {
        let mut bytes = vec![0; len];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let bytes = match found.len() {
        len @ ..=MOST_HASHED_WHOLE => read(0, len as usize)?,
        len => [
            read(0, HASHED_END)?,
            read(len - HASHED_END as u64, HASHED_END)?,
            // Whole seconds, which every file system and archive keeps.
            [len, found.mtime() as u64].map(u64::to_le_bytes).concat(),
        ]
        .concat(),
    };
    let hash = twox_hash::XxHash3_128::oneshot(&bytes).to_be_bytes();
    Some(BuildId::new(&[&hash[..], HASH_MARK].concat()))
}

/// What a file has that another of the same build may lack. A greater one names more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Contents {
    /// A separate debug file has the sections of code, but nothing in them.
    pub(crate) code: bool,
    debug_information: bool,
    symbols: bool,
}

pub(crate) fn contents(file: &File) -> Contents {
    let [text, debug, symbols] = sections(file, [".text", ".debug_info", ".symtab"], false);
    let is_stored = |section: Section| section.is_stored;
    Contents {
        code: text.is_none_or(is_stored),
        debug_information: debug.is_some_and(is_stored),
        symbols: symbols.is_some_and(is_stored),
    }
}

pub(crate) fn of_image<'a>(image: impl ReadRef<'a>) -> Option<BuildId> {
    search::<FileHeader64<Endianness>>(image).or_else(|| search::<FileHeader32<Endianness>>(image))
}

/// The file name and the CRC in `.gnu_debuglink`.
pub(crate) fn debug_link(file: &File) -> Option<(Vec<u8>, u32)> {
    let [link] = sections(file, [".gnu_debuglink"], true);
    let Section { bytes, endian, .. } = link?;
    let name = bytes.split(|&byte| byte == 0).next()?;
    let crc = bytes.get((name.len() + 1).next_multiple_of(4)..)?;
    Some((name.into(), endian.read_u32(*crc.first_chunk()?)))
}

struct Section {
    is_stored: bool,
    /// Empty unless they were asked for, and are few.
    bytes: Vec<u8>,
    endian: Endianness,
}

fn sections<const N: usize>(file: &File, names: [&str; N], read: bool) -> [Option<Section>; N] {
    let image = &ReadCache::new(file);
    names.map(|name| {
        section::<FileHeader64<Endianness>>(image, name, read)
            .or_else(|| section::<FileHeader32<Endianness>>(image, name, read))
    })
}

fn section<'a, Elf: FileHeader<Endian = Endianness>>(
    image: impl ReadRef<'a>,
    wanted: &str,
    read: bool,
) -> Option<Section> {
    let header = Elf::parse(image).ok()?;
    let endian = header.endian().ok()?;
    (header.e_shnum(endian) != 0).then_some(())?;
    let sections = header.section_headers(endian, image).ok()?;
    let bytes_of = |section: &Elf::SectionHeader| {
        (section.sh_size(endian).into() <= MAX_NOTES_LEN).then_some(())?;
        section.data(endian, image).ok()
    };
    let names = bytes_of(sections.get(header.shstrndx(endian, image).ok()? as usize)?)?;
    let found = sections.iter().find(|section| {
        let name = names.get(section.sh_name(endian) as usize..);
        name.and_then(|name| name.strip_prefix(wanted.as_bytes())?.first()) == Some(&0)
    })?;
    let bytes = read.then(|| bytes_of(found)).flatten();
    Some(Section {
        is_stored: found.file_range(endian).is_some(),
        bytes: bytes.unwrap_or_default().into(),
        endian,
    })
}

/// The id among bare notes, as sysfs shows them for the kernel and its modules.
pub fn build_id_in_notes(notes: &[u8]) -> Option<BuildId> {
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
