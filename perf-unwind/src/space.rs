//! What the unwinder asks of a process.

use crate::binary::Binary;
use crate::text::Unread;

/// What lies at an address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Code<'a> {
    /// A binary, and the offset in its file.
    Binary(&'a Binary, u64),
    /// Code that was made at run time, and so has no tables.
    Generated,
    /// A file that is gone or damaged.
    Unreadable,
    /// No code at all.
    Nothing,
}

/// The executable mappings of a process, at the time of a sample.
pub trait AddressSpace {
    /// It is called once for each frame, and on aarch64 a few times.
    fn code_at(&mut self, address: u64) -> Code<'_>;

    /// Whether generated code keeps the stack aligned as C does, like .NET's. A function without a frame
    /// then shows by its stack pointer.
    fn aligns_generated_frames(&mut self) -> bool {
        false
    }

    /// The walk needs the instructions at `address`, since it has met code without tables. Have that
    /// binary [read them](Binary::read_code), or else the walk goes on by frame pointers.
    fn load_code(&mut self, address: u64) {
        let _ = address;
    }
}

/// Asks the binary at `address` something that needs its instructions, and has those loaded.
pub(crate) fn with_text<T>(
    space: &mut (impl AddressSpace + ?Sized),
    address: u64,
    mut ask: impl FnMut(&Binary, u64) -> Result<T, Unread>,
) -> Option<T> {
    let mut asked_for = None;
    loop {
        let Code::Binary(binary, offset) = space.code_at(address) else {
            return None;
        };
        match ask(binary, offset) {
            Ok(answer) => return Some(answer),
            Err(unread) if asked_for.replace(unread) == Some(unread) => return None,
            Err(Unread(needed)) => {
                space.load_code(address.wrapping_add(needed.wrapping_sub(offset)))
            }
        }
    }
}
