//! A lane for each thread, as one SVG file.
//!
//! Time is cut into as many columns as the file has room for. Each shows what its thread did longest in it.

use super::summary;
use super::svg::{self, MOST_BYTES, element};
use crate::binary::FrameKind;
use crate::reason::Reason;
use crate::text::{Numbered, number, shortened};
use crate::timeline::{Lane, Piece, Timeline};
use quick_xml::Writer;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io::{self, Write};
use std::iter::from_fn;

const HEADER_HEIGHT: usize = 112;
const LANE_HEIGHT: usize = 14;
/// Beyond this, the threads with least to show are left out.
const MOST_LANES: usize = 12_000;
/// The width of the picture, in the units of its boxes.
const UNITS: u64 = 1_000_000;
const COLUMNS: [u64; 7] = [100_000, 20_000, 5000, 1000, 200, 20, 1];
/// The most that a box takes in the file, and a lane with its label; and what all stacks may take.
const BOX_BYTES: usize = 64;
const LANE_BYTES: usize = 190;
const STACK_BYTES: usize = 1_000_000;
const MOST_FRAMES: usize = 24;

const STYLE: &str = "text{font:11px monospace}#heading{font:bold 15px sans-serif}.plain{font:12px sans-serif}.first{font-weight:bold}\
#lanes{cursor:crosshair}.r{fill:#4caf50}.c{fill:#f06e8c}.b{fill:#73aff5}.i{fill:#d7e4f0}#stacks{display:none}";
const LEGEND: [(&str, &str); 4] = [
    ("#4caf50", "running"),
    ("#f06e8c", "runnable"),
    ("#73aff5", "blocked"),
    ("#d7e4f0", "idle"),
];

/// Columns in a row with one state and one stack.
struct Stretch {
    first: u64,
    end: u64,
    reason: Reason,
    leaf: u32,
}

