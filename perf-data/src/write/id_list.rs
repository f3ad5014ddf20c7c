//! The build ids of a growing file.
//!
//! A feature's body is one run of bytes and can be longer than any record. But each entry of this
//! one begins with a record header whose type no reader looks at, so each is a filler of its own.
//! Spare fillers follow, and new entries are carved from them in place. When those run out the list
//! is written anew with as much to spare, so that all copies together are a few times the last.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::MIN_FILLER_LEN;
use super::medium::Medium;
use crate::record::{HEADER_LEN, Kind};
use crate::wire::{Put, put_record};
use crate::{BuildId, BuildIdEntry};

/// perf reads what follows an entry's 36 fixed bytes into a buffer of PATH_MAX.
const MAX_ENTRY_LEN: usize = 4128;
const MIN_SPARE_LEN: usize = 1 << 10;
const MAX_SPARE_LEN: usize = 32 << 10;
/// An entry takes in a rest of its spare filler that is shorter than this, to leave no gap.
const LEAST_REST: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct IdList {
    /// Of several entries for one path, readers take the last.
    listed: HashMap<Vec<u8>, BuildId>,
    pub(super) start: u64,
    pub(super) len: usize,
    /// The lengths of the spare fillers after the entries, the nearest last.
    spare: Vec<usize>,
}

/// Entries that take the place of the front of one spare filler.
pub(super) struct Patch {
    position: u64,
    bytes: Vec<u8>,
}

impl IdList {
    /// A list, yet without its `start`, and the records to append for it.
    pub(super) fn new(entries: &[BuildIdEntry]) -> (Self, Vec<u8>) {
        let mut records = Vec::new();
        for entry in entries {
            records.extend(as_filler(entry, 0).unwrap_or_default());
        }
        let len = records.len();
        let spare_len = len.clamp(MIN_SPARE_LEN, MAX_SPARE_LEN);
        let spare = vec![spare_len; len.div_ceil(spare_len)];
        for &len in &spare {
            records.extend(blank(len));
        }
        let listed = entries.iter().map(|entry| (entry.path.clone(), entry.id));
        let list = Self {
            listed: listed.collect(),
            start: 0,
            len,
            spare,
        };
        (list, records)
    }

    pub(super) fn has(&self, entry: &BuildIdEntry) -> bool {
        self.listed.get(&entry.path) == Some(&entry.id)
    }

    /// This list with all of `entries`, and the writes that make it so, if there is room.
    pub(super) fn extended(&self, entries: &[BuildIdEntry]) -> Option<(Self, Vec<Patch>)> {
        let (mut list, mut patches) = (self.clone(), Vec::new());
        let mut open: Option<Patch> = None;
        for entry in entries.iter().filter(|entry| !self.has(entry)) {
            list.listed.insert(entry.path.clone(), entry.id);
            let Some(mut record) = as_filler(entry, 0) else {
                continue;
            };
            let room = list.spare.pop()?;
            if room.checked_sub(record.len())? < LEAST_REST {
                record = as_filler(entry, room)?;
            }
            let patch = open.get_or_insert_with(|| Patch {
                position: list.start + list.len as u64,
                bytes: Vec::new(),
            });
            patch.bytes.extend(&record);
            list.len += record.len();
            match room - record.len() {
                0 => patches.extend(open.take()),
                rest => list.spare.push(rest),
            }
        }
        if let Some(mut patch) = open {
            patch
                .bytes
                .extend(&blank(*list.spare.last()?)[..HEADER_LEN]);
            patches.push(patch);
        }
        Some((list, patches))
    }
}

impl Patch {
    /// The spare filler hides the new bytes until one small write replaces its header.
    pub(super) fn apply(&self, file: &File, medium: Medium) -> io::Result<()> {
        let (header, rest) = self.bytes.split_at(HEADER_LEN);
        file.write_all_at(rest, self.position + HEADER_LEN as u64)?;
        medium.sync(file)?;
        file.write_all_at(header, self.position)
    }
}

fn blank(len: usize) -> Vec<u8> {
    let mut record = Vec::new();
    put_record(&mut record, Kind::FILLER, 0, |out| {
        out.put_zeros(len - HEADER_LEN)
    });
    record
}

/// An entry that is also a filler of at least `least_len` bytes, unless that is too long for perf.
fn as_filler(entry: &BuildIdEntry, least_len: usize) -> Option<Vec<u8>> {
    let mut record = Vec::new();
    entry.put(&mut record);
    let len = record.len().next_multiple_of(8);
    let len = len.max(least_len).max(MIN_FILLER_LEN);
    record.resize(len, 0);
    record[..4].copy_from_slice(&Kind::FILLER.0.to_ne_bytes());
    record[6..8].copy_from_slice(&(len as u16).to_ne_bytes());
    (len <= MAX_ENTRY_LEN).then_some(record)
}
