//! What was meant by a word that was taken for the command.

use crate::flags::{CommandLine, Usage};
use anyhow::anyhow;
use perf_data::Escaped;
use perf_evsel::{CallGraph, CpuList, Host, Plan, Request};
use perf_session::Error;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// perf's other commands, separated by spaces.
const OF_PERF: &str = "annotate archive bench buildid-cache buildid-list c2c config daemon data diff \
    evlist ftrace inject kallsyms kmem kvm kwork lock mem probe report sched script stat timechart top trace";

/// These commands of perf are also programs on most machines.
const AMBIGUOUS: [&str; 3] = ["script", "stat", "top"];

/// A warning for a command that may be meant as one of perf's.
pub(crate) fn doubt(line: &CommandLine) -> Option<String> {
    let word = line.flags.command.first()?.to_str()?;
    (AMBIGUOUS.contains(&word) && !line.given.has_separator()).then(|| {
        format!(
            "recording the program '{word}' (write -- {word} if that is meant); for perf's command, run: perf {word}"
        )
    })
}

/// Adds the cure for a command that could not be run, which only the command line shows.
pub(crate) fn explain(error: Error, line: &CommandLine) -> anyhow::Error {
    let Error::Exec { program, cause, .. } = &error else {
        return error.into();
    };
    let (word, path) = (Escaped::path(program), Path::new(program));
    let is_path = program.as_bytes().contains(&b'/');
    match (cause.kind(), line.given.before_command()) {
        (ErrorKind::NotFound, _) if is_path && path.is_file() => {
            anyhow!("{error}; the file is there, so install the interpreter that it names")
        }
        (ErrorKind::NotFound, _) if let Some(cure) = misplaced(program, line) => Usage(cure).into(),
        (ErrorKind::NotFound, _) if path.is_file() => {
            anyhow!("{error}; write ./{word} for a program in this folder")
        }
        (ErrorKind::NotFound, Some(flag)) => {
            anyhow!("{error}; if it is the value of {flag}, write {flag}={word}")
        }
        (ErrorKind::NotFound, _) if program.as_bytes().contains(&b' ') => {
            anyhow!("{error}; give each argument as a word of its own, or run it with sh -c")
        }
        (ErrorKind::NotFound, _) if program.as_bytes().contains(&b'=') => {
            anyhow!("{error}; to set a variable, write env {word}")
        }
        (ErrorKind::NotFound, _) => anyhow!("{error}; check its name, or give its path"),
        (ErrorKind::PermissionDenied, _) => {
            anyhow!("{error}; it must be a file that you may execute")
        }
        _ => error.into(),
    }
}

/// The cure for a word that belongs to a flag, or to another tool.
fn misplaced(program: &OsStr, line: &CommandLine) -> Option<String> {
    let word = program.to_str()?;
    if line.given.has_separator() {
        return None;
    }
    if let Some(cure) = split_list(line) {
        return Some(cure);
    }
    Some(match word {
        "record" => "the word 'record' is not needed; perf-record-shim takes it".into(),
        "help" | "version" | "check" | "repair" | "replay" => format!("write --{word}"),
        "list" => "to list the events, write --list-events".into(),
        _ if OF_PERF.split(' ').any(|command| command == word) => {
            format!(
                "'{word}' is a command of perf, and this program only records; run: perf {word}"
            )
        }
        _ if line.given.before_command().is_some() => return None,
        _ if line.flags.samples.call_stacks && word.parse::<CallGraph>().is_ok() => {
            format!("-g takes no value; write --call-graph {word}")
        }
        _ if is_number(word) => format!(
            "'{word}' is no program; write -p {word} for a process, or sleep {word} for a duration"
        ),
        _ => return None,
    })
}

/// A list whose items were separated by spaces, as an unquoted `$(pgrep x)` does.
fn split_list(line: &CommandLine) -> Option<String> {
    let (id, first) = line.given.iter().last()?;
    let (flag, items, belongs): (_, _, fn(&str) -> bool) = match id {
        "pid" => ("-p", "pids", is_number),
        "tid" => ("-t", "thread ids", is_number),
        "cpu" => ("-C", "CPUs", |word| word.parse::<CpuList>().is_ok()),
        "event" => ("-e", "events", is_event),
        "call_graph" => ("--call-graph", "the method and its size", is_number),
        _ => return None,
    };
    let words = line.flags.command.iter().map_while(|word| word.to_str());
    let rest: Vec<_> = words
        .map(|word| word.trim_matches(','))
        .take_while(|word| belongs(word))
        .collect();
    let list = format!("{},{}", first?.to_str()?.trim_matches(','), rest.join(","));
    let by_name = match id {
        "pid" => " (as pgrep -d, does)",
        _ => "",
    };
    (!rest.is_empty()).then(|| {
        let list = Escaped::new(&list);
        format!("{items} are joined by commas{by_name}; write {flag} {list}")
    })
}

fn is_number(word: &str) -> bool {
    word.parse::<u32>().is_ok()
}

fn is_event(word: &str) -> bool {
    let mut request = Request::default();
    request.events(word);
    request.target.launches = true;
    Plan::new(&request, &Host::current()).is_ok()
}
