//! A frame's registers, by their DWARF numbers.

/// The number that stands for the program counter. No general register has it.
pub(crate) const PC: u8 = 32;
/// The length of SVE vectors, by which frames that hold some are measured. No frame changes it.
const VECTOR_LENGTH: u8 = 33;
const COUNT: usize = VECTOR_LENGTH as usize + 1;

/// The link register of aarch64.
pub(crate) const LINK: u8 = 30;

/// Of an address on aarch64. A process has at most 48, unless it asks for more.
const FEWEST_ADDRESS_BITS: u32 = 36;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl Arch {
    /// The one that this program was built for, if it is either.
    pub const CURRENT: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Some(Self::Aarch64)
    } else {
        None
    };

    #[inline]
    pub(crate) fn stack_pointer(self) -> u8 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    #[inline]
    pub(crate) fn frame_pointer(self) -> u8 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// Our number for one in a table, if it is a register that unwinding can need.
    pub(crate) fn register(self, dwarf: u16) -> Option<u8> {
        match (self, dwarf) {
            (Self::X86_64, 16) => Some(PC),
            (Self::Aarch64, 46) => Some(VECTOR_LENGTH),
            (Self::X86_64, ..16) | (Self::Aarch64, ..=32) => Some(dwarf as u8),
            _ => None,
        }
    }

    /// What a call puts on the stack.
    pub(crate) fn call_bytes(self) -> i32 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 0,
        }
    }

    /// A bit for each register that a caller's rule may go by. Assembly code knows that its own
    /// helpers leave more of them alone than they must.
    #[inline]
    pub(crate) fn kept_across_calls(self) -> u64 {
        match self {
            Self::X86_64 => 0xffff,
            Self::Aarch64 => (1 << LINK) - 1,
        }
    }

    /// A bit for each register that a call leaves as it was.
    #[inline]
    pub(crate) fn callee_saved(self) -> u64 {
        match self {
            Self::X86_64 => 1 << 3 | 1 << 6 | 0xf << 12,
            Self::Aarch64 => 0x7ff << 19,
        }
    }

    /// Takes the signature off a return address of aarch64. It fills the bits above the address, and kernels
    /// differ in how many an address has, so the longest that leads to code is it.
    #[inline]
    pub(crate) fn code_address(pointer: u64, mut is_code: impl FnMut(u64) -> bool) -> u64 {
        if pointer >> FEWEST_ADDRESS_BITS == 0 {
            return pointer;
        }
        let mut candidates = [48, 47, 42, 39, FEWEST_ADDRESS_BITS]
            .into_iter()
            .map(|bits| pointer & ((1 << bits) - 1));
        candidates
            .find(|&address| is_code(address))
            .unwrap_or(pointer & ((1 << 48) - 1))
    }

    /// Whether two return addresses are the same, but for their signatures.
    pub(crate) fn is_same_code(self, one: u64, other: u64) -> bool {
        one == other
            || self == Self::Aarch64 && (one ^ other).trailing_zeros() >= FEWEST_ADDRESS_BITS
    }

    /// Our number for a bit of the kernel's `sample_regs_user`.
    #[inline]
    fn sampled(self, bit: u32) -> Option<u8> {
        match (self, bit) {
            (Self::X86_64, ..9) => Some([0, 3, 2, 1, 4, 5, 6, 7, PC][bit as usize]),
            (Self::X86_64, 16..24) => Some(bit as u8 - 8),
            (Self::Aarch64, ..=32) => Some(bit as u8),
            (Self::Aarch64, 46) => Some(VECTOR_LENGTH),
            _ => None,
        }
    }
}

/// The registers of a thread, as far as they are known.
///
/// Most code needs only the program counter, the stack and frame pointers, and on aarch64 the link
/// register. The dynamic linker and some assembly code need others.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(crate) arch: Arch,
    values: [u64; COUNT],
    known: u64,
}

impl Registers {
    /// With only the program counter and the stack pointer.
    pub fn new(arch: Arch, pc: u64, stack_pointer: u64) -> Self {
        let mut registers = Self::unknown(arch);
        registers.set(PC, Some(pc));
        registers.set(arch.stack_pointer(), Some(stack_pointer));
        registers
    }

    /// From a sample of `perf_event_open(2)`: one value for each bit of `mask`, lowest first.
    pub fn from_sample(arch: Arch, mask: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut registers = Self::unknown(arch);
        let mut left = mask;
        for value in values {
            if let Some(number) = arch.sampled(left.trailing_zeros()) {
                registers.set(number, Some(value));
            }
            left &= left.wrapping_sub(1);
        }
        registers
    }

    /// Adds a register by its DWARF number: the frame pointer is 6 on x86-64, and 29 on aarch64.
    #[must_use]
    pub fn with(mut self, dwarf_number: u16, value: u64) -> Self {
        if let Some(number) = self.arch.register(dwarf_number) {
            self.set(number, Some(value));
        }
        self
    }

    #[inline]
    fn unknown(arch: Arch) -> Self {
        Self {
            arch,
            values: [0; COUNT],
            known: 0,
        }
    }

    #[inline]
    pub(crate) fn get(&self, number: u8) -> Option<u64> {
        (self.known >> number & 1 == 1).then(|| self.values[usize::from(number)])
    }

    #[inline]
    pub(crate) fn set(&mut self, number: u8, value: Option<u64>) {
        self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        self.values[usize::from(number)] = value.unwrap_or(0);
    }

    /// `mask` has a bit for each of them.
    #[inline(always)]
    pub(crate) fn set_all(&mut self, mask: u64, values: impl Iterator<Item = (u8, u64)>) {
        for (number, value) in values {
            self.values[usize::from(number)] = value;
        }
        self.known |= mask;
    }

    #[inline]
    pub(crate) fn forget_all_but(&mut self, mask: u64) {
        self.known &= mask | 1 << VECTOR_LENGTH;
    }

    /// Where the stack is.
    #[inline]
    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(self.arch.stack_pointer())
    }

    #[inline]
    pub(crate) fn frame_pointer(&self) -> Option<u64> {
        self.get(self.arch.frame_pointer())
    }
}
