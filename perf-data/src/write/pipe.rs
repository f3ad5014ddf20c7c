//! The pipe layout, in which the header is a run of records.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, poll};

use super::salvage::last_boundary;
use super::{DataWriter, Error, Finished, Format, MAGIC, NOT_BEGUN, Stream, StreamEnd, WRONG_ENDS};
use crate::header::put_attr;
use crate::record::{HEADER_LEN, Kind};
use crate::wire::{MAX_RECORD_LEN, Put, put_record, value_at};
use crate::{Encoder, Feature, Features, Header};

const PIPE_HEADER_LEN: u64 = 16;
/// Ends the features for perf 6, which fails on any higher number.
const LAST_FEATURE: Feature = Feature(32);
/// Some readers fail on these as feature records.
const NOT_SENT: [Feature; 3] = [
    Feature::TRACING_DATA,
    Feature::BUILD_ID,
    Feature::BRANCH_STACK,
];

/// Writes one recording that can be read while it arrives.
///
/// Everything is sent by `begin`, so late features are left out, as are features over 64 KiB.
/// So are build ids: readers then take the files at the recorded paths.
#[derive(Debug)]
pub struct PipeWriter {
    file: File,
    name: PathBuf,
    state: State,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Unused,
    Open { offset: u64 },
    Spent,
}

impl PipeWriter {
    /// A writer to a pipe, a socket or anything else that is open. `name` is for messages.
    pub fn new(file: File, name: impl Into<PathBuf>) -> Self {
        Self {
            file,
            name: name.into(),
            state: State::Unused,
        }
    }

    fn send(&mut self, mut bytes: &[u8]) -> io::Result<Stream> {
        let len = bytes.len() as u64;
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(sent) => bytes = &bytes[sent..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    rustix::io::retry_on_intr(|| {
                        poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None)
                    })?;
                }
                Err(error) => return Err(error),
            }
        }
        let offset = if self.file.metadata()?.is_file() {
            self.file.stream_position()?
        } else {
            len
        };
        Ok(Stream {
            file: self.file.try_clone()?,
            offset,
        })
    }

    /// Drops the torn last record, if the stream was redirected to a file.
    fn cut_back(&self, from: u64, written: u64) -> Option<u64> {
        self.file
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file())?;
        // A shell opens it for writing only.
        let readable = File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd())).ok()?;
        let len = last_boundary(&readable, from, written);
        self.file.set_len(len).ok().map(|()| len)
    }
}

impl DataWriter for PipeWriter {
    fn format(&self) -> Format {
        Format::Pipe
    }

    fn begin(
        &mut self,
        header: &Header,
        prelude: &[u8],
        _rings: usize,
    ) -> Result<Vec<Stream>, Error> {
        let State::Unused = self.state else {
            return Err(Error::Misuse("a pipe holds only one recording"));
        };
        let mut bytes = opening(header)?;
        bytes.put(prelude);
        self.state = State::Spent;
        let stream = self.send(&bytes).map_err(Error::at(&self.name))?;
        self.state = State::Open {
            offset: stream.offset,
        };
        Ok(vec![stream])
    }

    fn publish(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn checkpoint_with_build_ids(
        &mut self,
        _: &[crate::BuildIdEntry],
        _: u64,
        _append: &mut dyn FnMut(&[u8]) -> io::Result<u64>,
    ) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&mut self, ends: &[StreamEnd], _late: &Features) -> Result<Finished, Error> {
        let State::Open { offset } = self.state else {
            return Err(NOT_BEGUN);
        };
        let [end] = *ends else {
            return Err(WRONG_ENDS);
        };
        self.state = State::Spent;
        let kept = end
            .torn
            .then(|| self.cut_back(end.boundary.max(offset), end.written));
        let bytes = kept.flatten().unwrap_or(end.written);
        Ok(Finished::new(self.name.clone(), bytes, end.failure()))
    }

    fn overhead(&self, _late: &Features) -> u64 {
        0
    }
}

fn opening(header: &Header) -> Result<Vec<u8>, Error> {
    super::check_header(header)?;
    let mut out = Vec::new();
    out.put(&[MAGIC, PIPE_HEADER_LEN]);
    put_events(&mut out, header)?;
    for (feature, body) in header.all_features().iter() {
        let fits = HEADER_LEN + 8 + body.len() <= MAX_RECORD_LEN;
        if fits && feature < LAST_FEATURE && !NOT_SENT.contains(&feature) {
            put_feature(&mut out, feature, body);
        }
    }
    put_feature(&mut out, LAST_FEATURE, &no_domains(header));
    if let Some(formats) = header.features.get(Feature::TRACING_DATA) {
        put_tracing_data(&mut out, formats);
    }
    // The feature that holds the names may have been too large.
    for event in &header.events {
        if let Some(&id) = event.ids.first() {
            Encoder::event_name(&mut out, id, &event.name);
        }
    }
    Ok(out)
}

/// To perf 7 the end marker is CPU_DOMAIN_INFO, and it complains unless each CPU has an entry.
fn no_domains(header: &Header) -> Vec<u8> {
    let counts = header.features.get(Feature::NRCPUS).unwrap_or_default();
    let fits = |online: &u32| (1..MAX_RECORD_LEN as u32 / 8 - 3).contains(online);
    let Some(online) = value_at(counts, 4).filter(fits) else {
        // It would fail on a wrong body, but only complains of none.
        return Vec::new();
    };
    // The version of the scheduler's statistics, and the most domains that a CPU has.
    let mut body = vec![0; 8];
    (0..online).for_each(|cpu| body.put(&[cpu, 0]));
    body
}

fn put_events(out: &mut Vec<u8>, header: &Header) -> Result<(), Error> {
    let attr_len = header.attr_len();
    let max = (MAX_RECORD_LEN - HEADER_LEN - attr_len) / 8;
    for event in &header.events {
        let count = event.ids.len();
        if count > max {
            return Err(Error::TooManyIds {
                event: event.name.clone(),
                count,
                max,
            });
        }
        put_record(out, Kind::HEADER_ATTR, 0, |out| {
            put_attr(out, event, attr_len);
            out.put(event.ids.as_slice());
        });
    }
    Ok(())
}

fn put_feature(out: &mut Vec<u8>, feature: Feature, body: &[u8]) {
    put_record(out, Kind::HEADER_FEATURE, 0, |out| {
        out.put(&u64::from(feature.0));
        match feature {
            // perf takes padding for the start of a list of dies, and gives up.
            Feature::CPU_TOPOLOGY => out.put(body),
            _ => put_padded(out, body),
        }
    });
}

/// The formats follow their record, whose size does not count them.
fn put_tracing_data(out: &mut Vec<u8>, formats: &[u8]) {
    put_record(out, Kind::HEADER_TRACING_DATA, 0, |out| {
        out.put_count(formats.len().next_multiple_of(8))
    });
    put_padded(out, formats);
}

fn put_padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put(bytes);
    out.put_zeros(bytes.len().next_multiple_of(8) - bytes.len());
}
