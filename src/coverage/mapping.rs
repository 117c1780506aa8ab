//! Reads the coverage mapping of an ELF, Mach-O or COFF file: its functions, files and names.
//!
//! The layout is that of LLVM's "Code Coverage Mapping Format".

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use md5::{Digest, Md5};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::{FunctionKey, UnknownFormat};

/// Versions 6 and 7, which are stored as one less.
const KNOWN_VERSIONS: [u32; 2] = [5, 6];
/// The most that one codegen unit's symbols, or its paths, may unpack to.
const MOST_UNPACKED_BYTES: u64 = 256 << 20;

/// The mapping sections of one binary, split into records. Empty if it isn't instrumented.
#[derive(Default)]
pub struct Mapping<'object> {
    /// One for each function instance, used or not.
    pub records: Vec<Record<'object>>,
    /// By [`Record::file_table`]. Relative paths are joined to the compiler's directory.
    pub file_tables: FxHashMap<u64, Vec<PathBuf>>,
    /// The functions' symbols: one list for each codegen unit.
    pub name_lists: Vec<NameList<'object>>,
}

/// A function instance whose regions are still encoded: see [`super::read_regions`].
#[derive(Clone, Copy)]
pub struct Record<'object> {
    pub key: FunctionKey,
    pub file_table: u64,
    pub encoded: &'object [u8],
}

impl<'object> Mapping<'object> {
    pub fn read(object: &'object [u8]) -> Result<Self> {
        let mut mapping = Self::default();
        for section in object::File::parse(object)?.sections() {
            // COFF objects have a suffix that orders the sections, which the linker drops.
            let read = match section.name().unwrap_or_default().trim_end_matches("$M") {
                "__llvm_covmap" | ".lcovmap" => Self::read_file_tables,
                "__llvm_covfun" | ".lcovfun" => Self::read_records,
                "__llvm_prf_names" | ".lprfn" => Self::read_name_lists,
                _ => continue,
            };
            read(&mut mapping, section.data()?)
                .with_context(|| format!("in section {}", section.name().unwrap_or_default()))?;
        }
        Ok(mapping)
    }

    fn read_file_tables(&mut self, section: &'object [u8]) -> Result<()> {
        let mut rest = Bytes(section);
        rest.skip_zeros(8);
        while !rest.is_empty() {
            let [_, size, _, version] = [rest.u32()?, rest.u32()?, rest.u32()?, rest.u32()?];
            ensure!(
                KNOWN_VERSIONS.contains(&version),
                UnknownFormat(format!(
                    "coverage mapping version {}",
                    u64::from(version) + 1
                ))
            );
            let table = rest.take(size.into())?;
            self.file_tables
                .insert(name_hash(table), file_table(table)?);
            rest.skip_alignment(table.len());
            rest.skip_zeros(8);
        }
        Ok(())
    }

    fn read_records(&mut self, section: &'object [u8]) -> Result<()> {
        const HEADER_SIZE: usize = 28;
        let mut rest = Bytes(section);
        rest.skip_zeros(8);
        while !rest.is_empty() {
            let name_hash = rest.u64()?;
            let size = rest.u32()?;
            let body_hash = rest.u64()?;
            self.records.push(Record {
                key: FunctionKey {
                    name_hash,
                    body_hash,
                },
                file_table: rest.u64()?,
                encoded: rest.take(size.into())?,
            });
            rest.skip_alignment(HEADER_SIZE + size as usize);
            rest.skip_zeros(8);
        }
        Ok(())
    }

    fn read_name_lists(&mut self, section: &'object [u8]) -> Result<()> {
        let mut rest = Bytes(section);
        rest.skip_zeros(1);
        while !rest.is_empty() {
            self.name_lists.push(NameList(Packed::read(&mut rest)?));
            rest.skip_zeros(1);
        }
        Ok(())
    }
}

fn file_table(table: &[u8]) -> Result<Vec<PathBuf>> {
    let mut table = Bytes(table);
    let count = table.number()?;
    let names = Packed::read(&mut table)?.unpack()?;
    let mut names = Bytes(&names);
    let mut paths: Vec<PathBuf> = Vec::new();
    for _ in 0..count {
        let length = names.number()?;
        let name = String::from_utf8_lossy(names.take(length)?);
        let compiler_directory = paths.first().map_or(Path::new(""), PathBuf::as_path);
        let path_size = size_of::<PathBuf>() + compiler_directory.as_os_str().len();
        ensure_within_limit(count.saturating_mul(path_size as u64))?;
        paths.push(compiler_directory.join(&*name));
    }
    Ok(paths)
}

/// Symbols, still packed. Binaries that link the same library hold equal lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NameList<'object>(Packed<'object>);

impl NameList<'_> {
    /// Calls `visit` with each [`FunctionKey::name_hash`] and its mangled symbol.
    pub fn for_each(&self, mut visit: impl FnMut(u64, &[u8])) -> Result<()> {
        for name in self.0.unpack()?.split(|&byte| byte == 1) {
            visit(name_hash(name), name);
        }
        Ok(())
    }
}

/// Bytes that LLVM compresses if it was built with zlib.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Packed<'object> {
    bytes: &'object [u8],
    /// Absent when `bytes` aren't compressed.
    inflated_size: Option<u64>,
}

impl<'object> Packed<'object> {
    fn read(rest: &mut Bytes<'object>) -> Result<Self> {
        let (size, compressed_size) = (rest.number()?, rest.number()?);
        let is_compressed = compressed_size > 0;
        Ok(Self {
            bytes: rest.take(if is_compressed { compressed_size } else { size })?,
            inflated_size: is_compressed.then_some(size),
        })
    }

    fn unpack(&self) -> Result<Cow<'object, [u8]>> {
        let Some(size) = self.inflated_size else {
            return Ok(self.bytes.into());
        };
        ensure_within_limit(size)?;
        // The buffer grows with the real output, so a false size allocates nothing.
        let mut inflated = Vec::new();
        let decoder = flate2::bufread::ZlibDecoder::new(self.bytes);
        decoder.take(size).read_to_end(&mut inflated)?;
        ensure!(inflated.len() as u64 == size, "it ends too soon");
        Ok(inflated.into())
    }
}

fn ensure_within_limit(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MOST_UNPACKED_BYTES,
        "it would unpack to more than {} MiB",
        MOST_UNPACKED_BYTES >> 20
    );
    Ok(())
}

/// LLVM refers to symbols and file tables by the first half of their MD5.
pub(super) fn name_hash(bytes: &[u8]) -> u64 {
    let digest: [u8; 16] = Md5::digest(bytes).into();
    u128::from_le_bytes(digest) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_claims_too_much_is_refused_before_it_is_unpacked() {
        const TWO_TO_THE_28: &[u8] = &[0x80, 0x80, 0x80, 0x80, 1];
        let many_paths = [TWO_TO_THE_28, &[2, 0, 1, b'a']].concat();
        let long_text = [&[1, 0x80], TWO_TO_THE_28, &[1, 0]].concat();
        for table in [many_paths, long_text] {
            let error = file_table(&table).unwrap_err();
            assert_eq!(error.to_string(), "it would unpack to more than 256 MiB");
        }
    }
}
