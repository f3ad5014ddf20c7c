//! Gives a file the mappings that its samples need, and no others.

use std::collections::HashMap;

use perf_data::Task;
use perf_data::record::{Kind, records};

use super::TaskModel;
use super::binaries::lending_parents;
use super::image::Serial;
use super::replay::Script;
use super::sharing::{Sharing, Timing};

/// The mappings of the processes that are older than a file, each written only once a sample needs it.
///
/// [`open`](Self::open) describes the tasks, and leaves their mappings out. The file
/// must then get all the side band that the model gets, each time after [`append_for`](Self::append_for),
/// and its samples after [`append`](Self::append).
///
/// Once a family of forked processes has had 1,024 mappings written, further members copy theirs
/// from a made-up parent with a pid above 2^29, and only the differences are written.
#[derive(Debug, Default)]
pub struct DeferredMaps {
    /// The images of each process, oldest first.
    deferred: HashMap<u32, Vec<Serial>>,
    sharing: Sharing,
}

impl DeferredMaps {
    /// Appends the records that begin a file or a snapshot. Without times nothing can be put in its
    /// place later, so they then include all mappings.
    pub fn open(&mut self, model: &TaskModel, out: &mut Vec<u8>) {
        self.deferred.clear();
        self.sharing.start_over();
        for (serial, image) in model.tasks.images() {
            self.deferred.entry(image.pid).or_default().push(serial);
        }
        model.replay_tasks(out);
        if model.timed {
            self.write(model, needed_by(model, &model.unsettled), 0, out);
        } else {
            self.append_all(model, out);
        }
    }

    /// Appends all that is still missing. It belongs before the file's first FINISHED_ROUND.
    pub fn append_all(&mut self, model: &TaskModel, out: &mut Vec<u8>) {
        self.write(
            model,
            model.tasks.images().map(|(_, image)| image.pid),
            0,
            out,
        );
    }

    /// Appends what the file still lacks of these processes.
    ///
    /// `delivered` is the newest time that the file's round markers so far let a reader deliver, or
    /// 0. No record is stamped earlier, and the model is settled up to there.
    pub fn append(
        &mut self,
        model: &mut TaskModel,
        pids: impl IntoIterator<Item = u32>,
        delivered: u64,
        out: &mut Vec<u8>,
    ) {
        let due: Vec<u32> = pids
            .into_iter()
            .filter(|pid| self.deferred.contains_key(pid))
            .collect();
        // Otherwise old mappings would cover newer ones that the reader has applied already.
        if !due.is_empty() && model.settled <= delivered {
            model.settle(delivered.saturating_add(1));
        }
        self.write(model, due, delivered, out);
    }

    /// Like [`append`](Self::append), for the processes whose mappings must be in the file before
    /// `side_band`, such as parents. Call it before the model observes those records.
    pub fn append_for(
        &mut self,
        model: &mut TaskModel,
        side_band: &[u8],
        delivered: u64,
        out: &mut Vec<u8>,
    ) {
        if !self.deferred.is_empty() {
            self.append(model, needed_by(model, side_band), delivered, out);
        }
    }

    fn write(
        &mut self,
        model: &TaskModel,
        pids: impl IntoIterator<Item = u32>,
        delivered: u64,
        out: &mut Vec<u8>,
    ) {
        let Some(encoder) = model.encoder else {
            return;
        };
        let mut script = Script::new(encoder, model.timed);
        for pid in pids {
            let serials = self.deferred.remove(&pid).unwrap_or_default();
            for &serial in &serials {
                let Some(image) = model.tasks.get(serial) else {
                    continue;
                };
                if model.timed {
                    // Later than the FORK that began it, wherever a reader meets that.
                    let stamp = delivered.max(image.began.saturating_add(1));
                    let timing = Timing {
                        moment: stamp,
                        horizon: stamp,
                        stamp,
                        floor: delivered.max(1),
                    };
                    if image.ended().is_none_or(|ended| ended > stamp) {
                        self.sharing.write(image, timing, true, &mut script);
                    }
                } else {
                    // Only the order in the file counts, and a copy would undo later names.
                    let timing = Timing {
                        moment: image.latest,
                        horizon: 0,
                        stamp: model.settled,
                        floor: model.settled,
                    };
                    let is_last = serials.last() == Some(&serial);
                    self.sharing.write(image, timing, is_last, &mut script);
                }
            }
        }
        script.finish(out);
    }
}

/// Parents, and processes whose leader exits before their other threads: readers would give later
/// mappings to a new process.
fn needed_by(model: &TaskModel, side_band: &[u8]) -> Vec<u32> {
    let mut pids: Vec<u32> = lending_parents(side_band).collect();
    let exits = records(side_band).filter(|record| record.kind() == Kind::EXIT);
    for task in exits
        .filter_map(Task::parse)
        .filter(|task| task.tid == task.pid)
    {
        let image = model.tasks.image(task.pid);
        pids.extend(
            image
                .filter(|image| image.has_other_threads())
                .map(|image| image.pid),
        );
    }
    pids
}
