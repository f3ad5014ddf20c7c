//! The Firefox Profiler's processed format: gzipped JSON, with a set of tables for each thread.
//!
//! `fxprof-processed-profile` writes the same version, but has no place for lines.

use crate::binary::FrameKind;
use crate::reason::Reason;
use crate::text::{Numbered, number};
use crate::timeline::{Lane, Timeline};
use crate::trie::{NO_NODE, Trie};
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io::{self, BufWriter, Write};

const VERSION: u32 = 55;
const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Blocked", "blue"),
    ("Runnable", "red"),
];
/// A marker's, for one that has no length.
const INSTANT: u8 = 0;

fn category(kind: FrameKind, reason: Reason) -> u32 {
    match (reason, kind) {
        (Reason::Cpu, _) => 5,
        (Reason::None, FrameKind::User) => 1,
        (Reason::None, FrameKind::Kernel) => 2,
        (Reason::None, FrameKind::Generated) => 3,
        (Reason::None, _) => 0,
        _ => 4,
    }
}

/// A table with these columns, and others that hold one value throughout.
fn table(len: usize, mut columns: Value, constant: &[(&str, Value)]) -> Value {
    constant
        .iter()
        .for_each(|(name, value)| columns[name] = vec![value.clone(); len].into());
    columns["length"] = len.into();
    columns
}

