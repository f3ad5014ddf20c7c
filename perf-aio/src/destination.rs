//! Where a writer writes, and what is asked of it.

use std::fs::File;

const MAX_IN_FLIGHT: usize = 256;
const MAX_WINDOW: usize = 1 << 30;

/// An open file, the position at which to append, and the options that writers take.
///
/// The file is a regular one, opened for reading and writing; or a pipe, socket or device,
/// blocking or not. Its owner may keep a duplicate of the descriptor and rewrite a header below
/// the offset at any time, so a writer must not change the descriptor's flags.
#[derive(Debug)]
pub struct Destination {
    file: File,
    offset: u64,
    in_flight: usize,
    exact_length: bool,
    spill_to_cache: bool,
    window: usize,
}

impl Destination {
    /// Appends to `file` after the `offset` bytes that it already has. Any offset will do.
    /// For a pipe, it is only where [`written`](crate::AsyncWriter::written) starts to count.
    pub fn new(file: File, offset: u64) -> Self {
        Self {
            file,
            offset,
            in_flight: 4,
            exact_length: false,
            spill_to_cache: false,
            window: 64 << 20,
        }
    }

    /// How many writes an asynchronous writer has under way: 4 by default, clamped to 1..=256.
    #[must_use]
    pub fn in_flight(mut self, writes: usize) -> Self {
        self.in_flight = writes.clamp(1, MAX_IN_FLIGHT);
        self
    }

    /// Asks that the file end exactly at the end of a batch whenever no write is under way, so
    /// that a killed process leaves whole batches. Writes then go one at a time, to leave no holes.
    ///
    /// Off by default: a writer may hold back a partial block until `flush`, and leave junk
    /// past the end until `finish`.
    #[must_use]
    pub fn exact_length(mut self, exact: bool) -> Self {
        self.exact_length = exact;
        self
    }

    /// Lets a direct writer use the page cache while the disk is slow or does not keep up, so that
    /// a backlog waits in memory that the kernel can reclaim. Off by default.
    #[must_use]
    pub fn spill_to_cache(mut self, spill: bool) -> Self {
        self.spill_to_cache = spill;
        self
    }

    /// How much of the file a writer maps at once, and the most that it reserves ahead of the
    /// data: 64 MiB by default, rounded up to whole pages, and at most 1 GiB.
    #[must_use]
    pub fn window(mut self, bytes: usize) -> Self {
        self.window = bytes
            .clamp(1, MAX_WINDOW)
            .next_multiple_of(rustix::param::page_size());
        self
    }

    /// The file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives up the file.
    pub fn into_file(self) -> File {
        self.file
    }

    /// The position of the first byte to be written.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What [`in_flight`](Self::in_flight) set.
    pub fn max_in_flight(&self) -> usize {
        self.in_flight
    }

    /// What [`exact_length`](Self::exact_length) set.
    pub fn needs_exact_length(&self) -> bool {
        self.exact_length
    }

    /// What [`spill_to_cache`](Self::spill_to_cache) set.
    pub fn spills_to_cache(&self) -> bool {
        self.spill_to_cache
    }

    /// What [`window`](Self::window) set.
    pub fn window_len(&self) -> usize {
        self.window
    }
}
