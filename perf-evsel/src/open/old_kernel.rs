//! Finds out what an older kernel lacks, by asking for each feature alone.

use perf_data::{Attr, AttrFlags as Flag, ReadFormat, SampleType as Field};

use super::refusal::Refusal;
use crate::plan::{Plan, sample, tracking};
use crate::sys::Site;

/// A part of an attr.
#[derive(Clone, Copy)]
enum Part {
    Flag(Flag),
    Field(Field),
    LostCount,
    /// Counter values in the samples of an inherited event.
    InheritedRead,
    MaxStack,
}

/// What doing without a feature means to the user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absence {
    Unnoticed,
    Noticed,
    Fatal,
}

pub(super) struct Feature {
    part: Part,
    pub(super) name: &'static str,
    pub(super) since: &'static str,
    pub(super) absence: Absence,
}

const fn feature(part: Part, name: &'static str, since: &'static str, absence: Absence) -> Feature {
    Feature {
        part,
        name,
        since,
        absence,
    }
}

#[rustfmt::skip]
static FEATURES: [Feature; 19] = {
    use Absence::{Fatal, Noticed, Unnoticed};
    [
        feature(Part::Flag(Flag::DEFER_CALLCHAIN), "deferring call stacks", "6.19", Noticed),
        feature(Part::Flag(Flag::DEFER_OUTPUT), "deferring call stacks", "6.19", Noticed),
        feature(Part::InheritedRead, "following new threads with :S", "6.12", Noticed),
        feature(Part::LostCount, "a lost count for each event", "6.0", Unnoticed),
        feature(Part::Flag(Flag::BUILD_ID), "--buildid-mmap", "5.12", Noticed),
        feature(Part::Field(Field::WEIGHT_STRUCT), "a weight in three parts", "5.12", Unnoticed),
        feature(Part::Field(Field::CODE_PAGE_SIZE), "--code-page-size", "5.11", Noticed),
        feature(Part::Field(Field::DATA_PAGE_SIZE), "--data-page-size", "5.11", Noticed),
        feature(Part::Field(Field::CGROUP), "--all-cgroups", "5.7", Noticed),
        feature(Part::Flag(Flag::CGROUP), "--all-cgroups", "5.7", Noticed),
        feature(Part::Flag(Flag::BPF_EVENT), "tracking BPF programs", "5.1", Unnoticed),
        feature(Part::Flag(Flag::KSYMBOL), "tracking kernel symbols", "5.1", Unnoticed),
        feature(Part::Field(Field::PHYS_ADDR), "--phys-data", "4.14", Noticed),
        feature(Part::Flag(Flag::NAMESPACES), "--namespaces", "4.12", Noticed),
        feature(Part::MaxStack, "a limit on frames", "4.8", Noticed),
        feature(Part::Flag(Flag::WRITE_BACKWARD), "--overwrite", "4.7", Fatal),
        feature(Part::Flag(Flag::CONTEXT_SWITCH), "--switch-events", "4.3", Noticed),
        feature(Part::Flag(Flag::USE_CLOCKID), "-k", "4.1", Fatal),
        feature(Part::Flag(Flag::COMM_EXEC), "marking the names from exec", "3.16", Unnoticed),
    ]
};

impl Feature {
    fn is_used_by(&self, attr: &Attr) -> bool {
        match self.part {
            Part::Flag(flag) => attr.has(flag),
            Part::Field(field) => attr.sample_type().contains(field),
            Part::LostCount => attr.read_format().contains(ReadFormat::LOST),
            Part::InheritedRead => {
                attr.has(Flag::INHERIT) && attr.sample_type().contains(Field::READ)
            }
            Part::MaxStack => attr.sample_max_stack != 0,
        }
    }

    fn add_to(&self, attr: &mut Attr) {
        match self.part {
            Part::Flag(flag) => attr.set(flag, true),
            Part::Field(field) => sample(attr, field, true),
            Part::LostCount => attr.set_read_format(ReadFormat::LOST),
            Part::InheritedRead => {
                attr.set(Flag::INHERIT, true);
                sample(attr, Field::READ | Field::TID, true);
            }
            Part::MaxStack => attr.sample_max_stack = 1,
        }
    }

    pub(super) fn remove_from(&self, attr: &mut Attr) {
        match self.part {
            _ if !self.is_used_by(attr) => {}
            Part::Flag(flag) => attr.set(flag, false),
            Part::Field(Field::WEIGHT_STRUCT) => {
                sample(attr, Field::WEIGHT_STRUCT, false);
                sample(attr, Field::WEIGHT, true);
            }
            Part::Field(field) => sample(attr, field, false),
            Part::LostCount => attr.set_read_format(attr.read_format() - ReadFormat::LOST),
            Part::InheritedRead => attr.set(Flag::INHERIT, false),
            Part::MaxStack => attr.sample_max_stack = 0,
        }
    }
}

/// The features of the refused event that the kernel does not know.
pub(super) fn missing(plan: &Plan, refusal: &Refusal) -> Vec<&'static Feature> {
    let site = Site {
        tid: refusal.tid,
        cpu: refusal.cpu,
        ..Site::default()
    };
    let is_invalid = |attr: &Attr| {
        (plan.host.open_event)(attr, site)
            .is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    };
    let mut plain = tracking::dummy();
    plain.set(Flag::DISABLED, true);
    if refusal.errno() != libc::EINVAL || is_invalid(&plain) {
        return Vec::new();
    }
    let is_missing = |feature: &&Feature| {
        let mut alone = plain;
        feature.add_to(&mut alone);
        feature.is_used_by(&plan.events[refusal.event].event.attr) && is_invalid(&alone)
    };
    FEATURES.iter().filter(is_missing).collect()
}
