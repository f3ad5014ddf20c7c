//! Writer x compression x layout x mode: in every cell each sample comes back exactly once, with
//! its name and symbol, from a grandchild process.

use crate::common::{WRITERS, recorder_of, rotated_files, succeeded};
use std::path::PathBuf;
use std::process::Stdio;
use testkit::{Gated, ReadBack, Scratch, require};

const BURSTS: u64 = 3;
const CALLS: u64 = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    OneLane,
    Directory,
    SingleFile,
    Pipe,
    ThreadedPipe,
}

impl Layout {
    const ALL: [Self; 5] = [
        Self::OneLane,
        Self::Directory,
        Self::SingleFile,
        Self::Pipe,
        Self::ThreadedPipe,
    ];

    fn flags(self) -> &'static str {
        match self {
            Self::OneLane => "",
            Self::Directory => "--threads",
            Self::SingleFile => "--threads --single-file",
            Self::Pipe => "-o fifo",
            Self::ThreadedPipe => "--threads -o fifo",
        }
    }

    fn is_pipe(self) -> bool {
        matches!(self, Self::Pipe | Self::ThreadedPipe)
    }
}

/// Records bursts on changing CPUs, with a snapshot after each but the last. Returns the files.
fn record_cell(dir: &Scratch, flags: &str, layout: Layout) -> Vec<PathBuf> {
    use std::io::{Read, Write};
    for name in ["fifo", "commands", "acks"] {
        rustix::fs::mkfifoat(rustix::fs::CWD, dir.join(name), 0o600.into()).unwrap();
    }
    let (fifo, copy) = (dir.join("fifo"), dir.join("perf.data"));
    let reader = layout.is_pipe().then(|| {
        std::thread::spawn(move || std::fs::write(copy, std::fs::read(fifo).unwrap()).unwrap())
    });
    let flags = format!(
        "-N -g -e {} --control fifo:commands,acks {} {flags}",
        testkit::NUMBERED_EVENT,
        layout.flags()
    );
    let mut recording =
        Gated::spawn(recorder_of(dir, &flags, "grandchild gated").stderr(Stdio::piped()));
    let open = |name| {
        std::fs::File::options()
            .read(true)
            .write(true)
            .open(dir.join(name))
            .unwrap()
    };
    let (mut commands, mut acks) = (open("commands"), open("acks"));
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    for burst in 0..BURSTS {
        recording.request(&format!("cpu {}", burst % cpus));
        recording.burst(CALLS);
        if burst + 1 < BURSTS {
            commands.write_all(b"snapshot\n").unwrap();
            acks.read_exact(&mut [0; 5]).unwrap();
        }
    }
    succeeded(&recording.child.output());
    reader.into_iter().for_each(|reader| reader.join().unwrap());
    if flags.contains("--switch-output") {
        rotated_files(dir)
    } else {
        vec![dir.join("perf.data")]
    }
}

fn check_cell(flags: &str, layout: Layout) {
    let dir = Scratch::new();
    let files = record_cell(&dir, flags, layout);
    assert_eq!(
        files.len() as u64,
        if flags.contains("--switch-output") {
            BURSTS
        } else {
            1
        }
    );
    let mut numbers = Vec::new();
    for file in files {
        assert_eq!(file.is_dir(), layout == Layout::Directory);
        let script = testkit::script(&file, &["-F", "trace:comm,event,trace,ip,sym,symoff"]);
        let named = script.split("\n\n").filter(|sample| {
            sample.trim_start().starts_with("grandchild") && sample.contains("call_numbered+")
        });
        numbers.extend(named.flat_map(testkit::numbers));
        if matches!(layout, Layout::OneLane | Layout::SingleFile) {
            let read_back = ReadBack::file(&file);
            assert_eq!(
                read_back.total_samples(),
                script.matches(testkit::NUMBERED_EVENT).count() as u64
            );
            assert!(
                read_back.times.is_sorted()
                    && read_back
                        .build_ids
                        .keys()
                        .any(|path| path.to_string_lossy().contains("libc"))
            );
        }
    }
    assert!(numbers.is_sorted(), "out of order");
    testkit::assert_exactly(&numbers, 0..BURSTS * CALLS);
}

fn check_table(mode: &str) {
    require!(Perf, Tracefs);
    let writers = WRITERS.map(|writer| format!("--writer={writer}"));
    for writer in writers
        .iter()
        .map(String::as_str)
        .chain(["--writer=threads --aio=8"])
    {
        for compression in ["", "-z"] {
            for layout in Layout::ALL
                .into_iter()
                .filter(|layout| !layout.is_pipe() || !mode.contains("--switch-output"))
            {
                let flags = format!("{mode} {writer} {compression}");
                println!("cell: {flags} {layout:?}");
                check_cell(&flags, layout);
            }
        }
    }
}

#[test]
fn plain() {
    check_table("");
}

#[test]
fn rotating() {
    check_table("--switch-output");
}

#[test]
fn overwriting() {
    check_table("--overwrite");
}

#[test]
fn overwriting_and_rotating() {
    check_table("--overwrite --switch-output");
}

/// The table's bursts are small. These fill many batches, on all CPUs at once.
#[test]
fn large_concurrent_recordings_are_complete_and_in_order() {
    require!(Perf, Tracefs);
    for (writer, layout) in WRITERS.iter().flat_map(|writer| {
        ["", "--threads", "--threads --single-file -z"].map(|layout| (writer, layout))
    }) {
        let dir = Scratch::new();
        let flags = format!(
            "-B -e {} --writer={writer} {layout}",
            testkit::NUMBERED_EVENT
        );
        crate::common::record(&dir, &flags, "numbered 4 15000 2000 every 100");
        testkit::assert_numbered(dir.join("perf.data"), 0..60_000);
    }
}
