//! A view's stacks as sorted lists of labels. Those that lead through one call lie together, so any
//! part of the tree of calls can be had without building the rest.

use super::labels::{Label, Labels};
use crate::options::Grouping;
use crate::reason::Reason;
use crate::stacks::Key;
use crate::view::View;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::Hasher;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weights {
    pub(super) now: u64,
    pub(super) base: u64,
    /// The parts of `now` that are waiting: in all, for a CPU, and in threads that are idle.
    pub(super) waiting: u64,
    pub(super) for_cpu: u64,
    pub(super) idle: u64,
    /// What it takes in a picture: for each stack, the larger of `now` and `base`.
    pub(super) room: u64,
}

impl Weights {
    pub(super) fn of(key: &Key, weight: u64, is_base: bool) -> Self {
        let now = |counts: bool| if counts && !is_base { weight } else { 0 };
        Self {
            now: now(true),
            base: weight - now(true),
            waiting: now(key.reason != Reason::None),
            for_cpu: now(key.reason == Reason::Cpu),
            idle: now(key.is_idle),
            room: 0,
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.now = self.now.saturating_add(more.now);
        self.base = self.base.saturating_add(more.base);
        self.waiting = self.waiting.saturating_add(more.waiting);
        self.for_cpu = self.for_cpu.saturating_add(more.for_cpu);
        self.idle = self.idle.saturating_add(more.idle);
        self.room = self.room.saturating_add(more.room);
    }
}

/// A label's place in the order of names, and in the lowest bit whether it is inlined there.
#[derive(Clone, Copy)]
struct Step(u32);

impl Step {
    fn label(&self) -> usize {
        (self.0 >> 1) as usize
    }
}

/// One distinct stack, outermost first unless it is inverted. It begins with its thread, except against a base, whose
/// threads may have other names.
pub(super) struct Path {
    steps: Range<usize>,
    pub(super) weights: Weights,
}

/// All the stacks that begin alike.
pub(super) struct Call<'a> {
    pub(super) label: Label<'a>,
    pub(super) depth: usize,
    pub(super) paths: Range<usize>,
    /// Only if it is inlined on all of them.
    pub(super) is_inlined: bool,
    pub(super) own: Weights,
    pub(super) total: Weights,
}

pub(super) struct Paths<'a> {
    /// Both in order of name.
    pub(super) labels: Vec<Label<'a>>,
    pub(super) all: Vec<Path>,
    steps: Vec<Step>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(view: &View<'a>) -> Self {
        let (mut labels, mut steps) = (Labels::new(view, false), Vec::new());
        let mut all = Vec::<Path>::new();
        // By hash, the first path of each. The few that collide are merged after sorting.
        let mut firsts = FxHashMap::<u64, usize>::default();
        for (side, is_base) in view.sides() {
            let (profile, functions) = (side.profile, labels.of_functions(side.profile));
            let has_root = view.base.is_none()
                || matches!(profile.grouping, Grouping::Process | Grouping::Thread);
            for (key, weight) in side.stacks() {
                let start = steps.len();
                (profile.lines_of(key.leaf)).for_each(|line| {
                    steps.push(Step(
                        functions[line.function as usize] << 1 | u32::from(line.is_inlined),
                    ))
                });
                if has_root {
                    steps.push(Step(
                        labels.number(Label::of(&profile.roots[&key.thread], "thread")) << 1,
                    ));
                }
                if !profile.is_inverted {
                    steps[start..].reverse();
                }
                let path = Path {
                    steps: start..steps.len(),
                    weights: Weights::of(key, weight, is_base),
                };
                let mut hasher = FxHasher::default();
                labels_in(&steps, &path).for_each(|label| hasher.write_usize(label));
                let first = *firsts.entry(hasher.finish()).or_insert(all.len());
                match all
                    .get_mut(first)
                    .is_some_and(|kept| merge(kept, &path, &mut steps))
                {
                    true => steps.truncate(start),
                    false => all.push(path),
                }
            }
        }
        let mut by_name = Vec::from_iter(labels.list.into_iter().enumerate());
        by_name.sort_unstable_by_key(|(_, label)| (label.name, label.binary));
        let mut ranks = vec![0; by_name.len()];
        (0..)
            .zip(&by_name)
            .for_each(|(rank, (number, _))| ranks[*number] = rank);
        (steps.iter_mut()).for_each(|step| step.0 = ranks[step.label()] << 1 | step.0 & 1);
        let labels = by_name.into_iter().map(|(_, label)| label).collect();
        merge_equal(&mut all, &mut steps);
        Self { labels, all, steps }
    }

    /// The places in [`labels`](Self::labels) of its steps.
    pub(super) fn labels_of(&self, path: &Path) -> impl Iterator<Item = usize> {
        labels_in(&self.steps, path)
    }

    /// Stands above the threads, or else above the outermost functions.
    pub(super) fn root(&self) -> Call<'a> {
        self.call(Label::of("all", "root"), 0, 0..self.all.len())
    }

    /// In order of name.
    pub(super) fn callees(&self, call: &Call<'_>) -> impl Iterator<Item = Call<'a>> {
        let (depth, mut next) = (call.depth, call.paths.start);
        let label = move |path: &Path| self.steps[path.steps.clone()].get(depth).map(Step::label);
        let groups = self.all[call.paths.clone()].chunk_by(move |a, b| label(a) == label(b));
        groups.filter_map(move |group| {
            next += group.len();
            Some(self.call(
                self.labels[label(&group[0])?],
                depth + 1,
                next - group.len()..next,
            ))
        })
    }

    fn call(&self, label: Label<'a>, depth: usize, paths: Range<usize>) -> Call<'a> {
        let (mut own, mut total, mut is_inlined) =
            (Weights::default(), Weights::default(), depth > 0);
        for path in &self.all[paths.clone()] {
            total.add(path.weights);
            if path.steps.len() == depth {
                own = path.weights;
            }
            is_inlined = is_inlined && self.steps[path.steps.start + depth - 1].0 & 1 == 1;
        }
        Call {
            label,
            depth,
            paths,
            is_inlined,
            own,
            total,
        }
    }
}

fn labels_in(steps: &[Step], path: &Path) -> impl Iterator<Item = usize> {
    steps[path.steps.clone()].iter().map(Step::label)
}

/// Adds `path` to `kept` if they are equal, and says whether they are.
fn merge(kept: &mut Path, path: &Path, steps: &mut [Step]) -> bool {
    let is_equal = labels_in(steps, path).eq(labels_in(steps, kept));
    if is_equal {
        kept.weights.add(path.weights);
        (kept.steps.clone().zip(path.steps.clone()))
            .for_each(|(kept, its)| steps[kept].0 &= steps[its].0);
    }
    is_equal
}

fn merge_equal(paths: &mut Vec<Path>, steps: &mut [Step]) {
    paths.sort_unstable_by(|a, b| labels_in(steps, a).cmp(labels_in(steps, b)));
    paths.dedup_by(|path, kept| merge(kept, path, steps));
    for Path { weights, .. } in paths {
        weights.room = weights.now.max(weights.base);
    }
}
