//! A flame graph as one SVG file, with the outermost frames on top.
//!
//! Each frame is a nested `svg` element, which clips its own text. Widths are percentages, so the
//! picture fits any window without the script.

use super::paths::{Call, Paths, Weights};
use super::summary;
use super::svg::{self, MOST_BYTES, element};
use crate::binary::FrameKind;
use crate::text::{share, shortened};
use crate::view::View;
use quick_xml::Writer;
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io::{self, Write};

const HEADER_HEIGHT: usize = 112;
const ROW_HEIGHT: usize = 17;
/// Frames with less than one part in this many are left out.
const NARROWEST: u64 = 10_000;
/// And so are frames below this many others.
const DEEPEST: usize = 1024;
/// For a window of 2,000 pixels. The script fills in more when it zooms.
const CHARACTERS_ACROSS: f64 = 300.0;

const STYLE: &str = "text{font:12px monospace;fill:#000}#heading{font:bold 15px sans-serif}\
.plain{font:12px sans-serif}#frames svg{cursor:pointer}#frames svg:hover rect{stroke:#000}\
#frames rect{width:100%;height:16px;stroke:#fff;stroke-width:.5}#frames .match rect{fill:#e030e0}\
#frames .above{opacity:.5}#reset{cursor:pointer;fill:#04c;text-decoration:underline}";

/// A hue for each sort of frame, and its word in the legend.
#[derive(Clone, Copy, PartialEq)]
enum Colour {
    User,
    Inlined,
    Kernel,
    Generated,
    Blocked,
    ForCpu,
    Idle,
    Other,
}

const LEGEND: [(Colour, &str); 7] = [
    (Colour::User, "user"),
    (Colour::Inlined, "inlined"),
    (Colour::Kernel, "kernel"),
    (Colour::Generated, "JIT"),
    (Colour::Blocked, "blocked"),
    (Colour::ForCpu, "no CPU"),
    (Colour::Idle, "idle"),
];

struct Frame<'a> {
    call: Call<'a>,
    /// The weight to its left.
    start: u64,
    /// The weight of its callees that are left out.
    undrawn: u64,
}

