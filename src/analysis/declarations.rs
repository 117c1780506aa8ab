//! Makes suspects of code that has no counter: constants, macros, attributes and match patterns.
//!
//! Each becomes a block after the measured ones, and counts as run by every test that ran a block
//! which uses it. Uses are found by name. Only what a failing test used is added.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::git::History;
use crate::source::Lines;
use crate::source::syntax::{NamedDeclaration, Outline, TokenKind, arms, declarations, tokens};
use crate::spectrum::{
    Block, BlockId, Declaration, DeclarationKind, FileId, Function, FunctionId, Hits, Position,
    Program, Run, Span, Spectrum, SuiteKind,
};

/// A long declaration is divided into parts of about this many lines.
const LINES_A_PART: u32 = 5;
/// Of a longer table, only the first part and those that have changed are suspects.
const MOST_PARTS: usize = 40;
/// How many constants may stand between a constant and the code that uses it.
const MOST_INDIRECTIONS: usize = 3;

pub(super) fn add_declarations(run: &mut Cow<'_, Run>, histories: &[&History]) {
    let spectrum = run.spectrum();
    if spectrum.failing.is_empty() {
        return;
    }
    let files = read_files(run);
    let mut additions = named(&files, &spectrum, histories);
    additions.par_extend(
        files
            .par_iter()
            .flat_map_iter(|file| file.patterns(&spectrum)),
    );
    if additions.is_empty() {
        return;
    }
    let Run { program, tests, .. } = run.to_mut();
    let mut used = vec![Vec::new(); program.blocks.len()];
    for addition in additions {
        let function = match addition.holder {
            Holder::Existing(function) => function,
            Holder::New(function) => {
                program.functions.push(function);
                program.functions.len() as FunctionId - 1
            }
        };
        for span in addition.parts {
            for &user in &addition.users {
                used[user as usize].push(program.blocks.len() as BlockId);
            }
            let (spans, kind, users) = (vec![span], addition.kind, addition.users.clone());
            program.blocks.push(Block { function, spans });
            program.declarations.push(Declaration { kind, users });
        }
    }
    tests.par_iter_mut().for_each(|test| {
        let uses = |(user, count): (BlockId, u64)| {
            used[user as usize].iter().map(move |&block| (block, count))
        };
        let used = Hits::new(test.hits.iter().flat_map(uses).collect());
        test.hits.append(&used);
    });
}

struct Addition {
    kind: DeclarationKind,
    holder: Holder,
    parts: Vec<Span>,
    /// In ascending order.
    users: Vec<BlockId>,
}

/// The function that a report names with a suspect.
enum Holder {
    Existing(FunctionId),
    New(Function),
}

struct ReadFile<'a> {
    program: &'a Program,
    id: FileId,
    text: &'a str,
    lines: Lines<'a>,
    /// Each line with the blocks that have code on it, in order.
    blocks_by_line: Vec<(u32, BlockId)>,
    blocks: Range<BlockId>,
    declarations: Vec<NamedDeclaration<'a>>,
    is_test_code: bool,
}

fn read_files(run: &Run) -> Vec<ReadFile<'_>> {
    let program = &run.program;
    // A run says only of functions whether they are test code, and a library may have no others
    // than its tests. So a file of tests is told by its path, or by the crate in its functions' names.
    let suites = run.tests.iter().map(|test| &test.suite);
    let targets = suites.filter(|suite| {
        matches!(
            suite.kind,
            SuiteKind::Test | SuiteKind::Bench | SuiteKind::Example
        )
    });
    let test_crates = FxHashSet::from_iter(targets.map(|suite| suite.target.replace('-', "_")));
    let is_in_test_file = |block: BlockId| {
        let (function, path) = (program.function_of(block), &program.file_of(block).path);
        let krate = function.name.split("::").next().unwrap_or_default();
        let is_named_so = path
            .split(['/', '.'])
            .any(|name| matches!(name, "test" | "tests"));
        function.is_test_code && (is_named_so || test_crates.contains(krate))
    };
    let first_block = |file: FileId| {
        let is_earlier = |block: &Block| program.functions[block.function as usize].file < file;
        program.blocks.partition_point(is_earlier) as BlockId
    };
    let read = |id: FileId| {
        let (text, blocks) = (
            &program.files[id as usize].text,
            first_block(id)..first_block(id + 1),
        );
        let mut blocks_by_line = Vec::new();
        for block in blocks.clone() {
            let lines = (program.block(block).spans.iter())
                .flat_map(|span| span.start.line..=span.end.line);
            blocks_by_line.extend(lines.map(|line| (line, block)));
        }
        blocks_by_line.sort_unstable();
        ReadFile {
            program,
            id,
            text,
            lines: Lines::new(text),
            blocks_by_line,
            is_test_code: !blocks.is_empty() && blocks.clone().all(is_in_test_file),
            blocks,
            declarations: declarations(text),
        }
    };
    (0..program.files.len() as FileId)
        .into_par_iter()
        .map(read)
        .collect()
}

