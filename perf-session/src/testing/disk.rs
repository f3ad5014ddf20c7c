//! A real output in a scratch folder, with writers that can be held up.

use super::reading::{Recording, read_and_check};
use super::world::World;
use crate::config::Config;
use crate::prelude::Prelude;
use crate::stages::output::{Destinations, Output, OutputPolicy, Overwriting, Parts};
use crate::stages::writer::{Order, Report, Writer, Writers};
use crate::summary::Summary;
use perf_aio::WriterKind;
use perf_compress::{Compressor, Zstd};
use perf_data::{
    DataWriter, Error, Features, Finished, Format, Header, PipeWriter, Stream, StreamEnd,
};
use perf_synth::Machine;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use tempfile::TempDir;

pub(crate) fn zstd() -> Box<dyn Compressor> {
    Box::new(Zstd::new(1).unwrap())
}

#[derive(Default)]
pub(crate) struct Log {
    /// What a reader found right after each checkpoint.
    pub(crate) checkpoints: Vec<Recording>,
    /// The length of each batch that was written.
    pub(crate) writes: Vec<usize>,
    /// While set, orders are only obeyed for someone who waits for them.
    pub(crate) is_slow: bool,
    orders: VecDeque<(usize, Order)>,
    writer: Writer,
}

impl Log {
    pub(crate) fn catch_up(&mut self) {
        while let Some((stream, order)) = self.orders.pop_front() {
            if let Order::Write(batch) = &order {
                self.writes.push(batch.len());
            }
            self.writer.send(stream, order);
        }
    }
}

pub(crate) struct Disk {
    log: Arc<Mutex<Log>>,
    folder: TempDir,
}

impl Disk {
    pub(crate) fn begin(
        world: &World,
        format: Format,
        config: &Config,
        is_compressed: bool,
    ) -> (Self, Output) {
        let (folder, log) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Log>>::default());
        let path = folder.path().join("perf.data");
        let place = perf_data::Output::new(&path).timestamped(config.rotation.is_some());
        let data: Box<dyn DataWriter> = match format {
            Format::File => Box::new(place.file().unwrap()),
            Format::Directory => Box::new(place.directory().unwrap()),
            _ => Box::new(PipeWriter::new(File::create(&path).unwrap(), &path)),
        };
        let events = &world.kernel.events;
        let parts = Parts {
            batch_len: world.shared.buffer.pool.batch_len(),
            waits: None,
            destinations: Destinations {
                writers: Box::new(Slow(log.clone())),
                data: Box::new(Watched(data, path, log.clone())),
                open_writer: Box::new(|to| Ok(WriterKind::Write.open(to)?.writer)),
                streams: world.kernel.ring_ends.len(),
            },
            compressor: is_compressed.then(zstd),
            build_ids: None,
        };
        let header = Header::new(events.clone(), Features::default());
        let mut prelude = Prelude::bare(header, Machine::current(), Box::new(|| None));
        prelude.task_records.clone_from(&world.kernel.scan);
        let policy = OutputPolicy::new(format, config, events, Overwriting::None);
        let mut output =
            Output::begin(world.shared.context.clone(), policy, parts, prelude).unwrap();
        output.publish().unwrap();
        (Self { log, folder }, output)
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let entries = self.folder.path().read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// Reads the files, oldest first, and checks that the summary is true of them.
    pub(crate) fn read(&self, summary: &Summary) -> Vec<Recording> {
        assert!(summary.failure.is_none(), "{:?}", summary.failure);
        read_and_check(&self.paths(), summary)
    }
}

struct Slow(Arc<Mutex<Log>>);

impl Writers for Slow {
    fn send(&mut self, stream: usize, order: Order) {
        let mut log = self.0.lock().unwrap();
        log.orders.push_back((stream, order));
        if !log.is_slow {
            log.catch_up();
        }
    }

    fn wait(&mut self) {
        self.0.lock().unwrap().catch_up();
    }

    fn next_report(&mut self) -> Option<Report> {
        self.0.lock().unwrap().writer.next_report()
    }
}

/// Reads the recording at each checkpoint, as a kill at that moment would leave it.
struct Watched(Box<dyn DataWriter>, PathBuf, Arc<Mutex<Log>>);

impl DataWriter for Watched {
    fn format(&self) -> Format {
        self.0.format()
    }

    fn begin(
        &mut self,
        header: &Header,
        prelude: &[u8],
        rings: usize,
    ) -> Result<Vec<Stream>, Error> {
        self.0.begin(header, prelude, rings)
    }

    fn publish(&mut self) -> Result<(), Error> {
        self.0.publish()
    }

    fn checkpoint_with_build_ids(
        &mut self,
        build_ids: &[perf_data::BuildIdEntry],
        room: u64,
        append: &mut dyn FnMut(&[u8]) -> io::Result<u64>,
    ) -> Result<(), Error> {
        self.0.checkpoint_with_build_ids(build_ids, room, append)?;
        let found = Recording::read(&self.1);
        self.2.lock().unwrap().checkpoints.push(found);
        Ok(())
    }

    fn finish(&mut self, ends: &[StreamEnd], late: &Features) -> Result<Finished, Error> {
        self.0.finish(ends, late)
    }

    fn overhead(&self, late: &Features) -> u64 {
        self.0.overhead(late)
    }
}
