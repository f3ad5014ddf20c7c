//! The lowest of the lanes' watermarks, kept up as they rise.

use crate::handover::time::Watermark;

/// A tree whose leaves are the lanes, and whose every other node is the lower of its two children.
pub(super) struct Lowest(Vec<Watermark>);

impl Lowest {
    pub(super) fn new(lanes: usize) -> Self {
        Self(vec![Watermark::default(); 2 * lanes])
    }

    /// Raises one lane's watermark, and returns the lowest of all.
    pub(super) fn raise(&mut self, lane: usize, watermark: Watermark) -> Watermark {
        let nodes = &mut self.0;
        let (mut at, mut value) = (nodes.len() / 2 + lane, watermark);
        while at > 0 && value > nodes[at] {
            nodes[at] = value;
            value = value.min(nodes[at ^ 1]);
            at /= 2;
        }
        nodes[1]
    }
}
