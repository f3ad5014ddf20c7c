//! A file in regular format, changed only in steps that each leave it readable.
//!
//! ```text
//! header | ids | attrs | bodies | pad | records | F table | records | table | late bodies
//! ```
//!
//! Readers expect the feature table right after the data, which is where the next records must go.
//! So a checkpoint keeps a copy of the table inside a filler record F, and counts only that
//! record's 8-byte header as data.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use zerocopy::{Immutable, IntoBytes};

use super::id_list::{IdList, Patch};
use super::medium::Medium;
use super::{Format, MAGIC, MIN_FILLER_LEN};
use crate::features::TABLE_ENTRY_LEN;
use crate::header::put_attr;
use crate::record::{FINISHED_ROUND, HEADER_LEN, Kind};
use crate::wire::{Put, put_record};
use crate::{BuildIdEntry, Feature, Features, Header};

const DIRECTORY_VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, Default, IntoBytes, Immutable)]
#[repr(C)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    /// Appends `bytes` to `out`, which will lie at `base` in the file.
    fn append(out: &mut Vec<u8>, base: u64, bytes: &[u8]) -> Self {
        let offset = base + out.len() as u64;
        out.put(bytes);
        Self {
            offset,
            size: bytes.len() as u64,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct FileHeader {
    magic: u64,
    size: u64,
    attr_size: u64,
    attrs: Section,
    data: Section,
    obsolete: Section,
    features: [u64; 4],
}

impl FileHeader {
    /// Whether a file that starts with these bytes is the head of a directory.
    pub(super) fn heads_directory(bytes: &[u8; size_of::<Self>()]) -> bool {
        let word = |offset| crate::wire::value_at::<u64>(bytes, offset).unwrap_or(0);
        let features = word(std::mem::offset_of!(Self, features));
        word(0) == MAGIC && features >> Feature::DIR_FORMAT.0 & 1 == 1
    }
}

/// Where each feature's body is.
#[derive(Clone, Debug, Default)]
struct Table(BTreeMap<Feature, Section>);

impl Table {
    fn store(&mut self, features: &Features, out: &mut Vec<u8>, base: u64) {
        for (feature, body) in features.iter() {
            self.0.insert(feature, Section::append(out, base, body));
        }
    }

    fn len(&self) -> usize {
        self.0.len() * TABLE_ENTRY_LEN
    }

    fn bytes(&self) -> Vec<u8> {
        self.0
            .values()
            .flat_map(Section::as_bytes)
            .copied()
            .collect()
    }

    fn checkpoint_record(&self) -> Vec<u8> {
        let mut record = Vec::new();
        put_record(&mut record, Kind::FILLER, 0, |record| {
            record.extend(self.bytes());
            record.resize(record.len().max(MIN_FILLER_LEN), 0);
        });
        record
    }

    fn bitmap(&self) -> [u64; 4] {
        let mut words = [0; 4];
        for Feature(bit) in self.0.keys() {
            words[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
        words
    }
}

/// A table and late bodies that are on disk, but that the header does not point to yet.
pub(super) struct Trailer {
    table: Table,
    start: u64,
    end: u64,
}

/// Adds records to the data, waits until all is written, and returns the position of the end.
pub(super) type Append<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<u64>;

/// A list of build ids that no table points to yet, and the writes that it still takes.
pub(super) struct NewIds(IdList, Vec<Patch>);

/// A checkpoint record that is on disk, but that the header does not point to yet.
pub(super) struct Checkpoint {
    table: Table,
    ids: Option<NewIds>,
    pub(super) start: u64,
    end: u64,
}

#[derive(Debug)]
pub(super) struct Container {
    pub(super) file: File,
    pub(super) medium: Medium,
    header: FileHeader,
    table: Table,
    ids: Option<IdList>,
    /// Everything before this position is needed to read the file.
    committed: u64,
}

impl Container {
    /// Writes a file that ends in a checkpoint.
    pub(super) fn create(
        file: File,
        medium: Medium,
        header: &Header,
        prelude: &[u8],
        format: Format,
    ) -> io::Result<Self> {
        let mut features = header.all_features();
        if format == Format::Directory {
            features.insert(
                Feature::DIR_FORMAT,
                DIRECTORY_VERSION.to_ne_bytes().to_vec(),
            );
        }
        let (mut this, mut image) = Self::lay_out(file, medium, header, &features);
        image.put(prelude);
        this.header.data.size = (image.len() + HEADER_LEN) as u64 - this.header.data.offset;
        image.extend(this.table.checkpoint_record());
        image[..size_of::<FileHeader>()].copy_from_slice(this.header.as_bytes());
        this.committed = image.len() as u64;
        this.file.write_all_at(&image, 0)?;
        medium.sync(&this.file)?;
        Ok(this)
    }

    /// Everything in front of the data, with room for the header.
    fn lay_out(
        file: File,
        medium: Medium,
        header: &Header,
        features: &Features,
    ) -> (Self, Vec<u8>) {
        let mut image = vec![0; size_of::<FileHeader>()];
        let attr_len = header.attr_len();
        let mut attrs = Vec::new();
        for event in &header.events {
            put_attr(&mut attrs, event, attr_len);
            attrs.put(&Section::append(&mut image, 0, event.ids.as_bytes()));
        }
        let attrs = Section::append(&mut image, 0, &attrs);
        let mut table = Table::default();
        table.store(features, &mut image, 0);
        // perf reads a checkpoint's overhang from the slack that this leaves in its mapping.
        image.resize(image.len().next_multiple_of(rustix::param::page_size()), 0);
        let header = FileHeader {
            magic: MAGIC,
            size: size_of::<FileHeader>() as u64,
            attr_size: (attr_len + size_of::<Section>()) as u64,
            attrs,
            data: Section {
                offset: image.len() as u64,
                size: 0,
            },
            obsolete: Section::default(),
            features: table.bitmap(),
        };
        (
            Self {
                file,
                medium,
                header,
                table,
                ids: None,
                committed: 0,
            },
            image,
        )
    }

    pub(super) fn committed(&self) -> u64 {
        self.committed
    }

    fn data_end(&self) -> u64 {
        self.header.data.offset + self.header.data.size
    }

    /// Finds or appends a place for `entries`, unless all are listed or that takes more than `room`.
    pub(super) fn place_ids(
        &self,
        entries: &[BuildIdEntry],
        room: u64,
        append: Append<'_>,
    ) -> io::Result<Option<NewIds>> {
        let is_listed = |entry| self.ids.as_ref().is_some_and(|list| list.has(entry));
        if self.medium == Medium::Device || entries.iter().all(is_listed) {
            return Ok(None);
        }
        if let Some((list, patches)) = self.ids.as_ref().and_then(|list| list.extended(entries)) {
            return Ok(Some(NewIds(list, patches)));
        }
        let (mut list, records) = IdList::new(entries);
        if records.is_empty() || records.len() as u64 > room {
            return Ok(None);
        }
        list.start = append(&records)?.saturating_sub(records.len() as u64);
        Ok(Some(NewIds(list, Vec::new())))
    }

    /// The most that a checkpoint record takes.
    pub(super) fn checkpoint_len(&self) -> u64 {
        MIN_FILLER_LEN.max(HEADER_LEN + self.table.len() + TABLE_ENTRY_LEN) as u64
    }

    pub(super) fn append_checkpoint(
        &self,
        ids: Option<NewIds>,
        append: Append<'_>,
    ) -> io::Result<Checkpoint> {
        let mut table = self.table.clone();
        if let Some(NewIds(list, _)) = &ids {
            let (offset, size) = (list.start, list.len as u64);
            table.0.insert(Feature::BUILD_ID, Section { offset, size });
        }
        let record = table.checkpoint_record();
        let end = append(&record)?;
        let start = end.saturating_sub(record.len() as u64);
        Ok(Checkpoint {
            table,
            ids,
            start,
            end,
        })
    }

    /// Extends the data to a checkpoint.
    pub(super) fn commit_checkpoint(&mut self, checkpoint: Checkpoint) -> io::Result<()> {
        if let Some(NewIds(list, patches)) = checkpoint.ids {
            // After a failure the spare fillers are not what the old list takes them for.
            self.ids = None;
            for patch in patches {
                patch.apply(&self.file, self.medium)?;
            }
            self.ids = Some(list);
        }
        let committed = self.point_header_at(checkpoint.table, checkpoint.start, checkpoint.end);
        committed.inspect_err(|_| self.ids = None)
    }

    fn point_header_at(&mut self, table: Table, start: u64, end: u64) -> io::Result<()> {
        self.medium.sync(&self.file)?;
        // One write, since the bitmap must always match the table that the size leads to.
        let mut header = self.header;
        header.data.size = start + HEADER_LEN as u64 - header.data.offset;
        header.features = table.bitmap();
        if header.features == self.header.features {
            let field = std::mem::offset_of!(FileHeader, data.size);
            self.file
                .write_all_at(header.data.size.as_bytes(), field as u64)?;
        } else {
            self.file.write_all_at(header.as_bytes(), 0)?;
        }
        (self.header, self.table, self.committed) = (header, table, end);
        self.medium.sync(&self.file)
    }

    /// Makes the last checkpoint the conventional end of the file, which takes no space:
    /// its header becomes a whole record, harmless as the last one.
    pub(super) fn seal_checkpoint(&mut self) -> io::Result<()> {
        self.file
            .write_all_at(&FINISHED_ROUND, self.data_end() - HEADER_LEN as u64)?;
        self.end_at(self.data_end() + self.table.len() as u64)
    }

    pub(super) fn trailer_len(&self, late: &Features) -> u64 {
        let replaced = late
            .iter()
            .filter(|(feature, _)| self.table.0.contains_key(feature));
        (self.table.len() - replaced.count() * TABLE_ENTRY_LEN) as u64 + late.stored_len()
    }

    /// Writes a trailer at `start`, which is not before [`committed`](Self::committed).
    pub(super) fn write_trailer(&self, start: u64, late: &Features) -> io::Result<Trailer> {
        let end = start + self.trailer_len(late);
        let bodies_len: usize = late.iter().map(|(_, body)| body.len()).sum();
        let (mut table, mut bodies) = (self.table.clone(), Vec::new());
        table.store(late, &mut bodies, end - bodies_len as u64);
        self.file
            .write_all_at(&[table.bytes(), bodies].concat(), start)?;
        self.medium.sync(&self.file)?;
        Ok(Trailer { table, start, end })
    }

    /// Ends the data at the trailer, and the file after it.
    pub(super) fn commit_trailer(&mut self, trailer: Trailer) -> io::Result<()> {
        let mut header = self.header;
        header.data.size = trailer.start - header.data.offset;
        header.features = trailer.table.bitmap();
        self.file.write_all_at(header.as_bytes(), 0)?;
        (self.header, self.table) = (header, trailer.table);
        self.end_at(trailer.end)
    }

    fn end_at(&mut self, len: u64) -> io::Result<()> {
        self.committed = len;
        // The header must be safe before the bytes that it used to point to go.
        self.medium.sync(&self.file)?;
        self.medium.trim(&self.file, len)
    }
}
