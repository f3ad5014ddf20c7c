//! A small process that outlives a killed recorder, and cuts half-written batches off a directory.
//!
//! A kill ends a write through the page cache at any page, and perf reads nothing of a directory in
//! which one file ends in half a record. No write from within the process can prevent that.
#![allow(unsafe_code)]

use perf_aio::{AsyncWriter, Batch, Destination};
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::process::{Pid, WaitOptions, waitpid};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// A file's device and inode, and the length up to which it is whole; all zero if unused.
type Entry = [u64; 3];
const ENTRY_LEN: usize = size_of::<Entry>();

/// The files that are being written, in memory that both processes see.
pub(crate) struct Ledger {
    entries: File,
    in_use: Mutex<Vec<bool>>,
}

/// Dropping it ends the process.
pub(crate) struct Mender {
    pub(crate) ledger: Arc<Ledger>,
    life_line: Option<PipeWriter>,
    pid: Pid,
}

impl Mender {
    /// Call it before any thread is started.
    pub(crate) fn start(directory: &Path) -> io::Result<Self> {
        let entries = File::from(memfd_create("ledger", MemfdFlags::CLOEXEC)?);
        let (mut hung_up, life_line) = io::pipe()?;
        // SAFETY: the process has one thread, so the child may do all that the parent may.
        let pid = unsafe { libc::fork() };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        let Some(pid) = Pid::from_raw(pid) else {
            drop(life_line);
            // So it survives a kill of the process group, or by name.
            let _ = rustix::process::setsid();
            let _ = rustix::thread::set_name(c"perf-mender");
            let _ = io::copy(&mut hung_up, &mut io::sink()).and_then(|_| mend(directory, &entries));
            // SAFETY: it takes no pointers. `exit` would run the parent's handlers a second time.
            unsafe { libc::_exit(0) }
        };
        Ok(Self {
            ledger: Arc::new(Ledger {
                entries,
                in_use: Mutex::default(),
            }),
            life_line: Some(life_line),
            pid,
        })
    }
}

impl Drop for Mender {
    fn drop(&mut self) {
        self.life_line = None;
        let _ = waitpid(Some(self.pid), WaitOptions::empty());
    }
}

fn mend(directory: &Path, mut entries: &File) -> io::Result<()> {
    let mut bytes = Vec::new();
    entries.read_to_end(&mut bytes)?;
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_ne_bytes)
        .collect();
    let entries = words
        .as_chunks()
        .0
        .iter()
        .filter(|entry| **entry != Entry::default());
    let whole: HashMap<_, _> = entries
        .map(|&[device, inode, len]| ((device, inode), len))
        .collect();
    for child in directory.read_dir()?.filter(|_| !whole.is_empty()) {
        let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let Ok(file) = rustix::fs::open(child?.path(), flags, Mode::empty()).map(File::from) else {
            continue;
        };
        let found = file.metadata()?;
        if let Some(&len) = whole
            .get(&(found.dev(), found.ino()))
            .filter(|&&len| len < found.len())
        {
            file.set_len(len)?;
        }
    }
    Ok(())
}

impl Ledger {
    /// Opens a writer whose progress the mender knows.
    pub(crate) fn watch(
        self: &Arc<Self>,
        destination: Destination,
        open: impl FnOnce(Destination) -> io::Result<Box<dyn AsyncWriter>>,
    ) -> io::Result<Box<dyn AsyncWriter>> {
        let (file, offset) = (destination.file().metadata()?, destination.offset());
        let writer = open(destination)?;
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = in_use.iter().position(|used| !used).unwrap_or(in_use.len());
        if slot == in_use.len() {
            in_use.push(false);
        }
        in_use[slot] = true;
        let entry = [file.dev(), file.ino(), offset];
        self.put(slot, entry);
        Ok(Box::new(Watched {
            writer,
            ledger: self.clone(),
            slot,
            entry,
            batch_ends: VecDeque::new(),
        }))
    }

    fn put(&self, slot: usize, entry: Entry) {
        let bytes = entry.map(u64::to_ne_bytes);
        // Only the first write needs memory, and without it the file is just not mended.
        let _ = self
            .entries
            .write_all_at(bytes.as_flattened(), (slot * ENTRY_LEN) as u64);
    }
}

struct Watched {
    writer: Box<dyn AsyncWriter>,
    ledger: Arc<Ledger>,
    slot: usize,
    entry: Entry,
    /// Of the batches that are not yet known to be written.
    batch_ends: VecDeque<u64>,
}

impl Watched {
    /// After a failure the recorder mends the file itself, and may keep more than whole batches.
    fn note(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        let written = self.writer.written();
        while let Some(end) = self.batch_ends.pop_front_if(|end| *end <= written) {
            self.entry[2] = end;
        }
        let entry = outcome.as_ref().map(|()| self.entry);
        self.ledger.put(self.slot, entry.unwrap_or_default());
        outcome
    }
}

impl AsyncWriter for Watched {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        let start = self.batch_ends.back().unwrap_or(&self.entry[2]);
        self.batch_ends.push_back(start + batch.len() as u64);
        let outcome = self.writer.submit(batch);
        self.note(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.writer.flush();
        self.note(outcome)
    }

    fn written(&self) -> u64 {
        self.writer.written()
    }

    fn finish(&mut self) -> io::Result<()> {
        let outcome = self.writer.finish();
        self.ledger.put(self.slot, Entry::default());
        outcome
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.ledger.put(self.slot, Entry::default());
        let in_use = self.ledger.in_use.lock();
        in_use.unwrap_or_else(PoisonError::into_inner)[self.slot] = false;
    }
}
