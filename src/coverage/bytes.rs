//! Bounds-checked reading of LLVM's little-endian formats.

use anyhow::{Context, Result, bail};

/// The part of some input that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'data>(pub &'data [u8]);

impl<'data> Bytes<'data> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, length: u64) -> Result<&'data [u8]> {
        let taken = usize::try_from(length)
            .ok()
            .and_then(|length| self.0.split_off(..length));
        taken.context("it ends too soon")
    }

    /// Takes `count` items of `size` bytes each.
    pub fn take_items(&mut self, count: u64, size: usize) -> Result<&'data [u8]> {
        self.take(count.saturating_mul(size as u64))
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take(4)?.try_into()?))
    }

    pub fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into()?))
    }

    /// An unsigned LEB128 number.
    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        bail!("a number has more than 64 bits")
    }

    pub fn small_number(&mut self) -> Result<u32> {
        u32::try_from(self.number()?).context("a number has more than 32 bits")
    }

    /// Skips the padding after an item of `length` bytes. The last item may have none.
    pub fn skip_alignment(&mut self, length: usize) {
        let padding = length.wrapping_neg() % 8;
        self.0 = self.0.get(padding..).unwrap_or_default();
    }

    /// Skips the zeros that linkers and the profile runtime put between items, `unit` at a time.
    pub fn skip_zeros(&mut self, unit: usize) {
        match self.0.iter().position(|&byte| byte != 0) {
            Some(zeros) => self.0 = &self.0[zeros - zeros % unit..],
            None => self.0 = &[],
        }
    }
}
