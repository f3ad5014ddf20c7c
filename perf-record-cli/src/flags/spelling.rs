//! perf's way of spelling flags, rewritten into the one form that clap cannot mistake.
//!
//! clap has no `--no-` forms, takes the word after an optional value's flag for the value, and
//! would let our own flags make a prefix ambiguous that perf accepts.

use super::Usage;
use clap::{Arg, Command};
use perf_data::Escaped;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The flags that perf does not have.
const OWN: &[&str] = &[
    "buffer-size",
    "check",
    "checkpoint",
    "convert",
    "fsync",
    "generate",
    "jit",
    "json",
    "list-events",
    "mmap-window",
    "no-trim-stacks",
    "repair",
    "replay",
    "replay-rate",
    "replay-size",
    "single-file",
    "stalls",
    "timeline",
    "unwind",
    "version",
    "view",
    "wakers",
    "writer",
];

/// Flags that came after the first release. They take no abbreviation from an earlier one.
const LATER: &[&str] = &[
    "data-mmap",
    "jit",
    "latency",
    "sample-mem-info",
    "stalls",
    "timeline",
    "wakers",
];

/// Flags that other tools have, and how the same is done here.
const ELSEWHERE: &[(&[&str], &str)] = &[
    (
        &["duration", "timeout", "seconds", "time-limit", "max-time"],
        "to record a target for 5 seconds, end with: sleep 5; to limit a command, start it with: timeout 5",
    ),
    (&["frequency", "rate", "hz"], "did you mean --freq?"),
    (
        &["file", "outfile", "output-file"],
        "did you mean --output?",
    ),
    (&["process", "attach"], "did you mean --pid?"),
    (&["system-wide"], "did you mean --all-cpus?"),
    (&["dwarf"], "write --call-graph dwarf"),
    (&["stacks", "backtrace"], "-g records call stacks"),
    (&["zstd", "gzip"], "-z compresses"),
    (
        &["input", "stdio"],
        "to read a recording, run: perf-view, or perf report",
    ),
];

pub(crate) fn is_own(flag: &Arg) -> bool {
    flag.get_long().is_some_and(|long| OWN.contains(&long))
}

fn is_later(flag: &Arg) -> bool {
    flag.get_long().is_some_and(|long| LATER.contains(&long))
}

/// The flags of a command line in their order, without those that were taken back.
#[derive(Default)]
pub(crate) struct Given {
    flags: Vec<Occurrence>,
    taken_back: Vec<String>,
    command: Vec<OsString>,
    /// A flag with an optional value that came without one, right before the command.
    before_command: Option<String>,
    /// `--` came before the command.
    separator: bool,
}

struct Occurrence {
    id: String,
    name: String,
    value: Option<OsString>,
}

#[derive(PartialEq)]
enum Takes {
    Nothing,
    Optional,
    Value,
}

fn takes(flag: &Arg) -> Takes {
    match flag.get_num_args() {
        Some(count) if count.min_values() > 0 => Takes::Value,
        Some(count) if count.takes_values() => Takes::Optional,
        _ => Takes::Nothing,
    }
}

fn name(flag: &Arg) -> String {
    flag.get_long().map_or_else(
        || format!("-{}", flag.get_short().unwrap_or('?')),
        |long| format!("--{long}"),
    )
}

type Words<'a> = std::iter::Peekable<std::slice::Iter<'a, OsString>>;

impl Given {
    pub(super) fn read(definition: &Command, arguments: &[OsString]) -> Result<Self, Usage> {
        let mut given = Self::default();
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next_if(|word| word.len() > 1 && word.as_bytes()[0] == b'-') {
            given.before_command = None;
            match word.as_bytes() {
                b"--" => {
                    given.separator = true;
                    break;
                }
                [_, b'-', long @ ..] => given.read_long(definition, long, &mut words)?,
                cluster => given.read_shorts(definition, &cluster[1..], &mut words)?,
            }
            if given.state("help") == Some(true) {
                break;
            }
        }
        given.command = words.cloned().collect();
        Ok(given)
    }