/// A file, and an index into its declarations.
type DeclarationId = (usize, usize);

/// What names a declaration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum User {
    Block(BlockId),
    Declaration(DeclarationId),
}

fn named(files: &[ReadFile<'_>], spectrum: &Spectrum<'_>, histories: &[&History]) -> Vec<Addition> {
    let mut by_name = FxHashMap::<&str, Vec<DeclarationId>>::default();
    for (number, file) in files.iter().enumerate() {
        for (index, declaration) in file.declarations.iter().enumerate() {
            by_name
                .entry(declaration.name)
                .or_default()
                .push((number, index));
        }
    }
    if by_name.is_empty() {
        return Vec::new();
    }
    let uses = Vec::from_par_iter(
        files
            .par_iter()
            .flat_map_iter(|file| file.uses(files, &by_name)),
    );
    let mut users = FxHashMap::<DeclarationId, Vec<User>>::default();
    for (declaration, user) in uses {
        users.entry(declaration).or_default().push(user);
    }
    let additions_of = |file: &ReadFile<'_>| {
        let mut outline = None;
        let mut additions = Vec::new();
        for (index, declaration) in file.declarations.iter().enumerate() {
            let users = using_blocks((file.id as usize, index), &users);
            if users
                .iter()
                .any(|&user| spectrum.tally(user).failing_ran > 0)
            {
                let outline = outline.get_or_insert_with(|| Outline::new(file.text));
                additions.extend(file.addition(declaration, users, outline, histories));
            }
        }
        additions
    };
    files.par_iter().flat_map_iter(additions_of).collect()
}

/// The blocks that use a declaration, themselves or through others.
fn using_blocks(id: DeclarationId, users: &FxHashMap<DeclarationId, Vec<User>>) -> Vec<BlockId> {
    let (mut blocks, mut seen, mut latest) = (Vec::new(), FxHashSet::from_iter([id]), vec![id]);
    for _ in 0..=MOST_INDIRECTIONS {
        for user in std::mem::take(&mut latest)
            .iter()
            .filter_map(|id| users.get(id))
            .flatten()
        {
            match *user {
                User::Block(block) => blocks.push(block),
                User::Declaration(other) => latest.extend(seen.insert(other).then_some(other)),
            }
        }
    }
    blocks.sort_unstable();
    blocks.dedup();
    blocks
}

