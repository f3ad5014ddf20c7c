//! The features of a finished recording that a pipe's own header cannot carry.

use perf_data::record::{HEADER_LEN, Kind, records};
use perf_data::{Feature, Features};

/// Moves them from `features` into records.
pub(super) fn prelude(features: &mut Features) -> Vec<u8> {
    let mut out = Vec::new();
    for entry in records(&features.remove(Feature::BUILD_ID).unwrap_or_default()) {
        let mut body = entry.body().to_vec();
        body.resize(body.len().next_multiple_of(8), 0);
        put(&mut out, Kind::HEADER_BUILD_ID, entry.misc(), &body);
    }
    out
}

/// What does not fit a record is left out, as in the header.
fn put(out: &mut Vec<u8>, kind: Kind, misc: u16, body: &[u8]) {
    if let Ok(len) = u16::try_from(HEADER_LEN + body.len()) {
        out.extend(kind.0.to_ne_bytes());
        out.extend(misc.to_ne_bytes());
        out.extend(len.to_ne_bytes());
        out.extend(body);
    }
}
