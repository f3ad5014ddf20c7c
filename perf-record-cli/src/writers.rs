//! From `--writer`, `--aio` and `-z` to the implementations that a session writes through.

use crate::console::Console;
use crate::flags::{Flags, Usage};
use crate::mender::{Ledger, Mender};
use perf_aio::{AsyncWriter, Destination, WriterKind};
use perf_compress::Zstd;
use perf_data::DataWriter;
use perf_session::Backend;
use std::io;
use std::path::Path;
use std::sync::Arc;

type Open = dyn Fn(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send + Sync;

/// The writers that were added to the built-in ones.
#[derive(Default)]
pub(crate) struct Writers(Vec<(String, Arc<Open>)>);

#[derive(Clone)]
enum Writer {
    BuiltIn(WriterKind),
    Added(Arc<Open>),
}

pub(crate) struct Choice {
    writer: Writer,
    /// The user named the writer, and wants to know if another serves instead.
    named: bool,
    in_flight: Option<usize>,
    window: Option<u64>,
    level: Option<i32>,
    ledger: Option<Arc<Ledger>>,
}

impl Writers {
    pub(crate) fn add(
        &mut self,
        name: &str,
        open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send + Sync + 'static,
    ) {
        self.0.push((name.into(), Arc::new(open)));
    }

    pub(crate) fn added(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn choose(&self, flags: &Flags, console: &Console) -> Result<Choice, Usage> {
        let output = &flags.output;
        let in_flight = output.aio.filter(|&writes| writes > 0);
        let level = output.compression_level.filter(|&level| level != 0);
        let directory = flags.draining.threads.is_some() && !flags.draining.single_file;
        let writer = match (&output.writer, in_flight) {
            (Some(name), _) => self.named(name)?,
            (None, Some(_)) => Writer::BuiltIn(WriterKind::Uring),
            // Compressed records cannot be padded to whole blocks, so a direct batch would be three
            // writes, and a kill between them would tear the directory.
            (None, None) if directory && level.is_some() => Writer::BuiltIn(WriterKind::Write),
            (None, None) => Writer::BuiltIn(WriterKind::Direct),
        };
        if let Writer::BuiltIn(kind) = writer {
            if in_flight.is_some() && !matches!(kind, WriterKind::Uring | WriterKind::Threads) {
                console.warn(format_args!(
                    "--writer={kind} has one write in flight whatever --aio says; uring has several"
                ));
            }
            if output.mmap_window.is_some() && kind != WriterKind::Mmap {
                console.warn("--mmap-window has no effect without --writer=mmap");
            }
        }

        Ok(Choice {
            writer,
            named: output.writer.is_some(),
            in_flight,
            window: output.mmap_window,
            level,
            ledger: None,
        })
    }

    fn named(&self, typed: &str) -> Result<Writer, Usage> {
        let added = self
            .0
            .iter()
            .map(|(name, open)| (name.as_str(), Writer::Added(open.clone())));
        let known: Vec<_> = added
            .chain(
                WriterKind::ALL
                    .iter()
                    .map(|&kind| (kind.name(), Writer::BuiltIn(kind))),
            )
            .collect();
        let typed = typed.trim();
        let wanted = if ["io_uring", "io-uring"].contains(&typed.to_lowercase().as_str()) {
            "uring"
        } else {
            typed
        };
        let found = known
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, writer)| writer.clone()).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            Usage(format!(
                "--writer: {typed:?} is not one of {}",
                names.join(", ")
            ))
        })
    }
}

impl Choice {
    /// For a directory. The default writers hardly ever leave half a batch, and so need no mender.
    pub(crate) fn start_mender(&mut self, directory: &Path, console: &Console) -> Option<Mender> {
        if !self.named && self.in_flight.is_none() {
            return None;
        }
        let mender = Mender::start(directory).inspect_err(|cause| {
            console.warn(format_args!(
                "after a kill, the directory may need --repair: cannot start a process: {cause}"
            ));
        });
        self.ledger = mender.as_ref().ok().map(|it| it.ledger.clone());
        mender.ok()
    }

    pub(crate) fn backend(self, data: Box<dyn DataWriter>, console: &Console) -> Backend {
        let level = self.level;
        let (console, mut first) = (console.clone(), true);
        let backend = Backend::new(data, move |destination| {
            let console = Some(&console).filter(|_| std::mem::take(&mut first));
            match &self.ledger {
                Some(ledger) => ledger.watch(destination, |it| self.open(it, console)),
                None => self.open(destination, console),
            }
        });
        match level {
            Some(level) => backend.compressed(move || Ok(Box::new(Zstd::new(level)?))),
            None => backend,
        }
    }

    /// Tells `console` what it chose. All files of a recording are alike, so once is enough.
    fn open(
        &self,
        mut destination: Destination,
        console: Option<&Console>,
    ) -> io::Result<Box<dyn AsyncWriter>> {
        // Whoever names a writer wants to see what that one does.
        destination = destination.spill_to_cache(!self.named);
        if let Some(writes) = self.in_flight {
            destination = destination.in_flight(writes);
        }
        if let Some(bytes) = self.window {
            destination = destination.window(bytes as usize);
        }
        let (wanted, opened) = match &self.writer {
            Writer::Added(open) => return open(destination),
            Writer::BuiltIn(kind) => (kind, kind.open(destination)?),
        };
        match (console, &opened.fallback) {
            (Some(console), Some(reason)) if self.named => console.warn(format_args!(
                "using --writer={} instead of {wanted}: {reason}",
                opened.kind
            )),
            (Some(console), _) => console.detail(format_args!("writer: {}", opened.kind)),
            (None, _) => {}
        }
        Ok(opened.writer)
    }
}
