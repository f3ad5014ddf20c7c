//! The letters after an event's name.

use perf_data::{Attr, AttrFlags};

use crate::error::{Error, Result};
use crate::text::quoted;

/// `b` chooses how perf stat counts. perf record takes it to no effect.
const LETTERS: &str = "ukhpPSDGHIWeRXb";

/// The modifiers of an event, and those of its group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Modifiers {
    own: String,
    group: String,
    /// libpfm4 has read the event's own, and set the attr.
    are_in_attr: bool,
}

impl Modifiers {
    /// Whether `text` could be modifiers, as opposed to the name of a tracepoint.
    pub(crate) fn could_be(text: &str) -> bool {
        text.chars().all(|c| LETTERS.contains(c))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let own: String = text.split_whitespace().collect();
        if let Some(letter) = own.chars().find(|&c| !LETTERS.contains(c)) {
            return Err(Error::usage(format!(
                "unknown modifier {letter:?} in {}; the modifiers are {LETTERS}, and their case matters",
                quoted(text)
            )));
        }
        if own.matches('p').count() > 3 {
            let message = format!("{} is too precise; the most is 'ppp'", quoted(text));
            return Err(Error::usage(message));
        }
        Ok(Self {
            own,
            ..Self::default()
        })
    }

    pub(super) fn in_attr() -> Self {
        Self {
            are_in_attr: true,
            ..Self::default()
        }
    }

    pub(super) fn join_group(&mut self, group: &Self) -> Result<()> {
        if self.are_in_attr && group.own.contains(|c| !"SW".contains(c)) {
            return Err(Error::usage(
                "a group in --pfm-events takes only the modifiers S and W; give the others to each event",
            ));
        }
        self.group.clone_from(&group.own);
        Ok(())
    }

    /// The event's own letters.
    pub(crate) fn as_str(&self) -> &str {
        &self.own
    }

    pub(crate) fn has(&self, letter: char) -> bool {
        self.own.contains(letter) || self.group.contains(letter)
    }

    /// Whether the user chose among user space, kernel and hypervisor.
    pub(crate) fn names_levels(&self) -> bool {
        "ukh".chars().any(|level| self.has(level))
    }

    /// Whether the user chose between host and guest.
    pub(crate) fn names_side(&self) -> bool {
        self.has('G') || self.has('H')
    }

    pub(crate) fn apply(&self, attr: &mut Attr, leads: bool) {
        if self.are_in_attr {
            return;
        }
        if self.names_levels() {
            attr.set(AttrFlags::EXCLUDE_USER, !self.has('u'));
            attr.set(AttrFlags::EXCLUDE_KERNEL, !self.has('k'));
            attr.set(AttrFlags::EXCLUDE_HV, !self.has('h'));
        }
        if self.names_side() {
            attr.set(AttrFlags::EXCLUDE_HOST, !self.has('H'));
            attr.set(AttrFlags::EXCLUDE_GUEST, !self.has('G'));
        } else {
            let host_only = self.own.is_empty() || self.has('u') || self.has('p');
            attr.set(AttrFlags::EXCLUDE_GUEST, host_only);
        }
        let precision = self.own.matches('p').count() + self.group.matches('p').count();
        attr.set_precise_ip(if self.has('P') { 3 } else { precision as u8 });
        attr.set(AttrFlags::EXCLUDE_IDLE, self.has('I'));
        // The kernel takes these two only from a group's leader.
        attr.set(AttrFlags::PINNED, leads && self.has('D'));
        attr.set(AttrFlags::EXCLUSIVE, leads && self.has('e'));
    }
}