    fn read_long(
        &mut self,
        definition: &Command,
        word: &[u8],
        rest: &mut Words<'_>,
    ) -> Result<(), Usage> {
        let mut parts = word.splitn(2, |&byte| byte == b'=');
        let (typed, value) = (
            String::from_utf8_lossy(parts.next().unwrap_or_default()),
            parts.next(),
        );
        let (flag, negated) = find_long(definition, &typed.to_lowercase().replace('_', "-"))?;
        if value.is_some() && (negated || takes(flag) == Takes::Nothing) {
            return Err(Usage(format!("--{} takes no value", Escaped::new(&*typed))));
        }
        if !negated {
            return self.add(flag, value, rest);
        }
        let id = flag.get_id().to_string();
        self.flags.retain(|earlier| {
            earlier.id != id && (id != "call_graph" || earlier.id != "call_stacks")
        });
        self.taken_back.push(id);
        Ok(())
    }

    fn read_shorts(
        &mut self,
        definition: &Command,
        cluster: &[u8],
        rest: &mut Words<'_>,
    ) -> Result<(), Usage> {
        for (index, &letter) in cluster.iter().enumerate() {
            let Some(flag) = definition
                .get_arguments()
                .find(|flag| flag.get_short() == Some(letter.into()))
            else {
                let word = String::from_utf8_lossy(cluster);
                let cure = find_long(definition, &word)
                    .ok()
                    .filter(|_| word.len() > 1)
                    .map_or("see --help".into(), |_| format!("did you mean --{word}?"));
                let place = if cluster.len() > 1 {
                    format!(" in -{}", Escaped::new(cluster))
                } else {
                    String::new()
                };
                return Err(Usage(format!(
                    "unknown flag -{}{place}; {cure}",
                    letter.escape_ascii()
                )));
            };
            if takes(flag) != Takes::Nothing {
                let attached = Some(&cluster[index + 1..]).filter(|value| !value.is_empty());
                return self.add(
                    flag,
                    attached.map(|value| value.strip_prefix(b"=").unwrap_or(value)),
                    rest,
                );
            }
            self.add(flag, None, rest)?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        flag: &Arg,
        attached: Option<&[u8]>,
        rest: &mut Words<'_>,
    ) -> Result<(), Usage> {
        let (id, name) = (flag.get_id().to_string(), name(flag));
        let mut value = attached.map(|bytes| OsStr::from_bytes(bytes).to_owned());
        match takes(flag) {
            Takes::Value if value.is_none() => {
                let next = rest.next_if(|word| *word != "--").cloned();
                value = Some(next.ok_or_else(|| {
                    Usage(format!(
                        "{name} needs a value. {}",
                        flag.get_help().unwrap_or_default()
                    ))
                })?);
            }
            // It never runs a command, so the next word can only be its pattern.
            Takes::Optional if value.is_none() && id == "list_events" => {
                value = rest
                    .next_if(|word| !word.as_bytes().starts_with(b"-"))
                    .cloned()
            }
            Takes::Optional if value.is_none() => self.before_command = Some(name.clone()),
            _ => {}
        }
        self.flags.push(Occurrence { id, name, value });
        Ok(())
    }

    /// Each flag's id and value.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Option<&OsStr>)> {
        self.flags
            .iter()
            .map(|flag| (flag.id.as_str(), flag.value.as_deref()))
    }

    /// The name of the first flag whose id is none of these.
    pub(crate) fn first_other_than(&self, ids: &[&str]) -> Option<&str> {
        let mut others = self.flags.iter().filter(|flag| !ids.contains(&&*flag.id));
        others.next().map(|flag| &*flag.name)
    }

    /// Whether the flag was last given or taken back, if either.
    pub(crate) fn state(&self, id: &str) -> Option<bool> {
        let given = self.flags.iter().any(|flag| flag.id == id);
        (given || self.taken_back.iter().any(|taken| taken == id)).then_some(given)
    }

    /// The flag that the command's first word may have been meant for, as in `-z 3`.
    pub(crate) fn before_command(&self) -> Option<&str> {
        self.before_command.as_deref()
    }

    pub(crate) fn has_separator(&self) -> bool {
        self.separator
    }

