use super::*;
use crate::coordinator::{self, Target};
use perf_aio::WriterKind;
use perf_data::read::{Reader, check};
use perf_data::{Encoder, Features, Header, Output, Sample, SampleType};
use perf_mmap::RingReader;
use std::io;

/// Gives its records in the first pass. In the next it panics, or finds nothing.
struct Scripted {
    records: Vec<u8>,
    panics: bool,
}

impl RingReader for Scripted {
    fn begin_pass(&mut self) -> io::Result<usize> {
        assert!(!self.panics || !self.records.is_empty(), "made-up bug");
        Ok(self.records.len())
    }

    fn pending(&mut self) -> io::Result<&[u8]> {
        Ok(&self.records)
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        self.records.drain(..len);
        Ok(())
    }
}

#[test]
fn a_panic_in_one_of_several_lanes_ends_the_recording_whole() {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(SampleType::IP | SampleType::TID | SampleType::TIME);
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let events = vec![Event::new(attr, "clock", vec![1])];
    let mut records = Vec::new();
    (1..=5).for_each(|time| Encoder::new(&attr).sample(&mut records, &Sample::new(7, 7, 1, time)));
    let ring = |cpu| Ring {
        reader: Box::new(Scripted {
            records: records.clone(),
            panics: cpu == 0,
        }),
        role: Role::Forward,
        bytes: 1 << 20,
        cpu: Some(cpu),
        descriptors: Vec::new(),
    };
    let config = Config {
        threads: Some("cpu".parse().unwrap()),
        ..Config::default()
    };
    let folder = tempfile::tempdir().unwrap();
    let file = Output::new(folder.path().join("perf.data")).file().unwrap();
    let backend = Backend::new(Box::new(file), |to| Ok(WriterKind::Write.open(to)?.writer));
    let (handle, messages) = Handle::new();
    let rings = vec![ring(0), ring(1)];
    let pipeline = Pipeline::start(
        rings,
        &events,
        Vec::new(),
        &config,
        &backend,
        Limits::current(),
        handle,
    )
    .unwrap();
    let preface = Preface {
        header: Header::new(events, Features::default()),
        machine: Machine::current(),
        machine_records: Vec::new(),
        task_records: Vec::new(),
        build_ids: None,
        read_losses: Box::new(|| None),
    };
    let running = pipeline
        .connect(&config, backend, preface)
        .unwrap()
        .publish()
        .unwrap();
    assert_eq!(running.lanes.shared.lanes(), 2);
    let target = Target {
        events: None,
        ends_with_tasks: false,
        terminate: &|| (),
        unwatched: None,
    };
    let summary = coordinator::run(running, &config, target, messages, &mut drop);
    assert!(matches!(summary.failure, Some(Error::Panic(text)) if text == "made-up bug"));
    let report = check(Reader::open(&summary.path).unwrap());
    assert_eq!(
        (report.samples, report.finished, report.damage),
        (10, true, None)
    );
}
