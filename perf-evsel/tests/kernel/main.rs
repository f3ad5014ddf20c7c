//! Opening events on the real kernel, and counting what arrives.

mod recording;
mod rings;
mod switching;
mod targets;
mod unprivileged;
