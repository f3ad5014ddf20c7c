//! Every built-in writer passes the conformance suite, and broken ones do not.
#![cfg(feature = "conformance")]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use perf_aio::conformance::{FaultyWriter, check, check_in};
use perf_aio::{AsyncWriter, Batch, Destination, Pool, WriterKind};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;

#[test]
fn built_in_writers_conform() {
    for &kind in WriterKind::ALL {
        check_in(env!("CARGO_TARGET_TMPDIR"), |destination| {
            Ok(kind.open(destination)?.writer)
        })
        .unwrap_or_else(|violation| panic!("{kind}: {violation}"));
    }
}

#[test]
fn a_short_write_is_no_violation() {
    check(|destination| Ok(Box::new(FaultyWriter::short(destination, 1)?))).unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    FlipsAByte,
    Pads,
    Preallocates,
    Hoards,
    Boasts,
    ForgetsErrors,
    LosesErrno,
    ChangesFlags,
    TrimsWhenDropped,
}

/// A sound writer, but for one flaw.
struct Broken {
    flaw: Flaw,
    inner: Box<dyn AsyncWriter>,
    file: File,
    hoard: Vec<Batch>,
}

impl Broken {
    fn open(flaw: Flaw, destination: Destination) -> io::Result<Box<dyn AsyncWriter>> {
        let file = destination.file().try_clone()?;
        match flaw {
            Flaw::Preallocates => file.set_len(8 << 20)?,
            Flaw::ChangesFlags => fcntl_setfl(&file, OFlags::NONBLOCK)?,
            _ => {}
        }
        let inner = WriterKind::Write.open(destination)?.writer;
        Ok(Box::new(Self {
            flaw,
            inner,
            file,
            hoard: Vec::new(),
        }))
    }
}

impl AsyncWriter for Broken {
    fn submit(&mut self, mut batch: Batch) -> io::Result<()> {
        match self.flaw {
            Flaw::FlipsAByte if batch.len() == 7 => batch[3] ^= 2,
            Flaw::Hoards => {
                let mut copy = Pool::new(batch.len(), 0).take()?;
                copy.extend_from_slice(&batch);
                self.hoard.push(std::mem::replace(&mut batch, copy));
            }
            _ => {}
        }
        match self.inner.submit(batch) {
            Err(error) if self.flaw == Flaw::LosesErrno => Err(error.kind().into()),
            result => result,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.flaw == Flaw::ForgetsErrors {
            Ok(())
        } else {
            self.inner.flush()
        }
    }

    fn written(&self) -> u64 {
        let written = self.inner.written();
        written + u64::from(self.flaw == Flaw::Boasts && written > 1 << 20)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.inner.finish()?;
        if self.flaw == Flaw::Pads {
            self.file.set_len(self.written().next_multiple_of(4096))?;
        }
        Ok(())
    }
}

impl Drop for Broken {
    fn drop(&mut self) {
        if self.flaw == Flaw::TrimsWhenDropped {
            self.file.set_len(self.written()).unwrap();
        }
    }
}

#[test]
fn each_flaw_is_caught_and_named() {
    for (flaw, expected) in [
        (Flaw::FlipsAByte, "wrong bytes"),
        (Flaw::Pads, "too long"),
        (Flaw::Preallocates, "exact length: the file is longer"),
        (Flaw::Hoards, "too many batches"),
        (Flaw::Boasts, "past what was submitted"),
        (Flaw::ForgetsErrors, "does not stick"),
        (Flaw::LosesErrno, "no errno"),
        (Flaw::ChangesFlags, "flags"),
        (Flaw::TrimsWhenDropped, "trailer: the file is shorter"),
    ] {
        let violation = check(|destination| Broken::open(flaw, destination)).unwrap_err();
        assert!(
            violation.to_string().contains(expected),
            "{flaw:?}: {violation}"
        );
    }
}

const TEXT: &[u8] = b"head:three batches of 8 bytes";
const HEAD: usize = 5;

/// Submits `TEXT`, and returns what `written` said after each batch, the outcome and the file.
fn run_faulty(
    open: impl Fn(Destination) -> io::Result<FaultyWriter>,
) -> (Vec<u64>, io::Result<()>, Vec<u8>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().write_all_at(&TEXT[..HEAD], 0).unwrap();
    let mut writer = open(Destination::new(file.reopen().unwrap(), HEAD as u64)).unwrap();
    let pool = Pool::new(8, 0);
    let submit = |bytes| {
        let mut batch = pool.take().unwrap();
        batch.extend_from_slice(bytes);
        let _sticks = writer.submit(batch);
        writer.written()
    };
    let progress = TEXT[HEAD..].chunks(8).map(submit).collect();
    (progress, writer.finish(), std::fs::read(&file).unwrap())
}

#[test]
fn the_faulty_writer_fails_at_any_byte() {
    let errno = Errno::DQUOT.raw_os_error();
    for position in 0..=TEXT.len() {
        let (progress, outcome, file) =
            run_faulty(|destination| FaultyWriter::failing(destination, position as u64, errno));
        assert_eq!(file, TEXT[..position.max(HEAD)]);
        assert_eq!(progress.last(), Some(&(file.len() as u64)));
        let failure = outcome.err().and_then(|error| error.raw_os_error());
        assert_eq!(failure, (position < TEXT.len()).then_some(errno));
    }
}

#[test]
fn the_faulty_writer_writes_short_at_any_byte() {
    for position in HEAD as u64..TEXT.len() as u64 {
        let (progress, outcome, file) = run_faulty(|to| FaultyWriter::short(to, position));
        outcome.unwrap();
        assert!(
            progress.contains(&position),
            "{position} is not in {progress:?}"
        );
        assert_eq!(file, TEXT);
    }
}
