//! Reads raw profiles: the counters that an instrumented process leaves behind.
//!
//! The layout is that of `InstrProfData.inc` in compiler-rt.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::bytes::Bytes;
use super::{FunctionKey, UnknownFormat};

const MAGIC_64_BIT: u64 = u64::from_be_bytes(*b"\xfflprofr\x81");
const MAGIC_32_BIT: u64 = u64::from_be_bytes(*b"\xfflprofR\x81");
/// Variant flags that move the records out of the file, or shrink counters to one byte.
const OTHER_LAYOUTS: u64 = 1 << 59 | 1 << 60;

/// Calls `visit` with the counters of each function instance that has a non-zero one.
///
/// `file` may hold several profiles, one after another, or none. The error is an
/// [`UnknownFormat`] if it is a profile that only LLVM's own tools can read.
pub fn read_profile(file: &[u8], mut visit: impl FnMut(FunctionKey, &[u64])) -> Result<()> {
    let mut rest = Bytes(file);
    let mut values = Vec::new();
    while !rest.is_empty() {
        let profile = Profile::read(&mut rest)?;
        for function in profile.functions() {
            let (key, bytes) = function?;
            let counters = profile.counters[bytes].as_chunks().0;
            if counters.iter().any(|&counter| counter != [0; 8]) {
                values.clear();
                values.extend(counters.iter().copied().map(u64::from_le_bytes));
                visit(key, &values);
            }
        }
        rest.skip_zeros(8);
    }
    Ok(())
}

/// A function instance, and the bytes of its counters among those of all.
type LocatedFunction = (FunctionKey, Range<usize>);

/// The bytes of `file`, a single profile, that hold counters, and each function's among those.
#[allow(dead_code, reason = "only the tracer uses it, on one system")]
pub fn locate_counters(file: &[u8]) -> Result<(Range<usize>, Vec<LocatedFunction>)> {
    let profile = Profile::read(&mut Bytes(file))?;
    let start = profile.counters.as_ptr().addr() - file.as_ptr().addr();
    Ok((
        start..start + profile.counters.len(),
        profile.functions().collect::<Result<_>>()?,
    ))
}

struct Profile<'file> {
    records: &'file [u8],
    /// Bytes, since a counter need not lie at a multiple of eight. On Windows the runtime copies
    /// from just after a one-byte marker, so seven bytes of padding come first, and it rounds the
    /// length up to whole counters.
    counters: &'file [u8],
    record_size: usize,
    pointer_size: usize,
    /// Where in a record its number of counters is.
    counter_count_offset: usize,
    /// The address that `counters` was copied from, less that of the first record.
    counters_delta: u64,
}

impl<'file> Profile<'file> {
    fn read(rest: &mut Bytes<'file>) -> Result<Self> {
        let pointer_size = match rest.u64()? {
            MAGIC_64_BIT => 8,
            MAGIC_32_BIT => 4,
            magic if [MAGIC_64_BIT, MAGIC_32_BIT].contains(&magic.swap_bytes()) => {
                bail!(UnknownFormat("a big-endian profile".into()))
            }
            _ => bail!("it is not a raw profile"),
        };
        let version_and_flags = rest.u64()?;
        let version = version_and_flags as u32;
        ensure!(
            (9..=11).contains(&version),
            UnknownFormat(format!("raw profile version {version}"))
        );
        ensure!(
            version_and_flags & OTHER_LAYOUTS == 0,
            UnknownFormat(format!("raw profile variant {version_and_flags:#x}"))
        );
        let since = |first_version, rest: &mut Bytes| match version >= first_version {
            true => rest.u64(),
            false => Ok(0),
        };

        let binary_ids_size = rest.u64()?;
        let record_count = rest.u64()?;
        let padding_before_counters = rest.u64()?;
        let counter_count = rest.u64()?;
        let padding_after_counters = rest.u64()?;
        let bitmap_size = rest.u64()?;
        let padding_after_bitmap = rest.u64()?;
        let uniform_counter_count = since(11, rest)?;
        let padding_after_uniform_counters = since(11, rest)?;
        let _uniform_counters_delta = since(11, rest)?;
        let names_size = rest.u64()?;
        let counters_delta = rest.u64()?;
        let _bitmap_delta = rest.u64()?;
        let _names_delta = rest.u64()?;
        let vtable_count = since(10, rest)?;
        let vtable_names_size = since(10, rest)?;
        let _last_value_kind = rest.u64()?;

        // A record has two hashes, some pointers, the number of counters, and then 8 or 12 bytes
        // about value sites and bitmaps.
        let pointers = if version >= 11 { 5 } else { 4 };
        let counter_count_offset = 16 + pointers * pointer_size;
        let tail_size = if version >= 10 { 12 } else { 8 };
        let record_size = usize::next_multiple_of(counter_count_offset + 4 + tail_size, 8);
        let vtable_size = usize::next_multiple_of(12 + pointer_size, 8);

        rest.take(binary_ids_size)?;
        let records = rest.take_items(record_count, record_size)?;
        rest.take(padding_before_counters)?;
        let counters = rest.take_items(counter_count, 8)?;
        rest.take(padding_after_counters)?;
        rest.take(bitmap_size)?;
        rest.take(padding_after_bitmap)?;
        rest.take_items(uniform_counter_count, 8)?;
        rest.take(padding_after_uniform_counters)?;
        let names = rest.take(names_size)?;
        rest.skip_alignment(names.len());
        rest.take_items(vtable_count, vtable_size)?;
        let vtable_names = rest.take(vtable_names_size)?;
        rest.skip_alignment(vtable_names.len());
        Ok(Self {
            records,
            counters,
            record_size,
            pointer_size,
            counter_count_offset,
            counters_delta,
        })
    }

    fn functions(&self) -> impl Iterator<Item = Result<LocatedFunction>> {
        let records = self.records.chunks_exact(self.record_size).enumerate();
        records.map(|(index, record)| {
            let bytes = (self.counters_of(index, record))
                .context("a function's counters lie outside the profile")?;
            let mut record = Bytes(record);
            let key = FunctionKey {
                name_hash: record.u64()?,
                body_hash: record.u64()?,
            };
            Ok((key, bytes))
        })
    }

    /// A record points to its counters by their distance from the record itself.
    fn counters_of(&self, index: usize, record: &[u8]) -> Option<Range<usize>> {
        let pointer = u64::from_le_bytes(*record[16..].first_chunk()?);
        let count = u32::from_le_bytes(*record[self.counter_count_offset..].first_chunk()?);
        let pointer_mask = u64::MAX >> (64 - 8 * self.pointer_size);
        let offset = pointer
            .wrapping_add((index * self.record_size) as u64)
            .wrapping_sub(self.counters_delta)
            & pointer_mask;
        let start = usize::try_from(offset).ok()?;
        let end = start.checked_add((count as usize).checked_mul(8)?)?;
        (end <= self.counters.len()).then_some(start..end)
    }
}
