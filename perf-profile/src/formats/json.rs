//! The table, for scripts.

use super::rows::{Row, rows};
use super::table::Table;
use crate::reason::Reason;
use crate::view::View;
use serde_json::{Value, json};
use std::io::{self, Write};

impl Table<'_> {
    /// Writes it as one JSON object, with whole names and these `warnings`.
    pub fn write_json(&self, warnings: &[String], mut out: impl Write) -> io::Result<()> {
        let profile = self.profile;
        let event = |view: &View<'_>| {
            let rows = rows(view, self.order);
            let rows = rows
                .iter()
                .take(self.rows)
                .map(|it| row(it, view.base.is_some()));
            json!({
                "name": view.name,
                "unit": if view.is_time { "nanoseconds" } else { "count" },
                "samples": view.samples(),
                "total": view.total(),
                "shown": view.shown(),
                "base_total": view.base.as_ref().map(|base| base.total()),
                "rows": Vec::from_iter(rows),
            })
        };
        let all = json!({
            "recordings": profile.recordings,
            "nanoseconds": profile.duration.map(|it| it.as_nanos() as u64),
            "lost": profile.lost,
            "whole_stacks": profile.whole_stacks(),
            "events": Vec::from_iter(self.views.iter().map(event)),
            "warnings": warnings,
        });
        writeln!(out, "{all}")?;
        out.flush()
    }
}

fn row(row: &Row<'_>, has_base: bool) -> Value {
    let mut value = json!({ "name": row.label.name, "binary": row.label.binary, "self": row.own.now, "total": row.total.now });
    if has_base {
        (value["base_self"], value["base_total"]) = (row.own.base.into(), row.total.base.into());
    }
    if row.reason != Reason::None {
        (value["reason"], value["idle"], value["waker"]) = (
            row.reason.word().into(),
            row.is_idle.into(),
            row.waker.clone().into(),
        );
    }
    value
}
