//! perf's flags that we know, but leave out. The help of each is the reason.

use super::values::OPTIONAL;
use super::{Given, Usage};
use clap::Args;
use std::ffi::OsString;

pub(crate) const HEADING: &str = "Refused";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(super) struct RefusedFlags {
    /// AUX tracing (Intel PT, CoreSight, SPE) is left to perf; for snapshots of samples, use --overwrite
    #[arg(short = 'S', long, value_name = "OPTIONS", num_args = OPTIONAL, require_equals = true)]
    snapshot: Option<OsString>,
    /// AUX tracing (Intel PT, CoreSight, SPE) is left to perf
    #[arg(long, value_name = "OPTIONS", num_args = OPTIONAL, require_equals = true)]
    aux_sample: Option<OsString>,
    /// BPF sample filters are left to perf; --filter works on tracepoints
    #[arg(long, value_name = "ACTION")]
    setup_filter: Option<OsString>,
    /// BPF scriptlets are left to perf
    #[arg(long, value_name = "PATH")]
    clang_path: Option<OsString>,
    /// BPF scriptlets are left to perf
    #[arg(long, value_name = "OPTIONS")]
    clang_opt: Option<OsString>,
    /// A copy of /proc/kcore serves AUX tracing, which is left to perf; kernel symbols need none
    #[arg(long)]
    kcore: bool,
    /// Recording never uses the network; give --debuginfod to perf-view instead
    #[arg(long, value_name = "URLS", num_args = OPTIONAL, require_equals = true)]
    debuginfod: Option<OsString>,
}

pub(super) fn check(definition: &clap::Command, given: &Given) -> Result<(), Usage> {
    let mut refused = definition
        .get_arguments()
        .filter(|flag| flag.get_help_heading() == Some(HEADING));
    let Some(flag) = refused.find(|flag| given.state(flag.get_id().as_str()) == Some(true)) else {
        return Ok(());
    };
    let reason = flag.get_help().map(ToString::to_string).unwrap_or_default();
    Err(Usage(format!(
        "--{} is not supported. {reason}",
        flag.get_long().unwrap_or_default()
    )))
}
