//! The values of options, each with a parser for perf's spelling.

mod branch;
mod call_graph;
mod clock;
mod cpu_list;
mod rate;
mod registers;

pub use branch::BranchFilter;
pub use call_graph::CallGraph;
pub use clock::Clock;
pub use cpu_list::CpuList;
pub use rate::Rate;
pub use registers::{Arch, Registers};
