//! The cases on pipes, sockets and devices.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::io::{Errno, ioctl_fionbio};

use super::feed::{Feed, content};
use super::{Case, Subject, ensure};
use crate::Destination;

pub(super) const CASES: &[Case] = &[
    ("a pipe", |subject| pipe(subject, false)),
    ("a non-blocking pipe", |subject| pipe(subject, true)),
    ("a non-blocking socket", socket),
    ("/dev/null", null),
    ("/dev/full", full),
    ("a pipe whose reader leaves", reader_leaves),
];

const OFFSET: usize = 16;

fn open(subject: &Subject, fd: impl Into<OwnedFd>) -> io::Result<Option<Feed>> {
    Feed::try_open(
        subject,
        Destination::new(File::from(fd.into()), OFFSET as u64),
    )
}

fn device(subject: &Subject, path: &str) -> io::Result<Option<Feed>> {
    open(subject, File::options().read(true).write(true).open(path)?)
}

/// Reads to the end and hangs up, on another thread, while `write` runs.
fn read_during<T>(
    mut reader: impl Read + Send,
    write: impl FnOnce() -> io::Result<T>,
) -> io::Result<(T, Vec<u8>)> {
    let mut received = Vec::new();
    let outcome = thread::scope(|scope| {
        let received = &mut received;
        // A failed read shows as missing bytes.
        scope.spawn(move || reader.read_to_end(received));
        write()
    })?;
    Ok((outcome, received))
}

fn arrives_whole(feed: Option<Feed>, reader: impl Read + Send) -> io::Result<()> {
    let Some(mut feed) = feed else { return Ok(()) };
    let (end, received) = read_during(reader, move || {
        feed.submit_all()?;
        feed.finish()?;
        Ok(feed.writer.written() as usize)
    })?;
    ensure(
        received == content()[OFFSET..end],
        "the reader got wrong bytes",
    )
}

fn pipe(subject: &Subject, non_blocking: bool) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    ioctl_fionbio(&writer, non_blocking)?;
    arrives_whole(open(subject, writer)?, reader)
}

fn socket(subject: &Subject) -> io::Result<()> {
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    arrives_whole(open(subject, writer)?, reader)
}

fn null(subject: &Subject) -> io::Result<()> {
    let Some(mut feed) = device(subject, "/dev/null")? else {
        return Ok(());
    };
    feed.submit_all()?;
    feed.finish()
}

fn full(subject: &Subject) -> io::Result<()> {
    let Some(mut feed) = device(subject, "/dev/full")? else {
        return Ok(());
    };
    ensure(
        feed.run_into_failure()? == Errno::NOSPC.raw_os_error(),
        "the error is not ENOSPC",
    )?;
    ensure(
        feed.writer.written() == OFFSET as u64,
        "`written` counts bytes that were refused",
    )
}

fn reader_leaves(subject: &Subject) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    let Some(mut feed) = open(subject, writer)? else {
        return Ok(());
    };
    let ((errno, written), received) = read_during(reader.take(100_000), move || {
        Ok((feed.run_into_failure()?, feed.writer.written() as usize))
    })?;
    ensure(
        errno == Errno::PIPE.raw_os_error(),
        "the error is not EPIPE",
    )?;
    ensure(
        written >= OFFSET + received.len(),
        "`written` leaves out bytes that were read",
    )
}
