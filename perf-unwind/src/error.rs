//! Why a binary is of no use for unwinding.

/// Why a [`Binary`](crate::Binary) could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is damaged, cannot be read, or is no ELF file.
    #[error("not a whole ELF file")]
    Damaged,
    /// It is for another processor.
    #[error("not 64-bit little-endian code for x86-64 or aarch64")]
    Foreign,
    /// A table is larger than 256 MiB.
    #[error("its unwind tables are too large")]
    TooLarge,
}

impl From<object::Error> for Error {
    fn from(_: object::Error) -> Self {
        Self::Damaged
    }
}
