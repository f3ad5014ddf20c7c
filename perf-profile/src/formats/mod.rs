//! The ways to write a view down.

mod flame_graph;
mod folded;
mod pairing;
mod pprof;
mod summary;
mod table;
mod tree;

pub use table::{Order, Table};
