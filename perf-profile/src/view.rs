//! One measure of a profile: an event, or running and waiting time; perhaps against another profile.

use crate::error::Error;
use crate::event::{ALL_LEVELS, Event, USER_SPACE};
use crate::profile::Profile;
use crate::running::Running;
use crate::stacks::{Key, Sum};
use crate::text::{duration, safe, some_of};

/// What stacks are weighed by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// Wall time if there are waits, and otherwise the first event that has samples.
    #[default]
    Main,
    /// The event of this name. Modifiers can be left out, and `cpu-clock` is `task-clock`.
    Event(String),
    /// The time on a CPU.
    Running,
    /// The time off a CPU, from `--off-cpu`.
    Waiting,
    /// Both.
    Wall,
}

/// How an event's samples count.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scale {
    Periods,
    /// Its stacks count under another event, which was shared out by its periods.
    Guide,
}

/// A profile, weighed in one way.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) name: String,
    pub(crate) is_time: bool,
    pub(crate) base: Option<Box<View<'a>>>,
    choice: Choice,
    /// The events that count, in ascending order.
    parts: Vec<(u32, Scale)>,
}

impl Profile {
    /// A view of each event that has samples.
    pub fn views(&self) -> Vec<View<'_>> {
        let sampled = self
            .numbered_events()
            .filter(|(_, event)| event.samples > 0);
        sampled
            .map(|(number, event)| self.view_of(event, vec![(number, Scale::Periods)]))
            .collect()
    }

    /// The view that `choice` describes.
    pub fn view(&self, choice: Choice) -> Result<View<'_>, Error> {
        let in_time = |name: &str, mut parts: Vec<(u32, Scale)>| {
            parts.sort_by_key(|&(number, _)| number);
            View {
                profile: self,
                name: name.into(),
                is_time: true,
                base: None,
                choice: choice.clone(),
                parts,
            }
        };
        Ok(match &choice {
            Choice::Main => self.view(Choice::Wall).unwrap_or_else(|_| {
                let first = self
                    .numbered_events()
                    .min_by_key(|(_, event)| (event.samples == 0, event.is_dummy));
                first.map_or_else(
                    || in_time("nothing", Vec::new()),
                    |first| self.with_twins(first),
                )
            }),
            Choice::Event(name) => self.named(name)?,
            Choice::Running => in_time("running", self.running()?),
            Choice::Waiting => in_time("waiting", self.waiting()?),
            Choice::Wall => in_time("wall time", self.wall()?),
        })
    }

    fn numbered_events(&self) -> impl Iterator<Item = (u32, &Event)> {
        (0..).zip(&self.events)
    }

    fn view_of(&self, event: &Event, parts: Vec<(u32, Scale)>) -> View<'_> {
        let name = event.name.clone();
        View {
            profile: self,
            choice: Choice::Event(name.clone()),
            name,
            is_time: event.is_time,
            base: None,
            parts,
        }
    }

    fn twins(&self, (number, event): (u32, &Event)) -> Vec<(u32, &Event)> {
        self.numbered_events()
            .filter(|&(other, twin)| other == number || twin.is_twin_of(event))
            .collect()
    }

    fn with_twins(&self, event: (u32, &Event)) -> View<'_> {
        let twins = self.twins(event);
        let mut view = self.view_of(
            event.1,
            twins
                .iter()
                .map(|&(number, _)| (number, Scale::Periods))
                .collect(),
        );
        view.name = some_of(twins.iter().map(|(_, twin)| &twin.name), 4);
        view
    }

    fn named(&self, name: &str) -> Result<View<'_>, Error> {
        if let Some((number, event)) = self.numbered_events().find(|(_, event)| event.name == name)
        {
            return Ok(self.view_of(event, vec![(number, Scale::Periods)]));
        }
        let mut alike: Vec<_> = self
            .numbered_events()
            .filter(|(_, event)| event.is_like(name))
            .collect();
        if alike.is_empty() {
            let is_its_tracepoint = |event: &Event| {
                event
                    .name
                    .split(':')
                    .nth(1)
                    .is_some_and(|last| last.eq_ignore_ascii_case(name.trim()))
            };
            alike.extend(
                self.numbered_events()
                    .filter(|(_, event)| is_its_tracepoint(event)),
            );
        }
        let typed = safe(name.as_bytes());
        let Some(&first) = alike.first() else {
            return Err(self.lacks(&format!("no event {typed}"), "choose one of those"));
        };
        if self.twins(first).len() < alike.len() {
            let names = some_of(alike.iter().map(|(_, event)| &event.name), 20);
            return Err(Error::Choice(format!(
                "{typed} can mean {names}; give the whole name"
            )));
        }
        Ok(self.with_twins(first))
    }

    fn running(&self) -> Result<Vec<(u32, Scale)>, Error> {
        let Running { times, guides, .. } = &self.running;
        if times.is_empty() {
            return Err(self.lacks(
                "no event that tells the time on a CPU",
                "record with -e cpu-clock",
            ));
        }
        let times = times.iter().map(|&number| (number, Scale::Periods));
        Ok(times
            .chain(guides.iter().map(|&number| (number, Scale::Guide)))
            .collect())
    }

    fn wall(&self) -> Result<Vec<(u32, Scale)>, Error> {
        let parts = [self.waiting()?, self.running()?].concat();
        if !self.running.is_whole {
            return Err(self.lacks(
                "no event that tells the time both in user space and in the kernel",
                "record it again with this perf-record",
            ));
        }
        Ok(parts)
    }

    fn waiting(&self) -> Result<Vec<(u32, Scale)>, Error> {
        let waits = self.numbered_events().find(|(_, event)| event.is_wait);
        let (number, _) = waits.ok_or_else(|| self.lacks("no waits", "record with --off-cpu"))?;
        Ok(vec![(number, Scale::Periods)])
    }

    fn lacks(&self, what: &str, cure: &str) -> Error {
        let events = self.events.iter().filter(|event| !event.is_dummy);
        let names = some_of(events.map(|event| &event.name), 20);
        Error::Choice(format!("{} has {what}, only {names}; {cure}", self.title))
    }
}

