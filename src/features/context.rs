//! The functions that matter to a ranking, read once and divided among their blocks.

use std::ops::Range;

use rayon::prelude::*;

use super::{greatest, share};
use crate::source::Lines;
use crate::source::syntax::{Code, Lexeme};
use crate::spectrum::{
    BlockId, DeclarationKind, Function, FunctionId, Location, Run, Span, Spectrum, Tally,
};

/// How many lexemes beside a block count as being on its line. Without a limit, generated code on
/// one line would take quadratic time.
const CONTEXT_LEXEMES: usize = 40;

pub(super) struct FeatureContext<'run> {
    pub run: &'run Run,
    pub spectrum: &'run Spectrum<'run>,
    /// In the order of the program's functions. After those, each declaration is a body by itself.
    pub bodies: Vec<BodyFacts<'run>>,
    /// Every block of those functions, run or not.
    pub blocks: Vec<BlockFacts>,
    /// The highest Ochiai score among the suspects.
    pub best: f32,
    /// How many of `bodies` are functions.
    functions: usize,
    /// An index into `blocks` for each block of the program. Out of range for those left out.
    index_by_id: Vec<u32>,
}

pub(super) struct BodyFacts<'run> {
    pub function: &'run Function,
    pub path: &'run str,
    pub code: Code<'run>,
    /// For each lexeme, the block that covers it, counted from `blocks.start`.
    owners: Vec<Option<u32>>,
    pub blocks: Range<usize>,
}

pub(super) struct BlockFacts {
    pub id: BlockId,
    /// Its place in [`FeatureContext::blocks`], and that of its function in [`FeatureContext::bodies`].
    pub index: usize,
    pub body: usize,
    /// The body's lexemes from the block's first to its last.
    pub extent: Range<usize>,
    /// Those on the block's lines, which is what a reader sees: coverage leaves out keywords and
    /// patterns.
    pub on_its_lines: Vec<Range<usize>>,
    pub lines: Vec<u32>,
    /// The earlier block whose condition decides whether this one runs.
    pub guard: Option<usize>,
    pub tally: Tally,
    pub ochiai: f32,
    /// Run by a failing test, and neither test code nor a declaration.
    pub is_suspect: bool,
    pub declared: Option<DeclarationKind>,
}

impl<'run> FeatureContext<'run> {
    /// Holds the functions of `ids`.
    pub fn new(
        run: &'run Run,
        spectrum: &'run Spectrum<'run>,
        ids: impl Iterator<Item = BlockId>,
    ) -> Self {
        let program = &run.program;
        let mut is_wanted = vec![false; program.functions.len()];
        let mut declarations = Vec::new();
        for id in ids {
            match program.declaration(id) {
                Some(_) => declarations.push((program.block(id).function, id)),
                None => is_wanted[program.block(id).function as usize] = true,
            }
        }
        declarations.sort_unstable_by_key(|member| member.1);
        declarations.dedup();
        let mut members: Vec<(FunctionId, BlockId)> = (program.blocks.iter().zip(0..))
            .map(|(block, id)| (block.function, id))
            .filter(|member| {
                is_wanted[member.0 as usize] && program.declaration(member.1).is_none()
            })
            .collect();
        members.sort_unstable();
        let functions = members.chunk_by(|a, b| a.0 == b.0).count();
        members.extend(declarations);
        let is_one_body = |a: &(FunctionId, BlockId), b: &(FunctionId, BlockId)| {
            a.0 == b.0 && program.declaration(b.1).is_none()
        };
        let file = |member: &(FunctionId, BlockId)| program.function_of(member.1).file;
        let by_file: Vec<_> = members.chunk_by(|a, b| file(a) == file(b)).collect();
        let read = by_file.into_par_iter().flat_map_iter(|members| {
            let lines = Lines::new(&program.file_of(members[0].1).text);
            members.chunk_by(is_one_body).map(move |members| {
                let ids: Vec<_> = members.iter().map(|member| member.1).collect();
                read_function(run, spectrum, &lines, &ids)
            })
        });

        let (mut bodies, mut blocks) = (Vec::new(), Vec::with_capacity(members.len()));
        let mut index_by_id = vec![u32::MAX; program.blocks.len()];
        for (mut body, own_blocks) in read.collect::<Vec<_>>() {
            body.blocks = blocks.len()..blocks.len() + own_blocks.len();
            for mut block in own_blocks {
                (block.index, block.body) = (blocks.len(), bodies.len());
                index_by_id[block.id as usize] = block.index as u32;
                blocks.push(block);
            }
            find_guards(&body, &mut blocks);
            bodies.push(body);
        }
        let suspects = blocks.iter().filter(|block| block.is_suspect);
        Self {
            run,
            spectrum,
            best: greatest(suspects.map(|block| block.ochiai)),
            bodies,
            blocks,
            functions,
            index_by_id,
        }
    }

