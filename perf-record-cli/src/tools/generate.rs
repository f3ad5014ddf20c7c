//! `--generate`: the man page, completions and the manual's table of flags.

use crate::console;
use crate::flags::{self, Generate, REFUSED, manual};
use clap::Command;
use clap_complete::Shell;
use perf_aio::WriterKind;
use std::io::{self, Write};
use std::process::ExitCode;

pub(super) fn run(what: Generate, added_writers: &[&str]) -> anyhow::Result<ExitCode> {
    let (definition, mut out) = (flags::definition(added_writers), Vec::new());
    let mut complete = |shell| {
        let mut definition = offering_writers(definition.clone(), added_writers);
        clap_complete::generate(shell, &mut definition, "perf-record", &mut out);
    };
    match what {
        Generate::Bash => complete(Shell::Bash),
        Generate::Zsh => complete(Shell::Zsh),
        Generate::Fish => complete(Shell::Fish),
        Generate::Man => man_page(definition, &mut out)?,
        Generate::Markdown => table(&definition, &mut out)?,
    }
    console::print(&out)?;
    Ok(ExitCode::SUCCESS)
}

fn offering_writers(definition: Command, added: &[&str]) -> Command {
    let built_in = WriterKind::ALL.iter().map(|kind| kind.name());
    let names: Vec<_> = built_in
        .chain(added.iter().copied())
        .map(String::from)
        .collect();
    definition.mut_args(|flag| match flag.get_id() == "writer" {
        true => flag.value_parser(names.clone()),
        false => flag,
    })
}

fn man_page(definition: Command, out: &mut Vec<u8>) -> io::Result<()> {
    // perf has perf-record(1). In a section of its own, ours hides nothing.
    let page = clap_mangen::Man::new(definition).section("1rs");
    page.render_title(out)?;
    // A flag that is hyphenated or spread across a line can be neither searched for nor copied.
    writeln!(out, ".nh\n.ad l")?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    writeln!(out, ".SH EXAMPLES")?;
    for (flags, purpose) in manual::EXAMPLES {
        writeln!(
            out,
            ".TP\n\\fBperf\\-record {}\\fR\n{}",
            roff(flags),
            roff(purpose)
        )?;
    }
    page.render_options_section(out)?;
    for (heading, text) in manual::NOTES {
        writeln!(out, ".SH {}\n{}", heading.to_uppercase(), roff(text))?;
    }
    writeln!(
        out,
        ".SH SEE ALSO\n\\fBperf\\-view \\-\\-help\\fR, \\fBperf\\-record\\fR(1) for perf's own, \\fBperf\\-report\\fR(1), \\fBperf\\-script\\fR(1), \\fBperf_event_open\\fR(2)"
    )
}

/// Keeps dashes and quotes from becoming typographic ones.
fn roff(text: &str) -> String {
    text.replace('-', "\\-").replace('\'', "\\(aq")
}

const TABLE_INTRODUCTION: &str = "\
# Flags

Every flag of `perf record` 6.1 to 7.2 either *works* or is *refused* by name, with exit status 129. Flags marked
*ours* are additions. [Differences from perf](differences-from-perf.md) has the rest.

This page is the output of `perf-record --generate=markdown`.

| Topic | Flag | Status | Meaning, or why it is refused |
|---|---|---|---|";

fn table(definition: &Command, out: &mut Vec<u8>) -> io::Result<()> {
    writeln!(out, "{TABLE_INTRODUCTION}")?;
    let mut last_topic = "";
    for flag in definition
        .get_arguments()
        .filter(|flag| !flag.is_positional())
    {
        let topic = flag.get_help_heading().unwrap_or("Help");
        let status = match topic {
            REFUSED => "refused",
            _ if flags::is_own(flag) => "ours",
            _ => "works",
        };
        let new_topic = if std::mem::replace(&mut last_topic, topic) == topic {
            ""
        } else {
            topic
        };
        let short = flag
            .get_short()
            .filter(|_| flag.get_long().is_some())
            .map_or(String::new(), |short| format!("`-{short}`, "));
        let name = flag.to_string().replace(['<', '>'], "").replace("...", "");
        let meaning = flag.get_help().unwrap_or_default();
        writeln!(
            out,
            "| {new_topic} | {short}`{name}` | {status} | {meaning} |"
        )?;
    }
    Ok(())
}
