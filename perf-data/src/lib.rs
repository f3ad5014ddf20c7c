#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attr;
mod build_id;
mod call_chain;
mod cpu_list;
mod cpu_time;
mod encode;
mod escaped;
mod features;
mod header;
mod layout;
mod reach;
pub mod read;
pub mod record;
mod sample_fields;
mod side_band;
mod stack;
mod stack_end;
mod unwound;
mod wall_clock;
mod wire;
mod write;

pub use attr::{Attr, AttrFlags, ReadFormat, SampleType};
pub use build_id::{BuildId, BuildIdEntry};
pub use call_chain::CallChain;
pub use cpu_list::{CpuList, ParseCpuListError};
pub use cpu_time::{CpuTime, IN_INTERRUPT, Spent, WAITS_EVENT, WAKERS_EVENT};
pub use encode::{Encoder, IdIndexEntry, Sample, TimeConv};
pub use escaped::Escaped;
pub use features::{CpuPlace, CpuTopology, Feature, Features, NumaNode};
pub use header::{Event, Header};
pub use layout::Layouts;
pub use reach::{Reach, Reaches};
pub use sample_fields::SampleFields;
pub use side_band::{
    Backing, Cgroup, Comm, FileId, Ksymbol, Lost, Mapping, Namespaces, Switch, Task,
};
pub use stack::UserStack;
pub use unwound::StackSample;
pub use wall_clock::WallClock;
pub use write::{
    DataWriter, DirectoryWriter, Error, Fate, FileWriter, Finished, Format, Output, PipeWriter,
    Recording, Resolved, Stream, StreamEnd,
};