    pub fn facts_of(&self, id: BlockId) -> Option<&BlockFacts> {
        self.blocks.get(self.index_by_id[id as usize] as usize)
    }

    pub fn suspects(&self) -> impl Iterator<Item = &BlockFacts> {
        self.blocks.iter().filter(|block| block.is_suspect)
    }

    /// The suspects, and the declarations that a failing test used.
    pub fn suspects_and_declarations(&self) -> impl Iterator<Item = &BlockFacts> {
        let is_used = |block: &BlockFacts| block.declared.is_some() && block.tally.failing_ran > 0;
        (self.blocks.iter()).filter(move |block| block.is_suspect || is_used(block))
    }

    /// For a declaration, the most suspicious block that uses it. Any other block is its own.
    pub fn user<'a>(&'a self, block: &'a BlockFacts) -> &'a BlockFacts {
        let users = self
            .run
            .program
            .declaration(block.id)
            .into_iter()
            .flat_map(|own| &own.users);
        let merit = |user: &BlockFacts| (user.is_suspect, user.ochiai.to_bits());
        users
            .filter_map(|&id| self.facts_of(id))
            .max_by_key(|user| merit(user))
            .unwrap_or(block)
    }

    pub fn suspects_in(
        &self,
        body: &BodyFacts<'_>,
    ) -> impl Iterator<Item = &BlockFacts> + use<'_, 'run> {
        (self.blocks[body.blocks.clone()].iter()).filter(|block| block.is_suspect)
    }

    /// The block's Ochiai score as a share of the best.
    pub fn suspicion(&self, block: &BlockFacts) -> f32 {
        share(block.ochiai, self.best)
    }

    /// For each function, the greatest `value` among its suspects.
    pub fn greatest_by_body(&self, value: impl Fn(&BlockFacts) -> f32) -> Vec<f32> {
        let of = |body| greatest(self.suspects_in(body).map(&value));
        self.bodies.iter().map(of).collect()
    }

    /// For each function, the sum of `value` over its suspects.
    pub fn sum_by_body(&self, value: impl Fn(&BlockFacts) -> f32) -> Vec<f32> {
        let of = |body| self.suspects_in(body).map(&value).sum();
        self.bodies.iter().map(of).collect()
    }

    /// The lexemes on the block's lines.
    pub fn code<'a>(&'a self, block: &'a BlockFacts) -> impl Iterator<Item = &'a Lexeme<'run>> {
        let lexemes = &self.bodies[block.body].code.lexemes[..];
        block
            .on_its_lines
            .iter()
            .flat_map(|range| &lexemes[range.clone()])
    }

    /// Those of them that the block itself covers.
    pub fn own_code<'a>(&'a self, block: &'a BlockFacts) -> impl Iterator<Item = &'a Lexeme<'run>> {
        let body = &self.bodies[block.body];
        self.code(block)
            .filter(|at| body.owner(at.index) == Some(block.index))
    }

    /// The innermost function that holds `location`, and the lexeme there. The column counts bytes.
    pub fn locate(&self, location: &Location) -> Option<(usize, usize)> {
        let functions = &self.bodies[..self.functions];
        let first = functions.partition_point(|body| body.path < location.file.as_str());
        let in_file = (first..).zip(&functions[first..]);
        let (index, body) = in_file
            .take_while(|(_, body)| body.path == location.file)
            .filter(|(_, body)| body.lines().contains(&location.line))
            .last()?;
        let start = (body.code.lexemes).partition_point(|lexeme| lexeme.line < location.line);
        let text = &self.run.program.files[body.function.file as usize].text;
        let line_start = text[..body.code.lexemes.get(start)?.offset]
            .rfind('\n')
            .map_or(0, |end| end + 1);
        let column = |lexeme: &Lexeme<'_>| (lexeme.offset - line_start + 1) as u32;
        let on_line = &body.code.lexemes[start..];
        let on_line = &on_line[..on_line.partition_point(|lexeme| lexeme.line == location.line)];
        let passed = on_line.partition_point(|lexeme| column(lexeme) <= location.column);
        (!on_line.is_empty()).then(|| (index, start + passed.saturating_sub(1)))
    }
}

impl<'run> BodyFacts<'run> {
    /// The index of the block that covers a lexeme.
    pub fn owner(&self, lexeme: usize) -> Option<usize> {
        Some(self.blocks.start + (*self.owners.get(lexeme)?)? as usize)
    }

    /// Failing that, the nearest block on the same line: coverage leaves out most of a macro call.
    pub fn nearest_owner(&self, lexeme: usize) -> Option<usize> {
        let line = self.code.lexemes[lexeme].line;
        let around =
            (0..CONTEXT_LEXEMES).flat_map(|steps| [lexeme + steps, lexeme.wrapping_sub(steps)]);
        around
            .filter(|&index| {
                self.code
                    .lexemes
                    .get(index)
                    .is_some_and(|other| other.line == line)
            })
            .find_map(|index| self.owner(index))
    }