impl View<'_> {
    /// Writes a flame graph that needs no other file. Its script adds zoom and search.
    ///
    /// Against a base, threads are merged, each stack is as wide as the larger of its two weights,
    /// and frames are red or blue by how much they grew or shrank.
    pub fn write_flame_graph(&self, out: impl Write) -> io::Result<()> {
        let paths = Paths::new(self);
        let (frames, whole) = (self.frames_that_fit(&paths)?, paths.root().total);
        let rows = frames
            .iter()
            .map(|frame| frame.call.depth + 1)
            .max()
            .unwrap_or(0);
        svg::write_picture(
            out,
            HEADER_HEIGHT + rows * ROW_HEIGHT + 8,
            (STYLE, include_str!("flame_graph.js")),
            |xml| {
                self.write_header(xml)?;
                let place = [
                    ("id", "frames"),
                    ("x", "0.5%"),
                    ("width", "99%"),
                    ("y", &HEADER_HEIGHT.to_string()),
                ];
                let frames = |xml: &mut Writer<_>| {
                    frames
                        .iter()
                        .try_for_each(|frame| self.write_frame(xml, frame, whole))
                };
                xml.create_element("svg")
                    .with_attributes(place)
                    .write_inner_content(frames)
                    .map(drop)
            },
        )
    }

    /// Each is followed by its callees.
    fn frames_that_fit<'a>(&self, paths: &Paths<'a>) -> io::Result<Vec<Frame<'a>>> {
        let whole = paths.root().total;
        let narrowest = whole.room.div_ceil(NARROWEST).max(1);
        // A caller ranks before its callees.
        let rank = |call: &Call<'_>| (Reverse(call.total.room), call.depth);
        let offer = |waiting: &mut BTreeMap<_, _>, call: Call<'a>, start| {
            if call.total.room >= narrowest && call.depth < DEEPEST {
                let undrawn = call.total.now - call.own.now;
                waiting.insert(
                    (rank(&call), call.paths.start),
                    Frame {
                        call,
                        start,
                        undrawn,
                    },
                );
            }
        };
        let (mut waiting, mut frames, mut trial) = (
            BTreeMap::new(),
            Vec::<Frame<'_>>::new(),
            Writer::new(Vec::new()),
        );
        offer(&mut waiting, paths.root(), 0);
        while let Some((_, frame)) = waiting.pop_first() {
            // With all of its callees undrawn, it has about its longest tooltip.
            self.write_frame(&mut trial, &frame, whole)?;
            if trial.get_ref().len() > MOST_BYTES {
                frames.retain(|kept| rank(&kept.call) < rank(&frame.call));
                break;
            }
            let mut start = frame.start;
            for callee in paths.callees(&frame.call) {
                let end = start.saturating_add(callee.total.room);
                offer(&mut waiting, callee, std::mem::replace(&mut start, end));
            }
            frames.push(frame);
        }
        frames.sort_unstable_by_key(|frame| (frame.call.paths.start, frame.call.depth));

        let mut callers: Vec<usize> = Vec::new();
        for index in 0..frames.len() {
            callers.truncate(frames[index].call.depth);
            if let Some(&caller) = callers.last() {
                frames[caller].undrawn = frames[caller]
                    .undrawn
                    .saturating_sub(frames[index].call.total.now);
            }
            callers.push(index);
        }
        Ok(frames)
    }

    fn write_header(&self, xml: &mut Writer<impl Write>) -> io::Result<()> {
        let base = self
            .base
            .as_ref()
            .map(|base| format!("; base {}", summary::of_profile(base.profile)));
        let facts = summary::of_profile(self.profile) + &base.unwrap_or_default();
        let legend = match self.base {
            None => LEGEND
                .map(|(colour, word)| (colour.fill(""), word))
                .to_vec(),
            Some(_) => vec![
                (fill_of_change(0, 1), "new"),
                (fill_of_change(1, 2), "grew"),
                (fill_of_change(1, 1), "same"),
                (fill_of_change(2, 1), "shrank"),
                (fill_of_change(1, 0), "gone"),
            ],
        };
        svg::write_header(xml, &summary::of_view(self), &facts, &legend)
    }

    fn write_frame(
        &self,
        xml: &mut Writer<impl Write>,
        frame: &Frame<'_>,
        whole: Weights,
    ) -> io::Result<()> {
        let (call, label) = (&frame.call, frame.call.label);
        let width = share(call.total.room, whole.room);
        let (x, y) = (
            format!("{:.5}%", share(frame.start, whole.room)),
            (frame.call.depth * ROW_HEIGHT).to_string(),
        );
        let place = [
            ("x", &*x),
            ("y", &y),
            ("width", &format!("{width:.5}%")),
            ("height", "16"),
        ];
        let fill = match self.base {
            None => Colour::of(call).fill(label.name),
            Some(_) => fill_of_change(call.total.base, call.total.now),
        };
        xml.create_element("svg")
            .with_attributes(place)
            .write_inner_content(|xml| {
                element(
                    xml,
                    "title",
                    &[],
                    &format!("{}\n{}", label.name, self.figures(frame, whole.now)),
                )?;
                element(
                    xml,
                    "rect",
                    &[("width", "100%"), ("height", "16"), ("fill", &fill)],
                    "",
                )?;
                match (width / 100.0 * CHARACTERS_ACROSS) as usize {
                    ..4 => Ok(()),
                    characters => element(
                        xml,
                        "text",
                        &[("x", "3"), ("y", "12")],
                        &shortened(label.name, characters),
                    ),
                }
            })?;
        xml.get_mut().write_all(b"\n")
    }

    fn figures(&self, frame: &Frame<'_>, whole: u64) -> String {
        let (call, undrawn) = (&frame.call, frame.undrawn);
        let (own, total, label) = (call.own, call.total, call.label);
        let mut parts = vec![match self.base {
            None => format!(
                "{} ({:.2}%), self {}",
                self.amount(total.now),
                share(total.now, whole),
                self.amount(own.now)
            ),
            Some(_) => format!(
                "from {} to {} ({}), self {}",
                self.amount(total.base),
                self.amount(total.now),
                self.change(total.base, total.now),
                self.change(own.base, own.now)
            ),
        }];
        parts
            .extend((total.waiting > 0).then(|| format!("waiting {}", self.amount(total.waiting))));
        parts.extend((undrawn > 0).then(|| format!("{} not drawn", self.amount(undrawn))));
        parts.extend(label.kind.map(|_| {
            format!(
                "{}in {}",
                if call.is_inlined { "inlined " } else { "" },
                label.binary
            )
        }));
        parts.join(", ")
    }
}

impl Colour {
    fn of(call: &Call<'_>) -> Self {
        let total = call.total;
        match call.label.kind {
            None | Some(FrameKind::Unknown) => Self::Other,
            _ if total.idle > total.now / 2 => Self::Idle,
            _ if total.waiting > total.now / 2 && total.for_cpu > total.waiting / 2 => Self::ForCpu,
            _ if total.waiting > total.now / 2 => Self::Blocked,
            Some(FrameKind::WaitCause | FrameKind::Waker) => Self::Blocked,
            Some(FrameKind::Kernel) => Self::Kernel,
            Some(FrameKind::Generated) => Self::Generated,
            Some(FrameKind::User) if call.is_inlined => Self::Inlined,
            Some(FrameKind::User) => Self::User,
        }
    }

    /// The shade follows from the name, to tell neighbours apart.
    fn fill(self, name: &str) -> String {
        let [red, green, blue]: [u64; 3] = match self {
            Self::User => [250, 150, 80],
            Self::Inlined => [250, 215, 110],
            Self::Kernel => [195, 160, 230],
            Self::Generated => [115, 205, 115],
            Self::Blocked => [115, 175, 245],
            Self::ForCpu => [240, 110, 140],
            Self::Idle => [215, 228, 240],
            Self::Other => [205, 205, 205],
        };
        let lighter = (FxBuildHasher.hash_one(name) >> 8) % 30;
        let [red, green, blue] = [red, green, blue].map(|part| part + (255 - part) * lighter / 100);
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

fn fill_of_change(base: u64, now: u64) -> String {
    let strength = share(base.abs_diff(now), base.max(now)) / 100.0;
    let (full, faded) = (
        (232.0 + 23.0 * strength) as u8,
        (232.0 - 130.0 * strength) as u8,
    );
    let [red, blue] = if now > base {
        [full, faded]
    } else {
        [faded, full]
    };
    format!("#{red:02x}{faded:02x}{blue:02x}")
}
