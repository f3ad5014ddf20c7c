//! Who started whom, and so who inherited what.

use std::collections::HashMap;

use crate::host::Thread;

/// When a thread's events were opened, in nanoseconds of the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// Before the first of them.
    pub(super) began: u64,
    /// After the last.
    pub(super) opened: u64,
    /// After that, when the thread was seen outside `clone`.
    pub(super) settled: u64,
}

/// What a thread has of its ancestors' events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cover {
    None,
    Inherited,
    /// All, some or none of this ancestor's.
    Unsure {
        ancestor: u32,
    },
}

#[derive(Default)]
pub(super) struct Covers(HashMap<u32, (Thread, Cover)>);

impl Covers {
    pub(super) fn of(&self, tid: u32) -> Cover {
        self.0.get(&tid).map_or(Cover::None, |&(_, cover)| cover)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Thread, Cover)> {
        self.0.values().copied()
    }

    pub(super) fn heirs(&self) -> impl Iterator<Item = Thread> {
        self.iter()
            .filter(|&(_, cover)| cover == Cover::Inherited)
            .map(|(heir, _)| heir)
    }
}

struct Birth {
    child: Thread,
    parent: u32,
    /// When `clone` ended. It copies the events much earlier.
    time: u64,
}

#[derive(Default)]
pub(super) struct Family {
    births: HashMap<u32, Birth>,
    /// When each parent's children were born.
    broods: HashMap<u32, Vec<u64>>,
}

impl Family {
    pub(super) fn add(&mut self, child: Thread, parent: u32, time: u64) {
        // Each probe that the parent has reports the birth, a moment apart.
        if self
            .births
            .get(&child.tid)
            .is_none_or(|known| known.parent != parent)
        {
            self.births.insert(
                child.tid,
                Birth {
                    child,
                    parent,
                    time,
                },
            );
            self.broods.entry(parent).or_default().push(time);
        }
    }

    /// Everyone whose birth we saw, and what they have. One pass, however long a line of descent is.
    pub(super) fn covers(&self, window_of: impl Fn(u32) -> Option<Window>) -> Covers {
        let mut births: Vec<_> = self.births.values().collect();
        // Parents come first. One that does not is another thread, with a reused id.
        births.sort_unstable_by_key(|birth| birth.time);
        let mut covers = Covers(HashMap::with_capacity(births.len()));
        for birth in births {
            let cover = match window_of(birth.parent).filter(|window| birth.time >= window.began) {
                Some(window) if self.began_after(birth, window) => Cover::Inherited,
                Some(_) => Cover::Unsure {
                    ancestor: birth.parent,
                },
                None => covers.of(birth.parent),
            };
            covers.0.insert(birth.child.tid, (birth.child, cover));
        }
        covers
    }

    /// Whether this `clone` is sure to have begun after the parent had all its events. A thread
    /// makes one at a time, so an earlier one that ended after them proves it too.
    fn began_after(&self, birth: &Birth, window: Window) -> bool {
        let follows = |sibling: &u64| (window.opened..birth.time).contains(sibling);
        birth.time > window.settled || self.broods[&birth.parent].iter().any(follows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Window = Window {
        began: 100,
        opened: 200,
        settled: 300,
    };

    /// The cover of the last of these children, given as (tid, parent, time), with thread 1 attached.
    fn cover(births: &[(u32, u32, u64)]) -> Cover {
        let mut family = Family::default();
        for &(tid, parent, time) in births {
            family.add(Thread { pid: 1, tid }, parent, time);
        }
        family
            .covers(|tid| (tid == 1).then_some(WINDOW))
            .of(births[births.len() - 1].0)
    }

    #[test]
    fn the_time_of_birth_decides() {
        let unsure = Cover::Unsure { ancestor: 1 };
        assert_eq!(cover(&[(2, 1, 99)]), Cover::None);
        assert_eq!(cover(&[(2, 1, 150)]), unsure);
        assert_eq!(cover(&[(2, 1, 250)]), unsure);
        assert_eq!(cover(&[(2, 1, 301)]), Cover::Inherited);
        assert_eq!(cover(&[(2, 1, 150), (3, 1, 250)]), unsure);
        assert_eq!(cover(&[(2, 1, 210), (3, 1, 250)]), Cover::Inherited);
        assert_eq!(cover(&[(2, 1, 210), (2, 1, 211)]), unsure);
    }

    #[test]
    fn a_grandchild_has_what_its_parent_has() {
        assert_eq!(cover(&[(2, 1, 99), (3, 2, 400)]), Cover::None);
        assert_eq!(
            cover(&[(2, 1, 150), (3, 2, 400)]),
            Cover::Unsure { ancestor: 1 }
        );
        assert_eq!(cover(&[(2, 1, 350), (3, 2, 400)]), Cover::Inherited);
        assert_eq!(cover(&[(2, 3, 350), (3, 2, 400)]), Cover::None);
    }
}
