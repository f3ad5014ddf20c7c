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

    pub(super) fn members(&self) -> impl Iterator<Item = Thread> {
        self.births.values().map(|birth| birth.child)
    }

    pub(super) fn cover(&self, mut tid: u32, window_of: impl Fn(u32) -> Option<Window>) -> Cover {
        let mut latest = u64::MAX;
        // Times must fall on the way up, or a reused id could close a circle.
        while let Some(birth) = self.births.get(&tid).filter(|birth| birth.time < latest) {
            match window_of(birth.parent).filter(|window| birth.time >= window.began) {
                Some(window) if self.began_after(birth, window) => return Cover::Inherited,
                Some(_) => {
                    return Cover::Unsure {
                        ancestor: birth.parent,
                    };
                }
                None => (tid, latest) = (birth.parent, birth.time),
            }
        }
        Cover::None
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
        family.cover(births[births.len() - 1].0, |tid| {
            (tid == 1).then_some(WINDOW)
        })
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
