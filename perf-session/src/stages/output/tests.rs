use super::*;
use crate::config::{Config, Rotation};
use crate::handover::item::Names;
use crate::testing::disk::Disk;
use crate::testing::kernel::{Kernel, SAMPLE_LEN};
use crate::testing::reading::{self, assert_beginning, assert_same, assert_series};
use crate::testing::world::{World, ms, until};
use perf_data::record::{Kind, records};
use perf_data::{Format, SampleType};

/// A batch of this many samples is padded.
const LARGE: usize = 490;

/// Samples come from the first CPU, and their names from the second.
struct Rig {
    world: World,
    output: Output,
    disk: Disk,
}

impl Rig {
    fn new(format: Format, amend: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config {
            checkpoint: None,
            ..Config::default()
        };
        amend(&mut config);
        let world = World::new(1);
        let (disk, output) = Disk::begin(&world, format, &config, false);
        Self {
            world,
            output,
            disk,
        }
    }

    fn rotating(bytes: Option<u64>) -> Self {
        Self::new(Format::File, |config| {
            config.rotation = Some(Rotation {
                bytes,
                period: None,
            })
        })
    }

    /// Samples of a new process, whose names are yet to come.
    fn chunk(&mut self, samples: usize, at: u64) {
        self.world.set_clock(ms(at));
        let process = self.world.kernel.spawn(1, self.world.shell, "/bin/cc");
        let chunk = self.world.chunk(process, samples, ms(at));
        self.output.take(Item::Chunk(chunk)).unwrap();
    }

    fn names(&mut self, records: Vec<u8>, at: u64) {
        let names = Names {
            records,
            sealed: ms(at),
            until: until(at),
            ..Names::default()
        };
        self.output.take(Item::Names(names)).unwrap();
        self.world.shared.fulfil(self.output.requests());
    }

    fn all_names(&mut self, at: u64) {
        let records = self.world.drain(1);
        self.names(records, at);
    }

    fn progress(&mut self, at: u64, ends_snapshot: bool) {
        self.world.set_clock(ms(at));
        let progress = Progress {
            sealed: ms(at),
            ends_snapshot,
            ..Progress::default()
        };
        self.output.take(Item::Progress(progress)).unwrap();
        self.world.shared.fulfil(self.output.requests());
    }

    /// Checks that the output waits for the names up to `at`, and no longer, and then takes a step.
    #[track_caller]
    fn waits_for_names(&mut self, at: u64, has_stepped: impl Fn(&Self) -> bool) {
        self.names(Vec::new(), at - 1);
        self.output.pause().unwrap();
        assert_eq!(self.output.awaited_names().map(|it| it.until), Some(ms(at)));
        assert!(!has_stepped(self));
        self.all_names(at);
        assert_eq!(self.output.awaited_names(), None);
        assert!(has_stepped(self));
    }

    fn has_rotated(&self) -> bool {
        self.disk.paths().len() == 2
    }

    fn has_checkpoint(&self) -> bool {
        !self.disk.log().checkpoints.is_empty()
    }

    fn has_saved_snapshot(&self) -> bool {
        let is_saved = |message| matches!(message, Message::SnapshotDone { saved: true });
        self.world.messages.try_iter().any(is_saved)
    }

    /// Returns how many samples each file has. All must be there, under their names.
    fn end(mut self) -> Vec<usize> {
        self.all_names(10_000);
        let files = self.disk.read(&self.output.end(Ok(Ending::Stopped)).0);
        assert_series(&files, &self.world.kernel.samples);
        files.iter().map(|file| file.samples.len()).collect()
    }
}

