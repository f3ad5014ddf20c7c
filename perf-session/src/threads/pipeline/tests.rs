//! Made-up records go through the real threads, and are read back as a reader would see them.

mod checkpoints;
mod failures;
mod late_names;
mod rig;
mod rotation;
mod size_limits;
mod snapshots;
mod stalls;
