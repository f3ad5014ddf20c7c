//! Whether a copy of a stack reaches the outermost frame, judged without unwinding.
//!
//! The kernel copies until the memory ends, and much lies above the outermost frame: a thread's own
//! variables and control block, the main thread's arguments, or in Go another goroutine's stack.

const WORD: u64 = 8;

/// The C library aligns a thread's control block to this, and with it the top of its stack.
const THREAD_ALIGNMENT: u64 = 64;

/// How far above an address a pointer may lead, and still be taken for one into the same stack.
const NEAR: u64 = 16 << 20;

/// A copy of the memory of a 64-bit process, from its stack pointer upwards.
pub(crate) struct StackCopy<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) stack_pointer: u64,
    pub(crate) frame_pointer: Option<u64>,
}

impl StackCopy<'_> {
    pub(crate) fn shows_its_end(&self) -> bool {
        // No stack is up there, and the sums below would overflow.
        if self.stack_pointer >= 1 << 63 {
            return true;
        }
        let first = self.stack_pointer.next_multiple_of(WORD);
        let mut addresses = (first..self.stack_pointer + self.bytes.len() as u64).step_by(8);
        self.frame_chain_ends()
            || addresses.any(|at| {
                self.has_arguments_at(at)
                    || self.has_key_table_at(at)
                    || at.is_multiple_of(THREAD_ALIGNMENT)
                        && (self.has_control_block_at(at) || self.has_thread_top_at(at))
            })
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.stack_pointer)?).ok()?;
        let bytes = self.bytes.get(offset..)?.first_chunk()?;
        Some(u64::from_ne_bytes(*bytes))
    }

    /// The words from `address` to the end of the copy.
    fn words_from(&self, address: u64) -> impl Iterator<Item = u64> {
        (address..).step_by(8).map_while(|at| self.word(at))
    }

    /// Each frame holds its caller's frame pointer and a return address. The outermost has no caller.
    fn frame_chain_ends(&self) -> bool {
        let (mut frame, mut frames) = (self.frame_pointer.unwrap_or(0), 0);
        while let Some(caller) = self.word(frame) {
            frames += 1;
            if caller <= frame {
                // Without frame pointers, the register may well point at some zero.
                let returns = self.word(frame + WORD).is_some_and(|address| address != 0);
                return caller == 0 && returns && frames > 1;
            }
            frame = caller;
        }
        false
    }

    /// A process starts with argc, as many pointers to strings that follow one another, and a null.
    fn has_arguments_at(&self, at: u64) -> bool {
        let Some(count @ 1..=0xf_ffff) = self.word(at) else {
            return false;
        };
        let mut previous = at + WORD * count;
        // After the null, the environment's strings follow those of the arguments.
        for (index, word) in (0..count + 2).zip(self.words_from(at + WORD)) {
            match index == count {
                true if word == 0 => {}
                false if is_just_above(word, previous) => previous = word,
                // There is no environment.
                false if word == 0 && index > count => {}
                _ => return false,
            }
        }
        // The strings lie beyond the auxiliary vector, which is longer than this.
        self.word(at + WORD).is_some_and(|first| first > at + 256)
    }

    /// On x86, the first and third word of a thread's control block point to it.
    fn has_control_block_at(&self, at: u64) -> bool {
        self.word(at) == Some(at) && self.word(at + 2 * WORD) == Some(at)
    }

    /// On aarch64, glibc's record of a thread lies right above its stack. Its table of thread-specific
    /// values starts with a pointer to the first 32 of them, which precede it, and is otherwise empty.
    fn has_key_table_at(&self, at: u64) -> bool {
        self.word(at) == Some(at.wrapping_sub(512))
            && self
                .words_from(at + WORD)
                .take(31)
                .filter(|&word| word == 0)
                .count()
                == 31
    }

    /// glibc's outermost frame ends in a return address and holds a pointer to the control block.
    /// Above it is unused room for the thread variables of libraries that may be loaded later.
    fn has_thread_top_at(&self, top: u64) -> bool {
        let below = |words: u64| self.word(top.checked_sub(words * WORD)?);
        let may_be_control_block =
            |word: u64| word.is_multiple_of(THREAD_ALIGNMENT) && is_just_above(word, top + 1024);
        below(1).is_some_and(|address| (1 << 16..1 << 56).contains(&address))
            && self.words_from(top).take(64).all(|word| word == 0)
            && (2..32).filter_map(below).any(may_be_control_block)
    }
}

fn is_just_above(pointer: u64, address: u64) -> bool {
    pointer > address && pointer - address < NEAR
}

#[cfg(test)]
mod tests {
    use super::*;

    const SP: u64 = 0x7ffc_0000_0000;
    const CODE: u64 = 0x5555_0000_1234;

    /// Whether 256 words show an end. They are `filler`, but for those that are listed by index.
    fn ends(filler: u64, listed: &[(usize, u64)]) -> bool {
        let mut words = [filler; 256];
        listed.iter().for_each(|&(index, word)| words[index] = word);
        StackCopy {
            bytes: words.map(u64::to_ne_bytes).as_flattened(),
            stack_pointer: SP,
            frame_pointer: Some(SP + 16),
        }
        .shows_its_end()
    }

    #[test]
    fn each_kind_of_end_is_seen_and_its_look_alike_is_not() {
        let far = SP + 8192;
        for (filler, end, flaw) in [
            (CODE, &[(2, SP + 80), (10, 0)][..], (10, far)),
            (CODE, &[(9, 1), (10, far), (11, 0), (12, far + 5)], (9, 2)),
            (CODE, &[(16, SP + 128), (18, SP + 128)], (18, 0)),
            (0, &[(20, far), (31, CODE)], (20, far + 8)),
            (0, &[(100, SP + 800 - 512)], (110, CODE)),
        ] {
            assert!(!ends(filler, &[]));
            assert!(ends(filler, end), "{end:x?}");
            assert!(!ends(filler, &[end, &[flaw]].concat()), "{end:x?}");
        }
    }
}
