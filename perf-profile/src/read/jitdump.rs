//! The `jit-PID.dump` files in which JITs tell what they generate, and when.

use super::timed_symbols::{TimedSymbol, TimedSymbols};
use crate::source::Source;
use crate::text::{LONGEST_NAME, Numbered, number};
use perf_binaries::{Process, is_jitdump};
use perf_data::record::Record;
use perf_data::{AttrFlags, Escaped, FileId, Header, Mapping};
use perf_stacks::RecordedCode;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_LEN: u64 = 40;
const RECORD_HEADER_LEN: u64 = 16;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
/// The flag that says that times are the CPU's own counter.
const CYCLE_STAMPS: u64 = 1;
const CLOCK_MONOTONIC: i32 = 1;

#[derive(Default)]
pub(super) struct Jitdumps {
    /// A JIT announces its dump by mapping it: the pid, the time, the path and the file.
    announced: Vec<(u32, u64, Box<[u8]>, FileId)>,
    symbols: FxHashMap<Process, TimedSymbols>,
}

impl Jitdumps {
    pub(super) fn observe(&mut self, record: Record<'_>, time: u64) {
        if let Some(dump) = Mapping::parse(record).filter(is_jitdump) {
            self.announced
                .push((dump.pid, time, dump.path.into(), dump.file));
        }
    }

    /// Reads each dump from where it was written, or else from beside the recording. Returns warnings.
    pub(super) fn load(
        &mut self,
        header: &Header,
        code: &RecordedCode,
        source: &Source,
        texts: &mut Numbered<Box<[u8]>>,
    ) -> Vec<String> {
        let attr = header.events.first().map(|event| event.attr);
        let is_monotonic = attr.is_some_and(|attr| {
            attr.has(AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC
        });
        let (mut missing, mut damaged, mut ambiguous) = (None, None, None);
        let mut by_process: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (pid, time, path, file) in std::mem::take(&mut self.announced) {
            let process = code.processes().at(pid, time);
            by_process.entry(process).or_default().insert(path, file);
        }
        let beside = source.name().parent().unwrap_or(Path::new(""));
        for (process, paths) in by_process {
            let mut dump = Dump {
                symbols: Vec::new(),
                has_times: is_monotonic,
            };
            for (path, &file) in &paths {
                let mapping = Mapping {
                    path,
                    file,
                    ..Mapping::default()
                };
                match code.library().files().jitdump_of(process, &mapping, beside) {
                    Err(cause) => missing = Some((Escaped::new(path).to_string(), cause)),
                    Ok(file) if dump.read(BufReader::new(&file), texts).is_ok() => {}
                    Ok(_) => damaged = Some(Escaped::new(path).to_string()),
                }
            }
            let life = process.born.unwrap_or(0)..=process.ended.unwrap_or(u64::MAX);
            dump.symbols
                .retain(|symbol| !dump.has_times || life.contains(&symbol.since));
            if !dump.has_times {
                dump.symbols.iter_mut().for_each(|symbol| symbol.since = 0);
            }
            let symbols = TimedSymbols::new(dump.symbols);
            if !dump.has_times && symbols.has_overlaps() {
                ambiguous = Some(process.pid);
            }
            self.symbols.insert(process, symbols);
        }
        let warnings = [
            missing.map(|(path, cause)| format!("cannot read the jitdump {path}: {cause}; put it there, or beside the recording")),
            damaged.map(|path| format!("the jitdump {path} is damaged or cut short; the functions before that are named")),
            ambiguous.map(|pid| format!(
                "process {pid} used addresses for several functions, and its jitdump is on another clock than the samples, \
                 so each has the last one's name; record with -k 1, and without JITDUMP_USE_ARCH_TIMESTAMP"
            )),
        ];
        warnings.into_iter().flatten().collect()
    }

    pub(super) fn of(&self, process: Process) -> Option<&TimedSymbols> {
        self.symbols.get(&process)
    }
}

struct Dump {
    symbols: Vec<TimedSymbol>,
    /// Whether its times can be compared with the samples'.
    has_times: bool,
}

impl Dump {
    fn read(&mut self, mut input: impl BufRead, texts: &mut Numbered<Box<[u8]>>) -> io::Result<()> {
        let input = &mut input;
        let [magic, _version, header_len, _machine, _padding, _pid] = halves(input)?;
        let [_time, flags] = words(input)?;
        let rest = u64::from(header_len)
            .checked_sub(HEADER_LEN)
            .filter(|_| magic == MAGIC);
        skip(input.take(rest.ok_or(io::ErrorKind::InvalidData)?))?;
        self.has_times &= flags & CYCLE_STAMPS == 0;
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
                name.pop_if(|last| *last == 0);
                let name = number(texts, name.into());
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
