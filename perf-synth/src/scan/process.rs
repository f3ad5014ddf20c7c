//! The records of one process.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use perf_data::{BuildId, Comm, Encoder, FileId, Mapping, Namespaces, Task};
use perf_procfs::Stat;

use super::TaskScan;
use super::sharing::{Lenders, Line, MANY, Space};
use crate::{proc_maps, text};

/// In the order of a NAMESPACES record.
const NAMESPACES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];

/// One thread's part in a scan.
pub(super) struct Scanner<'a> {
    pub(super) options: &'a TaskScan,
    pub(super) encoder: &'a Encoder,
    pub(super) lenders: &'a Lenders,
    pub(super) build_ids: HashMap<FileId, Option<BuildId>>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) pid: u32,
    /// Its records rely on those of a process with a lower depth.
    pub(super) depth: usize,
    pub(super) records: Vec<u8>,
    pub(super) gap: Option<Gap>,
}

/// Why mappings are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gap {
    TimedOut,
    Denied,
    /// Its name is missing too.
    Hidden,
}

impl Scanner<'_> {
    pub(super) fn process(&mut self, pid: u32) -> Found {
        let mut found = Found {
            pid,
            ..Found::default()
        };
        let tasks = self.options.machine.path(format!("proc/{pid}/task"));
        match self.options.machine.proc.thread_stat(pid, pid) {
            Ok(stat) => self.describe(&tasks, &stat, &mut found),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                found.gap = Some(Gap::Hidden)
            }
            Err(_) => {}
        }
        found
    }

    fn describe(&mut self, tasks: &Path, stat: &Stat, found: &mut Found) {
        let (pid, ppid) = (found.pid, stat.parent().unwrap_or(0));
        let mut others = if stat.threads() == Some(1) {
            Vec::new()
        } else {
            text::numbered(tasks, "")
        };
        others.retain(|&tid| tid != pid);

        let (mut lines, mut shown_by) = (Vec::new(), pid);
        if self.options.maps && !stat.is_kernel_thread() {
            // A leader that has exited shows no mappings, but the threads that outlive it do.
            for &tid in [pid].iter().chain(&others) {
                shown_by = tid;
                let shown = self.read_mappings(&tasks.join(format!("{tid}/maps")), &mut lines);
                found.gap = shown.err();
                if shown != Ok(false) {
                    break;
                }
            }
        }
        let space = if lines.len() < MANY {
            Arc::new(Space::alone(pid, lines))
        } else {
            // Readers look up a copied mapping in the JIT symbol file of the lender.
            let has_symbols = self.has_jit_symbols(pid, shown_by);
            let may_borrow = |line: &Line| !has_symbols || is_of_file(line);
            self.lenders.describe((pid, ppid), lines, may_borrow)
        };
        found.depth = space.depth();

        let out = &mut found.records;
        let task = |tid, ppid| Task {
            pid,
            tid,
            ppid,
            ptid: ppid,
        };
        let lender = space.lender.as_ref().map(|lender| lender.pid);
        self.encoder
            .fork(out, &task(pid, lender.unwrap_or(ppid)), lender.is_some());
        self.thread(tasks, pid, pid, stat.name(), out);
        for &tid in &others {
            if let Ok(name) = text::read(tasks.join(format!("{tid}/comm"))) {
                let name = name.strip_suffix(b"\n").unwrap_or(&name);
                self.encoder.fork(out, &task(tid, pid), false);
                self.thread(tasks, pid, tid, name, out);
            }
        }
        for mapping in space
            .own
            .iter()
            .filter_map(|line| proc_maps::parse(&line.text))
        {
            // Until it is announced, `pid` is whichever thread `/proc` can be asked through.
            self.mapping(
                pid,
                Mapping {
                    pid: shown_by,
                    tid: shown_by,
                    ..mapping
                },
                out,
            );
        }
    }

    /// Whether the process has a `/tmp/perf-<pid>.map`, by its own view of files and ids or by ours.
    fn has_jit_symbols(&self, pid: u32, tid: u32) -> bool {
        let machine = &self.options.machine;
        let inner_pid = machine.proc.status(pid, "NStgid");
        let inside = format!("proc/{tid}/root/tmp/perf-{}.map", inner_pid.unwrap_or(pid));
        machine.path(inside).exists() || machine.path(format!("tmp/perf-{pid}.map")).exists()
    }

    fn thread(&self, tasks: &Path, pid: u32, tid: u32, name: &[u8], out: &mut Vec<u8>) {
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

    /// Adds the wanted lines of a thread's `maps`, and says whether it showed any at all.
    fn read_mappings(&self, path: &Path, lines: &mut Vec<Line>) -> Result<bool, Gap> {
        let began = Instant::now();
        let mut reader = match File::open(path) {
            Ok(file) => BufReader::new(file),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(Gap::Denied),
            Err(_) => return Ok(false),
        };
        let (mut line, mut any) = (Vec::new(), false);
        while reader.read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            if began.elapsed() > self.options.timeout {
                return Err(Gap::TimedOut);
            }
            let text = line.strip_suffix(b"\n").unwrap_or(&line);
            if let Some(mapping) = proc_maps::parse(text) {
                let readable = mapping.prot & libc::PROT_READ.cast_unsigned() != 0;
                if !mapping.data || self.options.data_maps && readable {
                    lines.push(Line {
                        start: mapping.start,
                        end: mapping.start + mapping.len,
                        text: text.into(),
                    });
                }
                any = true;
            }
            line.clear();
        }
        Ok(any)
    }

    fn mapping(&mut self, pid: u32, mapping: Mapping<'_>, out: &mut Vec<u8>) {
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
            match fs::read_link(perf_binaries::map_files_link(
                self.options.machine.proc.root(),
                mapping,
            )) {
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
        let id = perf_binaries::build_id_of_mapped(self.options.machine.proc.root(), mapping);
        self.build_ids.insert(mapping.file, id);
        id
    }
}

fn is_of_file(line: &Line) -> bool {
    proc_maps::parse(&line.text).is_some_and(|mapping| mapping.file != FileId::Unknown)
}
