//! A panic in a plugged-in writer or compressor ends the recording with a valid file and an error.

use crate::common::check;
use perf_aio::{AsyncWriter, Batch, WriterKind};
use perf_compress::{Compressor, Description, Zstd};
use perf_data::{DataWriter, Output};
use perf_session::{Backend, Config, Ending, Session, Summary, Workload};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use testkit::{NUMBERED_EVENT, Scratch, require};

/// Panics in every call once 6 MiB have gone through it or its siblings.
struct Fragile<T>(T, Arc<AtomicUsize>);

impl<T> Fragile<T> {
    fn pass(&mut self, len: usize) -> &mut T {
        assert!(self.1.fetch_add(len, Relaxed) < 6 << 20, "made-up bug");
        &mut self.0
    }
}

impl AsyncWriter for Fragile<Box<dyn AsyncWriter>> {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        self.pass(batch.len()).submit(batch)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass(0).flush()
    }

    fn written(&self) -> u64 {
        self.0.written()
    }
}

impl Compressor for Fragile<Zstd> {
    fn compress(&mut self, records: &[u8], out: &mut Vec<u8>) -> Result<(), perf_compress::Error> {
        self.pass(records.len()).compress(records, out)
    }

    fn bound(&self, len: usize) -> usize {
        self.0.bound(len)
    }

    fn description(&self) -> Description {
        self.0.description()
    }
}

/// Records, with a lane for each CPU, a workload that would go on for minutes.
fn record(path: &Path, directory: bool, compressed: bool) -> Summary {
    let mut config = Config::default();
    config.request.events(NUMBERED_EVENT);
    config.request.target.launches = true;
    config.threads = Some("cpu".parse().unwrap());
    config.build_ids = None;
    let data: Box<dyn DataWriter> = match directory {
        true => Box::new(Output::new(path).directory().unwrap()),
        false => Box::new(Output::new(path).file().unwrap()),
    };
    let passed = Arc::new(AtomicUsize::new(0));
    let backend = if compressed {
        Backend::new(data, |to| Ok(WriterKind::Write.open(to)?.writer))
            .compressed(move || Ok(Box::new(Fragile(Zstd::new(1)?, passed.clone()))))
    } else {
        Backend::new(data, move |to| {
            let writer = WriterKind::Write.open(to)?.writer;
            Ok(Box::new(Fragile(writer, passed.clone())))
        })
    };
    let argv = testkit::workload_argv("numbered 2 10000000 1000 every 50");
    let mut workload = Workload::hold(&argv).unwrap();
    let summary = Session::new(config)
        .unwrap()
        .run(backend, Some(&mut workload), drop);
    assert!(!workload.wait().unwrap().success());
    summary.unwrap()
}

#[test]
fn a_panic_leaves_a_finished_recording_and_an_error() {
    require!(Perf, Tracefs, Cc);
    for (directory, compressed) in [(false, false), (false, true), (true, false), (true, true)] {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let summary = record(&path, directory, compressed);
        assert_eq!(summary.ending, Ending::Failed);
        let failure = summary.failure.unwrap().to_string();
        assert!(failure.contains("made-up bug"), "{failure}");
        let report = check(&path);
        let samples = testkit::script(&path, &["-F", "tid"]).lines().count();
        assert!(
            samples > 0 && report["finished"] == true && report["samples"] == samples,
            "{report}"
        );
    }
}
