//! Driving a writer with known bytes, and the checks that hold for every destination.

use std::io;
use std::sync::LazyLock;

use super::{Subject, ensure};
use crate::{AsyncWriter, Batch, Destination, Pool};

pub(super) const LARGE: usize = 200_000;
/// Empty, tiny, around a block and large, each after each other sort.
pub(super) const LENGTHS: &[usize] = &[
    1, 0, LARGE, 4095, 4096, 4097, LARGE, LARGE, LARGE, LARGE, LARGE, LARGE, 131_072, LARGE, 7,
    LARGE, 0, 70_001, LARGE, LARGE, 100, LARGE,
];

/// What belongs at each position of the file: no zeros, and no repeat to hide a misplaced block.
pub(super) fn content() -> &'static [u8] {
    static CONTENT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let word = |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 0x0101_0101_0101_0101;
        (0..1 << 19)
            .flat_map(|index| word(index).to_le_bytes())
            .collect()
    });
    &CONTENT
}

pub(super) struct Feed {
    pub(super) writer: Box<dyn AsyncWriter>,
    pool: Pool,
    /// The end of what has been submitted.
    pub(super) end: u64,
    submits: u64,
    reported: u64,
}

impl Feed {
    pub(super) fn open(subject: &Subject, destination: Destination) -> io::Result<Self> {
        let end = destination.offset();
        let writer = (subject.open)(destination.in_flight(2).window(300_000))?;
        ensure(
            writer.written() == end,
            "`written` does not start at the offset",
        )?;
        Ok(Self {
            writer,
            pool: Pool::new(LARGE, 16 * LARGE),
            end,
            submits: 0,
            reported: end,
        })
    }

    /// Like `open`, but `None` if the writer does not take this sort of file.
    pub(super) fn try_open(subject: &Subject, to: Destination) -> io::Result<Option<Self>> {
        match Self::open(subject, to) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn next_batch(&mut self, len: usize) -> io::Result<Batch> {
        let mut batch = self
            .pool
            .try_take()
            .ok_or(io::Error::other("it holds too many batches"))?;
        self.submits += 1;
        match self.submits % 3 {
            0 => batch.align_for(self.end),
            1 => batch.align_for(self.end + 1234),
            _ => {}
        }
        batch.extend_from_slice(&content()[self.end as usize..][..len]);
        self.end += len as u64;
        Ok(batch)
    }

    pub(super) fn submit(&mut self, len: usize) -> io::Result<()> {
        let batch = self.next_batch(len)?;
        self.writer.submit(batch)?;
        self.check_progress()
    }

    pub(super) fn submit_all(&mut self) -> io::Result<()> {
        LENGTHS.iter().try_for_each(|&len| self.submit(len))
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.check_settled()
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.writer.finish()?;
        self.check_settled()
    }

    /// Writes until the destination fails, checks that the error sticks, and finishes.
    pub(super) fn run_into_failure(&mut self) -> io::Result<i32> {
        let error = match self.submit_all().and_then(|()| self.writer.flush()) {
            Ok(()) => return Err(io::Error::other("a failed write was not reported")),
            Err(error) => error,
        };
        let Some(errno) = error.raw_os_error() else {
            return Err(io::Error::other(format!("an error has no errno: {error}")));
        };
        let batch = self.next_batch(1)?;
        for result in [
            self.writer.submit(batch),
            self.writer.flush(),
            self.writer.finish(),
        ] {
            let again = result.err().and_then(|error| error.raw_os_error());
            ensure(again == Some(errno), "an error does not stick")?;
        }
        self.check_progress()?;
        ensure(
            self.pool.in_use() == 0,
            "it holds a batch after a failed `finish`",
        )?;
        Ok(errno)
    }

    fn check_progress(&mut self) -> io::Result<()> {
        let before = std::mem::replace(&mut self.reported, self.writer.written());
        ensure(self.reported >= before, "`written` went backwards")?;
        ensure(
            self.reported <= self.end,
            "`written` is past what was submitted",
        )
    }

    fn check_settled(&mut self) -> io::Result<()> {
        self.check_progress()?;
        ensure(self.reported == self.end, "`written` lags after a flush")?;
        ensure(self.pool.in_use() == 0, "it holds a batch after a flush")
    }
}
