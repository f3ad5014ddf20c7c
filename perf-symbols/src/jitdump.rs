//! The files in which JITs tell what they generate, and when.

use crate::text::LONGEST_NAME;
use crate::timed_symbols::TimedSymbol;
use rustc_hash::FxHashMap;
use std::io::{self, BufRead, Read};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_LEN: u64 = 40;
const RECORD_HEADER_LEN: u64 = 16;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
/// The flag that says that times are the CPU's own counter.
const CYCLE_STAMPS: u64 = 1;

/// The functions that one or more `jit-PID.dump` files tell of.
#[derive(Debug, Default)]
pub struct Jitdump {
    /// In the order of the files.
    pub symbols: Vec<TimedSymbol>,
    /// Whether times are the CPU's own counter, and not `CLOCK_MONOTONIC`.
    pub has_cycle_stamps: bool,
}

impl Jitdump {
    /// Adds a file's functions, up to any damage. `number` gives each name its number.
    pub fn read(
        &mut self,
        mut input: impl BufRead,
        mut number: impl FnMut(Box<[u8]>) -> u32,
    ) -> io::Result<()> {
        let input = &mut input;
        let [magic, _version, header_len, _machine, _padding, _pid] = halves(input)?;
        let [_time, flags] = words(input)?;
        let rest = u64::from(header_len)
            .checked_sub(HEADER_LEN)
            .filter(|_| magic == MAGIC);
        skip(input.take(rest.ok_or(io::ErrorKind::InvalidData)?))?;
        self.has_cycle_stamps |= flags & CYCLE_STAMPS != 0;
        let mut by_index = FxHashMap::default();
        while !input.fill_buf()?.is_empty() {
            let ([kind, len], [since]) = (halves(input)?, words(input)?);
            let len = u64::from(len).checked_sub(RECORD_HEADER_LEN);
            let mut body = input.take(len.ok_or(io::ErrorKind::InvalidData)?);
            if kind == LOAD {
                let [_thread, _vma, start, len, index] = words(&mut body)?;
                let mut name = Vec::new();
                (&mut body)
                    .take(LONGEST_NAME as u64)
                    .read_until(0, &mut name)?;
                if name.pop_if(|last| *last == 0).is_none() && name.len() < LONGEST_NAME {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                let name = number(name.into());
                by_index.insert(index, name);
                self.symbols.push(TimedSymbol {
                    since,
                    start,
                    len,
                    name,
                });
            } else if kind == MOVE {
                let [_thread, _vma, _old, start, len, index] = words(&mut body)?;
                self.symbols
                    .extend(by_index.get(&index).map(|&name| TimedSymbol {
                        since,
                        start,
                        len,
                        name,
                    }));
            }
            skip(body)?;
        }
        Ok(())
    }
}

fn skip(mut rest: io::Take<impl Read>) -> io::Result<()> {
    io::copy(&mut rest, &mut io::sink())?;
    if rest.limit() == 0 {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn halves<const N: usize>(input: &mut impl Read) -> io::Result<[u32; N]> {
    let mut bytes = [[0; 4]; N];
    input.read_exact(bytes.as_flattened_mut())?;
    Ok(bytes.map(u32::from_ne_bytes))
}

fn words<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    input.read_exact(bytes.as_flattened_mut())?;
    Ok(bytes.map(u64::from_ne_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wherever_a_dump_is_cut_no_name_is() {
        let header = [MAGIC, 1, 40, 0, 0, 0, 0, 0, 0, 0, LOAD, 56 + 7 + 4, 0, 0];
        let dump = [
            header.map(u32::to_ne_bytes).as_flattened(),
            &[1; 40],
            b"grinds\0code",
        ]
        .concat();
        for len in 0..=dump.len() {
            let mut names = Vec::new();
            let _ = Jitdump::default().read(&dump[..len], |name| {
                names.push(name);
                0
            });
            let whole: &[u8] = if len + 4 < dump.len() { b"" } else { b"grinds" };
            assert_eq!(names.concat(), whole, "{len}");
        }
    }
}