impl Timeline {
    /// Writes a picture that needs no other file. Its script adds the stack under the pointer, and zoom by dragging.
    pub fn write_lanes(&self, out: impl Write) -> io::Result<()> {
        let mut lanes = Vec::from_iter(self.lanes.iter().enumerate());
        let ran = |lane: &Lane| {
            lane.pieces
                .iter()
                .filter(|it| it.reason == Reason::None)
                .count()
        };
        lanes.sort_by_cached_key(|(_, lane)| Reverse(ran(lane)));
        let left_out = lanes.drain(MOST_LANES.min(lanes.len())..).count();
        lanes.sort_by_key(|&(place, _)| place);
        let lanes = Vec::from_iter(lanes.into_iter().map(|(_, lane)| lane));
        let pieces = || lanes.iter().flat_map(|lane| &lane.pieces);
        let start = pieces().map(|it| it.start).min().unwrap_or(0);
        let len = (pieces().map(|it| it.end).max().unwrap_or(0) - start).max(1);

        let most_boxes = (MOST_BYTES - STACK_BYTES - LANE_BYTES * lanes.len()) / BOX_BYTES;
        let cut = |columns: u64| {
            let mut left = most_boxes;
            let fitting = lanes.iter().map(|lane| {
                Some(stretches(&lane.pieces, (start, len), columns))
                    .filter(|it| left.checked_sub(it.len()).map(|rest| left = rest).is_some())
            });
            Some((columns, fitting.collect::<Option<Vec<_>>>()?))
        };
        let (columns, boxes) = COLUMNS.into_iter().find_map(cut).unwrap_or_default();
        let (numbers, stacks) = self.describe_stacks(boxes.iter().flatten());

        let mut facts = summary::of_profile(&self.profile);
        if left_out > 0 {
            facts += &format!("; {left_out} threads that ran least are left out");
        }
        let height = LANE_HEIGHT * lanes.len().max(1);
        // There is room below for the last lane's stack.
        svg::write_picture(
            out,
            HEADER_HEIGHT + height + 14 * (MOST_FRAMES + 3),
            (STYLE, include_str!("lanes.js")),
            |xml| {
                let heading = format!(
                    "{} from {:.3} s to {:.3} s",
                    summary::counted(lanes.len() as u64, "thread"),
                    self.seconds(start),
                    self.seconds(start + len)
                );
                svg::write_header(
                    xml,
                    &heading,
                    &facts,
                    &LEGEND.map(|(fill, word)| (fill.into(), word)),
                )?;
                self.write_labels(xml, &lanes)?;
                let [y, height, view, from, seconds] = [
                    HEADER_HEIGHT.to_string(),
                    height.to_string(),
                    format!("0 0 {UNITS} {height}"),
                    self.seconds(start).to_string(),
                    (len as f64 / 1e9).to_string(),
                ];
                let place = [
                    ("id", "lanes"),
                    ("x", "18%"),
                    ("width", "81.5%"),
                    ("y", &y),
                    ("height", &height),
                    ("viewBox", &view),
                    ("preserveAspectRatio", "none"),
                    ("data-from", &from),
                    ("data-seconds", &seconds),
                ];
                xml.create_element("svg").with_attributes(place).write_inner_content(|xml| {
                for (row, (lane, boxes)) in lanes.iter().zip(&boxes).enumerate() {
                    write!(xml.get_mut(), r#"<g transform="translate(0 {})">"#, row * LANE_HEIGHT)?;
                    for it in boxes {
                        let class = match it.reason {
                            Reason::None => 'r',
                            Reason::Cpu => 'c',
                            _ if lane.is_idle => 'i',
                            _ => 'b',
                        };
                        let [x, end] = [it.first, it.end].map(|column| column * UNITS / columns);
                        let stack = numbers[&(it.leaf, it.reason)];
                        write!(xml.get_mut(), r#"<path class="{class}" d="M{x} 0H{end}v12H{x}" data-s="{stack}"/>"#)?;
                    }
                    writeln!(xml.get_mut(), "</g>")?;
                }
                Ok(())
            })?;
                let stacks = |xml: &mut Writer<_>| {
                    stacks
                        .iter()
                        .try_for_each(|text| element(xml, "desc", &[], text))
                };
                xml.create_element("g")
                    .with_attribute(("id", "stacks"))
                    .write_inner_content(stacks)
                    .map(drop)
            },
        )
    }

    fn write_labels(&self, xml: &mut Writer<impl Write>, lanes: &[&Lane]) -> io::Result<()> {
        xml.create_element("svg")
            .with_attributes([
                ("x", "0.5%"),
                ("width", "17%"),
                ("y", &HEADER_HEIGHT.to_string()),
            ])
            .write_inner_content(|xml| {
                for (row, lane) in lanes.iter().enumerate() {
                    let is_first = row == 0 || lanes[row - 1].thread.pid != lane.thread.pid;
                    let label = format!(
                        "{} {}",
                        shortened(self.profile.thread_name(lane.thread), 15),
                        lane.thread.tid as i32
                    );
                    let y = (row * LANE_HEIGHT + 10).to_string();
                    element(
                        xml,
                        "text",
                        &[
                            ("y", &y),
                            if is_first {
                                ("class", "first")
                            } else {
                                ("x", "12")
                            },
                        ],
                        &label,
                    )?;
                }
                Ok(())
            })?;
        Ok(())
    }

    /// The number of each box's text, and the texts. Those with most time get their frames first.
    fn describe_stacks<'a>(
        &self,
        boxes: impl Iterator<Item = &'a Stretch>,
    ) -> (FxHashMap<(u32, Reason), u32>, Numbered<String>) {
        let mut widths = FxHashMap::<_, u64>::default();
        boxes.for_each(|it| *widths.entry((it.leaf, it.reason)).or_default() += it.end - it.first);
        let mut widest = Vec::from_iter(widths);
        widest.sort_unstable_by_key(|&(key, width)| (Reverse(width), key));
        let (mut texts, mut bytes) = (Numbered::<String>::default(), 0);
        let numbers = widest.into_iter().map(|((leaf, reason), _)| {
            let state = match reason {
                Reason::None => "running".into(),
                Reason::Cpu => "runnable".into(),
                _ => format!("blocked: {}", reason.word()),
            };
            let functions = self
                .profile
                .lines_of(leaf)
                .map(|line| self.profile.names.function(line));
            let has_others = functions.clone().any(|it| it.kind != FrameKind::Kernel);
            // The state says what the kernel's frames do. With less room, stacks get shorter.
            let frames = functions.filter(|it| it.kind != FrameKind::Kernel || !has_others);
            let most = [MOST_FRAMES, MOST_FRAMES, 6, 2]
                .get(bytes / (STACK_BYTES / 4 - 4000))
                .unwrap_or(&0);
            let text = frames
                .take(*most)
                .fold(state, |text, it| text + "\n" + &shortened(&it.name, 90));
            if !texts.contains(&text) {
                bytes += quick_xml::escape::escape(&text).len() + "<desc></desc>".len();
            }
            ((leaf, reason), number(&mut texts, text))
        });
        (numbers.collect(), texts)
    }
}

/// How much a piece has of each of some columns. Sums overlap each other, and the samples between their waits.
struct Share {
    stretch: Stretch,
    of_each: f64,
}

impl Share {
    /// Running, runnable or blocked.
    fn state(&self) -> usize {
        match self.stretch.reason {
            Reason::None => 0,
            Reason::Cpu => 1,
            _ => 2,
        }
    }
}

/// By their first columns.
fn shares(pieces: &[Piece], (start, len): (u64, u64), columns: u64) -> Vec<Share> {
    let (scale, mut all) = (columns as f64 / len as f64, Vec::new());
    for piece in pieces {
        let [from, until] = [piece.start, piece.end].map(|time| (time - start) as f64 * scale);
        let [first, last] = [from, until].map(|column| (column as u64).min(columns - 1));
        let density = (piece.weight as f64 * scale / (until - from)).min(1.0);
        let mut add = |first, end, part: f64| {
            let Piece { reason, leaf, .. } = *piece;
            let (stretch, of_each) = (
                Stretch {
                    first,
                    end,
                    reason,
                    leaf,
                },
                density * part,
            );
            all.extend((first < end).then_some(Share { stretch, of_each }));
        };
        // It has some of its first and its last column, and all of those between.
        add(first, first + 1, until.min(first as f64 + 1.0) - from);
        if last > first {
            add(first + 1, last, 1.0);
            add(last, last + 1, until - last as f64);
        }
    }
    all.sort_by_key(|it| it.stretch.first);
    all
}

fn stretches(pieces: &[Piece], span: (u64, u64), columns: u64) -> Vec<Stretch> {
    let mut coming = shares(pieces, span, columns).into_iter().peekable();
    let (mut all, mut present, mut first) = (Vec::new(), Vec::<Share>::new(), 0);
    loop {
        present.retain(|it| it.stretch.end > first);
        present.extend(from_fn(|| coming.next_if(|it| it.stretch.first <= first)));
        let ends = present.iter().map(|it| it.stretch.end);
        let Some(end) = ends.chain(coming.peek().map(|it| it.stretch.first)).min() else {
            return all;
        };
        let mut by_state = [0.0; 3];
        for it in &present {
            by_state[it.state()] += it.of_each;
        }
        let heaviest = present.iter().max_by(|a, b| {
            f64::total_cmp(&by_state[a.state()], &by_state[b.state()])
                .then(a.of_each.total_cmp(&b.of_each))
        });
        if let Some(it) = heaviest {
            join(
                &mut all,
                Stretch {
                    first,
                    end,
                    ..it.stretch
                },
            );
        }
        first = end;
    }
}

fn join(all: &mut Vec<Stretch>, next: Stretch) {
    match all.last_mut() {
        Some(last)
            if (last.end, last.reason, last.leaf) == (next.first, next.reason, next.leaf) =>
        {
            last.end = next.end
        }
        _ => all.push(next),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_that_overlap_are_drawn_as_the_state_with_most_of_their_time() {
        let piece = |start, end, weight, reason, leaf| Piece {
            start,
            end,
            weight,
            leaf,
            reason,
        };
        let pieces = [
            piece(0, 1000, 350, Reason::Cpu, 1),
            piece(0, 1000, 300, Reason::Lock, 2),
            piece(0, 1000, 250, Reason::Peer, 3),
            piece(500, 600, 100, Reason::None, 4),
        ];
        let drawn = stretches(&pieces, (0, 1000), 100);
        assert_eq!(
            Vec::from_iter(drawn.iter().map(|it| (it.first, it.end, it.leaf))),
            [(0, 50, 2), (50, 60, 4), (60, 100, 2)]
        );
    }
}
