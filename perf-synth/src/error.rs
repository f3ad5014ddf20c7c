//! What can go wrong.

use std::io;
use std::path::PathBuf;

use perf_data::Escaped;

/// A request that cannot be met.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file that describes tracepoints could not be read.
    #[error(
        "cannot read {}: {source}; recording tracepoints needs read access to tracefs",
        Escaped::path(path)
    )]
    #[non_exhaustive]
    Tracefs {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A part of a thread layout is not well formed.
    #[error(
        "\"{}\" is not a thread layout; give cpu, core, package, numa, \
         or <cpus>/<affinity> pairs such as 0,2-4/2-4:1,5-7/5-7",
        Escaped::new(.0)
    )]
    BadThreadSpec(String),
    /// Two threads of a layout name the same CPU.
    #[error("CPU {cpu} is in the {role} list of two threads; name it only once")]
    #[non_exhaustive]
    OverlappingCpus {
        /// The CPU.
        cpu: u32,
        /// Which side of the slash.
        role: &'static str,
    },
    /// A list in a thread layout names no CPU that could be used.
    #[error("no CPU in {list:?} is online; choose from {online}")]
    #[non_exhaustive]
    NoOnlineCpu {
        /// The list.
        list: String,
        /// The CPUs that are online.
        online: String,
    },
}
