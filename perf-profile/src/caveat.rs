//! What is known against a profile.

use crate::text::{duration, share, some_of};
use perf_binaries::Runtime;
use perf_symbols::Lack;
use std::fmt;
use std::time::Duration;

/// Less than this says little: the kernel counts in hundredths of a second.
const LEAST_KERNEL_TIME: Duration = Duration::from_millis(100);
const LARGE_SHARE: f64 = 0.25;

/// One reason not to take a profile at its word. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caveat {
    /// Samples were lost.
    Lost {
        /// How many.
        samples: u64,
        /// Whether the recordings have waits, of which a loss costs all that are open.
        with_waits: bool,
    },
    /// The kernel held samples back so many times.
    Throttled(u64),
    /// The recorder was not allowed to sample the kernel.
    KernelLeftOut {
        /// The CPU time that samples cover.
        user: Duration,
        /// The CPU time that they lack.
        kernel: Duration,
    },
    /// A recording is damaged or unfinished, or part of it cannot be used.
    Incomplete(String),
    /// Code has no names: for each cause, the binaries, heaviest first.
    Unnamed(Vec<(Lack, Vec<String>)>),
    /// A runtime has not named its functions.
    UnnamedRuntime {
        /// Which.
        runtime: Runtime,
        /// The share of the samples that are in or under those.
        percent: u64,
    },
    /// No function matches a pattern.
    NoMatch {
        /// As it was given.
        pattern: String,
        /// The most similar names.
        nearest: Vec<String>,
    },
    /// This [given file](crate::Options::symbol_file) names nothing.
    UnusedSymbols {
        /// Its path.
        file: String,
        /// The recordings.
        title: String,
    },
}

impl Caveat {
    /// [`KernelLeftOut`](Self::KernelLeftOut), if enough is missing to matter.
    pub fn of_kernel_time(user: Duration, kernel: Duration) -> Option<Self> {
        (kernel >= LEAST_KERNEL_TIME && kernel.div_duration_f64(user + kernel) >= LARGE_SHARE)
            .then_some(Self::KernelLeftOut { user, kernel })
    }

    /// A few words for a header, if it has none of its own for this.
    pub(crate) fn brief(&self) -> Option<String> {
        match self {
            Self::Throttled(times) => Some(format!("throttled {times} times")),
            Self::KernelLeftOut { kernel, .. } => Some(format!(
                "{} in the kernel missing",
                duration(kernel.as_nanos() as u64)
            )),
            _ => None,
        }
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost {
                samples,
                with_waits,
            } => {
                let waits = if *with_waits {
                    ", and with them the waits that were open then"
                } else {
                    ""
                };
                write!(
                    out,
                    "{samples} samples were lost{waits}, so the figures are too low"
                )
            }
            Self::Throttled(times) => {
                write!(
                    out,
                    "the kernel throttled sampling {times} times, which skews the profile"
                )
            }
            Self::KernelLeftOut { user, kernel } => write!(
                out,
                "{:.0}% of the CPU time ({:.2} s) was spent in the kernel and is not in the profile",
                share(
                    kernel.as_millis() as u64,
                    (*user + *kernel).as_millis() as u64
                ),
                kernel.as_secs_f64()
            ),
            Self::Incomplete(text) => out.write_str(text),
            Self::Unnamed(causes) => {
                let clause = |(lack, binaries): &(_, Vec<_>)| {
                    format!("{} ({})", some_of(binaries, 5), cure(*lack))
                };
                let clauses = Vec::from_iter(causes.iter().map(clause));
                write!(
                    out,
                    "symbols are missing for {}",
                    clauses.join(", and for ")
                )
            }
            Self::UnnamedRuntime { runtime, percent } => write!(
                out,
                "{percent}% of the samples are in functions that {runtime} has not named"
            ),
            Self::NoMatch { pattern, nearest } => write!(
                out,
                "no function matches {pattern:?}; the nearest names are {}",
                nearest.join(", ")
            ),
            Self::UnusedSymbols { file, title } => write!(
                out,
                "{file} is not the build of any binary that {title} has samples in"
            ),
        }
    }
}

fn cure(lack: Lack) -> &'static str {
    match lack {
        Lack::Stripped => {
            "stripped: install the debug package, or give an unstripped copy with --symbols"
        }
        Lack::NotFound => {
            "the recorded build is neither in the cache nor at its path: put it back, or give it with --symbols"
        }
        Lack::Unproven => {
            "recorded without a build id, and since changed or moved: give that build under its own file name with --symbols"
        }
        Lack::KernelHidden => "its addresses were hidden from the recorder: record as root",
        Lack::OtherKernel => {
            "not in the cache, and not running here with visible addresses: view as root where it was recorded"
        }
        Lack::NoPerfMap => "have the JIT name its code in /tmp/perf-PID.map",
    }
}
