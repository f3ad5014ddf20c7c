//! The records of one process.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use perf_data::{BuildId, Comm, Encoder, FileId, Mapping, Namespaces, Task};

use super::{TaskScan, maps};
use crate::build_ids::{elf, open};
use crate::text;

/// In the order of a NAMESPACES record.
const NAMESPACES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];
const PF_KTHREAD: u64 = 0x0020_0000;

/// One thread's part in a scan.
pub(super) struct Scanner<'a> {
    pub(super) options: &'a TaskScan,
    pub(super) encoder: &'a Encoder,
    pub(super) build_ids: HashMap<FileId, Option<BuildId>>,
}

pub(super) struct Found {
    pub(super) pid: u32,
    pub(super) records: Vec<u8>,
    pub(super) gap: Option<Gap>,
}

/// Why mappings are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gap {
    TimedOut,
    Denied,
}

/// What a task's `stat` file says.
struct Stat<'a> {
    name: &'a [u8],
    ppid: u32,
    is_kernel_thread: bool,
    threads: u32,
}

impl<'a> Stat<'a> {
    fn parse(stat: &'a [u8]) -> Option<Self> {
        // The name may hold anything, but no field after it holds a parenthesis.
        let (_, rest) = text::split_once(stat, b'(')?;
        let (name, rest) = rest.split_at(rest.iter().rposition(|&byte| byte == b')')?);
        // Numbered as in proc_pid_stat(5); the closing parenthesis stands for field 2.
        let field = |number: usize| text::words(rest).nth(number - 2);
        Some(Self {
            name,
            ppid: text::decimal(field(4)?)?,
            is_kernel_thread: text::decimal::<u64>(field(9)?)? & PF_KTHREAD != 0,
            threads: text::decimal(field(20)?)?,
        })
    }
}

impl Scanner<'_> {
    pub(super) fn process(&mut self, pid: u32) -> Found {
        let mut records = Vec::new();
        let gap = self.describe(pid, &mut records).err();
        Found { pid, records, gap }
    }

    fn describe(&mut self, pid: u32, out: &mut Vec<u8>) -> Result<(), Gap> {
        let tasks = self.options.machine.path(format!("proc/{pid}/task"));
        // The process's own `stat` would add up the times of all its threads.
        let stat = text::read(tasks.join(format!("{pid}/stat"))).unwrap_or_default();
        let Some(stat) = Stat::parse(&stat) else {
            return Ok(());
        };
        let mut others = if stat.threads == 1 {
            Vec::new()
        } else {
            text::numbered(&tasks, "")
        };
        others.retain(|&tid| tid != pid);

        let task = |tid, ppid| Task {
            pid,
            tid,
            ppid,
            ptid: ppid,
        };
        self.thread(&tasks, task(pid, stat.ppid), stat.name, out);
        for &tid in &others {
            if let Ok(name) = text::read(tasks.join(format!("{tid}/comm"))) {
                let name = name.strip_suffix(b"\n").unwrap_or(&name);
                self.thread(&tasks, task(tid, pid), name, out);
            }
        }
        if self.options.maps && !stat.is_kernel_thread {
            // A leader that has exited shows no mappings, but the threads that outlive it do.
            for tid in [pid].into_iter().chain(others) {
                if self.mappings(&tasks, pid, tid, out)? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn thread(&self, tasks: &Path, task: Task, name: &[u8], out: &mut Vec<u8>) {
        let Task { pid, tid, .. } = task;
        self.encoder.fork(out, &task, false);
        self.encoder.comm(
            out,
            &Comm {
                pid,
                tid,
                name,
                exec: false,
            },
        );
        if self.options.namespaces {
            let link = |kind| {
                let metadata = fs::metadata(tasks.join(format!("{tid}/ns/{kind}")));
                metadata.map_or((0, 0), |namespace| (namespace.dev(), namespace.ino()))
            };
            let links = NAMESPACES.map(link).to_vec();
            self.encoder
                .namespaces(out, &Namespaces { pid, tid, links });
        }
    }

    /// Whether the thread showed any mapping.
    fn mappings(
        &mut self,
        tasks: &Path,
        pid: u32,
        tid: u32,
        out: &mut Vec<u8>,
    ) -> Result<bool, Gap> {
        let began = Instant::now();
        let mut reader = match File::open(tasks.join(format!("{tid}/maps"))) {
            Ok(file) => BufReader::new(file),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(Gap::Denied),
            Err(_) => return Ok(false),
        };
        let (mut line, mut any) = (Vec::new(), false);
        while reader.read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            if began.elapsed() > self.options.timeout {
                return Err(Gap::TimedOut);
            }
            if let Some(mapping) = maps::parse(line.strip_suffix(b"\n").unwrap_or(&line)) {
                // Until it is announced, `pid` is whichever thread `/proc` can be asked through.
                self.mapping(
                    pid,
                    Mapping {
                        pid: tid,
                        tid,
                        ..mapping
                    },
                    out,
                );
                any = true;
            }
            line.clear();
        }
        Ok(any)
    }

    fn mapping(&mut self, pid: u32, mapping: Mapping<'_>, out: &mut Vec<u8>) {
        let readable = mapping.prot & libc::PROT_READ.cast_unsigned() != 0;
        if mapping.data && !(self.options.data_maps && readable) {
            return;
        }
        let path = self.real_path(&mapping);
        let mapping = Mapping {
            path: &path,
            ..mapping
        };
        let file = self
            .build_id(&mapping)
            .map_or(mapping.file, FileId::BuildId);
        self.encoder.mmap(
            out,
            &Mapping {
                pid,
                tid: pid,
                file,
                ..mapping
            },
        );
    }

    /// The path as the kernel's own records give it.
    fn real_path<'a>(&self, mapping: &Mapping<'a>) -> Cow<'a, [u8]> {
        // Readers look for a JIT's symbol file only under this name.
        if mapping.path.is_empty() || mapping.path.starts_with(b"[anon:") {
            return Cow::Borrowed(b"//anon");
        }
        if !mapping.path.contains(&b'\\') {
            return Cow::Borrowed(mapping.path);
        }
        // `\012` is a newline or those very four bytes. Only the link can tell.
        Cow::Owned(
            match fs::read_link(open::map_file(&self.options.machine, mapping)) {
                Ok(path) => path.into_os_string().into_encoded_bytes(),
                Err(_) => text::unescape(mapping.path, b"\n"),
            },
        )
    }

    fn build_id(&mut self, mapping: &Mapping<'_>) -> Option<BuildId> {
        if !self.options.build_ids_in_maps || mapping.data || mapping.file == FileId::Unknown {
            return None;
        }
        if let Some(&known) = self.build_ids.get(&mapping.file) {
            return known;
        }
        let id = elf::of_file(&open::mapped(&self.options.machine, mapping)?);
        self.build_ids.insert(mapping.file, id);
        id
    }
}
