//! From text to attrs, on made-up machines. Nothing here opens an event.

mod attrs;
mod grammar;
mod machine;
mod options;
mod pmus;
mod targets;
mod terms;
mod vendor;
