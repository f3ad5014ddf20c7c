//! The records of a recording, one by one.

use std::fmt;
use std::path::PathBuf;

use super::frames::{End, Frames};
use super::inflation::{Inflate, Inflation};
use super::input::Input;
use super::limit::Limit;
use super::pipe_header::{PipeHeader, apply_name, apply_names, is_header_record, name_update};
use super::regular_file::open_regular;
use super::{Cause, Damage};
use crate::record::{Kind, Record};
use crate::{Feature, Features, Format, Header, Layouts};

/// Where the reader stands in the current file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Plain,
    /// At a plain record that has been read and not handed out.
    Held(Kind),
    InCompressed,
    Ended,
}

/// Reads a recording's records in stored order, which is not the order of their times.
///
/// A directory's files are read one after another. A file that is growing is read as far as
/// its checkpoint reached when it was opened.
pub struct Reader<'r> {
    format: Format,
    header: Header,
    layouts: Layouts,
    pipe_header: PipeHeader,
    frames: Frames<'r>,
    position: Position,
    new_inflate: Option<Box<dyn Fn() -> Inflate>>,
    inflation: Option<Inflation>,
    compressed: bool,
    finished: bool,
    /// The path that was opened, if any.
    pub(super) origin: Option<PathBuf>,
    /// The directory's unread files, last first.
    pub(super) parts: Vec<PathBuf>,
    /// Held back until the records are out.
    pub(super) header_damage: Option<Damage>,
}

impl<'r> Reader<'r> {
    pub(super) fn new(format: Format, header: Header, frames: Frames<'r>) -> Self {
        Self {
            format,
            layouts: Layouts::new(&header.events),
            header,
            pipe_header: PipeHeader::default(),
            frames,
            position: Position::Plain,
            new_inflate: None,
            inflation: None,
            compressed: false,
            finished: true,
            origin: None,
            parts: Vec::new(),
            header_damage: None,
        }
    }

    pub(super) fn of_pipe(frames: Frames<'r>) -> Result<Self, Damage> {
        let mut reader = Self::new(
            Format::Pipe,
            Header::new(Vec::new(), Features::default()),
            frames,
        );
        let mut names = Vec::new();
        reader.position = reader.read_pipe_header(&mut names).unwrap_or_else(|cause| {
            reader.header_damage = Some(reader.damage(cause));
            Position::Ended
        });
        if reader.header.events.is_empty() {
            let no_events = reader.damage(Cause::Invalid("a stream that announces no event"));
            return Err(reader.header_damage.unwrap_or(no_events));
        }
        reader
            .pipe_header
            .refresh(&reader.header, &mut reader.layouts);
        apply_names(&mut reader.header, &reader.layouts, &names);
        Ok(reader)
    }

    /// Lets the reader inflate compressed records, which are damage to it otherwise.
    ///
    /// `new` makes a streaming zstd decompressor, once for each file. `inflate` uses the front of
    /// a payload to fill the front of a buffer, and returns 0 only when the payload is used up.
    /// With the `perf-compress` crate, pass `Decompressor::new` and `Decompressor::inflate`.
    #[must_use]
    #[expect(clippy::type_complexity, reason = "callers need to see the signature")]
    pub fn inflating<D: 'static, E: fmt::Display + 'static>(
        mut self,
        new: fn() -> D,
        inflate: fn(&mut D, &mut &[u8], &mut [u8]) -> Result<usize, E>,
    ) -> Self {
        self.new_inflate = Some(Box::new(move || {
            let mut state = new();
            Box::new(move |payload, out| {
                inflate(&mut state, payload, out).map_err(|error| Cause::Inflate(error.to_string()))
            })
        }));
        self
    }

    /// For a reading that needs no stacks: samples of 4 KiB or more may come cut to their first
    /// 256 bytes, which saves reading the rest from a plain file.
    #[must_use]
    pub fn skimming(mut self) -> Self {
        self.frames.skims = true;
        self
    }

