//! The unwind tables of the binaries that were sampled, read once for all workers and processes.

use perf_binaries::{Elf, Identifier, Identity, Located};
use perf_data::{BuildId, Mapping};
use perf_unwind::Binary;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

/// Beyond this, the tables that were not needed for longest are dropped.
const MOST_BYTES: usize = 48 << 20;

/// What each entry counts as at least, so that their number has a bound too.
const ENTRY_BYTES: usize = 8 << 10;

struct Entry {
    /// `None` if the build was not found, or is of no use.
    binary: Option<Arc<Binary>>,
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
    entries: FxHashMap<(BuildId, Box<[u8]>), Entry>,
    uses: u64,
}

/// The unwind tables of the binaries that were sampled, for all threads and processes.
pub struct Library {
    files: Arc<Identifier>,
    /// Whether the times of mappings are the events', and no mere count of records.
    is_timed: bool,
    shelves: Mutex<Shelves>,
}

impl Library {
    /// For the mappings that `files` identifies.
    pub fn new(files: Arc<Identifier>) -> Self {
        Self {
            files,
            is_timed: true,
            shelves: Mutex::default(),
        }
    }

    pub(crate) fn timed(self, is_timed: bool) -> Self {
        Self { is_timed, ..self }
    }

    /// Where its binaries come from.
    pub fn files(&self) -> &Identifier {
        &self.files
    }

    /// What `mapping` has held since `since`.
    pub fn identify(&self, mapping: &Mapping<'_>, since: u64) -> Identity {
        self.files.identify(mapping, self.is_timed.then_some(since))
    }

    /// The file of the build `id`, for its instructions.
    pub(crate) fn image(&self, id: BuildId, mapping: &Mapping<'_>) -> Option<File> {
        // Tables grow by what is read now.
        self.shelves
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .keep_bound();
        match self.files.locate(id, mapping).image? {
            Elf::File(file) => Some(file),
            Elf::Vdso(_) => None,
        }
    }

    /// The tables of the build `id`, which `mapping` holds.
    pub(crate) fn binary(&self, id: BuildId, mapping: &Mapping<'_>) -> Option<Arc<Binary>> {
        // Held while a file is read: the other workers are likely to need the same one.
        let shelves = &mut *self.shelves.lock().unwrap_or_else(PoisonError::into_inner);
        shelves.uses += 1;
        let key = (id, mapping.path.into());
        if let Some(entry) = shelves.entries.get_mut(&key) {
            entry.last_used = shelves.uses;
            return entry.binary.clone();
        }
        let located = self.files.locate(id, mapping);
        // The next process to map the file may live long enough.
        if located.image.is_none() && self.files.is_live() {
            return None;
        }
        let entry = Entry {
            binary: read(located).map(Arc::new),
            last_used: shelves.uses,
        };
        let binary = entry.binary.clone();
        shelves.entries.insert(key, entry);
        shelves.keep_bound();
        binary
    }
}

fn read(Located { image, others }: Located) -> Option<Binary> {
    let mut binary = match image? {
        Elf::File(file) => Binary::from_file(&file).ok()?,
        Elf::Vdso(image) => Binary::from_bytes(image).ok()?,
    };
    for debug_file in &others {
        // A damaged one only adds nothing.
        let _ = binary.add_debug_file(debug_file);
    }
    Some(binary)
}

impl Shelves {
    /// A few always stay, so that one program's large binaries do not push each other out.
    fn keep_bound(&mut self) {
        let mut bytes: usize = self.entries.values().map(Entry::bytes).sum();
        while bytes > MOST_BYTES && self.entries.len() > 8 {
            let oldest = self.entries.values().map(|entry| entry.last_used).min();
            let dropped = self
                .entries
                .extract_if(|_, entry| Some(entry.last_used) == oldest);
            bytes -= dropped.map(|(_, entry)| entry.bytes()).sum::<usize>();
        }
    }
}
