//! Filler records that turn a large batch into whole blocks of its file.
//!
//! A direct write takes whole blocks from aligned memory. With padding, a batch goes to the disk from
//! where its lane filled it, and no lane has to know where a file will end.
//!
//! Readers take a directory's files to their ends, so there a kill must not leave part of a batch.
//! It can cut a write through the page cache short at any page, but not a direct one.

use crate::handover::chunk::MIN_FILLER_LEN;
use perf_aio::{Batch, block_len};
use perf_data::record::{HEADER_LEN, Kind};

/// The longest that is whole words.
const LONGEST_FILLER: usize = 65528;

/// Smaller batches go through the page cache anyway, or padding would be much of their size.
pub(crate) fn smallest_padded() -> usize {
    (120 << 10).max(8 * block_len())
}

/// The most that the fillers before and after one batch take.
pub(crate) fn most_padding() -> usize {
    2 * (block_len() + MIN_FILLER_LEN)
}

/// Pads a batch that begins on a block boundary to end on one.
pub(crate) fn fill(batch: &mut Batch) {
    batch.extend_from_slice(&after(batch.len() as u64));
}

/// What has to follow `position` to end on a block boundary.
pub(crate) fn after(position: u64) -> Vec<u8> {
    up_to_multiple_of(block_len(), position)
}

fn up_to_multiple_of(block: usize, position: u64) -> Vec<u8> {
    let gap = (position.wrapping_neg() % block as u64) as usize;
    match if gap < MIN_FILLER_LEN {
        gap + block
    } else {
        gap
    } {
        _ if gap == 0 => Vec::new(),
        len @ ..=LONGEST_FILLER => filler(len),
        len => [filler(MIN_FILLER_LEN), filler(len - MIN_FILLER_LEN)].concat(),
    }
}

fn filler(len: usize) -> Vec<u8> {
    let mut record = vec![0; len];
    record[..4].copy_from_slice(&Kind::FILLER.0.to_ne_bytes());
    record[6..HEADER_LEN].copy_from_slice(&(len as u16).to_ne_bytes());
    record
}

#[cfg(test)]
mod tests {
    use super::*;
    use perf_data::record::records;

    #[test]
    fn whole_fillers_end_on_the_boundary_for_every_size_of_page() {
        for block in [4 << 10, 16 << 10, 64 << 10] {
            for position in (0..=block).step_by(8) {
                let padding = up_to_multiple_of(block, position as u64);
                let lens: Vec<_> = records(&padding)
                    .map(|record| record.bytes().len())
                    .collect();
                assert_eq!((position + padding.len()) % block, 0);
                assert_eq!(lens.iter().sum::<usize>(), padding.len());
                assert!(
                    lens.iter().all(|&len| len >= MIN_FILLER_LEN)
                        && padding.len() < block + MIN_FILLER_LEN
                );
            }
        }
    }
}
