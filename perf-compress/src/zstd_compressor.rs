//! One zstd frame for each batch.

use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{self, ZSTD_e_end, ZSTD_e_flush};
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use crate::pieces::{HEADER_LEN, MAX_PIECE, most_pieces, pieces};
use crate::{Compressor, Description, Error};

/// `PERF_RECORD_COMPRESSED`. Its successor, type 83, is fatal to perf 6.12 and older.
const COMPRESSED: u32 = 81;

/// The most that a record is longer than its piece: its header, and zstd's worst case.
const MAX_GROWTH: usize = u16::MAX as usize - MAX_PIECE;

/// The [`Compressor`] for zstd, the only method that perf reads.
pub struct Zstd {
    context: CCtx<'static>,
    level: i32,
}

impl Zstd {
    /// A compressor at `level`: 1 (fast) to 22 (small), or one of zstd's faster, negative levels.
    pub fn new(level: i32) -> Result<Self, Error> {
        let levels = zstd_safe::min_c_level()..=zstd_safe::max_c_level();
        if level == 0 || !levels.contains(&level) {
            return Err(Error::Level(level));
        }
        let mut context = CCtx::create();
        context
            .set_parameter(CParameter::CompressionLevel(level))
            .map_err(failure)?;
        Ok(Self { context, level })
    }

    fn append_frame(&mut self, records: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        self.context
            .reset(ResetDirective::SessionOnly)
            .map_err(failure)?;
        // zstd then sizes its window and tables for this batch, not for the level's largest input.
        self.context
            .set_pledged_src_size(Some(records.len() as u64))
            .map_err(failure)?;
        let mut left = records.len();
        for piece in pieces(records) {
            left -= piece.len();
            // The frame ends together with its last bytes: perf fails on a record that yields none.
            let then = if left == 0 { ZSTD_e_end } else { ZSTD_e_flush };
            self.append_record(piece, then, out)?;
        }
        Ok(())
    }

    fn append_record(
        &mut self,
        piece: &[u8],
        then: ZSTD_EndDirective,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let start = out.len();
        out.reserve(piece.len() + MAX_GROWTH);
        out.extend_from_slice(&COMPRESSED.to_ne_bytes());
        out.extend_from_slice(&[0; 4]);
        let mut output = OutBuffer::around_pos(out, start + HEADER_LEN);
        let unwritten = self
            .context
            .compress_stream2(&mut output, &mut InBuffer::around(piece), then)
            .map_err(failure)?;
        let (0, Ok(size)) = (unwritten, u16::try_from(out.len() - start)) else {
            return Err(Error::Compress("zstd wrote more than its bound".into()));
        };
        out[start + 6..start + HEADER_LEN].copy_from_slice(&size.to_ne_bytes());
        Ok(())
    }
}

impl Compressor for Zstd {
    fn compress(&mut self, records: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let start = out.len();
        self.append_frame(records, out)
            .inspect_err(|_| out.truncate(start))
    }

    fn bound(&self, input_len: usize) -> usize {
        input_len.saturating_add(most_pieces(input_len) * MAX_GROWTH)
    }

    fn description(&self) -> Description {
        Description::new(self.level, MAX_PIECE.next_multiple_of(4096) as u32)
    }
}

impl std::fmt::Debug for Zstd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Zstd")
            .field("level", &self.level)
            .finish_non_exhaustive()
    }
}

fn failure(code: zstd_safe::ErrorCode) -> Error {
    Error::Compress(zstd_safe::get_error_name(code).into())
}
