//! Unwinding the samples of a recording on one thread.

use crate::clock::Clock;
use crate::code::{RecentMaps, RecordedCode, UnknownArch};
use crate::history::History;
use crate::quality::StackQuality;
use crate::space::ProcessSpace;
use crate::walker::Walker;
use perf_binaries::{Locator, Stored};
use perf_data::record::Record;
use perf_data::{Header, Layouts, Reach, StackSample};
use std::path::PathBuf;

/// Unwinds the samples of a recording in a second reading of it.
pub struct RecordedStacks {
    layouts: Layouts,
    code: RecordedCode,
    clock: Clock,
    maps: RecentMaps,
    walker: Walker,
}

impl RecordedStacks {
    /// `cache` is the directory of perf's build-id cache.
    pub fn new(
        header: &Header,
        history: History,
        cache: Option<PathBuf>,
    ) -> Result<Self, UnknownArch> {
        let locator = Locator::new(cache).into();
        Self::of(
            header,
            RecordedCode::new(header, history, locator, Stored::default()),
        )
    }

    /// The same with the binaries of `code`.
    pub fn of(header: &Header, code: RecordedCode) -> Result<Self, UnknownArch> {
        Ok(Self {
            layouts: Layouts::new(&header.events),
            clock: code.clock(),
            maps: RecentMaps::default(),
            walker: Walker::new(Some(code.arch()?)),
            code,
        })
    }

    /// Takes the next record, of any kind. If it is a whole sample with a call chain and a place for
    /// a stack copy, it gives its parts and its [user frames](Walker::user_frames).
    pub fn unwind<'a>(&mut self, record: Record<'a>) -> Option<(StackSample<'a>, &[u64])> {
        self.clock.observe(record);
        let sample = self.layouts.stack_sample(record)?;
        let pid = self.layouts.pid(record).unwrap_or(0);
        let time = self.clock.time_of(self.layouts.time(record));
        let maps = self.code.maps_of(pid, &mut self.maps);
        let mut space = ProcessSpace::new(maps, self.code.library(), u64::MAX);
        let frames = self.walker.user_frames(&sample, time, &mut space);
        Some((sample, frames))
    }

    /// The frames that [`unwind`](Self::unwind) gave last, with their reach.
    pub fn last(&self) -> (&[u64], Reach) {
        self.walker.last()
    }

    /// How the walks ended.
    pub fn into_quality(mut self) -> StackQuality {
        self.walker.take_counts().into_quality()
    }
}
