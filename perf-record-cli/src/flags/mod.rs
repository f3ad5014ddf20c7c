//! The flags as they were typed. Help, the man page, completions and the table in the manual all
//! come from this one definition.

mod events;
mod help;
pub(crate) mod manual;
mod output;
mod refused;
mod run;
mod spelling;
pub(crate) mod units;
mod values;

pub(crate) use refused::HEADING as REFUSED;
pub(crate) use run::Generate;
pub(crate) use spelling::{Given, is_own};
pub(crate) use values::{ControlSpec, SwitchOutput};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};
use perf_data::Escaped;
use std::error::Error;
use std::ffi::OsString;
use std::fmt;

/// Record a profile of a program or a machine into perf.data, as perf record does.
#[derive(Parser)]
#[command(
    name = "perf-record",
    version,
    override_usage = "perf-record [FLAGS] [--] [COMMAND [ARGUMENTS]]",
    before_help = manual::examples(),
    after_help = manual::notes(),
    help_template = "{about}\n\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}",
    args_override_self = true,
    max_term_width = 110
)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(crate) target: events::TargetFlags,
    #[command(flatten)]
    pub(crate) events: events::EventFlags,
    #[command(flatten)]
    pub(crate) samples: events::SampleFlags,
    #[command(flatten)]
    pub(crate) symbols: output::SymbolFlags,
    #[command(flatten)]
    pub(crate) output: output::OutputFlags,
    #[command(flatten)]
    pub(crate) draining: output::DrainingFlags,
    #[command(flatten)]
    pub(crate) steering: run::SteeringFlags,
    #[command(flatten)]
    pub(crate) tools: run::ToolFlags,
    #[command(flatten)]
    pub(crate) messages: run::MessageFlags,
    #[command(flatten)]
    refused: refused::RefusedFlags,

    /// The program to run and record. Beside -a, -C, -p, -t or -u it only sets the duration
    #[arg(help_heading = None, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub(crate) command: Vec<OsString>,
}

/// A command line that cannot be carried out as it is.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Error for Usage {}

pub(crate) struct CommandLine {
    pub(crate) flags: Flags,
    /// The flags in their order, which matters for those that bind to an event.
    pub(crate) given: Given,
    pub(crate) arguments: Vec<OsString>,
}

pub(crate) enum Parsed {
    Line(Box<CommandLine>),
    /// Help, the version or a list was asked for.
    Answer(String),
}

/// `added_writers` are those that a program has plugged in.
fn command(added_writers: &[&str]) -> clap::Command {
    let command = Flags::command();
    if added_writers.is_empty() {
        return command;
    }
    let added = added_writers.join(", ");
    command.mut_args(|flag| match flag.get_help() {
        Some(help) if flag.get_id() == "writer" => {
            let help = format!("{help}; added: {added}");
            flag.help(help)
        }
        _ => flag,
    })
}

pub(crate) fn definition(added_writers: &[&str]) -> clap::Command {
    let mut command = command(added_writers);
    command.build();
    command
}

/// Whether perf would reject these arguments for a flag that only we have.
pub(crate) fn has_own(arguments: &[OsString]) -> bool {
    let definition = definition(&[]);
    let mut own = definition.get_arguments().filter(|flag| is_own(flag));
    // The flags up to the first that cannot be read.
    let mut starts = (0..=arguments.len()).rev().map(|len| &arguments[..len]);
    starts
        .find_map(|start| Given::read(&definition, start).ok())
        .is_some_and(|given| own.any(|flag| given.state(flag.get_id().as_str()).is_some()))
}

pub(crate) fn parse(arguments: Vec<OsString>, added_writers: &[&str]) -> Result<Parsed, Usage> {
    let definition = definition(added_writers);
    let given = Given::read(&definition, &arguments)?;
    if !given.help_topics().is_empty() {
        return Ok(Parsed::Answer(help::about(
            command(added_writers),
            given.help_topics(),
        )));
    }
    refused::check(&definition, &given)?;
    if given.iter().any(|(id, value)| {
        matches!(id, "intr_regs" | "user_regs") && value.is_some_and(|value| value == "?")
    }) {
        return Ok(Parsed::Answer(format!(
            "available registers: {}\n",
            perf_evsel::Registers::names().join(" ")
        )));
    }
    match definition
        .try_get_matches_from(given.for_clap())
        .and_then(|matches| Flags::from_arg_matches(&matches))
    {
        Ok(flags) => Ok(Parsed::Line(Box::new(CommandLine {
            flags,
            given,
            arguments,
        }))),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
            ) =>
        {
            Ok(Parsed::Answer(error.to_string()))
        }
        Err(error) => Err(Usage(in_one_line(&error, &given))),
    }
}

fn in_one_line(error: &clap::Error, given: &Given) -> String {
    if error.kind() == ErrorKind::InvalidUtf8 {
        let values = given.iter().filter_map(|(_, value)| value);
        let not_text: Vec<_> = values
            .filter(|value| value.to_str().is_none())
            .map(|value| format!("'{}'", Escaped::path(value)))
            .collect();
        return format!(
            "only a path may be other than UTF-8: {}",
            not_text.join(", ")
        );
    }
    if let (Some(flag), Some(cause)) = (error.get(ContextKind::InvalidArg), error.source()) {
        return format!(
            "{}: {}",
            flag.to_string()
                .split([' ', '[', '='])
                .next()
                .unwrap_or_default(),
            Escaped::new(&cause.to_string())
        );
    }
    // clap's own text leaves out the escape sequences in a value.
    if let Some(flag) = error.get(ContextKind::InvalidArg)
        && let Some(ContextValue::String(value)) = error.get(ContextKind::InvalidValue)
        && let Some(ContextValue::Strings(known)) = error.get(ContextKind::ValidValue)
        && !known.is_empty()
    {
        let (value, known) = (Escaped::new(value), known.join(", "));
        return format!("{flag}: '{value}' is not one of {known}");
    }
    let text = error.to_string();
    let first_paragraph = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .next()
        .unwrap_or_default();
    first_paragraph
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// The words of `PERF_RECORD_FLAGS`, for tools that fix their own command line.
pub(crate) fn of_environment() -> Result<Vec<OsString>, Usage> {
    use std::os::unix::ffi::OsStringExt;
    let text = std::env::var_os("PERF_RECORD_FLAGS")
        .unwrap_or_default()
        .into_vec();
    let words = text
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(|word| OsString::from_vec(word.into())).collect();
    let problem = match (!words.is_empty()).then(|| parse(words.clone(), &[])) {
        Some(Err(Usage(problem))) => problem,
        Some(Ok(Parsed::Line(line)))
            if !line.flags.command.is_empty() || words.contains(&"--".into()) =>
        {
            "it takes only flags; put the command on the command line".into()
        }
        _ => return Ok(words),
    };
    Err(Usage(format!("in PERF_RECORD_FLAGS: {problem}")))
}
