//! The records inside compressed records.

use std::ops::Range;

use super::Cause;
use super::window::Window;
use crate::record::{HEADER_LEN, Kind};
use crate::wire::value_at;

/// Inflates from the front of a payload into a buffer, and gives 0 once the payload is used up.
pub(super) type Inflate = Box<dyn FnMut(&mut &[u8], &mut [u8]) -> Result<usize, Cause>>;

/// The state of one file's zstd stream.
pub(super) struct Inflation {
    inflate: Inflate,
    window: Window,
    /// The length of the current inner record.
    len: usize,
    /// The part of the compressed record that is yet to be inflated.
    unread: Range<usize>,
}

impl Inflation {
    pub(super) fn new(inflate: Inflate) -> Self {
        Self {
            inflate,
            window: Window::new(),
            len: 0,
            unread: 0..0,
        }
    }

    /// Turns to the next compressed record.
    pub(super) fn begin(&mut self, kind: Kind, outer: &[u8]) -> Result<(), Cause> {
        const COUNTED_FROM: usize = HEADER_LEN + 8;
        self.unread = HEADER_LEN..outer.len();
        if kind == Kind::COMPRESSED2 {
            let len = value_at::<u64>(outer, HEADER_LEN)
                .filter(|&len| len <= (outer.len() - COUNTED_FROM) as u64)
                .ok_or(Cause::Invalid("the length in a compressed record"))?;
            self.unread = COUNTED_FROM..COUNTED_FROM + len as usize;
        }
        Ok(())
    }

    /// Moves to the next inner record, unless `outer` holds no more than the start of it.
    #[inline]
    pub(super) fn advance(&mut self, outer: &[u8]) -> Result<Option<Kind>, Cause> {
        self.window.consume(std::mem::take(&mut self.len));
        if !self.fill(HEADER_LEN, outer)? {
            return Ok(None);
        }
        let (kind, len) = self.window.header()?;
        if matches!(
            kind,
            Kind::COMPRESSED | Kind::COMPRESSED2 | Kind::AUXTRACE | Kind::HEADER_TRACING_DATA
        ) {
            return Err(Cause::Invalid(
                "the type of a record inside a compressed one",
            ));
        }
        if !self.fill(len, outer)? {
            return Ok(None);
        }
        self.len = len;
        Ok(Some(kind))
    }

    /// The current inner record.
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.window.pending()[..self.len]
    }

    /// Whether the start of a record is waiting for its rest.
    pub(super) fn is_mid_record(&self) -> bool {
        self.window.pending().len() > self.len
    }

    #[inline(always)]
    fn fill(&mut self, len: usize, outer: &[u8]) -> Result<bool, Cause> {
        self.window.fill(len, |space| {
            let mut payload = &outer[self.unread.clone()];
            let added = (self.inflate)(&mut payload, space)?;
            self.unread.start = self.unread.end - payload.len();
            Ok(added)
        })
    }
}
