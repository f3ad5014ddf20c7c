//! What `perf sched record` and its kin mean as flags of `perf record`.
//!
//! perf's `-m 1024` is left out: our rings follow the data rate, and are larger on most machines.

use crate::perfconfig::PerfConfig;
use perf_evsel::{Host, list_events};
use std::collections::HashSet;
use std::ffi::OsString;
use std::slice;

const IO_CALLS: &str = "read pread64 readv preadv write pwrite64 writev pwritev sync sync_file_range fsync msync \
    recvfrom recvmmsg recvmsg sendto sendmsg sendmmsg epoll_pwait epoll_wait poll ppoll pselect6 select";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tool {
    Sched,
    Lock,
    Kmem,
    Timechart,
}

impl Tool {
    pub(super) fn named(command: &str) -> Option<Self> {
        match command {
            "sched" => Some(Self::Sched),
            "lock" => Some(Self::Lock),
            "kmem" => Some(Self::Kmem),
            "timechart" => Some(Self::Timechart),
            _ => None,
        }
    }
}

/// An option that chooses a tool's events.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Slab,
    Page,
    PowerOnly,
    TasksOnly,
    IoOnly,
}

pub(super) struct Preset {
    tool: Tool,
    parts: Vec<Part>,
    /// The options that `perf record` has too.
    passed_on: Vec<OsString>,
}

impl Preset {
    pub(super) fn new(tool: Tool) -> Self {
        Self {
            tool,
            parts: Vec::new(),
            passed_on: Vec::new(),
        }
    }

    /// Takes a word between the tool and `record`, if it is an option that we know.
    pub(super) fn take_option(&mut self, word: &str) -> bool {
        match (self.tool, word) {
            // It concerns only reading.
            (_, "-f" | "--force") => {}
            (Tool::Sched | Tool::Lock | Tool::Kmem, "-v" | "--verbose")
            | (Tool::Lock, "-q" | "--quiet") => self.passed_on.push(word.into()),
            (Tool::Kmem, "--slab") => self.parts.push(Part::Slab),
            (Tool::Kmem, "--page") => self.parts.push(Part::Page),
            (Tool::Timechart, "-P" | "--power-only") => self.parts.push(Part::PowerOnly),
            (Tool::Timechart, "-T" | "--tasks-only") => self.parts.push(Part::TasksOnly),
            _ => return false,
        }
        true
    }

    /// Takes the options of `timechart record`, which has its own. Returns one that it cannot take.
    pub(super) fn take_record_options<'a>(
        &mut self,
        words: &mut slice::Iter<'a, OsString>,
    ) -> Option<&'a OsString> {
        while let (Tool::Timechart, [word, ..]) = (self.tool, words.as_slice())
            && word.as_encoded_bytes().starts_with(b"-")
        {
            words.next();
            match word.to_str().unwrap_or_default() {
                "--" => break,
                "-g" | "--callchain" => self.passed_on.push("-g".into()),
                "-I" | "--io-only" => self.parts.push(Part::IoOnly),
                "-o" | "--output" if let Some(path) = words.next() => {
                    self.passed_on.extend([word.clone(), path.clone()]);
                }
                option if self.take_option(option) => {}
                _ => return Some(word),
            }
        }
        None
    }

    fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    pub(super) fn flags(mut self) -> anyhow::Result<Vec<OsString>> {
        let mut line = Line::new();
        match self.tool {
            Tool::Sched => sched(&mut line),
            Tool::Lock => lock(&mut line),
            Tool::Kmem => {
                if self.parts.is_empty() {
                    self.parts.push(default_allocator()?);
                }
                self.kmem(&mut line);
            }
            Tool::Timechart if self.has(Part::PowerOnly) && self.has(Part::TasksOnly) => {
                anyhow::bail!("-P and -T leave nothing to record; give one of them")
            }
            Tool::Timechart => self.timechart(&mut line),
        }
        Ok([line.words, self.passed_on].concat())
    }

    fn kmem(&self, line: &mut Line) {
        line.flags("-a");
        if self.has(Part::Slab) {
            line.events("kmem:", "kmalloc kfree kmem_cache_alloc kmem_cache_free");
            line.events_if_present("kmem:", "kmalloc_node kmem_cache_alloc_node");
        }
        if self.has(Part::Page) {
            line.flags("-g");
            line.events("kmem:", "mm_page_alloc mm_page_free");
        }
    }

    fn timechart(&self, line: &mut Line) {
        line.flags("-a");
        if self.has(Part::IoOnly) {
            let events = IO_CALLS.split_whitespace().flat_map(|call| {
                ["enter", "exit"].map(|side| format!("syscalls:sys_{side}_{call}"))
            });
            let events: Vec<_> = events.filter(|event| line.may_exist(event)).collect();
            return line.flags(&format!("-e {} --exclude-perf", events.join(",")));
        }
        if !self.has(Part::PowerOnly) {
            line.events("sched:sched_", "wakeup switch");
        }
        if !self.has(Part::TasksOnly) {
            line.events("power:cpu_", "frequency idle");
        }
    }
}

fn sched(line: &mut Line) {
    line.flags("-a");
    line.events(
        "sched:sched_",
        "switch stat_runtime process_fork wakeup_new migrate_task",
    );
    let has_waking = line.may_exist("sched:sched_waking");
    line.events("sched:sched_", if has_waking { "waking" } else { "wakeup" });
    line.events_if_present("sched:sched_stat_", "wait sleep iowait");
}

fn lock(line: &mut Line) {
    // Only a kernel that was built to debug locks has these.
    let detailed = "acquire acquired contended release";
    line.flags("--synth task");
    if (detailed.split(' ')).all(|name| line.tracepoints.contains(&format!("lock:lock_{name}"))) {
        line.events("lock:lock_", detailed);
    } else {
        line.events("lock:contention_", "begin end");
        line.flags("--call-graph fp,8");
    }
}

fn default_allocator() -> anyhow::Result<Part> {
    let config = PerfConfig::read();
    config.get("kmem.default").map_or(Ok(Part::Slab), |it| {
        it.parse(|value| match value {
            "slab" => Ok(Part::Slab),
            "page" => Ok(Part::Page),
            _ => Err("write slab or page"),
        })
    })
}

struct Line {
    words: Vec<OsString>,
    /// Empty for a user who cannot read tracefs.
    tracepoints: HashSet<String>,
}

impl Line {
    fn new() -> Self {
        let listed = list_events(&Host::current(), Some("tracepoint"));
        Self {
            words: ["-R", "-c", "1"].map(OsString::from).into(),
            tracepoints: listed.into_iter().map(|event| event.name).collect(),
        }
    }

    /// Without a list it says yes, so that the recorder explains why it cannot have the event.
    fn may_exist(&self, event: &str) -> bool {
        self.tracepoints.is_empty() || self.tracepoints.contains(event)
    }

    fn flags(&mut self, flags: &str) {
        self.words.extend(flags.split(' ').map(OsString::from));
    }

    /// An `-e` for each, as in perf, where a `--filter` of the user's applies only to the last.
    fn events(&mut self, prefix: &str, names: &str) {
        for name in names.split(' ') {
            self.flags(&format!("-e {prefix}{name}"));
        }
    }

    fn events_if_present(&mut self, prefix: &str, names: &str) {
        for name in names.split(' ') {
            if self.tracepoints.contains(&format!("{prefix}{name}")) {
                self.events(prefix, name);
            }
        }
    }
}
