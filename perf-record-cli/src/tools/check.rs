//! `--check`.

use crate::console::{self, Console};
use perf_data::read::{Damage, Error, Report, check};
use perf_data::{Escaped, Format};
use serde_json::json;
use std::path::Path;
use std::process::ExitCode;

pub(super) fn run(path: &Path, as_json: bool) -> anyhow::Result<ExitCode> {
    let (text, damage) = match crate::input::open_recording(path).map(check) {
        Ok(report) if as_json => (format!("{:#}\n", json(&report)), report.damage),
        Ok(report) => (text(&report), report.damage),
        Err(Error::Damaged(damage)) => {
            let nothing = json!({ "samples": 0, "lost": 0, "finished": false, "events": [], "damage": damage_json(&damage) });
            (
                if as_json {
                    format!("{nothing:#}\n")
                } else {
                    String::new()
                },
                Some(damage),
            )
        }
        Err(other) => return Err(other.into()),
    };
    console::print(text.as_bytes())?;
    let Some(damage) = damage else {
        return Ok(ExitCode::SUCCESS);
    };
    Console::error(damage);
    Ok(ExitCode::FAILURE)
}

fn format_name(format: Format) -> &'static str {
    match format {
        Format::Directory => "directory",
        Format::Pipe => "pipe",
        _ => "file",
    }
}

fn text(report: &Report) -> String {
    let mut lines = vec![
        format!(
            "format:   {}{}",
            format_name(report.format),
            if report.compressed {
                ", compressed"
            } else {
                ""
            }
        ),
        format!("finished: {}", if report.finished { "yes" } else { "no" }),
        format!("samples:  {}", report.samples),
        format!("lost:     {}", report.lost),
    ];
    if let Some((first, last)) = report.first_time.zip(report.last_time) {
        let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
        lines.push(format!(
            "time:     {:.6} s, from {:.6} to {:.6}",
            seconds(last - first),
            seconds(first),
            seconds(last)
        ));
    }
    let events = report.events.iter();
    lines.extend(events.map(|event| {
        format!(
            "event:    {}: {} samples, {} lost",
            Escaped::new(&event.name),
            event.samples,
            event.lost
        )
    }));
    lines.join("\n") + "\n"
}

fn json(report: &Report) -> serde_json::Value {
    let events = report
        .events
        .iter()
        .map(|event| json!({ "name": event.name, "samples": event.samples, "lost": event.lost }));
    json!({
        "format": format_name(report.format),
        "compressed": report.compressed,
        "finished": report.finished,
        "samples": report.samples,
        "lost": report.lost,
        "first_time_ns": report.first_time,
        "last_time_ns": report.last_time,
        "events": events.collect::<Vec<_>>(),
        "damage": report.damage.as_ref().map(damage_json),
    })
}

fn damage_json(damage: &Damage) -> serde_json::Value {
    json!({ "path": damage.path.to_string_lossy(), "offset": damage.offset, "cause": damage.cause.to_string() })
}
