//! Runs the real threads on a made-up kernel. No other test file uses the crate's private items.

use crate::control::coordinator::{self, Target};
use crate::handover::command::Action;
use crate::handover::message::Message;
use crate::limits::Limits;
use crate::prelude::Prelude;
use crate::testing::gate::{PATIENCE, wait_until};
use crate::testing::kernel::Kernel;
use crate::testing::reading::{Recording, read_and_check};
use crate::threads::pipeline::{Pipeline, Sources};
use crate::{Backend, Config, Ending, Handle, Notice, Rotation, Summary};
use perf_aio::{AsyncWriter, Batch, WriterKind};
use perf_compress::Zstd;
use perf_data::{DataWriter, Features, Header, Output};
use perf_synth::Machine;
use std::io;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) lanes: usize,
    pub(super) directory: bool,
}

/// One lane and two, into a file and a directory. A failed test's output ends with the one at fault.
pub(super) fn shapes() -> impl Iterator<Item = Shape> {
    let all = [(1, false), (2, false), (1, true), (2, true)].into_iter();
    all.map(|(lanes, directory)| Shape { lanes, directory })
        .inspect(|shape| println!("{shape:?}"))
}

type Hook = Arc<dyn Fn(&Path) + Send + Sync>;

pub(super) struct Setup {
    pub(super) config: Config,
    pub(super) compressed: bool,
    /// Called with the recording's path before each call that makes a writer write.
    pub(super) before_write: Hook,
    shape: Shape,
}

impl Setup {
    pub(super) fn new(shape: Shape) -> Self {
        let config = Config {
            threads: (shape.lanes > 1).then(|| "cpu".parse().unwrap()),
            // Made-up rings wake nobody, and this makes the lanes look often.
            checkpoint: Some(Duration::from_millis(10)),
            command_line: Vec::new(),
            ..Config::default()
        };
        Self {
            config,
            compressed: false,
            before_write: Arc::new(|_| ()),
            shape,
        }
    }

    pub(super) fn rotating(mut self, bytes: Option<u64>) -> Self {
        let period = None;
        self.config.rotation = Some(Rotation { bytes, period });
        self
    }

    pub(super) fn start(self, kernel: &mut Kernel) -> Rig {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("perf.data");
        let backend = self.backend(&path);
        let config = self.config;
        let (handle, messages) = Handle::new();
        let sources = Sources {
            rings: kernel.take_rings(),
            events: &kernel.events,
            copying: Default::default(),
            lanes: None,
            pace: crate::threads::pipeline::Pace::Easy,
        };
        let pipeline = Pipeline::start(
            sources,
            &config,
            &backend,
            Limits::current(),
            handle.clone(),
        );
        let prelude = Prelude {
            header: Header::new(kernel.events.clone(), Features::default()),
            machine: Machine::current(),
            machine_records: Vec::new(),
            task_records: take(&mut kernel.scan),
            build_ids: None,
            read_losses: Box::new(|| None),
        };
        let connected = pipeline.unwrap().connect(&config, backend, prelude);
        let running = connected.unwrap().publish().unwrap();
        assert_eq!(running.lanes.shared.lanes, self.shape.lanes);
        let coordinator = thread::spawn(move || {
            let target = Target {
                events: None,
                ends_with_tasks: false,
                terminate: &|| (),
                unwatched: None,
            };
            let mut rotated = Vec::new();
            let mut notify = |notice| {
                if let Notice::Rotated(path) = notice {
                    rotated.push(path);
                }
            };
            let summary = coordinator::run(running, &config, target, messages, &mut notify);
            (summary, rotated)
        });
        Rig {
            handle,
            path,
            folder,
            coordinator,
        }
    }

    fn backend(&self, path: &Path) -> Backend {
        let output = Output::new(path).timestamped(self.config.rotation.is_some());
        let data: Box<dyn DataWriter> = match self.shape.directory {
            true => Box::new(output.directory().unwrap()),
            false => Box::new(output.file().unwrap()),
        };
        let (hook, path) = (self.before_write.clone(), path.to_owned());
        let backend = Backend::new(data, move |to| {
            Ok(Box::new(Hooked {
                writer: WriterKind::Write.open(to)?.writer,
                hook: hook.clone(),
                path: path.clone(),
            }))
        });
        match self.compressed {
            true => backend.compressed(|| Ok(Box::new(Zstd::new(1)?))),
            false => backend,
        }
    }
}

/// A recording under way.
pub(super) struct Rig {
    pub(super) handle: Handle,
    pub(super) path: PathBuf,
    folder: TempDir,
    coordinator: JoinHandle<(Summary, Vec<PathBuf>)>,
}

impl Rig {
    /// Returns once the snapshot is saved.
    pub(super) fn snapshot(&self) {
        let (completion, saved) = mpsc::channel();
        let request = Message::Request(Action::Snapshot, Some(completion));
        self.handle.tell(request);
        saved.recv_timeout(PATIENCE).unwrap();
    }

    pub(super) fn stop(self) -> (Summary, Vec<Recording>) {
        self.handle.stop();
        let (summary, files) = self.wait_for_the_end();
        assert!(summary.failure.is_none(), "{:?}", summary.failure);
        assert_eq!(summary.ending, Ending::Stopped);
        (summary, files)
    }

    /// Reads the files, oldest first, and checks that the summary is true of them.
    pub(super) fn wait_for_the_end(self) -> (Summary, Vec<Recording>) {
        wait_until("the recording ends", || self.coordinator.is_finished());
        let (summary, mut paths) = self.coordinator.join().unwrap();
        paths.push(summary.path.clone());
        let entries = self.folder.path().read_dir().unwrap();
        let mut present: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        present.sort();
        assert_eq!(present, paths);
        let files = read_and_check(&paths, &summary);
        (summary, files)
    }
}

struct Hooked {
    writer: Box<dyn AsyncWriter>,
    hook: Hook,
    path: PathBuf,
}

impl AsyncWriter for Hooked {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        (self.hook)(&self.path);
        self.writer.submit(batch)
    }

    fn flush(&mut self) -> io::Result<()> {
        (self.hook)(&self.path);
        self.writer.flush()
    }

    fn written(&self) -> u64 {
        self.writer.written()
    }

    fn finish(&mut self) -> io::Result<()> {
        (self.hook)(&self.path);
        self.writer.finish()
    }
}
