//! Medians, spreads and how they are printed.

/// What a figure counts, in its base unit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Seconds,
    Bytes,
    /// A fraction, shown in percent.
    Share,
    Count,
}

impl Unit {
    /// The divisor and suffix that suit a value of this size.
    fn scale(self, value: f64) -> (f64, &'static str) {
        let steps: &[_] = match self {
            Self::Seconds => &[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Bytes => &[
                (1.0, " B"),
                (1024.0, " KiB"),
                (MIB, " MiB"),
                (1024.0 * MIB, " GiB"),
            ],
            Self::Share => &[(0.01, "%")],
            Self::Count => &[(1.0, "")],
        };
        *steps
            .iter()
            .rfind(|(size, _)| value.abs() >= *size)
            .unwrap_or(&steps[0])
    }

    pub(crate) fn show(self, value: f64) -> String {
        let (size, suffix) = self.scale(value);
        format!("{}{suffix}", rounded(value / size))
    }
}

pub(crate) const MIB: f64 = 1024.0 * 1024.0;

/// Three significant digits, or all of the whole part.
pub(crate) fn rounded(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
    let text = format!("{value:.decimals$}");
    match decimals {
        0 => text,
        _ => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

/// The median and range of one figure over several runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

impl Spread {
    /// There must be at least one value.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self {
            least: sorted[0],
            median,
            most: sorted[last],
        }
    }

    pub(crate) fn show(self, unit: Unit) -> String {
        let median = unit.show(self.median);
        if self.least == self.most {
            return median;
        }
        let (size, _) = unit.scale(self.median);
        format!(
            "{median} ({} to {})",
            rounded(self.least / size),
            rounded(self.most / size)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_of_odd_and_even_counts() {
        assert_eq!(
            Spread::of([9.0, 1.0, 2.0]),
            Spread {
                least: 1.0,
                median: 2.0,
                most: 9.0
            }
        );
        assert_eq!(Spread::of([9.0, 1.0, 2.0, 4.0]).median, 3.0);
        assert_eq!(Spread::of([7.0]).median, 7.0);
    }

    #[test]
    fn a_range_shares_its_medians_unit() {
        assert_eq!(
            Spread::of([9e-7, 1.234e-6, 2e-5]).show(Unit::Seconds),
            "1.23 µs (0.9 to 20)"
        );
        assert_eq!(Spread::of([48.0 * MIB]).show(Unit::Bytes), "48 MiB");
        assert_eq!(
            Spread::of([-0.02, 0.0, 0.5]).show(Unit::Share),
            "0% (-2 to 50)"
        );
        assert_eq!(Unit::Count.show(3e6), "3000000");
    }

    #[test]
    fn one_lost_sample_does_not_round_to_none() {
        assert_eq!(Unit::Share.show(1.0 / 3e6), "0.0000333%");
    }
}
