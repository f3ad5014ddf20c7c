//! The commands of the control protocol, and their text.

use perf_evsel::ListStyle;

pub(crate) const LONGEST_COMMAND: usize = 4096;

/// Splits what arrives into lines. Of one that is too long, it keeps just enough to show that.
#[derive(Default)]
pub(crate) struct Lines {
    open: Vec<u8>,
}

impl Lines {
    /// Returns the line that `byte` ends, if it ends one.
    pub(crate) fn push(&mut self, byte: u8) -> Option<Vec<u8>> {
        if byte == b'\n' || byte == 0 {
            return Some(self.end());
        }
        if self.open.len() <= LONGEST_COMMAND {
            self.open.push(byte);
        }
        None
    }

    pub(crate) fn is_within_a_line(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes what has come so far for a whole line.
    pub(crate) fn end(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.open)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Stop,
    Snapshot,
    Enable(Option<String>),
    Disable(Option<String>),
    ListEvents(ListStyle),
    Ping,
}

pub(crate) fn parse(line: &str) -> Option<Action> {
    let line = line.trim();
    let (word, argument) = line
        .split_once(char::is_whitespace)
        .map_or((line, None), |(word, rest)| (word, Some(rest.trim())));
    Some(match (word.to_ascii_lowercase().as_str(), argument) {
        ("enable", event) => Action::Enable(event.map(String::from)),
        ("disable", event) => Action::Disable(event.map(String::from)),
        ("snapshot", None) => Action::Snapshot,
        ("stop", None) => Action::Stop,
        ("ping", None) => Action::Ping,
        ("evlist", None) => Action::ListEvents(ListStyle::Plain),
        ("evlist", Some("-v")) => Action::ListEvents(ListStyle::Verbose),
        ("evlist", Some("-g")) => Action::ListEvents(ListStyle::Groups),
        ("evlist", Some("-F")) => Action::ListEvents(ListStyle::Frequency),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them() {
        assert_eq!(parse(" Enable \r"), Some(Action::Enable(None)));
        assert_eq!(
            parse("disable\t sched:sched_switch "),
            Some(Action::Disable(Some("sched:sched_switch".into())))
        );
        assert_eq!(
            parse("evlist -v"),
            Some(Action::ListEvents(ListStyle::Verbose))
        );
        for nonsense in ["", "stopwatch", "stop now", "evlist -x"] {
            assert_eq!(parse(nonsense), None);
        }
    }
}
