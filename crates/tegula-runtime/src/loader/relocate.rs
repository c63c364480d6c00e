//! The relocations that self-contained, position-independent code in the small code model uses.

use object::elf::{self, RelocationType};

use crate::Architecture;

/// A field at the address `place` that must come to refer to the address `target`.
pub(super) struct Fixup {
    pub(super) architecture: Architecture,
    pub(super) kind: RelocationType,
    pub(super) place: u64,
    pub(super) target: u64,
}

impl Fixup {
    /// Patches the field at the start of `bytes`.
    pub(super) fn apply(&self, bytes: &mut [u8]) -> Result<(), String> {
        use Architecture::{Aarch64, X86_64};
        let distance = self.target.wrapping_sub(self.place) as i64;
        match (self.architecture, self.kind) {
            (X86_64, elf::R_X86_64_64) | (Aarch64, elf::R_AARCH64_ABS64) => {
                *field(bytes)? = self.target.to_le_bytes();
            }
            (X86_64, elf::R_X86_64_PC64) | (Aarch64, elf::R_AARCH64_PREL64) => {
                *field(bytes)? = distance.to_le_bytes();
            }
            (X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) | (Aarch64, elf::R_AARCH64_PREL32) => {
                *field(bytes)? = signed(distance, 32)?.to_le_bytes();
            }
            (Aarch64, _) => {
                let instruction = field(bytes)?;
                let (mask, immediate) = self.aarch64_immediate(distance)?;
                *instruction = (u32::from_le_bytes(*instruction) & !mask | immediate).to_le_bytes();
            }
            (X86_64, _) => return Err(self.unsupported()),
        }
        Ok(())
    }

    /// The bits of the instruction that hold its immediate, and their new value.
    fn aarch64_immediate(&self, distance: i64) -> Result<(u32, u32), String> {
        // `adr` and `adrp` keep the low two bits apart from the other nineteen.
        let address = |value: u32| (0b11 << 29 | 0x7ffff << 5, (value & 0b11) << 29 | value >> 2 << 5);
        let within_page =
            |bytes| Ok((0xfff << 10, (scaled(self.target as i64 & 0xfff, bytes)? as u32) << 10));
        match self.kind {
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => {
                Ok((0x3ff_ffff, signed(scaled(distance, 4)?, 26)?))
            }
            elf::R_AARCH64_ADR_PREL_LO21 => Ok(address(signed(distance, 21)?)),
            elf::R_AARCH64_ADR_PREL_PG_HI21 => {
                let pages = (self.target >> 12) as i64 - (self.place >> 12) as i64;
                Ok(address(signed(pages, 21)?))
            }
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => within_page(1),
            elf::R_AARCH64_LDST16_ABS_LO12_NC => within_page(2),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => within_page(4),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => within_page(8),
            elf::R_AARCH64_LDST128_ABS_LO12_NC => within_page(16),
            _ => Err(self.unsupported()),
        }
    }

    fn unsupported(&self) -> String {
        format!(
            "the {} relocation of type {} is not supported; declare what it refers to `internal` or `dso_local`",
            self.architecture, self.kind.0
        )
    }
}

fn field<const BYTES: usize>(bytes: &mut [u8]) -> Result<&mut [u8; BYTES], String> {
    bytes.first_chunk_mut().ok_or_else(|| "a relocation lies outside its section".to_owned())
}

/// `value` in two's complement, `bits` wide.
fn signed(value: i64, bits: u32) -> Result<u32, String> {
    let limit = 1_i64 << (bits - 1);
    if !(-limit..limit).contains(&value) {
        return Err(format!("a relocation's distance, {value}, does not fit in {bits} bits"));
    }
    Ok((value & (2 * limit - 1)) as u32)
}

/// `value` in units of `bytes`.
fn scaled(value: i64, bytes: i64) -> Result<i64, String> {
    if value % bytes != 0 {
        return Err(format!("a relocation's target is not aligned to {bytes} bytes"));
    }
    Ok(value / bytes)
}
