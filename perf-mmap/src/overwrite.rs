//! A ring that the kernel writes downward without end, over its oldest records.
//!
//! The head is the newest record, and reading upward from it goes back in time.
#![allow(unsafe_code)]

use crate::memory::{HEADER_LEN, Memory, Window, header_len};
use crate::reader::RingReader;
use crate::sync::{Ordering, fence};
use std::io;

pub(crate) struct Overwrite<M: Memory> {
    memory: M,
    window: Window,
    /// The head at the last snapshot. The kernel starts at 0.
    taken: u64,
    paused: bool,
}

impl<M: Memory> Overwrite<M> {
    pub(crate) fn new(memory: M, first_head: u64) -> Self {
        Self {
            memory,
            window: Window::default(),
            taken: first_head,
            paused: false,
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
        if self.paused && self.window.len() == 0 {
            self.memory.set_paused(false)?;
            self.paused = false;
        }
        Ok(())
    }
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
        if self.window.len() > 0 {
            return Ok(self.window.len());
        }
        // A pause loses records, so an idle ring is left running.
        if self.memory.load_head() == self.taken {
            return Ok(0);
        }
        let (head, len) = self.freeze()?;
        self.taken = head;
        // SAFETY: the ring stays paused until the window is empty, and `whole_len` left out the
        // bytes that a write in progress lands on, unless that is larger than any it saw and
        // stalls for the whole walk above; then the oldest records read as garbage, in bounds.
        unsafe { self.window.open(head, len) };
        self.resume_when_read()?;
        Ok(len)
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        self.window.pending(&self.memory)
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.window.advance(len)?;
        self.resume_when_read()
    }

    fn peek(&self, out: &mut Vec<u8>) {
        let (start, head) = (out.len(), self.memory.load_head());
        for at in (0..self.fresh_len(head) as u64).step_by(8) {
            out.extend_from_slice(&self.memory.word(self.memory.offset(head.wrapping_add(at))));
        }
        // Whatever the kernel wrote meanwhile replaced as many of the oldest bytes.
        fence(Ordering::Acquire);
        let written = head.wrapping_sub(self.memory.load_head());
        let intact = (self.memory.size() as u64).saturating_sub(written) as usize;
        let copy = &out[start..];
        let record_len = |at: usize| header_len(*copy[at..].first_chunk()?);
        let len = whole_len(copy.len().min(intact), intact, record_len);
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
