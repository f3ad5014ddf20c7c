//! A ring that the kernel fills up to the reader's tail, and no further.
#![allow(unsafe_code)]

use crate::lookahead::Scan;
use crate::memory::{Memory, Window, damaged};
use crate::reader::{Lookahead, RingReader};
use crate::sync::Ordering;
use std::io;
use std::sync::Arc;

pub(crate) struct Forward<M> {
    memory: Arc<M>,
    window: Window,
}

impl<M: Memory> Forward<M> {
    pub(crate) fn new(memory: M) -> Self {
        let mut window = Window::default();
        // SAFETY: the window is empty.
        unsafe { window.open(memory.tail().load(Ordering::Relaxed), 0) };
        Self {
            memory: memory.into(),
            window,
        }
    }
}

impl<M: Memory + Sync + 'static> RingReader for Forward<M> {
    fn begin_pass(&mut self) -> io::Result<usize> {
        let tail = self.window.start();
        let len = self.memory.load_head().wrapping_sub(tail);
        if len > self.memory.size() as u64 {
            return Err(damaged());
        }
        // SAFETY: the kernel has finished all before the head, and reuses only what is before the
        // tail, which `release` moves together with the window.
        unsafe { self.window.open(tail, len as usize) };
        Ok(len as usize)
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        self.window.pending(&*self.memory)
    }

    fn unread(&self) -> usize {
        self.memory.load_head().wrapping_sub(self.window.start()) as usize
    }

    fn lookahead(&self) -> Option<Box<dyn Lookahead>> {
        Some(Box::new(Scan::new(
            self.memory.clone(),
            self.window.start(),
        )))
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.window.advance(len)?;
        // The kernel loads the tail before it overwrites; our reads must be over by then.
        self.memory
            .tail()
            .store(self.window.start(), Ordering::Release);
        Ok(())
    }
}
