//! The longest unbroken waits and bursts of work.

use super::rows::{Waiting, waker_text};
use super::summary;
use crate::names::Line;
use crate::options::Grouping;
use crate::reason::Reason;
use crate::text::{duration, shortened};
use crate::timeline::{Lane, Piece, Timeline};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io::{self, Write};

/// Where waits are not recorded, a burst ends when so many samples in a row are missing.
const MISSED_SAMPLES: u64 = 4;
/// Of one function in threads of one name, only so many are listed; and only one unless they stand out from the rest.
const MOST_ALIKE: usize = 3;
const MOST_CALLERS: usize = 16;
const LONGEST_NAME: usize = 60;
const LONGEST_UNSEEN: u64 = 100_000_000;

struct Stall<'a> {
    lane: &'a Lane,
    /// Its stack is one of those in the program's function that has most of its time.
    piece: Piece,
    /// What a burst is made of.
    parts: &'a [Piece],
}

impl Timeline {
    /// Writes a table of at most so many `rows`.
    pub fn write_stalls(&self, rows: usize, mut out: impl Write) -> io::Result<()> {
        let profile = &self.profile;
        let is_blocked = |piece: &Piece| !matches!(piece.reason, Reason::None | Reason::Cpu);
        // In a program that hangs, the threads that sleep are all there is to see.
        let has_others = self.lanes.iter().any(|lane| !lane.is_idle);
        let (idle, lanes): (Vec<_>, Vec<_>) = self
            .lanes
            .iter()
            .partition(|lane| lane.is_idle && has_others);
        // Where waits are recorded, a short gap is time in the kernel. A long one is a pause or a loss.
        let has_waits = lanes.iter().any(|lane| lane.pieces.iter().any(is_blocked));
        let gap = (MISSED_SAMPLES * self.interval).max(if has_waits { LONGEST_UNSEEN } else { 0 });
        let mut own_functions = FxHashMap::default();
        let mut own = |leaf| {
            *own_functions.entry(leaf).or_insert_with(|| {
                Waiting::of(&self.lines(leaf), &profile.names)
                    .waiter
                    .first()
                    .map(|it| it.function)
            })
        };
        let mut alike = FxHashMap::<_, Vec<Stall<'_>>>::default();
        for lane in lanes {
            let goes_on = |a: &Piece, b: &Piece| {
                !is_blocked(a) && !is_blocked(b) && b.start < a.end.saturating_add(gap)
            };
            let bursts = Vec::from_iter(
                lane.pieces
                    .chunk_by(goes_on)
                    .filter_map(|parts| Some((burst(parts, &mut own)?, parts))),
            );
            let waits = lane
                .pieces
                .iter()
                .filter(|it| it.reason != Reason::None && it.weight >= it.end - it.start);
            for (piece, parts) in waits.map(|&it| (it, &[][..])).chain(bursts) {
                alike
                    .entry((lane.thread.name, own(piece.leaf), piece.reason))
                    .or_default()
                    .push(Stall { lane, piece, parts });
            }
        }
        let longest_first = |stall: &Stall<'_>| {
            (
                Reverse(stall.piece.end - stall.piece.start),
                stall.piece.start,
                stall.lane.thread.tid,
            )
        };
        let mut stalls = Vec::new();
        for mut group in alike.into_values() {
            group.sort_by_key(longest_first);
            let (Reverse(usual), ..) = longest_first(&group[group.len() / 2]);
            let unusual =
                group.partition_point(|stall| (stall.piece.end - stall.piece.start) / 2 > usual);
            group.truncate(if group.len() > MOST_ALIKE {
                unusual.clamp(1, MOST_ALIKE)
            } else {
                MOST_ALIKE
            });
            stalls.append(&mut group);
        }
        stalls.sort_by_key(longest_first);
        let is_by_process = profile.grouping == Grouping::Process;
        writeln!(
            out,
            "{}\n\n    Start     Length  State    {:24}  Function",
            summary::of_profile(profile),
            if is_by_process { "Process" } else { "Thread" }
        )?;
        for Stall { lane, piece, parts } in stalls.iter().take(rows) {
            let lines = self.lines(piece.leaf);
            let Waiting { waiter, waker } = Waiting::of(&lines, &profile.names);
            let name = |line: &Line| shortened(&profile.names.function(line).name, LONGEST_NAME);
            let waker = waker.map(|(frame, function)| {
                format!(
                    " {}",
                    waker_text(&name(&frame), function.as_ref().map(name).as_deref())
                )
            });
            writeln!(
                out,
                "{:9.3} {:>10}  {:7}  {:24}  {}{}",
                self.seconds(piece.start),
                duration(piece.end - piece.start),
                if piece.reason == Reason::None {
                    "running"
                } else {
                    piece.reason.word()
                },
                match is_by_process {
                    true => profile.root_name(lane.thread),
                    false => format!(
                        "{} {}",
                        profile.thread_name(lane.thread),
                        lane.thread.tid as i32
                    ),
                },
                self.common_function(waiter, parts)
                    .map(name)
                    .unwrap_or_default(),
                waker.unwrap_or_default()
            )?;
        }
        if !idle.is_empty() {
            writeln!(
                out,
                "Left out: {} that slept through the recording",
                summary::counted(idle.len() as u64, "thread")
            )?;
        }
        out.flush()
    }

    /// The innermost of these `lines` that two thirds of a burst are in. Its time may be spread over many callees.
    fn common_function<'l>(&self, lines: &'l [Line], parts: &[Piece]) -> Option<&'l Line> {
        let running = || parts.iter().filter(|it| it.reason == Reason::None);
        let is_common = |line: &&Line| {
            let within = running().filter(|it| {
                self.profile
                    .lines_of(it.leaf)
                    .any(|its| its.function == line.function)
            });
            3 * within.count() >= 2 * running().count()
        };
        lines
            .iter()
            .take(MOST_CALLERS)
            .find(is_common)
            .or(lines.first())
    }
}

/// Of pieces with no blocked wait among them, if the thread ran in any.
fn burst(pieces: &[Piece], own: &mut impl FnMut(u32) -> Option<u32>) -> Option<Piece> {
    let mut running = pieces.iter().filter(|piece| piece.reason == Reason::None);
    let mut weights = FxHashMap::<_, (u64, u32)>::default();
    for piece in running.clone() {
        let (weight, _) = weights.entry(own(piece.leaf)).or_insert((0, piece.leaf));
        *weight = weight.saturating_add(piece.weight);
    }
    let (first, (_, leaf)) = (running.next()?, weights.into_values().max()?);
    Some(Piece {
        end: running.next_back().unwrap_or(first).end,
        leaf,
        ..*first
    })
}
