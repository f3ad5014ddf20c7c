//! The syntax of a perfconfig file, which is that of git's.

use std::iter::{Copied, Peekable};
use std::slice;

/// One `key = value`.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    /// With its section, in lower case: `record.build-id`.
    pub(super) key: String,
    pub(super) value: Vec<u8>,
    pub(super) line: usize,
}

#[derive(Debug, PartialEq)]
pub(super) struct Mistake {
    pub(super) line: usize,
    pub(super) problem: &'static str,
}

/// The entries up to the first mistake, where perf stops too.
pub(super) fn parse(text: &[u8]) -> (Vec<Entry>, Option<Mistake>) {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.split(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        line.split(|&byte| byte == b'\r')
    });
    let mut lines = (1..).zip(lines);
    let (mut entries, mut section) = (Vec::new(), String::new());
    while let Some((line, text)) = lines.next() {
        let mut more = lines.by_ref().map(|(_, text)| text);
        match statement(text, &mut section, &mut more) {
            Ok(entry) => entries.extend(entry.map(|(key, value)| Entry { key, value, line })),
            Err(problem) => return (entries, Some(Mistake { line, problem })),
        }
    }
    (entries, None)
}

/// A line, and those of `more` that continue it.
fn statement<'a>(
    line: &'a [u8],
    section: &mut String,
    more: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<Option<(String, Vec<u8>)>, &'static str> {
    let mut rest = line.trim_ascii_start();
    if let Some(inside) = rest.strip_prefix(b"[") {
        let (name, after) = split_at(inside, b']').ok_or("a section's name must end with ]")?;
        *section = folded(name);
        rest = after.trim_ascii_start();
    }
    if matches!(rest, [] | [b'#' | b';', ..]) {
        return Ok(None);
    }
    let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let (key, value) = split_at(rest, b'=')
        .map(|(key, value)| (key.trim_ascii(), value))
        .filter(|(key, _)| !key.is_empty() && key.iter().all(is_in_key))
        .ok_or("this is neither [section] nor key = value")?;
    let key = match section.is_empty() {
        true => folded(key),
        false => format!("{section}.{}", folded(key)),
    };
    Ok(Some((key, read_value(value, more)?)))
}

fn split_at(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

fn folded(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name.trim_ascii());
    name.to_lowercase().replace('_', "-")
}

fn bytes_of(line: &[u8]) -> Peekable<Copied<slice::Iter<'_, u8>>> {
    line.iter().copied().peekable()
}

fn read_value<'a>(
    text: &'a [u8],
    more: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, &'static str> {
    let mut bytes = bytes_of(text);
    let (mut value, mut is_quoted, mut owes_space) = (Vec::new(), false, false);
    while let Some(byte) = bytes.next() {
        let byte = match byte {
            b'#' | b';' if !is_quoted => break,
            _ if byte.is_ascii_whitespace() && !is_quoted => {
                owes_space = !value.is_empty();
                continue;
            }
            b'"' => {
                is_quoted = !is_quoted;
                continue;
            }
            b'\\' if bytes.peek().is_none() => {
                bytes = bytes_of(more.next().unwrap_or_default());
                continue;
            }
            b'\\' => match bytes.next() {
                Some(b'n') => b'\n',
                Some(b't') => b'\t',
                Some(b'b') => 8,
                Some(itself @ (b'\\' | b'"')) => itself,
                _ => return Err("a backslash must be doubled"),
            },
            _ => byte,
        };
        value.extend(std::mem::take(&mut owes_space).then_some(b' '));
        value.push(byte);
    }
    match is_quoted {
        true => Err("a quote is not closed"),
        false => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        let (entries, mistake) = parse(text.as_bytes());
        assert_eq!(mistake, None, "{text:?}");
        let pair = |entry: &Entry| format!("{}={}", entry.key, entry.value.escape_ascii());
        entries.iter().map(pair).collect()
    }

    #[test]
    fn typed_forms_give_what_the_clean_one_gives() {
        for text in [
            "[record]\nbuild-id = no-cache\n",
            "[record]\r\n\tbuild-id=no-cache\r\n\r\n",
            "\u{feff}# team\n[ Record ] ; all\n  Build_ID   =   \"no-cache\"  # why",
            "[record] build-id = no-\\\r\ncache",
            "# team\r[record]\rbuild-id = no-cache\r",
            "record.build-id = no-cache",
        ] {
            assert_eq!(pairs(text), ["record.build-id=no-cache"], "{text:?}");
        }
    }

    #[test]
    fn quotes_keep_spaces_and_comment_signs() {
        assert_eq!(pairs("[a]\nb = x \t y \" #; \"z"), ["a.b=x y  #; z"]);
        assert_eq!(
            pairs("[a]\nb = \\\\\\t\\\"\nc ="),
            ["a.b=\\\\\\t\\\"", "a.c="]
        );
    }

    #[test]
    fn a_subsection_is_not_its_section() {
        assert_ne!(pairs("[record \"x\"]\naio = 1"), ["record.aio=1"]);
    }

    #[test]
    fn a_mistake_has_its_line_and_keeps_what_came_before() {
        for bad in ["key", "[open", "k = \"open", "k = a\\z", "= 1", "k\0 = 1"] {
            let (entries, mistake) = parse(format!("[a]\nb = 1\\\n2\n{bad}\nc = 3").as_bytes());
            assert_eq!((entries.len(), mistake.unwrap().line), (1, 4), "{bad:?}");
        }
    }
}
