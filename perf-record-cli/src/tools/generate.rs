//! `--generate`: the man page, completions and the manual's table of flags.

use crate::console;
use crate::flags::{self, Generate, REFUSED};
use clap::Command;
use clap_complete::Shell;
use std::io::{self, Write};
use std::process::ExitCode;

pub(super) fn run(what: Generate) -> anyhow::Result<ExitCode> {
    let (mut definition, mut out) = (flags::definition(), Vec::new());
    let mut complete =
        |shell| clap_complete::generate(shell, &mut definition, "perf-record", &mut out);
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

/// The examples have no section of their own in a generated page, so they join the description.
fn man_page(definition: Command, out: &mut Vec<u8>) -> io::Result<()> {
    let parts = [
        definition.get_about(),
        definition.get_before_help(),
        definition.get_after_help(),
    ];
    let description: Vec<_> = parts
        .into_iter()
        .flatten()
        .map(ToString::to_string)
        .collect();
    clap_mangen::Man::new(
        definition
            .long_about(description.join("\n\n"))
            .after_help(None),
    )
    .render(out)
}

fn table(definition: &Command, out: &mut Vec<u8>) -> io::Result<()> {
    writeln!(
        out,
        "| Flag | Status | Meaning, or why it is refused |\n|---|---|---|"
    )?;
    for flag in definition
        .get_arguments()
        .filter(|flag| !flag.is_positional())
    {
        let short = flag
            .get_short()
            .filter(|_| flag.get_long().is_some())
            .map_or(String::new(), |short| format!("`-{short}`, "));
        let status = match flag.get_help_heading() {
            Some(REFUSED) => "refused",
            _ if flags::is_own(flag) => "ours",
            _ => "works",
        };
        let name = flag.to_string().replace(['<', '>'], "").replace("...", "");
        writeln!(
            out,
            "| {short}`{name}` | {status} | {} |",
            flag.get_help().unwrap_or_default()
        )?;
    }
    Ok(())
}
