//! Flags that steer a running recording, or do something other than record.

use super::units;
use super::values::{self, ControlSpec, OPTIONAL, SwitchOutput};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use perf_session::Delay;
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "Flight recorder, rotation and control")]
pub(crate) struct SteeringFlags {
    /// Keep only the latest samples, and write them at SIGUSR2 and at the end
    #[arg(long)]
    pub(crate) overwrite: bool,
    /// Start a new file at 'signal' (SIGUSR2, the default), a size, a time, or several: 30s,10M,signal
    #[arg(long, value_name = "WHEN", num_args = OPTIONAL, require_equals = true, default_missing_value = "signal")]
    pub(crate) switch_output: Vec<SwitchOutput>,
    /// Start a new file when one of these events happens, or at SIGUSR2
    #[arg(long, value_name = "EVENTS")]
    pub(crate) switch_output_event: Vec<String>,
    /// Keep only the newest N files of this run
    #[arg(long, value_name = "N", value_parser = units::number(0..=1_000_000))]
    pub(crate) switch_max_files: Option<usize>,
    /// Sample only after this many milliseconds, within ranges such as 10-20,30-40, or with -1 once enabled
    #[arg(short = 'D', long, value_name = "TIME", value_parser = values::delay)]
    pub(crate) delay: Option<Delay>,
    /// Take commands from fifo:PATH[,ACK_PATH] or fd:N[,ACK_N]
    #[arg(long, value_name = "CHANNEL", value_parser = OsStringValueParser::new().try_map(ControlSpec::parse))]
    pub(crate) control: Option<ControlSpec>,
}

#[derive(Args)]
#[command(next_help_heading = "Instead of recording")]
pub(crate) struct ToolFlags {
    /// Check the flags and events, and exit
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// List this machine's events, or those that match
    #[arg(long, group = "tool", value_name = "PATTERN", num_args = OPTIONAL, require_equals = true, default_missing_value = "")]
    pub(crate) list_events: Option<String>,
    /// Count what a recording holds, and exit with 1 if it is damaged; - is standard input
    #[arg(long, group = "tool", value_name = "PATH")]
    pub(crate) check: Option<PathBuf>,
    /// Make --check print JSON
    #[arg(long, requires = "check")]
    pub(crate) json: bool,
    /// Write all that is whole in a recording to a new one, named by -o
    #[arg(long, group = "tool", value_name = "PATH")]
    pub(crate) repair: Option<PathBuf>,
    /// Rewrite a recording to -o under the output flags given; with --unwind, its stack copies become call chains
    #[arg(long, group = "tool", value_name = "PATH")]
    pub(crate) convert: Option<PathBuf>,
    /// Measure a writer by playing a recording through it to -o; needs no privileges
    #[arg(long, group = "tool", value_name = "PATH")]
    pub(crate) replay: Option<PathBuf>,
    /// Make --replay offer this much each second, and lose what is not taken
    #[arg(long, requires = "replay", value_name = "SIZE", value_parser = units::size)]
    pub(crate) replay_rate: Option<u64>,
    /// Make --replay repeat or cut the recording to this size
    #[arg(long, requires = "replay", value_name = "SIZE", value_parser = units::size)]
    pub(crate) replay_size: Option<u64>,
    /// Print the man page, shell completions, or a table of all flags
    #[arg(long, group = "tool", value_name = "WHAT", ignore_case = true)]
    pub(crate) generate: Option<Generate>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Generate {
    Man,
    Bash,
    Zsh,
    Fish,
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub(crate) struct MessageFlags {
    /// Print only errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    /// Also print the events, rings and writer that were chosen
    #[arg(short, long)]
    pub(crate) verbose: bool,
}
