//! Whoever replaces `perf record` with `perf-record` should notice only that it is better.

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod advice_for_root;
mod attrs;
mod blockers;
mod cgroups;
mod contents;
mod crowds;
mod deferred;
mod errors;
mod events;
mod forked_maps;
mod inherited_state;
mod manual;
mod messages;
mod missing_mounts;
mod mistakes;
mod old_sandboxes;
mod paths;
mod perfconfig;
mod presets;
mod shim;
mod spelling;
mod stack_depth;
mod support;
mod targets;
mod terminal;
mod terms;
mod tools;
mod vendor;
mod written_commands;
