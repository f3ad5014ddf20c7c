//! The unwind tables of the binaries that were sampled, read once for all workers and processes.

use perf_data::{FileId, Mapping};
use perf_synth::{Machine, MappedCode};
use perf_unwind::Binary;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};

/// Beyond this, the tables that were not needed for longest are dropped.
const MOST_BYTES: usize = 48 << 20;

/// What each entry counts as at least, so that their number has a bound too.
const ENTRY_BYTES: usize = 8 << 10;

/// A file's length and time of change. It can be overwritten and keep its inode.
type Version = (u64, i64, i64);

struct Entry {
    /// `None` if the file is of no use.
    binary: Option<Arc<Binary>>,
    version: Option<Version>,
    /// It holds for mappings that were made from this time on, and was looked at after those up
    /// to `checked_until` had been made.
    since: u64,
    checked_until: u64,
    last_used: u64,
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES
            + self
                .binary
                .as_ref()
                .map_or(0, |binary| binary.memory_bytes())
    }
}

#[derive(Default)]
struct Shelves {
    entries: FxHashMap<(FileId, Box<[u8]>), Entry>,
    bytes: usize,
    uses: u64,
}

pub(super) struct Library {
    machine: Machine,
    shelves: Mutex<Shelves>,
}

impl Library {
    pub(super) fn new(machine: Machine) -> Self {
        Self {
            machine,
            shelves: Mutex::default(),
        }
    }

    /// The tables of what `mapping` has mapped since `since`. `past` is any time that is past.
    pub(super) fn binary(
        &self,
        mapping: &Mapping<'_>,
        since: u64,
        past: u64,
    ) -> Option<Arc<Binary>> {
        // Held while a file is read: the other workers are likely to need the same one.
        let shelves = &mut *self.shelves.lock().unwrap_or_else(PoisonError::into_inner);
        shelves.uses += 1;
        let key = (mapping.file, mapping.path.into());
        let mut known = shelves.entries.get_mut(&key);
        if let Some(entry) = known.as_mut().filter(|entry| since <= entry.checked_until) {
            entry.last_used = shelves.uses;
            return entry.binary.clone().filter(|_| since >= entry.since);
        }
        let code = self.machine.open_mapped(mapping);
        let version = match &code {
            Some(MappedCode::File(file)) => version_of(file),
            _ => None,
        };
        if let Some(entry) = known
            .as_mut()
            .filter(|entry| code.is_none() || entry.version == version)
        {
            (entry.last_used, entry.checked_until) = (shelves.uses, past);
            return entry.binary.clone();
        }
        // A miss is not remembered: the next process to map the file may live long enough.
        let entry = Entry {
            binary: self.read(mapping, code?).map(Arc::new),
            version,
            since: known.map_or(0, |older| older.checked_until.saturating_add(1)),
            checked_until: past,
            last_used: shelves.uses,
        };
        let binary = entry.binary.clone();
        shelves.bytes += entry.bytes();
        shelves.bytes -= shelves
            .entries
            .insert(key, entry)
            .map_or(0, |older| older.bytes());
        shelves.keep_bound();
        binary
    }

    fn read(&self, mapping: &Mapping<'_>, code: MappedCode) -> Option<Binary> {
        match code {
            MappedCode::File(file) => {
                let mut binary = Binary::from_file(&file).ok()?;
                if let Some(debug_file) = self.machine.open_debug_file(mapping, &file) {
                    // A damaged one only adds nothing.
                    let _ = binary.add_debug_file(&debug_file);
                }
                Some(binary)
            }
            MappedCode::Vdso(image) => Binary::from_bytes(image).ok(),
            _ => None,
        }
    }
}

impl Shelves {
    /// A few always stay, so that one program's large binaries do not push each other out.
    fn keep_bound(&mut self) {
        while self.bytes > MOST_BYTES && self.entries.len() > 8 {
            let oldest = self.entries.values().map(|entry| entry.last_used).min();
            let dropped = self
                .entries
                .extract_if(|_, entry| Some(entry.last_used) == oldest);
            self.bytes -= dropped.map(|(_, entry)| entry.bytes()).sum::<usize>();
        }
    }
}

fn version_of(file: &File) -> Option<Version> {
    let found = file.metadata().ok()?;
    Some((found.len(), found.mtime(), found.mtime_nsec()))
}
