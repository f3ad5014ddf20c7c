//! The part of the help that `-h WORD` asks for.

use clap::{Arg, Command};
use perf_data::Escaped;
use std::ffi::OsString;

/// The flags that a topic names, or whose name or description holds it.
pub(super) fn about(command: Command, topics: &[OsString]) -> String {
    let topics: Vec<_> = topics
        .iter()
        .map(|topic| Escaped::path(topic).to_string())
        .collect();
    let mut command = command.mut_args(|flag| {
        let wanted = topics.iter().any(|topic| concerns(&flag, topic));
        flag.hide(!wanted)
    });
    let usage = "{usage-heading} {usage}\n\n";
    command = command.disable_help_flag(true).disable_version_flag(true);
    if command.get_arguments().all(Arg::is_hide_set) {
        let topics = topics.join(" ");
        return format!("No flag is about '{topics}'; --help alone lists them all.\n");
    }
    let mut command = command.help_template(format!("{usage}{{all-args}}"));
    command.render_help().to_string()
}

fn concerns(flag: &Arg, topic: &str) -> bool {
    let word = topic.trim_start_matches('-');
    if let [letter] = *word.as_bytes() {
        return flag.get_short() == Some(letter.into());
    }
    let word = word.to_lowercase();
    let help = flag.get_help().unwrap_or_default().to_string();
    flag.get_long().is_some_and(|long| long.contains(&word))
        || !topic.starts_with('-') && help.to_lowercase().contains(&word)
}
