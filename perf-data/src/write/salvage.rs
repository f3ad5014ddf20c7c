//! Keeping what fitted after a failed write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::StreamEnd;
use super::container::Container;
use super::medium::Medium;
use crate::Features;
use crate::record::records;

/// The most sample data to give up for late features.
const SMALL_FEATURES_LEN: u64 = 16 << 10;
/// Holds at least one record of any size.
const WINDOW_LEN: usize = 128 << 10;

/// The end of the last whole record between the boundary `from` and `limit`.
/// What cannot be read or framed counts as not there.
pub(super) fn last_boundary(file: &File, mut from: u64, limit: u64) -> u64 {
    let mut window = vec![0; WINDOW_LEN];
    loop {
        let wanted = limit.saturating_sub(from).min(WINDOW_LEN as u64) as usize;
        let len = match file.read_at(&mut window[..wanted], from) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result.unwrap_or(0),
        };
        match records(&window[..len])
            .map(|record| record.bytes().len() as u64)
            .sum()
        {
            0 => return from,
            whole => from += whole,
        }
    }
}

/// Ends a growing file conventionally, and says why if that cost records or features.
pub(super) fn finish(
    container: &mut Container,
    end: StreamEnd,
    late: &Features,
) -> Option<io::Error> {
    if container.medium == Medium::Device && end.torn {
        return end.failure();
    }
    let written = end.written.max(container.committed());
    // Space that was reserved beyond the records may be just what the trailer needs.
    let _ = container.medium.trim(&container.file, written);
    let last = if end.torn {
        boundary_before(container, end, written)
    } else {
        written
    };
    match container.write_trailer(last, late) {
        Ok(trailer) => container.commit_trailer(trailer).err().or(end.failure()),
        Err(cause) => {
            // If this fails too, the last checkpoint stands, with the newer records behind it for a repair.
            let _ = finish_within(container, end, last, late);
            Some(cause)
        }
    }
}

/// Ends the file without growing it, by putting the trailer over the newest records before `last`.
fn finish_within(
    container: &mut Container,
    end: StreamEnd,
    last: u64,
    late: &Features,
) -> io::Result<()> {
    let len = container.file.metadata()?.len();
    let room = len.saturating_sub(container.committed());
    let choices = [small_features(late), Features::default()];
    let Some(late) = choices
        .iter()
        .find(|late| container.trailer_len(late) <= room)
    else {
        return container.seal_checkpoint();
    };
    let start = boundary_before(container, end, last.min(len - container.trailer_len(late)));
    let trailer = container.write_trailer(start, late)?;
    container.commit_trailer(trailer)
}

fn boundary_before(container: &Container, end: StreamEnd, limit: u64) -> u64 {
    let known = if end.boundary <= limit {
        end.boundary
    } else {
        0
    };
    last_boundary(&container.file, known.max(container.committed()), limit)
}

fn small_features(late: &Features) -> Features {
    let mut small = Features::default();
    for (feature, body) in late.iter() {
        if small.stored_len() + body.len() as u64 <= SMALL_FEATURES_LEN {
            small.insert(feature, body.to_vec());
        }
    }
    small
}
