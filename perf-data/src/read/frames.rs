//! Cuts one file or stream into records, and finds where they end.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::input::Input;
use super::limit::Limit;
use super::window::{KIND_LIMIT, Window};
use super::{Cause, Damage};
use crate::record::{HEADER_LEN, Kind};
use crate::wire::value_at;

/// What is kept of a skimmed sample. It holds all fields of a fixed size.
const SKIMMED_LEN: usize = 256;
/// Copying less than this is quicker than another system call.
const WORTH_SKIPPING: usize = 4096;

/// Where the records end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// At the end of the data section.
    At(u64),
    /// At the end of a file, or earlier at space that was reserved and never written.
    OfFile,
    /// When the writer closes the pipe. Looking ahead would hold records back.
    OfPipe,
}

pub(super) struct Frames<'r> {
    pub(super) path: PathBuf,
    source: Input<'r>,
    window: Window,
    /// Where the window's pending bytes are in the input.
    window_offset: u64,
    /// Where the current record is, and how much of the window it takes.
    offset: u64,
    len: usize,
    /// A record with a payload, which need not fit the window, or the start of a skimmed one.
    long_record: Vec<u8>,
    end: End,
    /// For each record type, the most zero words that a whole record has ended in.
    zero_tails: [usize; KIND_LIMIT],
    /// Whether to go on after the last checkpoint.
    pub(super) salvage: bool,
    /// Whether long samples may be cut short.
    pub(super) skims: bool,
    /// Where the last checkpoint ends the data section, once that is reached.
    pub(super) checkpoint: Option<u64>,
}

impl<'r> Frames<'r> {
    /// The records of `source`, which stands at `offset` in the input.
    pub(super) fn new(path: PathBuf, source: Input<'r>, offset: u64, end: End) -> Self {
        Self {
            path,
            source,
            window: Window::new(),
            window_offset: offset,
            offset,
            len: 0,
            long_record: Vec::new(),
            end,
            zero_tails: [0; KIND_LIMIT],
            salvage: false,
            skims: false,
            checkpoint: None,
        }
    }

    /// The current record, followed by its payload if it has one.
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        if self.len == 0 {
            &self.long_record
        } else {
            &self.window.pending()[..self.len]
        }
    }

    /// Damage at the current record.
    pub(super) fn damage(&self, cause: Cause) -> Damage {
        cause.at(&self.path, self.offset)
    }

    /// Moves to the next record and gives its type. Not to be called after `None` or an error.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> Result<Option<Kind>, Cause> {
        self.release();
        self.offset = self.window_offset;
        if self.end == End::At(self.offset) {
            return Ok(None);
        }
        if !self.fill(HEADER_LEN)? {
            return match self.end {
                End::At(_) => Err(Cause::Truncated("the data section")),
                _ if self.window.pending().is_empty() => Ok(None),
                _ => Err(Cause::Truncated("a record")),
            };
        }
        let (kind, len) = self.window.header()?;
        if let End::At(end) = self.end
            && len as u64 > end - self.offset
        {
            self.pass_checkpoint(kind, len, end)?;
            if !self.salvage {
                return Ok(None);
            }
        }
        if self.skims && kind == Kind::SAMPLE && len >= WORTH_SKIPPING && self.skim(len)? {
            return Ok(Some(kind));
        }
        if !self.fill(len)? {
            return Err(Cause::Truncated("a record"));
        }
        self.len = len;
        if matches!(kind, Kind::AUXTRACE | Kind::HEADER_TRACING_DATA) {
            self.read_payload(kind)?;
        } else if self.end == End::OfFile && self.fades_into_zeros(kind)? {
            return Err(Cause::Zeros);
        }
        Ok(Some(kind))
    }

    /// Makes the start of a long sample the current record, if the rest need not be read.
    fn skim(&mut self, len: usize) -> Result<bool, Cause> {
        // Where the end is not known, a sample's last bytes tell whether it is whole.
        if !matches!(self.end, End::At(_)) || !self.fill(SKIMMED_LEN)? {
            return Ok(false);
        }
        let pending = self.window.pending();
        let unread = len.saturating_sub(pending.len());
        if !self.source.skip(unread as u64) {
            return Ok(false);
        }
        self.long_record.clear();
        self.long_record.extend_from_slice(&pending[..SKIMMED_LEN]);
        self.long_record[HEADER_LEN - 2..HEADER_LEN]
            .copy_from_slice(&(SKIMMED_LEN as u16).to_ne_bytes());
        self.window.consume(len - unread);
        self.window_offset += len as u64;
        Ok(true)
    }

    /// Only a checkpoint may overhang the data section: a filler whose header is the last of it.
    fn pass_checkpoint(&mut self, kind: Kind, len: usize, end: u64) -> Result<(), Cause> {
        if kind != Kind::FILLER || end - self.offset != HEADER_LEN as u64 {
            return Err(Cause::NotARecord {
                kind: kind.0,
                size: len as u16,
            });
        }
        self.checkpoint = Some(end);
        self.end = End::OfFile;
        Ok(())
    }

    /// Whether the zeros of unwritten space begin inside the current record.
    ///
    /// A whole record may end in zeros too, but hardly in more than any of its type before it.
    #[inline(always)]
    fn fades_into_zeros(&mut self, kind: Kind) -> Result<bool, Cause> {
        let body = &self.bytes()[HEADER_LEN..];
        let zeros = match kind {
            Kind::FILLER => 0,
            Kind::COMPRESSED => usize::from(body.last() == Some(&0)),
            _ => body
                .as_rchunks::<8>()
                .1
                .iter()
                .rev()
                .take_while(|word| **word == [0; 8])
                .count(),
        };
        if zeros <= self.zero_tails[kind.0 as usize] {
            return Ok(false);
        }
        if kind != Kind::COMPRESSED {
            self.zero_tails[kind.0 as usize] = zeros;
        }
        self.fill(self.len + HEADER_LEN)?;
        Ok(value_at(self.window.pending(), self.len) == Some(0_u64))
    }

    /// Takes in the bytes that follow the current record without being counted in its size.
    #[cold]
    fn read_payload(&mut self, kind: Kind) -> Result<(), Cause> {
        let (len, limit) = match kind {
            Kind::AUXTRACE => (value_at(self.bytes(), HEADER_LEN), Limit::TRACE_BYTES),
            _ => (
                value_at::<u32>(self.bytes(), HEADER_LEN).map(u64::from),
                Limit::FEATURE_BYTES,
            ),
        };
        let len = len.ok_or(Cause::Invalid("the length of a record's payload"))?;
        limit.admit(len)?;
        let total = self.len + len as usize;
        if matches!(self.end, End::At(end) if total as u64 > end - self.offset) {
            return Err(Cause::Invalid("the length of a record's payload"));
        }
        self.long_record.clear();
        while self.long_record.len() < total {
            if !self.fill(1)? {
                return Err(Cause::Truncated("a record's payload"));
            }
            let pending = self.window.pending();
            self.len = pending.len().min(total - self.long_record.len());
            self.long_record.extend_from_slice(&pending[..self.len]);
            self.release();
        }
        Ok(())
    }

    #[inline]
    fn release(&mut self) {
        self.window.consume(self.len);
        self.window_offset += self.len as u64;
        self.len = 0;
    }

    #[inline(always)]
    fn fill(&mut self, len: usize) -> Result<bool, Cause> {
        self.window.fill(len, |space| {
            loop {
                match self.source.read(space) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    result => return Ok(result?),
                }
            }
        })
    }
}
