//! From `-o`, `--threads` and standard output to a file, a directory or a pipe.

use crate::flags::{Flags, Usage};
use crate::resolve::switch_output;
use anyhow::Context;
use perf_data::read::{self, Inputs};
use perf_data::{DataWriter, Escaped, Format, Output, PipeWriter};
use rustix::fs::{FileType, Stat, fstat, stat};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    /// The recording goes to our standard output, under whatever name.
    pub(crate) is_stdout: bool,
    pub(crate) timestamped: bool,
}

pub(crate) struct Opened {
    pub(crate) writer: Box<dyn DataWriter>,
    /// Another descriptor of the pipe, to notice its reader leaving.
    pub(crate) pipe: Option<File>,
}

impl Place {
    pub(crate) fn choose(flags: &Flags) -> Result<Self, Usage> {
        let is_fifo = |file: &Stat| FileType::from_raw_mode(file.st_mode) == FileType::Fifo;
        let stdout = fstat(io::stdout()).ok();
        let path = flags.output.output.clone().unwrap_or(
            if stdout.as_ref().is_some_and(is_fifo) && flags.output.view.is_none() {
                "-"
            } else {
                "perf.data"
            }
            .into(),
        );
        let is_dash = path == Path::new("-");
        // Sharing a device, such as /dev/null, harms nobody.
        let named = stat(&path)
            .ok()
            .filter(|file| FileType::from_raw_mode(file.st_mode) != FileType::CharacterDevice);
        let is_stdout = is_dash
            || named
                .zip(stdout)
                .is_some_and(|(a, b)| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino));
        let format = match flags.draining.threads {
            _ if is_dash || named.as_ref().is_some_and(is_fifo) => Format::Pipe,
            Some(_) if !flags.draining.single_file => Format::Directory,
            _ => Format::File,
        };
        let rotates = switch_output(flags).is_some();
        let timestamped = rotates || flags.output.timestamp_filename;
        if format == Format::Pipe && timestamped {
            let problem = if rotates {
                "a pipe cannot rotate"
            } else {
                "a pipe has no name to put a timestamp in"
            };
            return Err(Usage(format!("{problem}; name a file with -o")));
        }
        let is_device = path.exists() && !path.is_file() && !path.is_dir();
        if flags.output.view.is_some() && (is_stdout || is_device) {
            let problem = "--view reads the recording back, so that must be a file of its own; name one with -o, or pipe it into: perf-view -";
            return Err(Usage(problem.into()));
        }
        if is_stdout && io::stdout().is_terminal() {
            return Err(Usage("a recording would garble the terminal; pipe it into a program, or name a file with -o".into()));
        }
        Ok(Self {
            path,
            format,
            is_stdout,
            timestamped,
        })
    }

    /// Fails if a recording here would change, move or delete one of `inputs`.
    pub(crate) fn spare(&self, inputs: &Inputs) -> Result<(), read::Error> {
        match self.is_stdout {
            true => inputs.refuse(Path::new("/dev/stdout")),
            false => inputs.refuse_recording(&self.path),
        }
    }

    /// Changes no file yet. A FIFO waits for its reader here.
    pub(crate) fn open(&self, flags: &Flags) -> anyhow::Result<Opened> {
        if self.format == Format::Pipe {
            let pipe = self
                .open_pipe()
                .with_context(|| format!("cannot write to {}", Escaped::path(&self.path)))?;
            return Ok(Opened {
                writer: Box::new(PipeWriter::new(pipe.try_clone()?, &self.path)),
                pipe: Some(pipe),
            });
        }
        let mut output = Output::new(&self.path)
            .fsync(flags.output.fsync)
            .timestamped(self.timestamped);
        if let Some(count @ 1..) = flags.steering.switch_max_files {
            output = output.keep_newest(count);
        }
        let writer: Box<dyn DataWriter> = match self.format {
            Format::Directory => Box::new(output.directory()?),
            _ => Box::new(output.file()?),
        };
        Ok(Opened { writer, pipe: None })
    }

    fn open_pipe(&self) -> io::Result<File> {
        match self.is_stdout {
            true => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            false => File::options().write(true).open(&self.path),
        }
    }
}
