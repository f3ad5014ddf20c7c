//! The warnings about what a recording lacks: samples, side band, and time under throttling.

use crate::flags::Flags;
use perf_session::Summary;

pub(crate) fn warnings(summary: &Summary, _flags: &Flags) -> Vec<String> {
    let mut warnings = Vec::new();
    let taken = summary.samples + summary.lost();
    if summary.lost() * 100 > taken {
        let cure = match summary.dropped * 2 > summary.lost() {
            true => "the buffer was full; try a larger --buffer-size or, if the output is slow, -z",
            false => {
                "the kernel could not put them into the rings; try a larger -m, or fewer samples"
            }
        };
        warnings.push(format!(
            "{:.1}% of the samples are missing: {cure}",
            100.0 * summary.lost() as f64 / taken as f64
        ));
    }
    if summary.side_band_lost > 0 {
        warnings.push(format!(
            "{} of the records about tasks and mappings did not fit, so some names may be missing",
            summary.side_band_lost
        ));
    }
    if summary.throttles > 0 {
        let cure = "sample less often, or raise kernel.perf_event_max_sample_rate";
        warnings.push(format!(
            "the kernel throttled sampling {} times, which skews the profile; {cure}",
            summary.throttles
        ));
    }
    warnings
}
