//! Cuts a batch into the pieces that each become one COMPRESSED record.

/// The length of the header that starts every perf record.
pub(crate) const HEADER_LEN: usize = 8;

/// The longest piece. Even if it does not shrink, it fits a record's 16-bit size.
pub(crate) const MAX_PIECE: usize = 65_000;

/// The pieces of `batch`, none empty. Only a record longer than [`MAX_PIECE`] is split.
pub(crate) fn pieces(batch: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    // The first record boundary that is not before `start`.
    let mut boundary = 0;
    std::iter::from_fn(move || {
        let limit = start + MAX_PIECE;
        let end = if batch.len() <= limit {
            batch.len()
        } else {
            boundary = last_boundary(batch, boundary, limit);
            if boundary == start {
                boundary += record_len(batch, start);
            }
            boundary.min(limit)
        };
        let piece = &batch[std::mem::replace(&mut start, end)..end];
        (!piece.is_empty()).then_some(piece)
    })
}

/// The most pieces that a batch of this length has.
pub(crate) fn most_pieces(batch_len: usize) -> usize {
    // Two neighbours together are longer than one piece may be, or they would be one.
    2 * (batch_len / MAX_PIECE) + 1
}

/// Steps from the boundary `at` over the records that end by `limit`.
fn last_boundary(batch: &[u8], mut at: usize, limit: usize) -> usize {
    loop {
        let next = at + record_len(batch, at);
        if next > limit {
            return at;
        }
        at = next;
    }
}

/// The length of the record at `at`. Bytes that are no record count as one, to the batch's end.
#[inline]
fn record_len(batch: &[u8], at: usize) -> usize {
    let len = match batch.get(at..at + HEADER_LEN) {
        Some(header) => usize::from(u16::from_ne_bytes([header[6], header[7]])),
        None => 0,
    };
    if len < HEADER_LEN { batch.len() } else { len }
}
