use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use perf_data::record::records;
use perf_data::{
    Attr, AttrFlags, Encoder, Event, Features, Header, Mapping, Recording, SampleType,
};
use perf_synth::{DeferredMaps, Machine, TaskModel};
use testkit::{Printed, Scratch};

/// A machine made of files.
pub(crate) struct MadeUp(pub(crate) Scratch);

impl MadeUp {
    pub(crate) fn new() -> Self {
        Self(Scratch::new())
    }

    pub(crate) fn put(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub(crate) fn machine(&self) -> Machine {
        Machine::at(self.0.path())
    }
}

pub(crate) fn event_with(fields: SampleType) -> Event {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1;
    attr.set_sample_type(SampleType::IP | SampleType::TID | fields);
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    Event::new(attr, "cpu-clock", vec![1])
}

pub(crate) fn event() -> Event {
    event_with(SampleType::TIME)
}

pub(crate) fn encoder() -> Encoder {
    Encoder::new(&event().attr)
}

pub(crate) fn mappings(bytes: &[u8]) -> Vec<Mapping<'_>> {
    records(bytes).filter_map(Mapping::parse).collect()
}

pub(crate) fn write_recording(
    directory: &Scratch,
    event: Event,
    mut features: Features,
    records: &[u8],
) -> PathBuf {
    let path = directory.join("perf.data");
    if features.get(perf_data::Feature::NRCPUS).is_none() {
        features.cpu_counts(8, 8);
    }
    let mut recording = Recording::create(&path, &Header::new(vec![event], features)).unwrap();
    recording.append(records).unwrap();
    recording.finish(&Features::default()).unwrap();
    path
}

/// The output of a command that must succeed in silence.
pub(crate) fn run(command: &mut Command) -> String {
    Printed::from(testkit::output(command)).clean()
}

/// The lines of `text`, with single spaces.
pub(crate) fn tidy(text: &str) -> Vec<String> {
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.lines().map(line).collect()
}

/// Builds a C program with this build id.
pub(crate) fn compile(program: &Path, id: &str, body: &str) {
    let source = program.with_file_name("source.c");
    let headers = "#include <pthread.h>\n#include <stdio.h>\n";
    fs::write(&source, format!("{headers}{body}")).unwrap();
    let flags = ["-pthread", &format!("-Wl,--build-id=0x{id}"), "-o"];
    run(Command::new("cc").arg(&source).args(flags).arg(program));
}

/// The address of a kernel symbol, unless it is hidden.
pub(crate) fn kernel_symbol(name: &str) -> Option<u64> {
    let symbols = fs::read_to_string("/proc/kallsyms").ok()?;
    let line = symbols
        .lines()
        .find(|line| line.split(' ').nth(2) == Some(name))?;
    u64::from_str_radix(line.split(' ').next()?, 16)
        .ok()
        .filter(|&address| address != 0)
}

/// The records that begin a file, with all mappings.
pub(crate) fn replay(model: &TaskModel) -> Vec<u8> {
    let (mut deferred, mut out) = (DeferredMaps::default(), Vec::new());
    deferred.open(model, &mut out);
    deferred.append_all(model, &mut out);
    out
}
