//! The session's own time, and how far along it the records are complete.

use std::sync::Arc;
use std::time::{Duration, Instant};

/// A time since the session began. Records bear times of another clock, the events'.
pub(crate) type Moment = Duration;

/// Where stages get the time from, so that a test can make it up.
#[derive(Clone)]
pub(crate) struct Clock(pub(crate) Arc<dyn Fn() -> Moment + Send + Sync>);

impl Clock {
    pub(crate) fn start() -> Self {
        let began = Instant::now();
        Self(Arc::new(move || began.elapsed()))
    }

    pub(crate) fn now(&self) -> Moment {
        self.0()
    }
}

/// How far some kind of record has been delivered. A later watermark is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Watermark {
    /// All that the rings held at this moment.
    Until(Moment),
    /// All that there will ever be.
    Finished,
}

impl Default for Watermark {
    fn default() -> Self {
        Self::Until(Moment::ZERO)
    }
}

impl Watermark {
    pub(crate) fn has_reached(self, moment: Moment) -> bool {
        self >= Self::Until(moment)
    }
}

/// The two watermarks, of one lane or of all. Names run ahead, since samples wait to fill a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Drained {
    pub(crate) names: Watermark,
    pub(crate) samples: Watermark,
}
