//! Counts a recording's kept and lost samples, the same way for both recorders and with the code of neither.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const LOST: u32 = 2;
const SAMPLE: u32 = 9;
const LOST_SAMPLES: u32 = 13;
const TRACING_DATA: u32 = 66;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;
const RECORD_HEADER: usize = 8;
const PIPE_HEADER: u64 = 16;

/// What a recording holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Census {
    pub(crate) kept: u64,
    /// The size of the files. Not counted for a pipe.
    pub(crate) bytes: u64,
    lost_in_rings: u64,
    lost_by_events: u64,
}

impl Census {
    /// LOST and LOST_SAMPLES records tell of the same losses. The first kind misses a loss at the
    /// very end, and a recorder may leave out the second, so the larger sum is the better one.
    pub(crate) fn lost(&self) -> u64 {
        self.lost_in_rings.max(self.lost_by_events)
    }

    /// Counts a file or a directory.
    pub(crate) fn of_path(path: &Path) -> Result<Self> {
        let mut census = Self::default();
        if !path.is_dir() {
            census.add_file(path, Self::add_recording)?;
            return Ok(census);
        }
        for entry in path.read_dir()? {
            let path = entry?.path();
            let add = if path.ends_with("data") {
                Self::add_recording
            } else {
                Self::add_records
            };
            census.add_file(&path, add)?;
        }
        Ok(census)
    }

    /// Counts a stream to its end.
    pub(crate) fn of_stream(stream: impl Read) -> Result<Self> {
        let mut census = Self::default();
        census.add_recording(&mut BufReader::with_capacity(1 << 16, stream))?;
        Ok(census)
    }

    fn add_file(
        &mut self,
        path: &Path,
        add: fn(&mut Self, &mut dyn BufRead) -> Result<()>,
    ) -> Result<()> {
        let context = || format!("cannot read {}", path.display());
        let file = File::open(path).with_context(context)?;
        self.bytes += file.metadata()?.len();
        add(self, &mut BufReader::with_capacity(1 << 20, file)).with_context(context)
    }

    fn add_recording(&mut self, input: &mut dyn BufRead) -> Result<()> {
        let mut header = [0; 56];
        input.read_exact(&mut header[..PIPE_HEADER as usize])?;
        ensure!(header.starts_with(b"PERFILE2"), "not a recording");
        if word(&header, 8)? == PIPE_HEADER {
            return self.add_records(input);
        }
        input.read_exact(&mut header[PIPE_HEADER as usize..])?;
        let (offset, size) = (word(&header, 40)?, word(&header, 48)?);
        skip(input, offset.saturating_sub(header.len() as u64))?;
        let mut data = input.take(size);
        self.add_records(&mut data)?;
        ensure!(data.limit() == 0, "the data section is cut short");
        Ok(())
    }

    fn add_records(&mut self, input: &mut dyn BufRead) -> Result<()> {
        let mut inflater = zstd::stream::write::Decoder::new(Vec::new())?;
        let mut buffer = vec![0; 1 << 16];
        while !input.fill_buf()?.is_empty() {
            input.read_exact(&mut buffer[..RECORD_HEADER])?;
            let (kind, size) = frame(&buffer)?;
            let body = &mut buffer[RECORD_HEADER..size];
            input.read_exact(body).context("a record is cut short")?;
            match kind {
                TRACING_DATA => skip(input, u32::from_le_bytes(field(body, 0)?).into())?,
                COMPRESSED => inflater.write_all(body)?,
                COMPRESSED2 => drop(io::copy(
                    &mut body[8..].take(word(body, 0)?),
                    &mut inflater,
                )?),
                _ => self.count(kind, body)?,
            }
            if matches!(kind, COMPRESSED | COMPRESSED2) {
                inflater.flush()?;
                self.take_whole_records(inflater.get_mut())?;
            }
        }
        Ok(())
    }

    /// A record may continue in the next compressed one, so an unfinished tail stays.
    fn take_whole_records(&mut self, inflated: &mut Vec<u8>) -> Result<()> {
        let mut rest = &inflated[..];
        while rest.len() >= RECORD_HEADER {
            let (kind, size) = frame(rest)?;
            let Some((record, after)) = rest.split_at_checked(size) else {
                break;
            };
            self.count(kind, &record[RECORD_HEADER..])?;
            rest = after;
        }
        inflated.drain(..inflated.len() - rest.len());
        Ok(())
    }

    fn count(&mut self, kind: u32, body: &[u8]) -> Result<()> {
        match kind {
            SAMPLE => self.kept += 1,
            LOST => self.lost_in_rings += word(body, 8)?,
            LOST_SAMPLES => self.lost_by_events += word(body, 0)?,
            _ => {}
        }
        Ok(())
    }
}

/// The type and size of the record that starts here.
fn frame(bytes: &[u8]) -> Result<(u32, usize)> {
    let size = usize::from(u16::from_le_bytes(field(bytes, 6)?));
    ensure!(size >= RECORD_HEADER, "a record of {size} bytes");
    Ok((u32::from_le_bytes(field(bytes, 0)?), size))
}

fn word(bytes: &[u8], at: usize) -> Result<u64> {
    field(bytes, at).map(u64::from_le_bytes)
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
    bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .context("a record is too short for its type")
}

fn skip(input: &mut dyn BufRead, bytes: u64) -> io::Result<()> {
    io::copy(&mut input.take(bytes), &mut io::sink()).map(drop)
}

#[cfg(test)]
#[path = "census_tests.rs"]
mod tests;
