//! Filler records that turn a large batch into whole blocks of its file.
//!
//! A direct write takes whole blocks from aligned memory. With padding, a batch goes to the disk from
//! where its lane filled it, and no lane has to know where a file will end.
//!
//! Readers take a directory's files to their ends, so there a kill must not leave part of a batch.
//! It can cut a write through the page cache short at any page, but not a direct one.

use crate::chunk::MIN_FILLER_LEN;
use perf_aio::Batch;
use perf_data::record::{HEADER_LEN, Kind};

const BLOCK: usize = 4096;

/// Smaller batches go through the page cache anyway, and padding would be much of their size.
pub(crate) const SMALLEST_PADDED: usize = 120 << 10;

/// The most that the fillers before and after one batch take.
pub(crate) const MOST_PADDING: usize = 2 * (BLOCK + MIN_FILLER_LEN);

/// Pads a batch that begins on a block boundary to end on one.
pub(crate) fn fill(batch: &mut Batch) {
    batch.extend_from_slice(&after(batch.len() as u64));
}

/// What has to follow `position` to end on a block boundary.
pub(crate) fn after(position: u64) -> Vec<u8> {
    let gap = (position.wrapping_neg() % BLOCK as u64) as usize;
    match gap {
        0 => Vec::new(),
        MIN_FILLER_LEN.. => filler(gap as u16),
        _ => filler((gap + BLOCK) as u16),
    }
}

fn filler(len: u16) -> Vec<u8> {
    let mut record = vec![0; len.into()];
    record[..4].copy_from_slice(&Kind::FILLER.0.to_ne_bytes());
    record[6..HEADER_LEN].copy_from_slice(&len.to_ne_bytes());
    record
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk::room_for_records;
    use perf_aio::Pool;
    use perf_data::record::Record;

    #[test]
    fn any_fill_of_a_batch_can_be_padded_to_whole_blocks() {
        let empty = Pool::new(2 * BLOCK, usize::MAX).take().unwrap();
        for len in (0..=room_for_records(&empty)).step_by(8) {
            let padding = after(len as u64);
            assert_eq!((len + padding.len()) % BLOCK, 0);
            assert!(len + padding.len() <= empty.room() && 2 * padding.len() <= MOST_PADDING);
            let framed = Record::first(&padding).map_or(0, |record| record.bytes().len());
            assert_eq!(framed, padding.len());
        }
    }
}