impl ReadFile<'_> {
    fn blocks_on(&self, line: u32) -> impl Iterator<Item = BlockId> {
        let first = self.blocks_by_line.partition_point(|entry| entry.0 < line);
        let from_there = self.blocks_by_line[first..].iter();
        from_there.map_while(move |entry| (entry.0 == line).then_some(entry.1))
    }

    fn span(&self, range: &Range<usize>) -> Span {
        Span {
            start: self.lines.position(range.start),
            end: self.lines.position(range.end),
        }
    }

    /// Of the blocks on a line, the one that holds `position`, or else the last to start before it.
    fn block_near(&self, position: Position) -> Option<BlockId> {
        let nearness = |&id: &BlockId| {
            let block = self.program.block(id);
            (block.contains(position), block.extent().start <= position)
        };
        self.blocks_on(position.line).max_by_key(nearness)
    }

    fn uses(
        &self,
        files: &[ReadFile<'_>],
        by_name: &FxHashMap<&str, Vec<DeclarationId>>,
    ) -> Vec<(DeclarationId, User)> {
        let mut uses = Vec::new();
        for token in tokens(self.text).filter(|token| token.kind == TokenKind::Word) {
            let Some(namesakes) = by_name.get(token.text) else {
                continue;
            };
            let ended =
                (self.declarations).partition_point(|other| other.range.end <= token.offset);
            let around = self
                .declarations
                .get(ended)
                .filter(|other| other.range.start <= token.offset);
            let block = self.block_near(self.lines.position(token.offset));
            let user = match (around, block) {
                (Some(around), _) if around.name == token.text => continue,
                (_, Some(block)) => User::Block(block),
                (Some(_), None) => User::Declaration((self.id as usize, ended)),
                (None, None) => continue,
            };
            let is_called = self.text[token.range().end..].starts_with('!');
            let fits = |&&(file, index): &&DeclarationId| {
                (files[file].declarations[index].kind == DeclarationKind::Macro) == is_called
            };
            let is_here = |id: &DeclarationId| id.0 == self.id as usize;
            let is_local = namesakes.iter().filter(fits).any(is_here);
            let meant = namesakes
                .iter()
                .filter(fits)
                .filter(|id| !is_local || is_here(id));
            uses.extend(meant.map(|&id| (id, user)));
        }
        uses.sort_unstable();
        uses.dedup();
        uses
    }

    fn addition(
        &self,
        declaration: &NamedDeclaration<'_>,
        users: Vec<BlockId>,
        outline: &Outline,
        histories: &[&History],
    ) -> Option<Addition> {
        let program = self.program;
        if self.is_test_code || outline.is_test_code(declaration.range.start) {
            return None;
        }
        let path = &program.files[self.id as usize].path;
        let mut parts = self.parts(&declaration.range);
        if parts.len() > MOST_PARTS {
            let first = parts[0];
            parts.retain(|part| {
                let is_changed = |own: &&History| own.touches(path, part.start.line, part.end.line);
                *part == first || histories.iter().any(is_changed)
            });
        }
        // The functions that a macro defines have blocks of their own.
        if declaration.kind == DeclarationKind::Macro {
            let has_blocks = |line| self.blocks_on(line).next().is_some();
            parts.retain(|part| !(part.start.line..=part.end.line).any(has_blocks));
        }
        let NamedDeclaration { name, holder, .. } = declaration;
        let function = Function {
            file: self.id,
            name: match declaration.kind {
                DeclarationKind::Macro => format!("{name}!"),
                _ if holder.is_empty() => name.to_string(),
                _ => format!("{holder}::{name}"),
            },
            span: self.span(&declaration.range),
            is_test_code: false,
        };
        (!parts.is_empty()).then_some(Addition {
            kind: declaration.kind,
            holder: Holder::New(function),
            parts,
            users,
        })
    }

    /// Cuts only between tokens, and leaves out a part that only closes brackets.
    fn parts(&self, range: &Range<usize>) -> Vec<Span> {
        let mut parts: Vec<(Span, bool)> = Vec::new();
        for token in tokens(&self.text[range.clone()]) {
            let start = range.start + token.offset;
            let (span, has_content) = (
                self.span(&(start..start + token.text.len())),
                token.kind != TokenKind::Punctuation,
            );
            match parts.last_mut() {
                Some((part, any_content))
                    if span.start.line < part.start.line + LINES_A_PART
                        || span.start.line == part.end.line =>
                {
                    (part.end, *any_content) = (span.end, *any_content || has_content);
                }
                _ => parts.push((span, has_content)),
            }
        }
        Vec::from_iter(
            parts
                .into_iter()
                .filter_map(|(part, has_content)| has_content.then_some(part)),
        )
    }

    /// The patterns of each `match` that a failing test ran, but for those on the lines of suspects.
    /// A pattern is used by its arm if a failing test took that, or else by the matched expression.
    fn patterns(&self, spectrum: &Spectrum<'_>) -> Vec<Addition> {
        let program = self.program;
        let is_suspect = |&block: &BlockId| spectrum.tally(block).failing_ran > 0;
        let suspects = self.blocks.clone().filter(is_suspect);
        let mut functions = Vec::from_iter(suspects.map(|block| program.block(block).function));
        functions.sort_unstable();
        functions.dedup();
        let mut additions = Vec::new();
        for id in functions {
            let function = &program.functions[id as usize];
            if function.is_test_code || !self.lines.text(function.span).contains("=>") {
                continue;
            }
            for arm in arms(self.text, self.lines.range(function.span)) {
                let pattern = self.span(&arm.pattern);
                let suspect_on = |line| self.blocks_on(line).find(is_suspect);
                let Some(matched) = self.block_near(self.lines.position(arm.matched)) else {
                    continue;
                };
                if !is_suspect(&matched)
                    || program.block(matched).function != id
                    || (pattern.start.line..=pattern.end.line)
                        .all(|line| suspect_on(line).is_some())
                {
                    continue;
                }
                let taken =
                    (pattern.end.line..=self.lines.position(arm.end).line).find_map(suspect_on);
                additions.push(Addition {
                    kind: DeclarationKind::Pattern,
                    holder: Holder::Existing(id),
                    parts: self.parts(&arm.pattern),
                    users: vec![taken.unwrap_or(matched)],
                });
            }
        }
        additions
    }
}
