//! Reading recordings back with `linux-perf-data`, which shares no code with perf or with us.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsStr;
use std::io::{BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use linux_perf_data::linux_perf_event_reader::{
    EventRecord, Mmap2FileId, RawEventRecord, RecordType,
};
use linux_perf_data::{PerfFileReader, PerfFileRecord};

/// What `linux-perf-data` finds in a recording. It cannot read a directory, or a pipe stream with tracepoints.
#[derive(Clone, Debug, Default)]
pub struct ReadBack {
    /// The number of samples of each event, by name. Every event is listed.
    pub samples: BTreeMap<String, u64>,
    /// The sum of each event's LOST_SAMPLES records, by name. Every event is listed.
    pub lost: BTreeMap<String, u64>,
    /// The times of the samples, in the order of delivery.
    pub times: Vec<u64>,
    /// Build ids in hex by path, from the feature section and from MMAP2 records.
    pub build_ids: BTreeMap<PathBuf, String>,
}

impl ReadBack {
    /// Reads a regular file, and panics on any error.
    #[track_caller]
    pub fn file(path: impl AsRef<Path>) -> Self {
        let file = BufReader::new(std::fs::File::open(path).expect("open the recording"));
        let reader = PerfFileReader::parse_file(file).expect("linux-perf-data opens the file");
        Self::read(reader).expect("linux-perf-data reads the file")
    }

    /// Reads a stream in pipe format, and panics on any error.
    #[track_caller]
    pub fn pipe(stream: &[u8]) -> Self {
        let reader = PerfFileReader::parse_pipe(stream).expect("linux-perf-data opens the stream");
        Self::read(reader).expect("linux-perf-data reads the stream")
    }

    /// The samples of all events.
    pub fn total_samples(&self) -> u64 {
        self.samples.values().sum()
    }

    /// The lost samples of all events.
    pub fn total_lost(&self) -> u64 {
        self.lost.values().sum()
    }

    fn read(reader: PerfFileReader<impl Read>) -> Result<Self, Box<dyn Error>> {
        let PerfFileReader {
            mut perf_file,
            mut record_iter,
        } = reader;
        let events = perf_file.event_attributes().iter();
        let names: Vec<_> = events
            .map(|event| event.name().unwrap_or("").to_owned())
            .collect();
        let zeros: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), 0)).collect();
        let mut found = Self {
            samples: zeros.clone(),
            lost: zeros,
            ..Self::default()
        };
        for object in perf_file.build_ids()?.values() {
            found.add_build_id(&object.path, &object.build_id);
        }
        while let Some(record) = record_iter.next_record(&mut perf_file)? {
            if let PerfFileRecord::EventRecord { attr_index, record } = record {
                found.add(&names[attr_index], record)?;
            }
        }
        Ok(found)
    }

    fn add(&mut self, event: &str, mut record: RawEventRecord) -> Result<(), Box<dyn Error>> {
        match record.parse()? {
            EventRecord::Sample(sample) => {
                *self.samples.entry(event.into()).or_default() += 1;
                self.times.extend(sample.timestamp);
            }
            EventRecord::Mmap2(map) => {
                if let Mmap2FileId::BuildId(id) = &map.file_id {
                    self.add_build_id(&map.path.as_slice(), id);
                }
            }
            _ if record.record_type == RecordType::LOST_SAMPLES => {
                let mut count = [0; 8];
                record.data.read_exact(&mut count)?;
                *self.lost.entry(event.into()).or_default() += u64::from_ne_bytes(count);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_build_id(&mut self, path: &[u8], id: &[u8]) {
        let hex = id.iter().map(|byte| format!("{byte:02x}")).collect();
        self.build_ids.insert(OsStr::from_bytes(path).into(), hex);
    }
}
