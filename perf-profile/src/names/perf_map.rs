//! Names generated code from `/tmp/perf-PID.map`, whose lines are `START SIZE name`.

use super::demangle::Demangler;
use super::finder::Finder;
use super::found::{Answers, Found, Lack, Question};
use crate::text::{LONGEST_NAME, hex};
use perf_binaries::PerfMapKey;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

/// `questions` are in order of address. Of the `maps`, an earlier one wins.
pub(super) fn name(maps: &[PerfMapKey], questions: &[Question], finder: &Finder<'_>) -> Answers {
    let files = maps
        .iter()
        .rev()
        .filter_map(|&key| finder.locator.perf_map(key));
    let nothing: Box<dyn Read> = Box::new(std::io::empty());
    let all = files.fold(nothing, |all, file| {
        Box::new(all.chain(&b"\n"[..]).chain(file))
    });
    let runs = runs(BufReader::new(all), questions);
    let mut demangler = Demangler::new(finder.options.demangle);
    let name = |(index, question): (usize, &Question)| match runs.range(..=index).next_back() {
        Some((_, Some(name))) => Found::named(demangler.name(name)),
        _ => Found::unnamed(question.offset),
    };
    (
        questions.iter().enumerate().map(name).collect(),
        runs.is_empty().then_some(Lack::NoPerfMap),
    )
}

/// From which question on which name holds. A map has no times, so a later line wins.
fn runs(mut map: impl BufRead, questions: &[Question]) -> BTreeMap<usize, Option<Arc<[u8]>>> {
    let (mut runs, mut line) = (BTreeMap::new(), Vec::new());
    let first_from = |address| questions.partition_point(|question| question.inside() < address);
    while let Ok(1..) = (&mut map)
        .take(LONGEST_NAME as u64)
        .read_until(b'\n', &mut line)
    {
        if let Some((start, len, name)) = parse(&line) {
            let (first, end) = (first_from(start), first_from(start.saturating_add(len)));
            if first < end {
                let after = runs
                    .range(..=end)
                    .next_back()
                    .and_then(|(_, name): (_, &Option<_>)| name.clone());
                runs.extract_if(first..end, |_, _| true).for_each(drop);
                runs.extend([(first, Some(name.into())), (end, after)]);
            }
        }
        if !line.ends_with(b"\n") && map.skip_until(b'\n').is_err() {
            break;
        }
        line.clear();
    }
    runs
}

fn parse(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let mut rest = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii();
    let mut number = || {
        let (word, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        hex(word)
    };
    Some((number()?, number()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(map: &[u8], addresses: &[u64]) -> Vec<String> {
        let question = |&offset| Question {
            place: 0,
            offset,
            is_return: false,
            is_outermost: false,
        };
        let runs = runs(map, &addresses.iter().map(question).collect::<Vec<_>>());
        let name = |index| {
            runs.range(..=index)
                .next_back()
                .and_then(|(_, name)| name.clone())
        };
        (0..addresses.len())
            .map(|index| {
                name(index).map_or("-".into(), |name| String::from_utf8_lossy(&name).into())
            })
            .collect()
    }

    #[test]
    fn a_later_line_covers_only_its_own_part_of_an_earlier_one() {
        let map = b"100 100 old one\n140 10 new\n1f0 20 edge\n";
        assert_eq!(
            names(map, &[0xff, 0x100, 0x140, 0x150, 0x1f0, 0x210]),
            ["-", "old one", "new", "old one", "edge", "-"]
        );
    }

    #[test]
    fn other_spellings_give_the_same() {
        let long = format!(
            "1 1 {}10 10 wrong\nnonsense\n10 10 a b\n2A 1 c",
            "x".repeat(LONGEST_NAME - 4)
        );
        for map in [
            "10 10 a b\n2a 1 c\n",
            "\u{feff}0x10 0X10 a b\r\n\r\n  002A\t1  c \r\n",
            &long,
        ] {
            assert_eq!(
                names(map.as_bytes(), &[0x1f, 0x20, 0x2a]),
                ["a b", "-", "c"]
            );
        }
    }
}
