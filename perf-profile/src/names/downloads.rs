//! Debug files from debuginfod, for the binaries that lack names.

use crate::caveat::Caveat;
use crate::error::Error;
use crate::options::Options;
use crate::progress::{Progress, Stage};
use perf_binaries::Debuginfod;
use perf_data::BuildId;
use perf_symbols::{Answers, Lack};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

pub(super) struct Downloads<'a> {
    servers: Option<Debuginfod>,
    progress: &'a Progress,
    /// How many were asked for, and what went wrong. It is held during a download, so that a stalled server is waited for once.
    so_far: Mutex<(usize, BTreeSet<String>)>,
}

impl<'a> Downloads<'a> {
    pub(super) fn new(options: &'a Options) -> Result<Self, Error> {
        let servers = options.debuginfod.then(Debuginfod::new).transpose()?;
        Ok(Self {
            servers,
            progress: &options.progress,
            so_far: Mutex::default(),
        })
    }

    /// Whether a binary is worth naming again.
    pub(super) fn improve(&self, id: BuildId, (found, lack): &Answers) -> bool {
        let lacks_names = matches!(lack, Some(Lack::Stripped | Lack::NotFound))
            && found.iter().any(|it| it.unnamed_at.is_some());
        let Some(servers) = self.servers.as_ref().filter(|_| lacks_names) else {
            return false;
        };
        let (asked, failures) = &mut *self.so_far.lock().unwrap_or_else(PoisonError::into_inner);
        *asked += 1;
        self.progress.set(Stage::Downloading { number: *asked, id });
        let fetched = servers.fetch(id, *lack == Some(Lack::NotFound));
        fetched
            .map_err(|error| failures.insert(error.to_string()))
            .unwrap_or(false)
    }

    pub(super) fn into_caveats(self) -> Vec<Caveat> {
        let (_, failures) = self
            .so_far
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        failures.into_iter().map(Caveat::Incomplete).collect()
    }
}
