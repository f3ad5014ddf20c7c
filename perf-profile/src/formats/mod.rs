//! The ways to write a view down.

mod callers;
mod firefox;
mod flame_graph;
mod folded;
mod json;
mod labels;
mod lanes;
mod pairing;
mod paths;
mod pprof;
mod rows;
mod source;
mod stalls;
mod summary;
mod svg;
mod table;

pub use rows::Order;
pub use table::Table;