    /// The words after `-h`.
    pub(super) fn help_topics(&self) -> &[OsString] {
        match self.state("help") {
            Some(true) => &self.command,
            _ => &[],
        }
    }

    pub(super) fn for_clap(&self) -> Vec<OsString> {
        let flags = self.flags.iter().map(|flag| match &flag.value {
            Some(value) => [flag.name.as_ref(), value.as_os_str()].join(OsStr::new("=")),
            None => flag.name.clone().into(),
        });
        ["perf-record".into()]
            .into_iter()
            .chain(flags)
            .chain(["--".into()])
            .chain(self.command.iter().cloned())
            .collect()
    }
}

/// A way to write a long flag, and whether it takes the flag back.
struct Spelling<'a> {
    text: String,
    flag: &'a Arg,
    negates: bool,
}

fn spellings(definition: &Command) -> Vec<Spelling<'_>> {
    let mut spellings = Vec::new();
    for (flag, long) in definition
        .get_arguments()
        .filter_map(|flag| Some((flag, flag.get_long()?)))
    {
        spellings.push(Spelling {
            text: long.into(),
            flag,
            negates: false,
        });
        let opposites = [format!("no-{long}")]
            .into_iter()
            .chain(long.strip_prefix("no-").map(String::from));
        spellings.extend(opposites.map(|text| Spelling {
            text,
            flag,
            negates: true,
        }));
    }
    spellings
}

fn find_long<'a>(definition: &'a Command, typed: &str) -> Result<(&'a Arg, bool), Usage> {
    let spellings = spellings(definition);
    let mut matches: Vec<_> = spellings
        .iter()
        .filter(|spelling| spelling.text.starts_with(typed))
        .collect();
    // An exact name wins, then an earlier flag, then one that perf has, then one that is not a negation.
    let preferences: [&dyn Fn(&Spelling<'_>) -> bool; 4] = [
        &|spelling| spelling.text == typed,
        &|spelling| !is_later(spelling.flag),
        &|spelling| !is_own(spelling.flag),
        &|spelling| !spelling.negates,
    ];
    for preferred in preferences {
        if matches.iter().any(|spelling| preferred(spelling)) {
            matches.retain(|spelling| preferred(spelling));
        }
    }
    match matches[..] {
        [only] => Ok((only.flag, only.negates)),
        [] if let Some((_, cure)) = ELSEWHERE.iter().find(|(names, _)| names.contains(&typed)) => {
            Err(Usage(format!("unknown flag --{typed}; {cure}")))
        }
        [] => {
            let likeness = |spelling: &Spelling<'_>| {
                strsim::normalized_damerau_levenshtein(typed, &spelling.text)
            };
            let nearest = spellings
                .iter()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                .filter(|spelling| likeness(spelling) >= 0.6);
            let cure = nearest.map_or("see --help".into(), |spelling| {
                format!("did you mean --{}?", spelling.text)
            });
            Err(Usage(format!(
                "unknown flag --{}; {cure}",
                Escaped::new(typed)
            )))
        }
        _ => {
            let names: Vec<_> = matches
                .iter()
                .take(6)
                .map(|spelling| format!("--{}", spelling.text))
                .collect();
            Err(Usage(format!(
                "--{typed} is ambiguous; it could be {}",
                names.join(", ")
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_flags_change_no_abbreviation_of_an_earlier_one() {
        let now = crate::flags::definition(&[]);
        let earlier = now.get_arguments().filter(|flag| !is_later(flag));
        let before = Command::new("before").args(earlier.cloned());
        let meaning = |definition, typed: &str| {
            let (flag, negated) = find_long(definition, typed).ok()?;
            Some((name(flag), negated))
        };
        assert_eq!(meaning(&now, "l"), Some(("--list-events".into(), false)));
        assert_eq!(meaning(&now, "la"), Some(("--latency".into(), false)));
        for spelling in spellings(&before) {
            for typed in (1..=spelling.text.len()).map(|len| &spelling.text[..len]) {
                if let Some(meant) = meaning(&before, typed) {
                    assert_eq!(meaning(&now, typed), Some(meant), "--{typed}");
                }
            }
        }
    }
}
