//! Reads a recording as perf does: sorts it round by round, and names each sample on the way.

use crate::summary::Summary;
use perf_compress::Decompressor;
use perf_data::read::{Reader, check};
use perf_data::record::{Kind, Record};
use perf_data::{AttrFlags, Comm, Layouts, Mapping, Task};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The lowest bits of a sample's address tell its CPU.
const MOST_CPUS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Named {
    /// No two samples have the same.
    pub(crate) time: u64,
    pub(crate) cpu: usize,
    pub(crate) pid: u32,
    pub(crate) comm: Option<String>,
    pub(crate) binary: Option<String>,
}

/// A file or directory that has no damage, and whose round markers are valid.
pub(crate) struct Recording {
    /// In the order in which a reader delivers them.
    pub(crate) samples: Vec<Named>,
    pub(crate) finished: bool,
    pub(crate) lost: u64,
    pub(crate) markers: usize,
    pub(crate) bytes: u64,
}

impl Recording {
    pub(crate) fn read(path: &Path) -> Self {
        let open = || {
            let reader = Reader::open(path).unwrap();
            reader.inflating(Decompressor::new, Decompressor::inflate)
        };
        let report = check(open());
        assert_eq!(report.damage, None);
        let mut reader = open();
        let layouts = Layouts::new(&reader.header().events);
        let overwrites = reader.header().events[0]
            .attr
            .has(AttrFlags::WRITE_BACKWARD);
        let mut seen = HashSet::new();
        let (mut names, mut queue) = (Names::default(), Vec::new());
        let (mut newest, mut newest_at_marker, mut delivered, mut markers) = (0, 0, 0, 0);
        while let Some(record) = reader.next_record().unwrap() {
            let kind = record.kind();
            if kind == Kind::FINISHED_ROUND {
                markers += 1;
                delivered = std::mem::replace(&mut newest_at_marker, newest);
                names.deliver_until(delivered, &mut queue);
            } else if kind < Kind::HEADER_ATTR {
                match layouts.time(record).unwrap() {
                    0 | u64::MAX => names.deliver(record),
                    time => {
                        // A later snapshot in the same file repeats names under their old times.
                        let repeats = overwrites && kind != Kind::SAMPLE && !seen.insert(time);
                        let in_time = time >= delivered || repeats;
                        assert!(in_time, "{kind:?} at {time} is after its round");
                        newest = newest.max(time);
                        queue.push((time, record.bytes().to_vec()));
                    }
                }
            }
        }
        names.deliver_until(u64::MAX, &mut queue);
        Self {
            samples: names.samples,
            finished: report.finished,
            lost: report.lost,
            markers,
            bytes: size(path),
        }
    }
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(members) => members.map(|member| size(&member.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().len(),
    }
}

#[derive(Clone, Default)]
struct Process {
    comm: Option<String>,
    maps: Vec<(Range<u64>, String)>,
}

#[derive(Default)]
struct Names {
    processes: HashMap<u32, Process>,
    samples: Vec<Named>,
}

impl Names {
    fn deliver_until(&mut self, until: u64, queue: &mut Vec<(u64, Vec<u8>)>) {
        queue.sort_by_key(|(time, _)| *time);
        let due = queue.partition_point(|(time, _)| *time <= until);
        for (_, bytes) in queue.drain(..due) {
            self.deliver(Record::first(&bytes).unwrap());
        }
    }

    fn deliver(&mut self, record: Record<'_>) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if let Some(comm) = Comm::parse(record) {
            self.process(comm.pid).comm = Some(text(comm.name));
        } else if let Some(map) = Mapping::parse(record) {
            let range = map.start..map.start + map.len;
            self.process(map.pid).maps.push((range, text(map.path)));
        } else if record.kind() == Kind::FORK {
            let task = Task::parse(record).unwrap();
            let mut child = self.process(task.ppid).clone();
            child.maps.retain(|_| Task::copies_maps(record));
            self.processes.insert(task.pid, child);
        } else if record.kind() == Kind::SAMPLE {
            let words = record.body().as_chunks::<8>().0;
            let [ip, pid_twice, time] = [1, 2, 3].map(|index| u64::from_ne_bytes(words[index]));
            let pid = pid_twice as u32;
            let Process { comm, maps } = self.process(pid).clone();
            let map = maps.into_iter().rfind(|(range, _)| range.contains(&ip));
            self.samples.push(Named {
                time,
                cpu: (ip % MOST_CPUS as u64) as usize,
                pid,
                comm,
                binary: map.map(|(_, path)| path),
            });
        }
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }
}

pub(crate) fn on_cpu<'a>(cpu: usize, samples: impl IntoIterator<Item = &'a Named>) -> Vec<Named> {
    let own = samples.into_iter().filter(|sample| sample.cpu == cpu);
    own.cloned().collect()
}

/// Shows the first difference, not thousands of samples.
#[track_caller]
pub(crate) fn assert_same(found: &[Named], expected: &[Named]) {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found, expected, "sample {index}");
    }
    assert_eq!(found.len(), expected.len(), "the number of samples");
}

/// Each CPU's samples are all there, once, under their names, and in order from file to file.
#[track_caller]
pub(crate) fn assert_series(files: &[Recording], expected: &[Named]) {
    for cpu in 0..MOST_CPUS {
        let found = on_cpu(cpu, files.iter().flat_map(|file| &file.samples));
        assert_same(&found, &on_cpu(cpu, expected));
    }
}

/// Each CPU's samples are its first ones, with no gap, under their names.
#[track_caller]
pub(crate) fn assert_beginning(found: &[Named], all: &[Named]) {
    for cpu in 0..MOST_CPUS {
        let (found, mut expected) = (on_cpu(cpu, found), on_cpu(cpu, all));
        expected.truncate(found.len());
        assert_same(&found, &expected);
    }
}

/// Reads finished files, and checks that `summary` is true of them.
pub(crate) fn read_and_check(paths: &[PathBuf], summary: &Summary) -> Vec<Recording> {
    let files: Vec<_> = paths.iter().map(|path| Recording::read(path)).collect();
    assert!(files.iter().all(|file| file.finished));
    let total = |of: fn(&Recording) -> u64| files.iter().map(of).sum::<u64>();
    assert_eq!(summary.files, files.len() as u64);
    assert_eq!(summary.samples, total(|file| file.samples.len() as u64));
    assert_eq!(summary.bytes, total(|file| file.bytes));
    assert_eq!(summary.lost(), total(|file| file.lost));
    files
}
