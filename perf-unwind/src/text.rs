//! A binary's instructions. Few stacks need any, so they are read in pieces, and only when asked for.

use crate::elf::{Segment, Storage};
use std::ops::Range;
use std::sync::OnceLock;

const PIECE: u64 = 64 << 10;
/// Pieces overlap by this much, so that what lies around an offset is in one.
const MARGIN: u64 = 32;
const MOST_BYTES: u64 = 4 << 30;

/// The piece with this offset has not been read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unread(pub(crate) u64);

#[derive(Debug)]
pub(crate) struct Text {
    /// The offsets of the executable segments.
    segments: Vec<Range<u64>>,
    pieces: Box<[OnceLock<Box<[u8]>>]>,
    end: u64,
}

impl Text {
    pub(crate) fn new(segments: &[Segment], file_len: u64) -> Self {
        let code = segments.iter().filter(|segment| segment.is_code);
        let within = |it: &Segment| it.offsets.start..it.offsets.end.min(file_len).min(MOST_BYTES);
        let segments = Vec::from_iter(code.map(within));
        let end = segments.iter().map(|it| it.end).max().unwrap_or(0);
        let pieces = (0..end.div_ceil(PIECE)).map(|_| OnceLock::new()).collect();
        Self {
            segments,
            pieces,
            end,
        }
    }

    pub(crate) fn read_all(&self, source: Storage<'_>) {
        (0..self.end)
            .step_by(PIECE as usize)
            .for_each(|offset| self.read(source, offset));
    }

    pub(crate) fn read(&self, source: Storage<'_>, offset: u64) {
        let Range { start, end } = self.piece_at(offset);
        if let Some(piece) = self.pieces.get((offset / PIECE) as usize)
            && let Ok(bytes) = source.read(start, end - start)
        {
            piece.get_or_init(|| bytes.into());
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let read = self.pieces.iter().filter_map(OnceLock::get);
        size_of_val(&*self.pieces) + read.map(|piece| piece.len()).sum::<usize>()
    }

    /// The first offset of the code that holds `offset`.
    pub(crate) fn start_of(&self, offset: u64) -> u64 {
        let segment = self.segments.iter().find(|it| it.contains(&offset));
        segment.map_or(offset, |it| it.start)
    }

    /// Some of the code before `offset`, and some from there on. Both are empty where there is none.
    pub(crate) fn around(&self, offset: u64) -> Result<(&[u8], &[u8]), Unread> {
        let Some(segment) = self
            .segments
            .iter()
            .find(|it| it.start <= offset && offset <= it.end)
        else {
            return Ok((&[], &[]));
        };
        // A call can be the last instruction.
        let inside = offset.min(self.end.saturating_sub(1));
        let piece = self
            .pieces
            .get((inside / PIECE) as usize)
            .and_then(OnceLock::get);
        let (piece, Range { start, end }) = (piece.ok_or(Unread(inside))?, self.piece_at(inside));
        let [first, middle, end] = [segment.start.max(start), offset, segment.end.min(end)]
            .map(|it| (it - start) as usize);
        Ok((&piece[first..middle], &piece[middle..end]))
    }

    fn piece_at(&self, offset: u64) -> Range<u64> {
        let start = offset / PIECE * PIECE;
        start.saturating_sub(MARGIN)..start.saturating_add(PIECE + MARGIN).min(self.end)
    }
}