#[test]
fn the_policy_follows_from_the_format() {
    use Format::{Directory, File, Pipe};
    let (config, events) = (Config::default(), Kernel::new().events);
    // Markers after a record and after a snapshot; padding; checkpoints; whether those wait for names.
    for (format, overwriting, expected) in [
        (File, Overwriting::None, (1, false, true, true, true)),
        (File, Overwriting::Some, (0, false, true, true, true)),
        (File, Overwriting::All, (0, true, true, true, true)),
        (Pipe, Overwriting::None, (2, false, false, false, false)),
        (Pipe, Overwriting::Some, (0, true, false, false, false)),
        (Pipe, Overwriting::All, (0, true, false, false, false)),
        (Directory, Overwriting::None, (0, false, true, true, false)),
        (Directory, Overwriting::Some, (0, false, true, true, false)),
        (Directory, Overwriting::All, (0, false, true, true, false)),
    ] {
        let it = OutputPolicy::new(format, &config, &events, overwriting);
        let found = (
            it.markers_per_record,
            it.markers_after_snapshot,
            it.pads,
            it.checkpoint_interval.is_some(),
            it.checkpoint_needs_names,
        );
        assert_eq!(found, expected, "{format:?} {overwriting:?}");
        assert_eq!(it.stream_for_each_ring, format == Directory);
        assert_eq!(it.exact_length, format != File);
    }
}

#[test]
fn the_policy_follows_from_the_flags() {
    let (mut config, mut events) = (Config::default(), Kernel::new().events);
    (config.max_bytes, config.synthesis.at_end) = (Some(1 << 20), true);
    config.rotation = Some(Rotation::default());
    events[1].attr.set_sample_type(SampleType::IP);
    let it = OutputPolicy::new(Format::File, &config, &events, Overwriting::None);
    assert!(it.exact_length && it.all_maps_at_once && !it.checkpoint_needs_names);
    assert_eq!(it.markers_per_record, 0);
    assert!(OutputPolicy::check(Format::File, &config).is_ok());
    assert!(OutputPolicy::check(Format::Pipe, &config).is_err());
}

#[test]
fn a_chunk_for_the_next_file_waits_only_for_the_names_of_the_last() {
    let mut rig = Rig::rotating(Some(20_000));
    rig.chunk(60, 10);
    rig.chunk(LARGE, 20);
    rig.waits_for_names(10, Rig::has_rotated);
    assert_eq!(rig.end(), [60, LARGE]);
}

#[test]
fn a_file_that_side_band_has_filled_waits_for_names() {
    let mut rig = Rig::rotating(Some(20_000));
    for _ in 0..200 {
        rig.world.kernel.spawn(0, rig.world.shell, "/bin/true");
    }
    let side_band = rig.world.drain(0);
    rig.chunk(5, 10);
    rig.progress(10, false);
    assert_eq!(rig.output.awaited_names(), None);
    rig.names(side_band, 5);
    rig.progress(20, false);
    rig.waits_for_names(10, Rig::has_rotated);
    // The new file's opening records alone do not end it.
    rig.progress(30, false);
    assert_eq!(rig.end(), [5, 0]);
}

#[test]
fn a_snapshot_that_ends_a_file_waits_for_names() {
    let mut rig = Rig::rotating(None);
    rig.chunk(5, 10);
    rig.progress(20, true);
    rig.waits_for_names(10, |rig| rig.has_rotated() && rig.has_saved_snapshot());
    rig.chunk(6, 30);
    assert_eq!(rig.end(), [5, 6]);
}

#[test]
fn a_snapshot_within_a_file_waits_for_names_and_makes_a_checkpoint() {
    let mut rig = Rig::new(Format::File, |_| ());
    rig.chunk(5, 10);
    rig.progress(20, true);
    rig.waits_for_names(10, Rig::has_saved_snapshot);
    assert_same(
        &rig.disk.log().checkpoints[0].samples,
        &rig.world.kernel.samples,
    );
}

#[test]
fn a_files_checkpoint_waits_for_its_time_and_for_names() {
    let mut rig = Rig::new(Format::File, |config| config.checkpoint = Some(ms(500)));
    assert_eq!(rig.output.pause().unwrap(), None);
    rig.chunk(5, 10);
    rig.progress(494, false);
    assert_eq!(rig.output.pause().unwrap(), Some(ms(500)));
    rig.progress(500, false);
    rig.waits_for_names(10, Rig::has_checkpoint);
    assert_same(
        &rig.disk.log().checkpoints[0].samples,
        &rig.world.kernel.samples,
    );
    assert_eq!(rig.output.pause().unwrap(), None);
}

