//! The grammar of `-e`, which needs no knowledge of the machine.
//!
//! ```text
//! list  = item {"," item}
//! item  = event | [name] "{" event {"," event} "}" [":" modifiers]
//! event = word {":" word} ["/" terms "/" [":"] modifiers]
//! ```
//!
//! A breakpoint's words may hold one more slash, before its length.

use crate::error::{Error, Result};
use crate::text::quoted;

/// One event, or several in braces.
#[derive(Debug)]
pub(super) struct Item<'a> {
    /// Present for a group, though most often empty.
    pub(super) group_name: Option<&'a str>,
    pub(super) events: Vec<Written<'a>>,
    pub(super) modifiers: &'a str,
}

/// One event, split at its punctuation.
#[derive(Debug)]
pub(super) struct Written<'a> {
    pub(super) text: &'a str,
    /// What the colons separate. There is at least one.
    pub(super) words: Vec<&'a str>,
    /// What is between the slashes.
    pub(super) terms: Option<&'a str>,
    /// What follows the slashes.
    pub(super) suffix: &'a str,
}

impl Written<'_> {
    pub(super) fn is_breakpoint(&self) -> bool {
        self.words.len() > 1 && self.words[0].eq_ignore_ascii_case("mem")
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Item<'_>>> {
    let mut parser = Parser { rest: text };
    parser.list().map_err(|problem| {
        Error::usage(format!(
            "cannot read the event list {}: {problem}",
            quoted(text)
        ))
    })
}

type Parsed<T> = Result<T, String>;

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn list(&mut self) -> Parsed<Vec<Item<'a>>> {
        let mut items = vec![self.item()?];
        while self.eat(',') {
            items.push(self.item()?);
        }
        match self.rest.trim() {
            "" => Ok(items),
            rest => Err(format!("expected a comma before {}", quoted(rest))),
        }
    }

    fn item(&mut self) -> Parsed<Item<'a>> {
        let start = self.rest;
        let name = self.until(&[',', '{', '}', '/', ':']);
        if !self.eat('{') {
            self.rest = start;
            return Ok(Item {
                group_name: None,
                events: vec![self.event()?],
                modifiers: "",
            });
        }
        let mut events = vec![self.event()?];
        while self.eat(',') {
            events.push(self.event()?);
        }
        if !self.eat('}') {
            return Err("a group lacks its '}'; quote the list to keep it from the shell".into());
        }
        let modifiers = self.modifiers();
        Ok(Item {
            group_name: Some(name),
            events,
            modifiers,
        })
    }

    fn event(&mut self) -> Parsed<Written<'a>> {
        let start = self.rest;
        let mut event = Written {
            text: "",
            words: self.words(start),
            terms: None,
            suffix: "",
        };
        if event.is_breakpoint() && self.eat_length_slash() {
            event.words = self.words(start);
        }
        if self.eat('/') {
            event.terms = Some(self.terms()?);
            event.suffix = self.modifiers();
        }
        event.text = self.since(start).trim();
        if self.rest.starts_with('{') {
            return Err(
                "a '{' is out of place; groups do not nest, and commas separate them".into(),
            );
        }
        if event.words[0].is_empty() {
            return Err("an event's name is missing; look for a stray comma or colon".into());
        }
        Ok(event)
    }

    /// Moves to the next slash or the event's end, and splits all since `start` at its colons.
    fn words(&mut self, start: &'a str) -> Vec<&'a str> {
        self.until(&[',', '{', '}', '/']);
        self.since(start).split(':').map(str::trim).collect()
    }

    fn eat_length_slash(&mut self) -> bool {
        let after = self.rest.strip_prefix('/').map(str::trim_start);
        after.is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit())) && self.eat('/')
    }

    fn terms(&mut self) -> Parsed<&'a str> {
        let terms = split_unquoted(self.rest, '/').next().unwrap_or_default();
        self.rest = &self.rest[terms.len()..];
        if !self.eat('/') {
            return Err(
                "a closing '/' or quote is missing; write terms as in cycles/period=1000/".into(),
            );
        }
        Ok(terms)
    }

    fn modifiers(&mut self) -> &'a str {
        self.eat(':');
        self.until(&[',', '{', '}'])
    }

    fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    fn until(&mut self, stops: &[char]) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(stops).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken.trim()
    }

    fn eat(&mut self, mark: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(mark);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }
}

/// Splits at a mark, except between single quotes.
fn split_unquoted(text: &str, mark: char) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    text.split(move |c| {
        in_quotes ^= c == '\'';
        c == mark && !in_quotes
    })
}

/// `key` or `key=value`, from the user or from an alias in sysfs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term<'a> {
    pub(super) key: &'a str,
    pub(super) value: Option<&'a str>,
}

pub(super) fn terms(text: &str) -> impl Iterator<Item = Term<'_>> {
    let terms = split_unquoted(text, ',').map(str::trim);
    terms
        .filter(|term| !term.is_empty())
        .map(|term| match term.split_once('=') {
            Some((key, value)) => Term {
                key: key.trim(),
                value: Some(value.trim().trim_matches('\'')),
            },
            None => Term {
                key: term,
                value: None,
            },
        })
}
