//! Names generated code from `/tmp/perf-PID.map`, whose lines are `START SIZE name`.

use crate::demangle::Demangler;
use crate::found::{Address, Answers, Found, Lack};
use crate::sources::Sources;
use crate::text::{LONGEST_NAME, hex};
use perf_binaries::PerfMapKey;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

/// `addresses` are in order of address. Of the `maps`, an earlier one wins.
pub(crate) fn name(maps: &[PerfMapKey], addresses: &[Address], sources: &Sources<'_>) -> Answers {
    let files = maps
        .iter()
        .rev()
        .filter_map(|&key| sources.locator.perf_map(key));
    let nothing: Box<dyn Read> = Box::new(std::io::empty());
    let all = files.fold(nothing, |all, file| {
        Box::new(all.chain(&b"\n"[..]).chain(file))
    });
    let runs = runs(BufReader::new(all), addresses);
    let mut demangler = Demangler::new(sources.options.demangle);
    let name = |(index, asked): (usize, &Address)| match runs.range(..=index).next_back() {
        Some((_, Some(name))) => Found::named(demangler.name(name)),
        _ => Found::unnamed(asked.offset),
    };
    (
        addresses.iter().enumerate().map(name).collect(),
        runs.is_empty().then_some(Lack::NoPerfMap),
    )
}

/// From which address on which name holds. A map has no times, so a later line wins.
fn runs(mut map: impl BufRead, addresses: &[Address]) -> BTreeMap<usize, Option<Arc<[u8]>>> {
    let (mut runs, mut line) = (BTreeMap::new(), Vec::new());
    let first_from = |address| addresses.partition_point(|asked| asked.inside() < address);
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
        let asked = |&offset| Address {
            offset,
            is_return: false,
        };
        let runs = runs(map, &addresses.iter().map(asked).collect::<Vec<_>>());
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