#[test]
fn a_directorys_checkpoint_waits_for_its_writers_while_items_go_on() {
    let mut rig = Rig::new(Format::Directory, |config| {
        config.checkpoint = Some(ms(500))
    });
    rig.disk.log().is_slow = true;
    rig.chunk(5, 10);
    for at in [500, 1500] {
        rig.progress(at, false);
        assert_eq!(rig.output.awaited_names(), None);
        rig.chunk(5, at);
        assert_eq!(rig.output.pause().unwrap(), None);
        assert!(!rig.has_checkpoint());
    }
    rig.disk.log().catch_up();
    // What came meanwhile needs another.
    assert_eq!(rig.output.pause().unwrap(), Some(ms(1000)));
    assert!(rig.disk.log().checkpoints[0].samples.len() >= 5);
    assert_eq!(rig.end(), [15]);
}

#[test]
fn near_the_limit_names_get_their_room_before_samples() {
    let mut rig = Rig::new(Format::File, |config| config.max_bytes = Some(20_000));
    rig.chunk(200, 10);
    assert!(rig.output.awaited_names().unwrap().will_recur);
    rig.waits_for_names(10, |rig| rig.output.ending() == Some(Ending::SizeLimit));
    let files = rig.disk.read(&rig.output.end(Ok(Ending::SizeLimit)).0);
    assert!((18_000..=20_000).contains(&files[0].bytes));
    assert_beginning(&files[0].samples, &rig.world.kernel.samples);
}

#[test]
fn far_from_the_limit_nothing_waits() {
    let mut rig = Rig::new(Format::File, |config| config.max_bytes = Some(1 << 30));
    rig.chunk(200, 10);
    assert_eq!(rig.output.awaited_names(), None);
    assert_eq!(rig.end(), [200]);
}

#[test]
fn a_large_batch_is_one_write_of_whole_aligned_blocks() {
    for small in [1, 7, 13, 14, 15] {
        let mut rig = Rig::new(Format::File, |_| ());
        for samples in [small, LARGE, LARGE + small] {
            rig.chunk(samples, 10);
            rig.all_names(10);
        }
        rig.output.pause().unwrap();
        let writes = rig.disk.log().writes.clone();
        let mut end = std::fs::metadata(&rig.disk.paths()[0]).unwrap().len() as usize;
        for len in writes.iter().rev().take(2) {
            assert!(*len >= LARGE * SAMPLE_LEN && len % 4096 == 0, "{writes:?}");
            end -= len;
            assert_eq!(end % 4096, 0);
        }
        assert_eq!(rig.end(), [2 * (LARGE + small)]);
    }
}

#[test]
fn padding_never_passes_a_limit() {
    let mut padded = 0;
    for max in (126_000..142_000).step_by(500) {
        let mut rig = Rig::new(Format::File, |config| config.max_bytes = Some(max));
        for (samples, at) in [(LARGE, 10), (100, 20)] {
            if rig.output.ending().is_none() {
                rig.chunk(samples, at);
                rig.all_names(at);
            }
        }
        let files = rig.disk.read(&rig.output.end(Ok(Ending::SizeLimit)).0);
        assert!((max - 2000..=max).contains(&files[0].bytes), "{max}");
        let writes = &rig.disk.log().writes;
        padded += usize::from(writes.iter().any(|len| len % 4096 == 0));
    }
    assert!((5..28).contains(&padded), "{padded}");
}

#[test]
fn no_padding_follows_a_checkpoint_record() {
    let mut rig = Rig::new(Format::File, |config| config.checkpoint = Some(ms(500)));
    rig.chunk(LARGE, 10);
    rig.all_names(10);
    rig.progress(500, false);
    let path = &rig.disk.paths()[0];
    assert_eq!(reading::Recording::read(path).samples.len(), LARGE);
    let (bytes, log) = (std::fs::read(path).unwrap(), rig.disk.log());
    let last_write = &bytes[bytes.len() - log.writes.last().unwrap()..];
    let kinds: Vec<_> = records(last_write).map(|record| record.kind()).collect();
    assert!(kinds.len() == 1 && kinds[0] != Kind::SAMPLE, "{kinds:?}");
}
