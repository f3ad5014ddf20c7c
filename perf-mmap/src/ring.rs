//! A live ring, read in bulk or record by record.

use crate::forward::Forward;
use crate::mapping::{Mapping, TimeConversion};
use crate::memory::{HEADER_LEN, damaged, header_len};
use crate::overwrite::Overwrite;
use crate::reader::{Lookahead, RingReader};
use std::io;
use std::os::fd::AsRawFd;

/// The mapped ring of a perf event.
///
/// It keeps the event alive, so its last records can be read after the descriptor has hung up or
/// was closed. Two readers would release each other's records, so mapping an event that already
/// has a `Ring` fails with [`AlreadyExists`](io::ErrorKind::AlreadyExists). That check cannot see
/// another process's mapping, or that an event's output is redirected to another event's ring.
pub struct Ring {
    reader: Box<dyn RingReader>,
    time_conversion: Option<TimeConversion>,
    /// The length of the record that `next_record` gave out last, while it is not yet released.
    lent: usize,
}

impl Ring {
    /// Maps a ring that drops new records while it is full.
    ///
    /// `size` is the data area in bytes: a power of two, and at least one page. The kernel
    /// answers EPERM if it exceeds what the user may lock.
    pub fn forward(event: &impl AsRawFd, size: usize) -> io::Result<Self> {
        let mapping = Mapping::forward(event, size)?;
        Ok(Self::new(mapping.time_conversion(), Forward::new(mapping)))
    }

    /// Maps a ring that overwrites its oldest records. The event must set `write_backward`.
    ///
    /// Each pass is a snapshot of what is new since the last one, newest record first. The ring
    /// is paused meanwhile, and the kernel counts what it could not write as lost.
    pub fn overwrite(event: &impl AsRawFd, size: usize) -> io::Result<Self> {
        let mapping = Mapping::overwrite(event, size)?;
        Ok(Self::new(
            mapping.time_conversion(),
            Overwrite::new(mapping, 0),
        ))
    }

    fn new(time_conversion: Option<TimeConversion>, reader: impl RingReader + 'static) -> Self {
        Self {
            reader: Box::new(reader),
            time_conversion,
            lent: 0,
        }
    }

    /// The next record of the pass that [`begin_pass`](RingReader::begin_pass) began, in place
    /// unless it wraps. The one before it goes back to the kernel.
    ///
    /// A record cannot outlive its release:
    ///
    /// ```compile_fail,E0499
    /// # fn misuse(ring: &mut perf_mmap::Ring) -> std::io::Result<()> {
    /// let first = ring.next_record()?;
    /// let second = ring.next_record()?;
    /// println!("{first:?} {second:?}");
    /// # Ok(()) }
    /// ```
    ///
    /// Nor can it outlive the mapping:
    ///
    /// ```compile_fail,E0505
    /// # fn misuse(mut ring: perf_mmap::Ring) -> std::io::Result<()> {
    /// let record = ring.next_record()?;
    /// drop(ring);
    /// println!("{record:?}");
    /// # Ok(()) }
    /// ```
    pub fn next_record(&mut self) -> io::Result<Option<Record<'_>>> {
        self.take_back()?;
        let pending = self.reader.pending()?;
        let Some(header) = pending.first_chunk() else {
            return Ok(None);
        };
        let record = header_len(*header)
            .and_then(|len| pending.get(..len))
            .ok_or_else(damaged)?;
        self.lent = record.len();
        Ok(Some(Record(record)))
    }

    /// The conversion from cycles to time when the ring was mapped, where the kernel offers one.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        self.time_conversion
    }

    fn take_back(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.lent) {
            0 => Ok(()),
            len => self.reader.release(len),
        }
    }
}

impl RingReader for Ring {
    fn begin_pass(&mut self) -> io::Result<usize> {
        self.take_back()?;
        self.reader.begin_pass()
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        self.take_back()?;
        self.reader.pending()
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.take_back()?;
        self.reader.release(len)
    }

    fn unread(&self) -> usize {
        self.reader.unread()
    }

    fn peek(&self, out: &mut Vec<u8>) {
        self.reader.peek(out);
    }

    fn lookahead(&self) -> Option<Box<dyn Lookahead>> {
        self.reader.lookahead()
    }
}

/// One record, borrowed from its [`Ring`].
#[derive(Clone, Copy, Debug)]
pub struct Record<'ring>(&'ring [u8]);

impl<'ring> Record<'ring> {
    /// The `PERF_RECORD_` type.
    pub fn kind(self) -> u32 {
        u32::from_ne_bytes([self.0[0], self.0[1], self.0[2], self.0[3]])
    }

    /// The `PERF_RECORD_MISC_` bits.
    pub fn misc(self) -> u16 {
        u16::from_ne_bytes([self.0[4], self.0[5]])
    }

    /// The record with its header.
    pub fn bytes(self) -> &'ring [u8] {
        self.0
    }

    /// The record without its header.
    pub fn body(self) -> &'ring [u8] {
        &self.0[HEADER_LEN..]
    }
}
