//! The code under test: files, functions and basic blocks.

/// An index into [`Program::files`].
pub type FileId = u32;
/// An index into [`Program::functions`].
pub type FunctionId = u32;
/// An index into [`Program::blocks`].
pub type BlockId = u32;

/// Every instrumented block of the workspace, run or not.
///
/// Files are sorted by path, and functions and blocks by file and then position, so ids give a
/// repeatable order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub files: Vec<SourceFile>,
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    /// One for each of the last blocks. Only `analysis` adds such blocks, in its own copy of a run,
    /// and they are outside the order of the others.
    pub declarations: Vec<Declaration>,
}

impl Program {
    /// None for a block that was measured.
    pub fn declaration(&self, block: BlockId) -> Option<&Declaration> {
        let measured = self.blocks.len() - self.declarations.len();
        self.declarations
            .get((block as usize).checked_sub(measured)?)
    }

    pub fn block(&self, block: BlockId) -> &Block {
        &self.blocks[block as usize]
    }

    pub fn function_of(&self, block: BlockId) -> &Function {
        &self.functions[self.block(block).function as usize]
    }

    pub fn file_of(&self, block: BlockId) -> &SourceFile {
        &self.files[self.function_of(block).file as usize]
    }

    pub fn find_file(&self, path: &str) -> Option<FileId> {
        let found = self
            .files
            .binary_search_by(|file| file.path.as_str().cmp(path));
        found.ok().map(|index| index as FileId)
    }
}

/// A source file as the compiler saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    /// Relative to the workspace root, with forward slashes.
    pub path: String,
    /// Without a byte-order mark and with LF line ends, which is what rustc's columns count in.
    pub text: String,
    /// XXH3-64 of `text`.
    pub hash: u64,
}

impl SourceFile {
    /// Takes `text` as it is saved on disk.
    pub fn new(path: String, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        Self { path, text, hash }
    }
}

/// A function as a person would name it: closures and async bodies belong to the `fn` around them.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub file: FileId,
    /// Qualified, without generic arguments: `shop::cart::Cart::total`.
    pub name: String,
    /// From the signature to the closing brace.
    pub span: Span,
    pub is_test_code: bool,
}

/// A run of source regions that execute together.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub function: FunctionId,
    /// Never empty; in order and disjoint. There are several where other code, such as a closure's
    /// body, lies within the block.
    pub spans: Vec<Span>,
}

impl Block {
    /// From the first span's start to the last one's end.
    pub fn extent(&self) -> Span {
        Span {
            start: self.spans[0].start,
            end: self.spans[self.spans.len() - 1].end,
        }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.spans.iter().any(|span| span.contains(position))
    }
}

/// Code that has no counter, and counts as run whenever a block that uses it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub kind: DeclarationKind,
    /// In ascending order, and never empty.
    pub users: Vec<BlockId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeclarationKind {
    /// A constant or a static, or some rows of one that is a table.
    Constant,
    Macro,
    /// Those of a type, a field or a variant.
    Attribute,
    /// That of a `match` arm.
    Pattern,
}

/// Source text from `start` up to, and not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    pub fn contains(&self, position: Position) -> bool {
        self.start <= position && position < self.end
    }

    pub fn encloses(&self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// Lines and columns start at 1. Columns count bytes, as in LLVM's coverage mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}
