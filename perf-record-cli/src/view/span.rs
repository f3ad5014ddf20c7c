//! A span of time as people type it.

use std::ops::Range;
use std::time::Duration;

/// Either end may be left out. A number without a unit has that of the other end, or is seconds.
pub(super) fn parse(text: &str) -> Result<Range<Duration>, String> {
    let text = text.to_lowercase();
    let (from, to) = ["..", "-", ","]
        .into_iter()
        .find_map(|between| text.split_once(between))
        .ok_or("a span has two ends, as in 2-3.5; either may be left out")?;
    let [(from, from_unit), (to, to_unit)] = [from, to].map(|end| {
        let (number, unit) = end.split_at(
            end.find(|c: char| c.is_alphabetic() || c == '%')
                .unwrap_or(end.len()),
        );
        (number.trim(), unit.trim())
    });
    let from_unit = if from_unit.is_empty() && !from.is_empty() {
        to_unit
    } else {
        from_unit
    };
    let to_unit = if to_unit.is_empty() && !to.is_empty() {
        from_unit
    } else {
        to_unit
    };
    let span = time(from, from_unit)?.unwrap_or(Duration::ZERO)
        ..time(to, to_unit)?.unwrap_or(Duration::MAX);
    if span.is_empty() {
        Err("the span ends before it starts".into())
    } else {
        Ok(span)
    }
}

fn time(number: &str, unit: &str) -> Result<Option<Duration>, String> {
    let seconds = match unit {
        "" if number.is_empty() => return Ok(None),
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "" | "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => {
            return Err(format!(
                "{unit:?} is not one of the units us, ms, s, m and h"
            ));
        }
    };
    let time = number
        .parse::<f64>()
        .ok()
        .and_then(|number| Duration::try_from_secs_f64(number * seconds).ok());
    time.map(Some)
        .ok_or_else(|| format!("{number:?} is no length of time, such as 1.5"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_span_give_the_same() {
        let span = Duration::from_millis(500)..Duration::from_secs(2);
        for text in [
            "0.5-2",
            ".5,2.0",
            "500ms..2s",
            " 500 MS - 2 s ",
            "500-2000ms",
            "500ms-2000",
        ] {
            assert_eq!(parse(text), Ok(span.clone()), "{text}");
        }
        assert_eq!(parse("-1m"), Ok(Duration::ZERO..Duration::from_secs(60)));
        assert_eq!(parse("1h-"), Ok(Duration::from_secs(3600)..Duration::MAX));
    }

    #[test]
    fn what_is_no_span_is_refused_with_the_cause() {
        for (text, cause) in [
            ("3", "two ends"),
            ("3-2", "before it starts"),
            ("0%-10%", "units"),
            ("1,5-2", "no length"),
            ("s-2", "no length"),
        ] {
            assert!(
                parse(text).is_err_and(|error| error.contains(cause)),
                "{text}"
            );
        }
    }
}
