//! The kinds of ring.

/// What a [`MappedRing`](crate::MappedRing) is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// Side band and samples, all of which are to be read.
    Forward,
    /// The latest samples, written backward over the oldest.
    Overwrite,
    /// Samples of trigger events, which hold a thread id and a time and belong in no file.
    Trigger,
}