impl<'a> View<'a> {
    /// The event's name, or `running`, `waiting` or `wall time`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The events that count in it.
    pub fn events(&self) -> impl Iterator<Item = &'a Event> {
        self.parts
            .iter()
            .map(|&(number, _)| &self.profile.events[number as usize])
    }

    /// Makes it show the change from `base`, which is weighed in the same way.
    pub fn against(mut self, base: &'a Profile) -> Result<Self, Error> {
        let mut theirs = base.view(self.choice.clone())?;
        if let (Some(first), 2..) = (theirs.parts.first(), self.parts.len())
            && matches!(self.choice, Choice::Event(_))
        {
            theirs = base.with_twins((first.0, &base.events[first.0 as usize]));
        }
        let levels = |view: &Self| view.events().fold(0, |all, event| all | event.levels);
        if levels(&self) & levels(&theirs) == 0 {
            return Err(base.lacks(
                &format!("no event {}", self.name),
                "record both in the same way",
            ));
        }
        for is_wait in [false, true] {
            let levels = |view: &Self| {
                let events = view.events().filter(|event| event.is_wait == is_wait);
                events.fold(0, |all, event| all | event.levels)
            };
            let covers = |view: &Self| match levels(view) {
                ALL_LEVELS => "user space and the kernel",
                USER_SPACE => "user space only",
                0 => "neither user space nor the kernel",
                _ => "the kernel only",
            };
            if levels(&self) != levels(&theirs) {
                return Err(Error::Choice(format!(
                    "{} cannot be compared: {} has samples of {}, and {} of {}; record both in the same way",
                    self.name,
                    self.profile.title,
                    covers(&self),
                    base.title,
                    covers(&theirs)
                )));
            }
        }
        self.base = Some(theirs.into());
        Ok(self)
    }

    /// The weight of all stacks.
    pub fn total(&self) -> u64 {
        let weight = |(event, &(_, scale)): (&Event, &(u32, Scale))| {
            scale.of(Sum {
                samples: event.samples,
                weight: event.weight,
            })
        };
        self.events()
            .zip(&self.parts)
            .map(weight)
            .fold(0, u64::saturating_add)
    }

    /// It, and then its base, each with whether it is the base.
    pub(crate) fn sides(&self) -> impl Iterator<Item = (&Self, bool)> {
        [(self, false)]
            .into_iter()
            .chain(self.base.as_deref().map(|base| (base, true)))
    }

    /// Each stack that counts in it, with its weight.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = (&'a Key, u64)> {
        let sums = self.profile.stacks.sums.iter();
        sums.filter_map(|(key, sum)| Some((key, self.weight(key, *sum)?)))
    }

    /// The weight of the stacks that are in focus.
    pub(crate) fn shown(&self) -> u64 {
        self.stacks()
            .fold(0, |all, (_, weight)| all.saturating_add(weight))
    }

    pub(crate) fn samples(&self) -> u64 {
        self.events().map(|event| event.samples).sum()
    }

    /// `None` for a stack of another event.
    pub(crate) fn weight(&self, key: &Key, sum: Sum) -> Option<u64> {
        let part = self
            .parts
            .binary_search_by_key(&key.event, |&(number, _)| number)
            .ok()?;
        Some(self.parts[part].1.of(sum))
    }

    /// A weight, in its unit.
    pub(crate) fn amount(&self, weight: u64) -> String {
        if self.is_time {
            duration(weight)
        } else {
            weight.to_string()
        }
    }

    /// The same for a difference.
    pub(crate) fn change(&self, from: u64, to: u64) -> String {
        match to.cmp(&from) {
            std::cmp::Ordering::Less => format!("-{}", self.amount(from - to)),
            std::cmp::Ordering::Equal => "0".into(),
            std::cmp::Ordering::Greater => format!("+{}", self.amount(to - from)),
        }
    }
}

impl Scale {
    fn of(self, sum: Sum) -> u64 {
        match self {
            Self::Periods => sum.weight,
            Self::Guide => 0,
        }
    }
}