    /// The events, at least one, and the features. A pipe may add to both as it is read.
    ///
    /// An event that the recording does not name is named after its attr.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How the recording is laid out.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The next record. Compressed records are replaced by their contents; fillers and the
    /// header records of a pipe are left out.
    ///
    /// Damage comes after the records that are whole, and ends that file. Calling again goes on
    /// with the next file of a directory, or with other damage, and finally gives `None`.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Damage> {
        Ok(if self.advance()? {
            Some(self.record())
        } else {
            None
        })
    }

    /// The hardware trace that follows the record just returned if it is an AUXTRACE, else nothing.
    pub fn payload(&self) -> &[u8] {
        match Record::first(self.frames.bytes()) {
            Some(record) => &self.frames.bytes()[record.bytes().len()..],
            None => &[],
        }
    }

    /// Moves to the next record, which [`record`](Self::record) then gives.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> Result<bool, Damage> {
        loop {
            match self.advance_in_file() {
                Ok(true) => return Ok(true),
                Ok(false) if self.next_file()? => {}
                Ok(false) => return Ok(false),
                Err(cause) => {
                    self.abandon_file();
                    return Err(self.damage(cause));
                }
            }
        }
    }

    #[inline]
    pub(super) fn record(&self) -> Record<'_> {
        current(self.position, &self.frames, &self.inflation)
    }

    pub(super) fn layouts(&self) -> &Layouts {
        &self.layouts
    }

    pub(super) fn has(&self, feature: Feature) -> bool {
        self.header.features.get(feature).is_some()
    }

    /// Damage at the current record.
    pub(super) fn damage(&self, cause: Cause) -> Damage {
        self.frames.damage(cause)
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.compressed || self.has(Feature::COMPRESSED)
    }

    /// Meaningful once all is read.
    pub(super) fn is_finished(&self) -> bool {
        self.finished
    }

    /// Makes the reader go on after a file's last checkpoint.
    pub(super) fn salvage(&mut self) {
        self.frames.salvage = true;
    }

    /// Whether the recorder never vouched for the current record.
    pub(super) fn is_past_checkpoint(&self) -> bool {
        self.frames.checkpoint.is_some()
    }

    /// Skips what is left of the current file.
    pub(super) fn abandon_file(&mut self) {
        self.position = Position::Ended;
        self.finished = false;
    }

    #[inline(always)]
    fn advance_in_file(&mut self) -> Result<bool, Cause> {
        loop {
            let kind = match (self.position, &mut self.inflation) {
                (Position::Ended, _) => return Ok(false),
                (Position::InCompressed, Some(inflation)) => {
                    let Some(kind) = inflation.advance(self.frames.bytes())? else {
                        self.position = Position::Plain;
                        continue;
                    };
                    kind
                }
                (Position::Held(kind), _) => {
                    self.position = Position::Plain;
                    kind
                }
                _ => match self.frames.advance()? {
                    Some(kind) => kind,
                    None => return self.end_file().map(|()| false),
                },
            };
            if kind < Kind::HEADER_ATTR || self.handle_tool_record(kind)? {
                return Ok(true);
            }
        }
    }

    /// Acts on a record that the recorder made, and says whether to hand it out.
    fn handle_tool_record(&mut self, kind: Kind) -> Result<bool, Cause> {
        match kind {
            Kind::FILLER => {}
            Kind::COMPRESSED | Kind::COMPRESSED2 => self.enter_compressed(kind)?,
            _ if self.format == Format::Pipe && is_header_record(kind) => {
                self.absorb()?;
                self.pipe_header.refresh(&self.header, &mut self.layouts);
            }
            _ => {
                if let Some((id, name)) =
                    name_update(current(self.position, &self.frames, &self.inflation))
                {
                    apply_name(&mut self.header, &self.layouts, id, name);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn enter_compressed(&mut self, kind: Kind) -> Result<(), Cause> {
        self.compressed = true;
        let new_inflate = self.new_inflate.as_ref().ok_or(Cause::NoDecompressor)?;
        let inflation = self
            .inflation
            .get_or_insert_with(|| Inflation::new(new_inflate()));
        self.position = Position::InCompressed;
        inflation.begin(kind, self.frames.bytes())
    }

    fn end_file(&mut self) -> Result<(), Cause> {
        self.position = Position::Ended;
        self.finished &= self.frames.checkpoint.is_none();
        if self
            .inflation
            .as_ref()
            .is_some_and(Inflation::is_mid_record)
        {
            return Err(Cause::Truncated("a record inside compressed ones"));
        }
        Ok(())
    }

    #[cold]
    fn next_file(&mut self) -> Result<bool, Damage> {
        let result = match self.parts.pop() {
            None => self.header_damage.take().map_or(Ok(false), Err),
            Some(path) => match open_regular(&path) {
                Err(error) => Err(Cause::from(error).at(&path, 0)),
                Ok(file) => {
                    self.frames = Frames::new(path, Input::file(file, 0), 0, End::OfFile);
                    self.inflation = None;
                    self.position = Position::Plain;
                    Ok(true)
                }
            },
        };
        self.finished &= result.is_ok();
        result
    }

    /// Takes in the header records that lead a pipe, and collects the names given among them.
    fn read_pipe_header(&mut self, names: &mut Vec<(u64, Vec<u8>)>) -> Result<Position, Cause> {
        let mut name_bytes = 0;
        while let Some(kind) = self.frames.advance()? {
            if is_header_record(kind) {
                self.absorb()?;
            } else if let Some((id, name)) = name_update(self.record()) {
                name_bytes += self.frames.bytes().len() as u64;
                Limit::FEATURE_BYTES.admit(name_bytes)?;
                names.push((id, name.into()));
            } else if kind != Kind::FILLER {
                return Ok(Position::Held(kind));
            }
        }
        Ok(Position::Ended)
    }

    fn absorb(&mut self) -> Result<(), Cause> {
        let record = current(self.position, &self.frames, &self.inflation);
        let payload = self
            .frames
            .bytes()
            .get(record.bytes().len()..)
            .unwrap_or_default();
        self.pipe_header.absorb(&mut self.header, record, payload)
    }
}

#[inline(always)]
fn current<'a>(
    position: Position,
    frames: &'a Frames<'_>,
    inflation: &'a Option<Inflation>,
) -> Record<'a> {
    let bytes = match (position, inflation) {
        (Position::InCompressed, Some(inflation)) => inflation.bytes(),
        _ => frames.bytes(),
    };
    Record::first(bytes).expect("the reader stops only at whole records")
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("path", &self.frames.path)
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}
