//! The values of options, each with a parser for perf's spelling.

mod branch;
mod call_graph;
mod clock;
mod rate;
mod registers;

pub use branch::BranchFilter;
pub use call_graph::CallGraph;
pub use clock::Clock;
pub(crate) use perf_data::CpuList;
pub use rate::Rate;
pub use registers::Registers;
pub(crate) use registers::{Arch, VECTOR_LENGTH};
