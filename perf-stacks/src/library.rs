//! The unwind tables of the binaries that were sampled, read once for all workers and processes.

use crate::origin::Origin;
use perf_data::{FileId, Mapping};
use perf_synth::{KeptBinaries, Machine, MappedCode};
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

enum Source {
    Live(Option<KeptBinaries>),
    Recorded(Arc<Origin>),
}

/// The unwind tables of the binaries that were sampled, for all threads and processes.
pub struct Library {
    machine: Machine,
    source: Source,
    shelves: Mutex<Shelves>,
}

impl Library {
    /// For processes that run on `machine` now. `kept` stands in for files that are gone.
    pub fn live(machine: Machine, kept: Option<KeptBinaries>) -> Self {
        Self::new(machine, Source::Live(kept))
    }

    pub(crate) fn recorded(origin: Arc<Origin>) -> Self {
        Self::new(Machine::current(), Source::Recorded(origin))
    }

    fn new(machine: Machine, source: Source) -> Self {
        Self {
            machine,
            source,
            shelves: Mutex::default(),
        }
    }

    /// The tables of what `mapping` has mapped since `since`. `past` is any time that is past.
    pub(crate) fn binary(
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
        let code = match &self.source {
            Source::Live(kept) => {
                self.machine
                    .open_mapped(mapping)
                    .filter(|code| match (code, kept) {
                        (MappedCode::File(file), Some(kept)) => !kept.is_overwritten(mapping, file),
                        _ => true,
                    })
            }
            Source::Recorded(origin) => origin.open(&self.machine, mapping),
        };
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
        let code = match &self.source {
            // A miss is not remembered: the next process to map the file may live long enough.
            Source::Live(kept) => {
                Some(code.or_else(|| kept.as_ref()?.open(mapping).map(MappedCode::File))?)
            }
            Source::Recorded(_) => code,
        };
        let entry = Entry {
            binary: code.and_then(|code| self.read(mapping, code)).map(Arc::new),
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
                let cached = match &self.source {
                    Source::Live(_) => None,
                    Source::Recorded(origin) => origin.debug_file(&self.machine, &file),
                };
                if let Some(debug_file) =
                    cached.or_else(|| self.machine.open_debug_file(mapping, &file))
                {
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
