//! Comparisons, their targets, and Markdown tables of them.

use crate::stats::{Spread, Unit, rounded};
use crate::trial::{Measure, Series};

/// What our median must reach.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// At most this share of the other's.
    Ratio(f64),
    AtMost(f64),
    AtLeast(f64),
}

/// One figure of ours beside the same figure of another series.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    measure: &'static str,
    unit: Unit,
    ours: Spread,
    rival: String,
    theirs: Spread,
    target: Option<Target>,
    /// Its label in the chart, if it is shown there.
    pub(crate) headline: Option<&'static str>,
}

impl Comparison {
    pub(crate) fn target(&mut self, target: Target) -> &mut Self {
        self.target = Some(target);
        self
    }

    pub(crate) fn headline(&mut self, label: &'static str) {
        self.headline = Some(label);
    }

    pub(crate) fn ratio(&self) -> Option<f64> {
        Some(self.ours.median / self.theirs.median).filter(|ratio| ratio.is_finite())
    }

    pub(crate) fn medians(&self) -> [String; 2] {
        [self.ours, self.theirs].map(|spread| self.unit.show(spread.median))
    }

    /// `None` without a target. A figure that is not a number meets none.
    pub(crate) fn holds(&self) -> Option<bool> {
        self.target.map(|target| match target {
            Target::Ratio(most) => {
                self.theirs.median.is_finite() && self.ratio().is_some_and(|ratio| ratio <= most)
            }
            Target::AtMost(most) => self.ours.median <= most,
            Target::AtLeast(least) => self.ours.median >= least,
        })
    }

    fn cells(&self) -> Vec<String> {
        let target = self.target.map(|target| match target {
            Target::Ratio(most) => format!("ratio ≤ {most}"),
            Target::AtMost(most) => format!("≤ {}", self.unit.show(most)),
            Target::AtLeast(least) => format!("≥ {}", self.unit.show(least)),
        });
        vec![
            self.measure.into(),
            self.ours.show(self.unit),
            self.rival.clone(),
            self.theirs.show(self.unit),
            self.ratio().map(rounded).unwrap_or_default(),
            target.unwrap_or_default(),
            self.holds()
                .map_or("", |holds| if holds { "yes" } else { "**no**" })
                .into(),
        ]
    }
}

/// The findings of one row.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) comparisons: Vec<Comparison>,
    /// Markdown that follows the comparisons.
    pub(crate) details: Vec<String>,
}

impl Report {
    pub(crate) fn compare(
        &mut self,
        measure: Measure,
        ours: &Series,
        rival: &Series,
    ) -> &mut Comparison {
        self.comparisons.push_mut(Comparison {
            measure: measure.name,
            unit: measure.unit,
            ours: ours.spread(measure),
            rival: rival.label.clone(),
            theirs: rival.spread(measure),
            target: None,
            headline: None,
        })
    }

    pub(crate) fn markdown(&self) -> String {
        let heads = [
            "Measure",
            "perf-record",
            "Against",
            "Its figure",
            "Ratio",
            "Target",
            "Holds",
        ];
        let rows = self.comparisons.iter().map(Comparison::cells);
        let compared = (rows.len() > 0).then(|| table(&heads, rows));
        compared
            .iter()
            .chain(&self.details)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n")
    }
}

pub(crate) fn table(heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let body: String = rows
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect();
    format!(
        "| {} |\n|{}\n{body}",
        heads.join(" | "),
        "---|".repeat(heads.len())
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Run;

    fn report(measure: Measure, ours: f64, theirs: f64, target: Target) -> Report {
        let series = |wall| Series {
            label: "perf".into(),
            runs: vec![Run {
                wall,
                ..Run::default()
            }],
        };
        let mut report = Report::default();
        report
            .compare(measure, &series(ours), &series(theirs))
            .target(target);
        report
    }

    #[test]
    fn each_kind_of_target_can_hold_and_fail() {
        for (target, holds) in [
            (Target::Ratio(0.25), true),
            (Target::Ratio(0.24), false),
            (Target::AtMost(1.0), true),
            (Target::AtMost(0.9), false),
            (Target::AtLeast(1.0), true),
            (Target::AtLeast(1.1), false),
        ] {
            assert_eq!(
                report(Measure::WALL, 1.0, 4.0, target).comparisons[0].holds(),
                Some(holds)
            );
        }
    }

    #[test]
    fn a_recording_without_samples_does_not_count_as_lossless() {
        let empty = report(Measure::LOST, 1.0, 1.0, Target::AtMost(0.001));
        assert_eq!(empty.comparisons[0].holds(), Some(false));
    }

    #[test]
    fn a_line_shows_both_figures_and_the_verdict() {
        let text = report(Measure::WALL, 0.05, 0.2, Target::Ratio(0.15)).markdown();
        assert!(
            text.ends_with(
                "| Wall time | 50 ms | perf | 200 ms | 0.25 | ratio ≤ 0.15 | **no** |\n"
            )
        );
    }
}
