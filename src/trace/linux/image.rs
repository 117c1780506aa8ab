//! Where in a program's code the workspace's functions and the lines of its tests are.

use std::cell::OnceCell;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::cargo::map_program;
use crate::coverage::FunctionSymbol;

/// The recorder has the linker send every unwinding through this function.
const UNWINDING_SYMBOL: &str = "__wrap__Unwind_RaiseException";
/// In a mangled name. proptest's assertions fail a case through this function, with no panic.
const FAILED_PROPERTY: &str = "13TestCaseError4fail";

/// A program's file. Addresses are those in the file, before it is moved to its place in memory.
pub struct Image {
    path: PathBuf,
    bytes: Mmap,
    /// Takes an address of code to its offset in `bytes`.
    to_offset: u64,
    pub entry: u64,
    pub main: Option<u64>,
    /// The functions through which a test or one of its cases fails.
    pub failures: Vec<u64>,
    pub functions: Vec<CompiledFunction>,
    debug_information: OnceCell<Option<Loader>>,
}

pub struct CompiledFunction {
    pub address: u64,
    size: u64,
    /// Only test code has them.
    pub test_lines: Option<RangeInclusive<u32>>,
}

/// An instruction with which control comes to a line of test code.
pub struct LineStart<'a> {
    pub address: u64,
    pub file: &'a str,
    pub line: u32,
}

impl Image {
    /// None for a program that has none of the `known` functions.
    pub fn open(path: &Path, known: &FxHashMap<&str, &FunctionSymbol>) -> Option<Self> {
        let bytes = map_program(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        file.section_by_name("__llvm_prf_cnts")?;
        let code = file.section_by_name(".text")?;
        let (mut functions, mut main, mut failures) = (Vec::new(), None, Vec::new());
        for symbol in file.symbols() {
            if symbol.section_index() != Some(code.index()) {
                continue;
            }
            let name = symbol.name().unwrap_or_default();
            match name {
                "main" => main = Some(symbol.address()),
                UNWINDING_SYMBOL => failures.push(symbol.address()),
                _ if name.contains(FAILED_PROPERTY) => failures.push(symbol.address()),
                _ => {}
            }
            functions.extend(known.get(name).map(|function| CompiledFunction {
                address: symbol.address(),
                size: symbol.size(),
                test_lines: function.test_lines.clone(),
            }));
        }
        let (to_offset, entry) = (
            code.file_range()?.0.wrapping_sub(code.address()),
            file.entry(),
        );
        (!functions.is_empty()).then(|| Self {
            path: path.to_owned(),
            bytes,
            to_offset,
            entry,
            main,
            failures,
            functions,
            debug_information: OnceCell::new(),
        })
    }

    /// The byte of code that a breakpoint at `address` replaces.
    pub fn byte_at(&self, address: u64) -> u8 {
        self.bytes[address.wrapping_add(self.to_offset) as usize]
    }

    /// In order of address, leaving out the function's first instruction and code inlined into it.
    pub fn line_starts(&self, function: &CompiledFunction) -> Vec<LineStart<'_>> {
        let loader = (self.debug_information).get_or_init(|| Loader::new(&self.path).ok());
        let (Some(loader), Some(lines)) = (loader, &function.test_lines) else {
            return Vec::new();
        };
        let (start, end) = (function.address, function.address + function.size);
        let mut rows = loader
            .find_location_range(start, end)
            .into_iter()
            .flatten()
            .peekable();
        let own_file = rows.peek().and_then(|(_, _, place)| place.file);
        let mut starts = Vec::from_iter(rows.filter_map(|(address, _, place)| {
            let (file, line) = place.file.zip(place.line)?;
            let is_own = Some(file) == own_file
                && lines.contains(&line)
                && (start + 1..end).contains(&address);
            is_own.then_some(LineStart {
                address,
                file,
                line,
            })
        }));
        starts.dedup_by_key(|start| start.line);
        starts
    }
}
