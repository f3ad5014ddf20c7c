//! The timestamped recordings of one run.

use std::collections::VecDeque;
use std::io;

use jiff::civil::DateTime;
use jiff::{SignedDuration, ZonedDateTime};

use super::draft::Draft;
use super::entry::{Entry, Identity};

pub(super) const SUFFIX_LEN: usize = ".YYYYMMDDhhmmssCC".len();
const TICK: SignedDuration = SignedDuration::from_millis(10);

#[derive(Debug)]
pub(super) struct Archive {
    last_stamp: Option<DateTime>,
    limit: Option<usize>,
    /// Oldest first, and empty if there is no limit.
    kept: VecDeque<(Entry, Identity)>,
}

impl Archive {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self {
            last_stamp: None,
            limit,
            kept: VecDeque::new(),
        }
    }

    /// Renames a finished recording after `target` and the time.
    pub(super) fn add(&mut self, draft: &mut Draft, target: &Entry) -> io::Result<()> {
        let now = ZonedDateTime::now().datetime();
        loop {
            match draft.rename(&target.with_suffix(&self.next_suffix(now))) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => break result?,
            }
        }
        if let Some(limit) = self.limit {
            self.kept
                .push_back((draft.entry().clone(), draft.identity()));
            let excess = self.kept.len().saturating_sub(limit);
            for (entry, _) in self
                .kept
                .drain(..excess)
                .filter(|(entry, identity)| entry.is(*identity))
            {
                // One that someone has protected or added to is no reason to stop recording.
                let _ = entry.remove();
            }
        }
        Ok(())
    }

    fn next_suffix(&mut self, now: DateTime) -> String {
        let stamp = self
            .last_stamp
            .map_or(now, |last| now.max(last.saturating_add(TICK)));
        self.last_stamp = Some(stamp);
        format!(
            ".{}{:02}",
            stamp.strftime("%Y%m%d%H%M%S"),
            stamp.millisecond() / 10
        )
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::datetime;

    use super::*;

    #[test]
    fn names_increase_while_the_clock_stands_or_steps_back() {
        let mut archive = Archive::new(None);
        let new_years_eve = datetime(2030, 12, 31, 23, 59, 59, 987_000_000);
        let hour_before = datetime(2030, 12, 31, 22, 59, 59, 0);
        let later = datetime(2031, 2, 3, 4, 5, 6, 70_000_000);
        assert_eq!(
            [new_years_eve, new_years_eve, hour_before, later].map(|now| archive.next_suffix(now)),
            [
                ".2030123123595998",
                ".2030123123595999",
                ".2031010100000000",
                ".2031020304050607"
            ]
        );
    }
}
