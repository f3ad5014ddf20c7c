//! From the ids in a recording's attrs back to this machine's tracepoints.

use std::path::PathBuf;

use super::Host;
use super::tracefs::Tracefs;
use crate::error::Result;

impl Host {
    /// Where tracefs is, and the system and name of each tracepoint that has one of these ids.
    /// Ids hold only for one boot of one kernel.
    pub fn tracepoints_by_id(&self, ids: &[u64]) -> Result<(PathBuf, Vec<(String, String)>)> {
        let tracefs = Tracefs::find_or_mount(self)?;
        let all = tracefs.matching("*", "*").into_iter();
        let found = all.filter(|tracepoint| ids.contains(&tracepoint.id));
        let names = found.map(|tracepoint| (tracepoint.system, tracepoint.name));
        Ok((tracefs.path, names.collect()))
    }
}
