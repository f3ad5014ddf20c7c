//! A ring that the kernel writes downward without end, over its oldest records.
//!
//! The head is the newest record, and reading upward from it goes back in time.
//!
//! A pause does not wait for a write in progress, so the kernel may still change the oldest bytes.
//! Nothing here lends out the ring's memory: records are copied first, and checked in the copy.

use crate::memory::{HEADER_LEN, Memory, header_len, not_pending};
use crate::reader::RingReader;
use crate::sync::{Ordering, fence};
use std::io;

/// How much is copied at a time. Larger than any record.
const STEP: usize = 128 << 10;

pub(crate) struct Overwrite<M: Memory> {
    memory: M,
    /// The head at the last snapshot. The kernel starts at 0.
    taken: u64,
    /// How far this pass reaches from `taken`, and how much of that is copied.
    pass_len: usize,
    copied: usize,
    /// Whole records, of which the first `released` bytes are done with.
    copy: Vec<u8>,
    released: usize,
    paused: bool,
}

impl<M: Memory> Overwrite<M> {
    pub(crate) fn new(memory: M, first_head: u64) -> Self {
        Self {
            memory,
            taken: first_head,
            pass_len: 0,
            copied: 0,
            copy: Vec::new(),
            released: 0,
            paused: false,
        }
    }

    fn unreleased(&self) -> usize {
        self.pass_len - self.copied + self.copy.len() - self.released
    }

    /// Copies the next records of the pass. One that a late write has damaged ends the pass, since
    /// all after it are older.
    fn copy_more(&mut self) {
        let len = STEP.min(self.pass_len - self.copied);
        let start = self.taken.wrapping_add(self.copied as u64);
        self.copy.clear();
        copy_words(&self.memory, start, len, &mut self.copy);
        let intact = intact_len(&self.memory, self.taken).saturating_sub(self.copied);
        let (copy, mut whole) = (&self.copy[..len.min(intact)], 0);
        while let Some(record_len) = len_at(copy, whole).filter(|len| whole + len <= copy.len()) {
            whole += record_len;
        }
        self.copy.truncate(whole);
        (self.copied, self.released) = (self.copied + whole, 0);
        if whole == 0 {
            self.pass_len = self.copied;
        }
    }

    fn fresh_len(&self, head: u64) -> usize {
        self.taken.wrapping_sub(head).min(self.memory.size() as u64) as usize
    }

    /// Pauses the ring, and returns its head and the length of the new records that are whole.
    fn freeze(&mut self) -> io::Result<(u64, usize)> {
        self.memory.set_paused(true)?;
        self.paused = true;
        let mut head = self.memory.load_head();
        loop {
            let record_len = |at| self.memory.record_len(head.wrapping_add(at as u64));
            let len = whole_len(self.fresh_len(head), self.memory.size(), record_len);
            // Only writes that began before the pause can move the head, so this loop ends.
            match self.memory.load_head() {
                now if now == head => return Ok((head, len)),
                now => head = now,
            }
        }
    }

    fn resume_when_read(&mut self) -> io::Result<()> {
        if self.paused && self.unreleased() == 0 {
            self.memory.set_paused(false)?;
            self.paused = false;
        }
        Ok(())
    }
}

fn copy_words(memory: &impl Memory, start: u64, len: usize, out: &mut Vec<u8>) {
    let from = out.len();
    out.resize(from + len, 0);
    let (words, _) = out[from..].as_chunks_mut::<8>();
    for (word, at) in words.iter_mut().zip((0..).step_by(8)) {
        *word = memory.word(memory.offset(start.wrapping_add(at)));
    }
}

/// How far a copy that was made from `head` on is good. Whatever the kernel wrote meanwhile replaced
/// as many of the oldest bytes.
fn intact_len(memory: &impl Memory, head: u64) -> usize {
    fence(Ordering::Acquire);
    let written = head.wrapping_sub(memory.load_head());
    (memory.size() as u64).saturating_sub(written) as usize
}

fn len_at(copy: &[u8], at: usize) -> Option<usize> {
    header_len(*copy[at..].first_chunk()?)
}

/// How many of `fresh` bytes, from the newest record on, are whole records.
///
/// Pausing does not wait for a write in progress, which lands on the oldest bytes of the ring
/// before the head shows it. So the range stops short of a full ring by the largest record seen,
/// and in all but a tiny ring by enough for a whole call chain.
fn whole_len(fresh: usize, size: usize, record_len: impl Fn(usize) -> Option<usize>) -> usize {
    let (mut whole, mut largest) = (0, (size / 64).min(2048));
    while whole + HEADER_LEN <= fresh {
        let Some(len) = record_len(whole) else { break };
        if whole + len > fresh || whole + len + if whole == 0 { 0 } else { largest.max(len) } > size
        {
            break;
        }
        whole += len;
        largest = largest.max(len);
    }
    whole
}

impl<M: Memory> RingReader for Overwrite<M> {
    fn begin_pass(&mut self) -> io::Result<usize> {
        // The rest of an unfinished pass is still there, and nothing new can have come.
        if self.unreleased() > 0 {
            return Ok(self.unreleased());
        }
        // A pause loses records, so an idle ring is left running.
        if self.memory.load_head() == self.taken {
            return Ok(0);
        }
        let (head, len) = self.freeze()?;
        (self.taken, self.pass_len, self.copied) = (head, len, 0);
        self.resume_when_read()?;
        Ok(len)
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        if self.released == self.copy.len() {
            self.copy_more();
            self.resume_when_read()?;
        }
        Ok(&self.copy[self.released..])
    }

    fn release(&mut self, mut len: usize) -> io::Result<()> {
        if len > self.unreleased() || !len.is_multiple_of(8) {
            return Err(not_pending());
        }
        let from_copy = len.min(self.copy.len() - self.released);
        self.released += from_copy;
        len -= from_copy;
        self.copied += len;
        self.resume_when_read()
    }

    fn peek(&self, out: &mut Vec<u8>) {
        let (start, head) = (out.len(), self.memory.load_head());
        copy_words(&self.memory, head, self.fresh_len(head), out);
        let (copy, intact) = (&out[start..], intact_len(&self.memory, head));
        let len = whole_len(copy.len().min(intact), intact, |at| len_at(copy, at));
        out.truncate(start + len);
    }
}

impl<M: Memory> Drop for Overwrite<M> {
    fn drop(&mut self) {
        if self.paused {
            // The event may outlive this reader, and there is nobody to tell of a failure.
            let _ = self.memory.set_paused(false);
        }
    }
}
