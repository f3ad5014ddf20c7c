//! Checks that a writer keeps the [`AsyncWriter`] contract, and a writer that fails on demand.
//!
//! ```
//! use perf_aio::{WriterKind, conformance};
//!
//! conformance::check(|destination| Ok(WriterKind::Write.open(destination)?.writer))?;
//! # Ok::<(), conformance::Violation>(())
//! ```

mod faulty;
mod feed;
mod files;
mod streams;

use std::io;
use std::path::Path;

pub use faulty::FaultyWriter;

use crate::{AsyncWriter, Destination};

/// The first rule that a writer broke.
#[derive(Debug, thiserror::Error)]
#[error("{case}: {problem}")]
#[non_exhaustive]
pub struct Violation {
    /// What was being tried.
    pub case: &'static str,
    /// What went wrong.
    pub problem: String,
}

/// Runs the suite on the writers that `open` makes, in the system's temporary directory.
///
/// It needs no privileges and about 4 MB at a time, and expects SIGPIPE to be ignored, as it is
/// in a Rust program. A writer for regular files only may refuse others with
/// [`io::ErrorKind::Unsupported`]. With two writes in flight, it may hold at most 15 batches.
pub fn check(
    open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>>,
) -> Result<(), Violation> {
    check_in(std::env::temp_dir(), open)
}

/// Like [`check`], on the file system that holds `directory`.
pub fn check_in(
    directory: impl AsRef<Path>,
    open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>>,
) -> Result<(), Violation> {
    let subject = Subject {
        directory: directory.as_ref(),
        open: &open,
    };
    files::CASES
        .iter()
        .chain(streams::CASES)
        .try_for_each(|&(case, run)| {
            run(&subject).map_err(|problem| Violation {
                case,
                problem: problem.to_string(),
            })
        })
}

struct Subject<'a> {
    directory: &'a Path,
    open: &'a dyn Fn(Destination) -> io::Result<Box<dyn AsyncWriter>>,
}

type Case = (&'static str, fn(&Subject) -> io::Result<()>);

fn ensure(holds: bool, problem: &str) -> io::Result<()> {
    if holds {
        Ok(())
    } else {
        Err(io::Error::other(problem))
    }
}
