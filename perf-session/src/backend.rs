//! The implementations that a session writes through.

use perf_aio::{AsyncWriter, Destination};
use perf_compress::Compressor;
use perf_data::DataWriter;
use std::io;

pub(crate) type OpenWriter = dyn FnMut(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send;
pub(crate) type NewCompressor =
    dyn FnMut() -> Result<Box<dyn Compressor>, perf_compress::Error> + Send;

/// Where a recording goes, and how its bytes get there.
pub struct Backend {
    pub(crate) data: Box<dyn DataWriter>,
    pub(crate) open_writer: Box<OpenWriter>,
    pub(crate) new_compressor: Option<Box<NewCompressor>>,
}

impl Backend {
    /// `data` lays the recording out; `open_writer` is called for each file that it names.
    pub fn new(
        data: Box<dyn DataWriter>,
        open_writer: impl FnMut(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send + 'static,
    ) -> Self {
        Self {
            data,
            open_writer: Box::new(open_writer),
            new_compressor: None,
        }
    }

    /// Compresses the recording. `new_compressor` is called for each thread that compresses.
    #[must_use]
    pub fn compressed(
        mut self,
        new_compressor: impl FnMut() -> Result<Box<dyn Compressor>, perf_compress::Error>
        + Send
        + 'static,
    ) -> Self {
        self.new_compressor = Some(Box::new(new_compressor));
        self
    }
}
