//! Looking through a forward ring ahead of its reader, from any thread and without a lock.

use crate::memory::Memory;
use crate::reader::Lookahead;
use crate::sync::{AtomicU64, Ordering, fence};
use std::sync::Arc;

const CACHE_LINE: usize = 64;
/// How much of each record is fetched for the reader.
const READ_AHEAD: u64 = 1024;

pub(crate) struct Scan<M> {
    /// Keeps the pages mapped after the reader is gone.
    memory: Arc<M>,
    /// All wanted records before here have been handed to a caller.
    seen: AtomicU64,
}

impl<M: Memory> Scan<M> {
    pub(crate) fn new(memory: Arc<M>, start: u64) -> Self {
        let seen = AtomicU64::new(start);
        Self { memory, seen }
    }

    /// Nothing keeps the kernel from reusing this range meanwhile, so the copy may be nonsense.
    fn copy(&self, start: u64, head: u64, is_wanted: fn(u32) -> bool) -> Option<Vec<u8>> {
        let memory = &*self.memory;
        let word = |position: u64| memory.word(memory.offset(position));
        let (mut at, mut copies) = (start, Vec::new());
        while at != head {
            let header @ [a, b, c, d, ..] = word(at);
            let len = crate::memory::header_len(header)? as u64;
            (len..=memory.size() as u64)
                .contains(&head.wrapping_sub(at))
                .then_some(())?;
            if is_wanted(u32::from_ne_bytes([a, b, c, d])) {
                copies.extend(
                    (0..len)
                        .step_by(8)
                        .flat_map(|offset| word(at.wrapping_add(offset))),
                );
            }
            // While the CPU waits for the next header, these come at no cost.
            for offset in (0..len.min(READ_AHEAD)).step_by(CACHE_LINE).skip(1) {
                word(at.wrapping_add(offset));
            }
            at = at.wrapping_add(len);
        }
        Some(copies)
    }
}

fn is_after(one: u64, other: u64) -> bool {
    one.wrapping_sub(other).cast_signed() > 0
}

impl<M: Memory + Sync> Lookahead for Scan<M> {
    fn catch_up(&self, is_wanted: fn(u32) -> bool, found: &mut dyn FnMut(&[u8])) -> bool {
        let mut start = self.seen.load(Ordering::Acquire);
        loop {
            let head = self.memory.load_head();
            if head == start {
                return true;
            }
            let copies = self.copy(start, head, is_wanted);
            // The kernel overwrites only what is before the tail, so the copy is good unless that has moved in.
            fence(Ordering::Acquire);
            let tail = self.memory.tail().load(Ordering::Acquire);
            if let Some(copies) = copies.filter(|_| !is_after(tail, start)) {
                found(&copies);
                let forward = |seen| is_after(head, seen).then_some(head);
                let _ = self
                    .seen
                    .fetch_update(Ordering::AcqRel, Ordering::Acquire, forward);
                return true;
            }
            match self.seen.load(Ordering::Acquire) {
                seen if seen == start => return false,
                seen => start = seen,
            }
        }
    }
}
