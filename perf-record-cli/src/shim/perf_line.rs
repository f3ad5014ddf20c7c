//! `perf [OPTIONS] COMMAND ...`: whether it records, and with which flags.

use super::presets::{Preset, Tool};
use perf_data::Escaped;
use std::ffi::OsString;
use std::path::PathBuf;

pub(super) enum PerfLine {
    Ours(Ours),
    /// It records, but with an option that only perf knows.
    Refused(String),
    Other {
        /// It is one that `perf-view` can stand in for.
        reads: bool,
    },
}

#[derive(Default)]
pub(super) struct Ours {
    /// As `perf record` would take them.
    pub(super) flags: Vec<OsString>,
    pub(super) cache: Option<PathBuf>,
}

/// The word, unless it is no text, as no name of a command or an option is.
fn text(word: &OsString) -> &str {
    word.to_str().unwrap_or_default()
}

impl PerfLine {
    pub(super) fn read(arguments: &[OsString]) -> anyhow::Result<Self> {
        let (mut ours, mut unknown) = (Ours::default(), None);
        let mut words = arguments.iter();
        let command = loop {
            let Some(word) = words.next() else { break "" };
            match text(word) {
                // Recording uses no pager and no helper programs.
                "--no-pager" | "--paginate" | "-p" => {}
                option if option.starts_with("--exec-path=") => {}
                "--buildid-dir" => ours.cache = words.next().map(PathBuf::from),
                "--debug" => match words.next().map(text) {
                    Some("verbose" | "verbose=1") => ours.flags.push("-v".into()),
                    _ => unknown = Some(word),
                },
                "--debugfs-dir" | "--debug-file" => unknown = words.next().and(Some(word)),
                option if option.starts_with("--debugfs-dir=") => unknown = Some(word),
                command => break command,
            }
        };
        let other = Self::Other {
            reads: matches!(command, "report" | "script"),
        };
        if command != "record" {
            let Some(mut preset) = Tool::named(command).map(Preset::new) else {
                return Ok(other);
            };
            let action = words.find(|word| !preset.take_option(text(word)));
            if !action.map(text).is_some_and(means_record) {
                return Ok(other);
            }
            unknown = unknown.or(preset.take_record_options(&mut words));
            ours.flags.extend(preset.flags()?);
        }
        ours.flags.extend(words.cloned());
        Ok(match unknown {
            Some(option) => Self::Refused(format!("{} is left to perf", Escaped::path(option))),
            None => Self::Ours(ours),
        })
    }
}

fn means_record(word: &str) -> bool {
    word.len() >= "rec".len() && "record".starts_with(word)
}
