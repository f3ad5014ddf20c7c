//! The cases on regular files.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_getfl, memfd_create};

use super::feed::{Feed, LENGTHS, content};
use super::{Case, Subject, ensure};
use crate::Destination;

pub(super) const CASES: &[Case] = &[
    ("appending at any offset", any_offset),
    ("finishing with nothing written", nothing_written),
    ("reading the file while it grows", readable_while_growing),
    (
        "rewriting a header and adding a trailer",
        header_and_trailer,
    ),
    ("keeping an exact length", exact_length),
    ("a file that cannot grow", cannot_grow),
];

/// Enough for one small write on a busy disk. Only a writer that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// The owner's view of the file, through a duplicate of the writer's descriptor.
struct Owned(File);

impl Owned {
    fn start(file: File, offset: usize) -> io::Result<(Self, Destination)> {
        file.write_all_at(&content()[..offset], 0)?;
        Ok((
            Self(file.try_clone()?),
            Destination::new(file, offset as u64),
        ))
    }

    fn create(subject: &Subject, offset: usize) -> io::Result<(Self, Destination)> {
        Self::start(tempfile::tempfile_in(subject.directory)?, offset)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn holds(&self, expected: &[u8]) -> io::Result<()> {
        ensure(
            self.len()? >= expected.len() as u64,
            "the file is shorter than was reported",
        )?;
        let mut found = vec![0; expected.len()];
        self.0.read_exact_at(&mut found, 0)?;
        ensure(found == expected, "the file has wrong bytes")
    }

    fn is(&self, expected: &[u8]) -> io::Result<()> {
        self.holds(expected)?;
        ensure(self.len()? == expected.len() as u64, "the file is too long")
    }
}

fn written_by(feed: &Feed) -> &'static [u8] {
    &content()[..feed.writer.written() as usize]
}

fn any_offset(subject: &Subject) -> io::Result<()> {
    for offset in [0, 104, 4096, (1 << 20) + 4095] {
        let (file, destination) = Owned::create(subject, offset)?;
        let mut feed = Feed::open(subject, destination)?;
        feed.submit_all()?;
        feed.finish()?;
        file.is(written_by(&feed))?;
    }
    Ok(())
}

fn nothing_written(subject: &Subject) -> io::Result<()> {
    let (file, destination) = Owned::create(subject, 104)?;
    let mut feed = Feed::open(subject, destination)?;
    feed.flush()?;
    feed.finish()?;
    file.is(written_by(&feed))
}

fn readable_while_growing(subject: &Subject) -> io::Result<()> {
    let (file, destination) = Owned::create(subject, 5000)?;
    let mut feed = Feed::open(subject, destination)?;
    for (index, &len) in LENGTHS.iter().enumerate() {
        feed.submit(len)?;
        if index % 3 == 0 {
            feed.flush()?;
        }
        file.holds(written_by(&feed))?;
    }
    feed.finish()
}

fn header_and_trailer(subject: &Subject) -> io::Result<()> {
    let (file, destination) = Owned::create(subject, 104)?;
    let flags = fcntl_getfl(&file.0)?;
    let mut feed = Feed::open(subject, destination)?;
    let mut header = [0; 104];
    for (round, &len) in (1..).zip(LENGTHS) {
        ensure(
            fcntl_getfl(&file.0)? == flags,
            "it changed the shared descriptor's flags",
        )?;
        feed.submit(len)?;
        let mut found = [0; 104];
        file.0.read_exact_at(&mut found, 0)?;
        ensure(
            round == 1 || found == header,
            "it undid a change to the header",
        )?;
        header.fill(round);
        file.0.write_all_at(&header, 0)?;
    }
    feed.finish()?;
    let expected = [&header, &written_by(&feed)[header.len()..], b"trailer"].concat();
    file.0.write_all_at(b"trailer", feed.end)?;
    drop(feed);
    file.is(&expected)
}

fn exact_length(subject: &Subject) -> io::Result<()> {
    let (file, destination) = Owned::create(subject, 104)?;
    let mut feed = Feed::open(subject, destination.exact_length(true))?;
    let mut batch_ends = vec![feed.end];
    for &len in LENGTHS {
        feed.submit(len)?;
        batch_ends.push(feed.end);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let len = file.len()?;
            ensure(
                len <= feed.end,
                "the file is longer than what was submitted",
            )?;
            if batch_ends.contains(&len) {
                break;
            }
            ensure(
                Instant::now() < deadline,
                "the file is left ending within a batch",
            )?;
            thread::sleep(Duration::from_millis(1));
        }
    }
    feed.flush()?;
    file.is(written_by(&feed))
}

/// A sealed file in memory is a full disk that takes no privileges to make.
fn cannot_grow(subject: &Subject) -> io::Result<()> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let (file, destination) = Owned::start(memfd_create("conformance", flags)?.into(), 104)?;
    let Some(mut feed) = Feed::try_open(subject, destination)? else {
        return Ok(());
    };
    feed.submit(5000)?;
    feed.flush()?;
    fcntl_add_seals(&file.0, SealFlags::GROW)?;
    feed.run_into_failure()?;
    file.is(written_by(&feed))
}
