//! The header, attrs and features of the regular file format.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use zerocopy::FromBytes;

use super::events::{MAX_ATTR_LEN, MIN_ATTR_LEN, name_events, stored_event};
use super::frames::End;
use super::limit::Limit;
use super::{Cause, Damage};
use crate::{Event, Feature, Features, Header};

pub(super) const FILE_HEADER_LEN: u64 = 104;
const ATTR_SIZE_FIELD: u64 = 16;
const DATA_OFFSET_FIELD: u64 = 40;
const DATA_SIZE_FIELD: u64 = 48;
const SECTION_LEN: u64 = size_of::<Section>() as u64;

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Section {
    offset: u64,
    len: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct Fields {
    _magic_and_len: [u64; 2],
    attr_entry_len: u64,
    attrs: Section,
    data: Section,
    _obsolete: Section,
    feature_bits: [u64; 4],
}

impl Fields {
    fn has(&self, Feature(bit): Feature) -> bool {
        self.feature_bits[usize::from(bit / 64)] >> (bit % 64) & 1 == 1
    }
}

/// All that a file says outside its data section.
pub(super) struct FileHeader {
    pub(super) header: Header,
    pub(super) data_offset: u64,
    pub(super) end: End,
    pub(super) heads_directory: bool,
    /// Damage that leaves the records readable.
    pub(super) damage: Option<Damage>,
}

struct Input<'a> {
    file: &'a File,
    path: &'a Path,
    len: u64,
}

pub(super) fn read_file_header(file: &File, path: &Path) -> Result<FileHeader, Damage> {
    let mut input = Input {
        file,
        path,
        len: FILE_HEADER_LEN,
    };
    // One read, before the length is taken: a growing file holds all that its header promised.
    let fields: Fields = input.value(0, "the header")?;
    input.len = file
        .metadata()
        .map_err(|error| Cause::from(error).at(path, 0))?
        .len();
    let Section {
        offset: data_offset,
        len: data_len,
    } = fields.data;
    if !(FILE_HEADER_LEN..=i64::MAX as u64).contains(&data_offset) {
        return Err(Cause::Invalid("the data offset").at(path, DATA_OFFSET_FIELD));
    }
    let mut header = Header::new(input.events(&fields)?, Features::default());
    let table = data_offset.saturating_add(data_len);
    let features = input.features(&fields, table, &mut header.features);
    // A finished file may be empty too, but then its table is where the records would be.
    let is_empty =
        features.is_ok() && (header.features.iter().len() > 0 || input.len == data_offset);
    let (end, damage) = if data_len > 0 || is_empty {
        (End::At(table), features.err())
    } else {
        header.features = Features::default();
        (
            End::OfFile,
            Some(Cause::NoDataSize.at(path, DATA_SIZE_FIELD)),
        )
    };
    name_events(&mut header);
    Ok(FileHeader {
        header,
        data_offset,
        end,
        heads_directory: fields.has(Feature::DIR_FORMAT),
        damage,
    })
}

impl Input<'_> {
    fn events(&self, fields: &Fields) -> Result<Vec<Event>, Damage> {
        let at_header = |cause: Cause| cause.at(self.path, ATTR_SIZE_FIELD);
        let attr_len = fields.attr_entry_len.saturating_sub(SECTION_LEN);
        if !(MIN_ATTR_LEN as u64..=MAX_ATTR_LEN as u64).contains(&attr_len)
            || fields.attrs.len < fields.attr_entry_len
        {
            return Err(at_header(Cause::Invalid("the attr section")));
        }
        let count = fields.attrs.len / fields.attr_entry_len;
        Limit::EVENTS.admit(count).map_err(at_header)?;
        let mut id_bytes = 0_u64;
        let read_event = |index| {
            let offset = fields
                .attrs
                .offset
                .saturating_add(index * fields.attr_entry_len);
            let attr = self.bytes(
                Section {
                    offset,
                    len: attr_len,
                },
                "an attr",
            )?;
            let ids: Section = self.value(offset + attr_len, "an attr")?;
            id_bytes = id_bytes.saturating_add(ids.len);
            Limit::IDS
                .admit(id_bytes / 8)
                .map_err(|cause| cause.at(self.path, offset + attr_len))?;
            // Sections that overlap must not multiply a small file.
            if id_bytes > self.len {
                return Err(
                    Cause::Invalid("the place of an event's ids").at(self.path, offset + attr_len)
                );
            }
            Ok(stored_event(&attr, &self.bytes(ids, "an event's ids")?))
        };
        (0..count).map(read_event).collect()
    }

    /// Adds features up to the first bad one.
    fn features(&self, fields: &Fields, table: u64, features: &mut Features) -> Result<(), Damage> {
        let is_set = |&bit: &u8| fields.has(Feature(bit));
        let mut total = 0_u64;
        for (index, bit) in (0..).zip((0..=u8::MAX).filter(is_set)) {
            let entry = table.saturating_add(index * SECTION_LEN);
            let body: Section = self.value(entry, "the feature table")?;
            total = total.saturating_add(body.len);
            if body.offset < FILE_HEADER_LEN || !self.holds(body) || total > self.len {
                return Err(Cause::Invalid("an entry of the feature table").at(self.path, entry));
            }
            Limit::FEATURE_BYTES
                .admit(total)
                .map_err(|cause| cause.at(self.path, entry))?;
            features.insert(Feature(bit), self.bytes(body, "a feature")?);
        }
        Ok(())
    }

    fn holds(&self, section: Section) -> bool {
        section.offset.saturating_add(section.len) <= self.len
    }

    fn value<T: FromBytes>(&self, offset: u64, what: &'static str) -> Result<T, Damage> {
        let bytes = self.bytes(
            Section {
                offset,
                len: size_of::<T>() as u64,
            },
            what,
        )?;
        T::read_from_bytes(&bytes).map_err(|_| Cause::Truncated(what).at(self.path, offset))
    }

    fn bytes(&self, section: Section, what: &'static str) -> Result<Vec<u8>, Damage> {
        let damage = |cause: Cause| cause.at(self.path, section.offset);
        if !self.holds(section) {
            return Err(damage(Cause::Truncated(what)));
        }
        let mut bytes = vec![0; section.len as usize];
        match self.file.read_exact_at(&mut bytes, section.offset) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(damage(Cause::Truncated(what)))
            }
            Err(error) => Err(damage(error.into())),
        }
    }
}
