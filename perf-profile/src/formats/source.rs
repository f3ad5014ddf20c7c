//! The source of some functions, with the weight of each line.

use super::paths::Weights;
use super::table::{Table, figures, heading};
use crate::binary::Code;
use crate::binary::FrameKind;
use crate::pattern::Pattern;
use crate::profile::Profile;
use crate::text::safe;
use crate::view::View;
use perf_binaries::Elf;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::Path;

/// How many lines are shown before and after each that has weight.
const CONTEXT: u32 = 3;
const MOST_BYTES: u64 = 64 << 20;

/// What one function has in one file.
#[derive(Default)]
struct Listing {
    /// Own and total.
    lines: BTreeMap<u32, [Weights; 2]>,
    all: [Weights; 2],
    /// In the profile that is not the base.
    binary: Option<u32>,
    kind: Option<FrameKind>,
}

impl Table<'_> {
    /// For a profile with [source lines](crate::Options::source_lines): those of the functions that match, heaviest first.
    pub fn write_source(&self, pattern: &Pattern, out: impl Write) -> io::Result<()> {
        self.write_each(out, |view, out| {
            let mut listings = Vec::from_iter(listings(view, pattern));
            listings.sort_by_key(|(_, it)| Reverse(it.all[1].now.max(it.all[1].base)));
            let whole = view.total();
            for ((function, file), listing) in listings.iter().take(self.rows) {
                writeln!(out, "\n{}", heading(view))?;
                self.write_line(
                    &format!("{}  ", figures(view, whole, listing.all[0], listing.all[1])),
                    function,
                    out,
                )?;
                let Some(file) = file else {
                    let cure = match listing.kind {
                        Some(FrameKind::Generated) => "its runtime gives only names",
                        Some(FrameKind::Kernel) => "the kernel gives only names",
                        _ => "build it with -g, or install its debug package",
                    };
                    writeln!(out, "It has no line numbers; {cure}")?;
                    continue;
                };
                let text = read(self.profile, file, listing.binary, out)?;
                let text = Vec::from_iter(text.split(|&byte| byte == b'\n'));
                let around = listing
                    .lines
                    .keys()
                    .flat_map(|line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
                let mut last = None;
                for number in BTreeSet::from_iter(around) {
                    let (code, weights) = (
                        text.get((number as usize).wrapping_sub(1)),
                        listing.lines.get(&number),
                    );
                    if weights.is_none() && (code.is_none() || text.len() == 1) {
                        continue;
                    }
                    if last.replace(number).is_some_and(|last| last + 1 < number) {
                        writeln!(out)?;
                    }
                    let figures = weights
                        .map_or(" ".repeat(heading(view).len()), |&[own, total]| {
                            figures(view, whole, own, total)
                        });
                    let code = code
                        .map_or(&[][..], |it| it.trim_ascii_end())
                        .split(|&byte| byte == b'\t');
                    let part = |part: &[u8]| {
                        if part.trim_ascii().is_empty() {
                            " ".repeat(part.len())
                        } else {
                            safe(part)
                        }
                    };
                    writeln!(
                        out,
                        "{figures} {number:6}  {}",
                        Vec::from_iter(code.map(part)).join("    ")
                    )?;
                }
            }
            Ok(())
        })
    }
}

/// By function and file.
fn listings<'a>(
    view: &View<'a>,
    pattern: &Pattern,
) -> BTreeMap<(&'a str, Option<&'a str>), Listing> {
    let mut listings = BTreeMap::<_, Listing>::new();
    for (side, is_base) in view.sides() {
        let Profile { names, stacks, .. } = side.profile;
        let matches = pattern.matches(names.of_functions());
        for (key, weight) in side.stacks() {
            let (mut own, total, mut seen) = (
                Weights::of(key, weight, is_base),
                Weights::of(key, weight, is_base),
                BTreeSet::new(),
            );
            let lines = stacks.places_of(key.leaf).flat_map(|place| {
                names.locations[place as usize]
                    .lines
                    .iter()
                    .map(move |line| (place, line))
            });
            for (place, line) in lines {
                let own = std::mem::take(&mut own);
                if !matches[line.function as usize] {
                    continue;
                }
                let name = (
                    &*names.function(line).name,
                    line.source.map(|(file, _)| &*names.texts[file as usize]),
                );
                let (listing, number) = (
                    listings.entry(name).or_default(),
                    line.source.map(|(_, number)| number),
                );
                listing.kind = Some(names.function(line).kind);
                listing.binary = listing
                    .binary
                    .or((!is_base).then(|| stacks.places[place as usize].binary));
                for (number, sums) in [
                    (None, &mut listing.all),
                    (
                        Some(number),
                        listing.lines.entry(number.unwrap_or(0)).or_default(),
                    ),
                ] {
                    if seen.insert((name, number)) {
                        sums[0].add(own);
                        sums[1].add(total);
                    }
                }
            }
        }
    }
    listings
}

/// Also writes the file's name, and what is wrong with it.
fn read(
    profile: &Profile,
    file: &str,
    binary: Option<u32>,
    out: &mut impl Write,
) -> io::Result<Vec<u8>> {
    let built = || {
        let Code::File { path, id } = &profile.binaries[binary? as usize].code else {
            return None;
        };
        let Elf::File(image) = profile.locator.locate((*id)?, path).image? else {
            return None;
        };
        image.metadata().ok()?.modified().ok()
    };
    let mut text = Vec::new();
    let modified = std::path::absolute(Path::new(file))
        .and_then(|path| profile.locator.open(&path))
        .and_then(|source| {
            (&source).take(MOST_BYTES).read_to_end(&mut text)?;
            source.metadata()?.modified()
        });
    // An archive keeps whole seconds.
    let is_newer = |modified| {
        built().is_some_and(|built| built + std::time::Duration::from_secs(1) < modified)
    };
    match modified {
        Ok(modified) if is_newer(modified) => writeln!(
            out,
            "{file} is newer than the binary, so its lines may have moved"
        ),
        Ok(_) => writeln!(out, "{file}"),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => writeln!(out, "{file} is missing"),
        Err(cause) => writeln!(out, "{file} cannot be read: {cause}"),
    }?;
    Ok(text)
}
