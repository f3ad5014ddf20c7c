//! Which `jit-PID.dump` files name each process's generated code.

use crate::source::Source;
use crate::text::{Numbered, number};
use perf_binaries::{Process, is_jitdump};
use perf_data::record::Record;
use perf_data::{AttrFlags, Escaped, FileId, Header, Mapping};
use perf_stacks::RecordedCode;
use perf_symbols::{Jitdump, TimedSymbols};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::Path;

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
            let mut dump = Jitdump::default();
            for (path, &file) in &paths {
                let mapping = Mapping {
                    path,
                    file,
                    ..Mapping::default()
                };
                match code.library().files().jitdump_of(process, &mapping, beside) {
                    Err(cause) => missing = Some((Escaped::new(path).to_string(), cause)),
                    Ok(file)
                        if dump
                            .read(BufReader::new(&file), |name| number(texts, name))
                            .is_ok() => {}
                    Ok(_) => damaged = Some(Escaped::new(path).to_string()),
                }
            }
            let has_times = is_monotonic && !dump.has_cycle_stamps;
            let life = process.born.unwrap_or(0)..=process.ended.unwrap_or(u64::MAX);
            dump.symbols
                .retain(|symbol| !has_times || life.contains(&symbol.since));
            if !has_times {
                dump.symbols.iter_mut().for_each(|symbol| symbol.since = 0);
            }
            let symbols = TimedSymbols::new(dump.symbols);
            if !has_times && symbols.has_overlaps() {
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
