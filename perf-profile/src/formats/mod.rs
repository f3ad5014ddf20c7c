//! The ways to write a view down.

mod flame_graph;
mod folded;
mod labels;
mod pairing;
mod paths;
mod pprof;
mod summary;
mod table;

pub use table::{Order, Table};
