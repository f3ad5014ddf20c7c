//! An SVG of the headline ratios, in mid tones that read on light and dark pages.

use crate::report::Comparison;

const WIDTH: usize = 860;
const TOP: usize = 44;
const ROW: usize = 30;
const BAR_LEFT: f64 = 350.0;
const BAR_WIDTH: f64 = 300.0;
const GREY: &str = "#747d89";
const BLUE: &str = "#2f81f7";
const ORANGE: &str = "#db6d28";

/// One bar for each comparison that has a headline, or `None` if none has.
pub(crate) fn svg(comparisons: &[Comparison]) -> Option<String> {
    let headlines = comparisons
        .iter()
        .filter_map(|one| Some((one, one.headline?, one.ratio()?)));
    let bars: Vec<_> = headlines
        .enumerate()
        .map(|(row, (one, label, ratio))| bar(row, label, ratio, one.medians()))
        .collect();
    let height = TOP + ROW * bars.len();
    (!bars.is_empty()).then(|| format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="{GREY}" role="img">
<title>What perf-record costs, as a share of what perf record costs</title>
<text x="{}" y="24" text-anchor="middle" font-size="15" font-weight="bold">perf-record's cost as a share of perf record's (shorter is better)</text>
{}</svg>
"#,
        WIDTH / 2,
        bars.concat()
    ))
}

/// The track is perf's cost. A cost above it fills the track, in another colour.
fn bar(row: usize, label: &str, ratio: f64, [ours, theirs]: [String; 2]) -> String {
    let top = TOP + ROW * row;
    let baseline = top + 14;
    let length = BAR_WIDTH * ratio.min(1.0);
    let colour = if ratio > 1.0 { ORANGE } else { BLUE };
    let (label_end, right) = (BAR_LEFT - 10.0, BAR_LEFT + BAR_WIDTH);
    format!(
        r#"<text x="{label_end}" y="{baseline}" text-anchor="end">{label}</text>
<rect x="{BAR_LEFT}" y="{top}" width="{BAR_WIDTH}" height="18" fill-opacity="0.25"/>
<rect x="{BAR_LEFT}" y="{top}" width="{length:.1}" height="18" fill="{colour}"/>
<text x="{}" y="{baseline}" text-anchor="end" font-weight="bold" fill="{colour}">{:.0}%</text>
<text x="{}" y="{baseline}" font-size="12">{ours} vs {theirs}</text>
"#,
        right + 52.0,
        ratio * 100.0,
        right + 62.0,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_as_long_as_its_ratio_and_a_loss_stands_out() {
        let draw = |ratio| bar(0, "CPU", ratio, Default::default());
        assert!(draw(0.25).contains(&format!(r#"width="75.0" height="18" fill="{BLUE}""#)));
        assert!(draw(2.0).contains(&format!(r#"width="300.0" height="18" fill="{ORANGE}""#)));
        assert!(draw(2.0).contains(">200%<"));
    }
}
