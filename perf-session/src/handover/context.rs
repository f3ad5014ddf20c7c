//! What every stage needs, and no stage can act on another through.

use crate::handover::handle::Gauges;
use crate::handover::time::{Clock, Moment};
use perf_data::Layouts;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Context {
    /// Of the records as the kernel writes them.
    pub(crate) layouts: Arc<Layouts>,
    pub(crate) gauges: Arc<Gauges>,
    pub(crate) clock: Clock,
}

impl Context {
    pub(crate) fn now(&self) -> Moment {
        self.clock.now()
    }
}