    pub fn lines(&self) -> Range<u32> {
        let ends = self.code.lexemes.first().zip(self.code.lexemes.last());
        ends.map_or(0..0, |(first, last)| {
            first.line..last.line.saturating_add(1)
        })
    }

    pub fn name_and_holder(&self) -> (&'run str, &'run str) {
        name_and_holder(self.function)
    }

    /// The lexemes before the opening brace.
    pub fn signature(&self) -> &[Lexeme<'run>] {
        &self.code.lexemes[..self.code.signature_length]
    }
}

/// The function's own name, and that of the type or module that holds it.
pub(super) fn name_and_holder(function: &Function) -> (&str, &str) {
    let name = function.name.as_str();
    let (holder, own) = name.rsplit_once("::").unwrap_or(("", name));
    let holder = holder.split(" as ").next().unwrap_or(holder);
    let holder = holder.rsplit("::").next().unwrap_or(holder);
    (own, holder.trim_matches(['<', '>', '&']))
}

fn read_function<'run>(
    run: &'run Run,
    spectrum: &Spectrum<'_>,
    lines: &Lines<'run>,
    ids: &[BlockId],
) -> (BodyFacts<'run>, Vec<BlockFacts>) {
    let program = &run.program;
    let function = program.function_of(ids[0]);
    let extents = ids.iter().map(|&id| program.block(id).extent());
    let declared = program
        .declaration(ids[0])
        .map(|declaration| declaration.kind);
    let least = declared.map_or(function.span, |_| program.block(ids[0]).extent());
    let span = extents.fold(least, |all, next| Span {
        start: all.start.min(next.start),
        end: all.end.max(next.end),
    });
    let code = Code::read(
        &program.file_of(ids[0]).text,
        &[lines.range(span)],
        span.start.line,
    );
    let lexemes = &code.lexemes;

    let mut owners = vec![None; lexemes.len()];
    let index_at = |offset| lexemes.partition_point(|lexeme| lexeme.offset < offset);
    let blocks = (0..).zip(ids).map(|(owner, &id)| {
        let spans = program.block(id).spans.iter();
        let pieces: Vec<_> = (spans.map(|&span| lines.range(span)))
            .map(|bytes| index_at(bytes.start)..index_at(bytes.end))
            .collect();
        let mut own_lines = Vec::new();
        for index in pieces.iter().cloned().flatten() {
            owners[index] = Some(owner);
            if own_lines.last() != Some(&lexemes[index].line) {
                own_lines.push(lexemes[index].line);
            }
        }
        let tally = spectrum.tally(id);
        let ran = (tally.failing_ran + tally.passing_ran) as f32;
        let failing_ran = tally.failing_ran as f32;
        BlockFacts {
            id,
            index: 0,
            body: 0,
            extent: pieces[0].start..pieces[pieces.len() - 1].end.max(pieces[0].start),
            on_its_lines: whole_lines(lexemes, &pieces),
            lines: own_lines,
            guard: None,
            tally,
            ochiai: share(failing_ran * failing_ran, tally.failing as f32 * ran).sqrt(),
            is_suspect: tally.failing_ran > 0 && !function.is_test_code && declared.is_none(),
            declared,
        }
    });
    let blocks = blocks.collect();
    let body = BodyFacts {
        function,
        path: &program.file_of(ids[0]).path,
        code,
        owners,
        blocks: 0..0,
    };
    (body, blocks)
}

fn whole_lines(lexemes: &[Lexeme<'_>], pieces: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        let before = lexemes[..piece.start].iter().rev().take(CONTEXT_LEXEMES);
        let before = before.take_while(|other| other.line == lexemes[piece.start].line);
        let after = lexemes[piece.end..].iter().take(CONTEXT_LEXEMES);
        let after = after.take_while(|other| other.line == lexemes[piece.end - 1].line);
        let range = piece.start - before.count()..piece.end + after.count();
        match ranges.last_mut() {
            Some(last) if last.end >= range.start => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    ranges
}

/// A block's guard is the last block to start before the end of the condition that leads to it.
fn find_guards(body: &BodyFacts<'_>, blocks: &mut [BlockFacts]) {
    let mut latest = None;
    let latest_owners: Vec<_> = (0..body.code.lexemes.len())
        .map(|lexeme| {
            latest = body.owner(lexeme).or(latest);
            latest
        })
        .collect();
    for block in blocks[body.blocks.clone()]
        .iter_mut()
        .filter(|block| !block.extent.is_empty())
    {
        let condition_end = body.code.lexemes[block.extent.start].guard;
        let guard = condition_end.and_then(|end| latest_owners[end as usize]);
        block.guard = guard.filter(|&guard| guard < block.index);
    }
}