impl Timeline {
    /// Writes it for the Firefox Profiler and Perfetto. Samples are weighted in milliseconds, and a wait has one at each end.
    pub fn write_firefox_profile(&self, out: impl Write) -> io::Result<()> {
        let meta = json!({
            "categories": CATEGORIES.map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] })),
            "interval": self.interval as f64 / 1e6,
            "startTime": self.profile.date.as_secs_f64() * 1e3,
            "product": self.profile.title,
            "processType": 0,
            "version": 24,
            "preprocessedProfileVersion": VERSION,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
            "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
            "markerSchema": [],
            "extra": [{ "label": "Warnings", "entries": [{ "label": "Warnings", "format": "list", "value": self.profile.warnings }] }],
        });
        let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
        write!(
            out,
            r#"{{"meta":{meta},"libs":[],"pages":[],"counters":[],"threads":["#
        )?;
        for (index, lane) in self.lanes.iter().enumerate() {
            out.write_all(if index == 0 { b"{" } else { b",{" })?;
            // The kernel does not say whose records it has lost.
            self.write_thread(
                lane,
                if index == 0 {
                    &self.profile.losses
                } else {
                    &[]
                },
                &mut out,
            )?;
        }
        out.write_all(b"]}")?;
        out.into_inner()?.finish()?.flush()
    }

    /// All but its first brace.
    fn write_thread(
        &self,
        lane: &Lane,
        losses: &[(u64, u64)],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (profile, names) = (&self.profile, &self.profile.names);
        let (mut frames, mut trie, mut stacks) =
            (Numbered::default(), Trie::default(), FxHashMap::default());
        // The time, the stack, the weight, and the microseconds on a CPU.
        let mut samples = Vec::with_capacity(lane.pieces.len());
        for piece in &lane.pieces {
            let stack = *stacks.entry((piece.leaf, piece.reason)).or_insert_with(|| {
                let lines = self.lines(piece.leaf).into_iter().enumerate().rev();
                lines.fold(NO_NODE, |caller, (depth, line)| {
                    let category = category(
                        names.function(&line).kind,
                        if depth == 0 {
                            piece.reason
                        } else {
                            Reason::None
                        },
                    );
                    trie.callee(
                        caller,
                        number(&mut frames, (line.function, line.source, category)),
                    )
                })
            });
            match piece.reason {
                Reason::None => samples.push((piece.end, stack, piece.weight, piece.weight / 1000)),
                _ => samples.extend([
                    (piece.start, stack, piece.weight / 2, 0),
                    (piece.end, stack, piece.weight.div_ceil(2), 0),
                ]),
            }
        }
        samples.sort_by_key(|sample| sample.0);
        let milliseconds = |time: u64| (time.saturating_sub(profile.origin) / 1000) as f64 / 1e3;
        // These are the bulk, and are not worth a tree of values.
        write!(
            out,
            r#""samples":{{"length":{},"weightType":"tracing-ms","time":"#,
            samples.len()
        )?;
        serde_json::to_writer(
            &mut *out,
            &Vec::from_iter(samples.iter().map(|it| milliseconds(it.0))),
        )?;
        out.write_all(br#","stack":"#)?;
        serde_json::to_writer(&mut *out, &Vec::from_iter(samples.iter().map(|it| it.1)))?;
        out.write_all(br#","weight":"#)?;
        serde_json::to_writer(
            &mut *out,
            &Vec::from_iter(samples.iter().map(|it| it.2 as f64 / 1e6)),
        )?;
        out.write_all(br#","threadCPUDelta":"#)?;
        serde_json::to_writer(&mut *out, &Vec::from_iter(samples.iter().map(|it| it.3)))?;

        let (mut texts, mut functions) = (Numbered::<&str>::default(), Numbered::default());
        let of_frames = Vec::from_iter(frames.iter().map(|&(function, source, _)| {
            number(&mut functions, (function, source.map(|it| it.0)))
        }));
        let lost = Vec::from_iter(
            losses
                .iter()
                .map(|(_, count)| format!("{count} records lost")),
        );
        let function_names = Vec::from_iter(
            functions
                .iter()
                .map(|it| number(&mut texts, &names.functions[it.0 as usize].name)),
        );
        let files = Vec::from_iter(functions.iter().map(|it| {
            it.1.map(|file| number(&mut texts, &names.texts[file as usize]))
        }));
        let marker_names = Vec::from_iter(lost.iter().map(|it| number(&mut texts, it)));
        let (nodes, none) = (trie.into_nodes(), || Value::Null);
        let [first, last] =
            [samples.first(), samples.last()].map(|it| it.map(|sample| milliseconds(sample.0)));
        let rest = json!({
            "name": profile.thread_name(lane.thread),
            "processName": profile.thread_names[lane.thread.process_name as usize],
            "pid": (lane.thread.pid as i32).to_string(),
            "tid": lane.thread.tid as i32,
            "isMainThread": lane.thread.pid == lane.thread.tid,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": first,
            "unregisterTime": last,
            "pausedRanges": [],
            "showMarkersInTimeline": !losses.is_empty(),
            "stringArray": Vec::from_iter(texts),
            "stackTable": table(nodes.len(), json!({
                "prefix": Vec::from_iter(nodes.iter().map(|it| Some(it.caller).filter(|&caller| caller != NO_NODE))),
                "frame": Vec::from_iter(nodes.iter().map(|it| it.frame)),
            }), &[]),
            "frameTable": table(frames.len(), json!({
                "func": of_frames,
                "line": Vec::from_iter(frames.iter().map(|it| it.1.map(|(_, line)| line))),
                "category": Vec::from_iter(frames.iter().map(|it| it.2)),
            }), &[("address", (-1).into()), ("inlineDepth", 0.into()), ("subcategory", 0.into()), ("nativeSymbol", none()), ("innerWindowID", none()), ("column", none())]),
            "funcTable": table(functions.len(), json!({ "name": function_names, "fileName": files }),
                &[("isJS", false.into()), ("relevantForJS", false.into()), ("resource", (-1).into()), ("lineNumber", none()), ("columnNumber", none())]),
            "markers": table(losses.len(), json!({ "name": marker_names, "startTime": Vec::from_iter(losses.iter().map(|it| milliseconds(it.0))) }),
                &[("endTime", none()), ("phase", INSTANT.into()), ("category", 0.into()), ("data", none())]),
            "resourceTable": table(0, json!({ "lib": [], "name": [], "host": [], "type": [] }), &[]),
            "nativeSymbols": table(0, json!({ "address": [], "functionSize": [], "libIndex": [], "name": [] }), &[]),
        });
        write!(out, "}},{}", &serde_json::to_string(&rest)?[1..])
    }
}
