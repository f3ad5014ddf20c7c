//! The way back from COMPRESSED records.

use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer};

use crate::Error;

/// Inflates the payloads of one stream's COMPRESSED (81) and COMPRESSED2 (83) records.
///
/// A frame may span any number of payloads and need never end, as in stock perf's files.
/// What comes out is a run of bytes, in which a record may span two payloads too.
///
/// It holds one zstd window, whatever the data inflates to: about a batch for this crate's
/// frames, and at most 128 MiB, which stock perf uses at level 22. A larger one is refused.
#[derive(Default)]
pub struct Decompressor {
    context: DCtx<'static>,
    /// The last call filled its output, so zstd may be holding more.
    pending: bool,
}

impl Decompressor {
    /// A decompressor for the start of a file or pipe. Each file of a directory needs its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Inflates from the front of `payload` into `out`, and returns how many bytes that gave.
    ///
    /// `payload` is the zstd bytes of a record, and is shortened by what was used. Call again
    /// until the result is 0: unless `out` is empty, the payload is then used up.
    pub fn inflate(&mut self, payload: &mut &[u8], out: &mut [u8]) -> Result<usize, Error> {
        let mut output = OutBuffer::around(out);
        while output.pos() == 0 && output.capacity() > 0 && (self.pending || !payload.is_empty()) {
            let mut input = InBuffer::around(payload);
            self.context
                .decompress_stream(&mut output, &mut input)
                .map_err(|code| Error::Inflate(zstd_safe::get_error_name(code).into()))?;
            *payload = &payload[input.pos()..];
            self.pending = output.pos() == output.capacity();
        }
        Ok(output.pos())
    }
}

impl std::fmt::Debug for Decompressor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Decompressor").finish_non_exhaustive()
    }
}
