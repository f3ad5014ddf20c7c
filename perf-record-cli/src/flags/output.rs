//! Flags that say how a recording is drained, written and given its symbols.

use super::units;
use super::values::{self, Checkpoint, OPTIONAL, Synth};
use clap::Args;
use perf_session::Affinity;
use perf_synth::ThreadSpec;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Names and symbols")]
pub(crate) struct SymbolFlags {
    /// Collect no build ids
    #[arg(short = 'B', long)]
    pub(crate) no_buildid: bool,
    /// Do not keep the recorded binaries in ~/.debug
    #[arg(short = 'N', long)]
    pub(crate) no_buildid_cache: bool,
    /// List the build ids of processes that were never sampled too
    #[arg(long)]
    pub(crate) buildid_all: bool,
    /// Have the kernel put build ids into mapping records; implies -N
    #[arg(long)]
    pub(crate) buildid_mmap: bool,
    /// Keep this image of the running kernel in ~/.debug
    #[arg(long, value_name = "FILE")]
    pub(crate) vmlinux: Option<PathBuf>,
    /// What to describe of that which exists at the start: all, no, or some of task,mmap,cgroup
    #[arg(long, value_name = "KINDS")]
    pub(crate) synth: Option<Synth>,
    /// Describe existing tasks at the end of each file instead of its start
    #[arg(long)]
    pub(crate) tail_synthesize: bool,
    /// Give up reading one process's mappings after this long (default 500ms)
    #[arg(long, value_name = "TIME", value_parser = units::milliseconds)]
    pub(crate) proc_map_timeout: Option<Duration>,
    /// Read /proc with this many threads (default 1)
    #[arg(long, value_name = "N", value_parser = units::number(1..=1024))]
    pub(crate) num_thread_synthesize: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputFlags {
    /// Write here, or with - to standard output (default perf.data, or standard output if it is a pipe)
    #[arg(short, long, value_name = "PATH")]
    pub(crate) output: Option<PathBuf>,
    /// Show the result at the end, as perf-view does: a table, or in OUT a .svg, .folded, .pb.gz, .json or .json.gz file
    #[arg(long, value_name = "OUT", num_args = OPTIONAL, require_equals = true, default_missing_value = "-")]
    pub(crate) view: Option<PathBuf>,
    /// With --view, list the longest waits and bursts of work
    #[arg(long, requires = "view", conflicts_with = "timeline")]
    pub(crate) stalls: bool,
    /// With --view=OUT.svg, draw a lane for each thread
    #[arg(long, requires = "view")]
    pub(crate) timeline: bool,
    /// Compress with zstd, at a level from 1 (the default) to 22, or a negative one for speed
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = OPTIONAL, require_equals = true, default_missing_value = "1", value_parser = values::compression_level)]
    pub(crate) compression_level: Option<i32>,
    /// How bytes reach the file: direct (the default), write, mmap, uring or threads
    #[arg(long, value_name = "NAME")]
    pub(crate) writer: Option<String>,
    /// Write asynchronously with N in flight (default 4): by io_uring, or threads where it is blocked
    #[arg(long, value_name = "N", num_args = OPTIONAL, require_equals = true, default_missing_value = "4", value_parser = units::number(0..=256))]
    pub(crate) aio: Option<usize>,
    /// How much of the file --writer=mmap maps at a time (default 64M)
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) mmap_window: Option<u64>,
    /// Make the file readable up to its end this often, or 'off' (default 500ms)
    #[arg(long, value_name = "TIME")]
    pub(crate) checkpoint: Option<Checkpoint>,
    /// Make checkpoints and finished files survive a loss of power
    #[arg(long)]
    pub(crate) fsync: bool,
    /// End the recording before a file passes this size
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) max_size: Option<u64>,
    /// Add the date and time to the file's name when it is finished
    #[arg(long)]
    pub(crate) timestamp_filename: bool,
    /// Note the times of the first and last sample in the header, as is always done
    #[arg(long)]
    timestamp_boundary: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Rings and threads")]
pub(crate) struct DrainingFlags {
    /// The size of each ring, in pages or with a unit (by default it follows the data rate)
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    pub(crate) mmap_pages: Option<usize>,
    /// The most memory for samples that wait for the output (default 256M)
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) buffer_size: Option<u64>,
    /// Drain a ring only once it holds this much, or when a checkpoint needs it
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) mmap_flush: Option<u64>,
    /// Pass each sample on at once
    #[arg(long)]
    pub(crate) no_buffering: bool,
    /// Drain with a thread for each cpu (the default), core, package, numa node or CPUS/AFFINITY:..., into a directory
    #[arg(long, value_name = "SPEC", num_args = OPTIONAL, require_equals = true, default_missing_value = "cpu")]
    pub(crate) threads: Option<ThreadSpec>,
    /// Make --threads write one ordinary file
    #[arg(long)]
    pub(crate) single_file: bool,
    /// Read each ring from its own 'cpu' or NUMA 'node'
    #[arg(long, value_name = "PLACE", value_parser = values::affinity)]
    pub(crate) affinity: Option<Affinity>,
    /// Drain at this SCHED_FIFO priority
    #[arg(short, long, value_name = "PRIORITY", value_parser = units::number(0..=99))]
    pub(crate) realtime: Option<usize>,
}
