//! Unwinding the samples of a recording.

use crate::history::{History, tells_of_code};
use crate::library::Library;
use crate::origin::Origin;
use crate::quality::StackQuality;
use crate::space::ProcessSpace;
use crate::walker::Walker;
use perf_data::record::Record;
use perf_data::{Escaped, Feature, Header, Layouts, StackSample};
use perf_synth::{ProcessMaps, TaskModel};
use perf_unwind::Arch;
use rustc_hash::FxHashMap;
use std::path::PathBuf;

/// How many processes' mappings are at hand.
const MOST_PROCESSES: usize = 1024;
/// Later than all that happened, and still inside a span that has no end.
const LATEST: u64 = u64::MAX - 1;

/// A recording's architecture, whose stacks cannot be unwound.
#[derive(Debug, thiserror::Error)]
#[error("the recording is from {}, and only stacks of x86_64 and aarch64 can be unwound", Escaped::new(.0))]
pub struct UnknownArch(Vec<u8>);

/// Unwinds the samples of a recording in a second reading of it.
///
/// A binary is taken from the cache by its recorded build id, or else from its path if it has that
/// id. Where no id was recorded, the file at its path must have the recorded inode number.
pub struct RecordedStacks {
    layouts: Layouts,
    model: TaskModel,
    maps: FxHashMap<u32, ProcessMaps>,
    library: Library,
    walker: Walker,
}

impl RecordedStacks {
    /// `cache` is the directory of perf's build-id cache. A recording that does not name its
    /// architecture is taken to be of this one.
    pub fn new(
        header: &Header,
        history: History,
        cache: Option<PathBuf>,
    ) -> Result<Self, UnknownArch> {
        let name = header.features.text_of(Feature::ARCH);
        let arch = match name.unwrap_or(std::env::consts::ARCH.as_bytes()) {
            b"x86_64" => Arch::X86_64,
            b"aarch64" | b"arm64" => Arch::Aarch64,
            other => return Err(UnknownArch(other.into())),
        };
        let (model, last_files) = history.finish();
        Ok(Self {
            layouts: Layouts::new(&header.events),
            model,
            maps: FxHashMap::default(),
            library: Library::recorded(Origin::new(&header.features, last_files, cache)),
            walker: Walker::new(Some(arch)),
        })
    }

    /// Takes the next record, of any kind. If it is a whole sample with a call chain and a place for
    /// a stack copy, it gives its parts and its [user frames](Walker::user_frames).
    pub fn unwind<'a>(&mut self, record: Record<'a>) -> Option<(StackSample<'a>, &[u64])> {
        if !self.model.is_timed() && tells_of_code(record) {
            self.model.observe(record.bytes());
            self.maps.clear();
        }
        let sample = self.layouts.stack_sample(record)?;
        let pid = self.layouts.pid(record).unwrap_or(0);
        let time = self.layouts.time(record).unwrap_or(LATEST);
        if self.maps.len() >= MOST_PROCESSES {
            self.maps.clear();
        }
        let maps = self.maps.entry(pid);
        let maps = maps.or_insert_with(|| self.model.maps_of(pid, 0));
        let mut space = ProcessSpace::new(maps, &self.library, u64::MAX);
        let frames = self.walker.user_frames(&sample, time, &mut space);
        Some((sample, frames))
    }

    /// How the walks ended.
    pub fn into_quality(mut self) -> StackQuality {
        self.walker.take_counts().into_quality()
    }
}
