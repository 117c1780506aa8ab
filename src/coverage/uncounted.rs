//! Functions that are compiled, and to which rustc gives no counter.
//!
//! That happens when attribute macros have rebuilt all of a body, as `async_trait` and
//! `tracing::instrument` do together. Such a function becomes one block, and the code around it has
//! to tell whether it ran.

use std::collections::BTreeSet;
use std::path::PathBuf;

use object::{Object, ObjectSymbol};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Index, Instances};
use super::symbols;
use crate::cargo::map_program;
use crate::source::syntax::{Code, Item, Usage, tokens};
use crate::source::{File, Lines, Sources};
use crate::spectrum::{BlockId, CounterSum, Hits, Location, Outcome, Program, Region, Span, Test};
use crate::text::listed;

/// Gives each uncounted function of `objects` a block in `index`, and returns those.
pub(super) fn add_blocks(
    index: &mut Index,
    sources: &Sources,
    objects: &[PathBuf],
) -> Vec<BlockId> {
    let mut candidates = FxHashMap::default();
    for file in sources.module_files().values() {
        let Some(module) = file.module.as_ref().filter(|module| !module.is_test_code) else {
            continue;
        };
        let lines = Lines::new(&file.source.text);
        for item in (file.outline.items().iter()).filter(|item| may_be_rebuilt(file, item)) {
            let Some(body) = item.body_start else {
                continue;
            };
            let head = lines.position(item.attributes_start)..=lines.position(body);
            let mapped = index.files.get(&file.source.path);
            if mapped.is_none_or(|mapped| mapped.bodies.range(head).next().is_none()) {
                let [start, end] = [item.range.start, item.range.end].map(|at| lines.position(at));
                let name = format!("{}::{}", module.path, item.name);
                candidates.insert(name, (file, Span { start, end }));
            }
        }
    }
    // Most functions without a mapping were left out by a `cfg`, and so have no symbol either.
    let first_new_block = index.block_count;
    let functions = compiled_among(&candidates, objects)
        .into_iter()
        .map(|name| {
            let (file, span) = candidates[&name];
            let count = CounterSum::default();
            Instances {
                file: file.clone(),
                regions: vec![Region { span, count }],
                keys: Vec::new(),
            }
        });
    index.add(functions.collect());
    (first_new_block..index.block_count).collect()
}

fn may_be_rebuilt(file: &File, item: &Item) -> bool {
    item.may_be_rebuilt && !item.is_template && !file.outline.is_test_code(item.range.start)
}

fn compiled_among<T: Sync>(
    candidates: &FxHashMap<String, T>,
    objects: &[PathBuf],
) -> BTreeSet<String> {
    let mangled: BTreeSet<_> = (candidates.keys().map(|name| last_segments(name).0))
        .map(|name| format!("{}{name}", name.len()))
        .collect();
    let Ok(mentions) = aho_corasick::AhoCorasick::new(&mangled) else {
        return BTreeSet::new();
    };
    let names_in = |path: &PathBuf| {
        let bytes = map_program(path).ok().filter(|_| !mangled.is_empty())?;
        let file = object::File::parse(&*bytes).ok()?;
        let symbols = file.symbols().filter_map(|symbol| symbol.name().ok());
        let names =
            (symbols.filter(|symbol| mentions.is_match(symbol))).map(symbols::function_name);
        Some(Vec::from_iter(
            names.filter(|name| candidates.contains_key(name)),
        ))
    };
    objects.par_iter().filter_map(names_in).flatten().collect()
}

/// A function's own name, and that of the type or module that holds it.
fn last_segments(name: &str) -> (&str, &str) {
    let mut segments = name.rsplit("::");
    (
        segments.next().unwrap_or(name),
        segments.next().unwrap_or_default(),
    )
}

/// Adds each of the `uncounted` blocks to the tests that must have run it. Returns a warning that
/// names those which nothing ties to a failure.
pub fn credit_uncounted(
    program: &Program,
    uncounted: &[BlockId],
    tests: &mut [Test],
) -> Option<String> {
    if uncounted.is_empty() {
        return None;
    }
    let lines: Vec<_> = program
        .files
        .iter()
        .map(|file| Lines::new(&file.text))
        .collect();
    // Only these names can be evidence, and leaving out the rest makes each test's trace small.
    let mut relevant = FxHashSet::default();
    for &block in uncounted {
        let (name, holder) = last_segments(&program.function_of(block).name);
        relevant.extend([name, holder]);
        relevant.extend(Mentions::of(program, &lines, block, |_| true).calls);
    }
    let mentions: Vec<_> = (0..program.blocks.len() as BlockId)
        .into_par_iter()
        .map(|block| Mentions::of(program, &lines, block, |word| relevant.contains(word)))
        .collect();
    tests.par_iter_mut().for_each(|test| {
        let trace = Trace::of(program, &mentions, test);
        let ran = (uncounted.iter())
            .filter(|&&block| trace.shows(program, block, &mentions[block as usize]));
        test.hits = Hits::new(
            test.hits
                .iter()
                .chain(ran.map(|&block| (block, 1)))
                .collect(),
        );
    });

    let failing: Vec<_> = tests
        .iter()
        .filter(|test| test.outcome == Outcome::Failed)
        .collect();
    let unranked =
        (uncounted.iter()).filter(|&&block| failing.iter().all(|test| test.hits.count(block) == 0));
    let names: Vec<_> = unranked
        .map(|&block| format!("`{}`", program.function_of(block).name))
        .collect();
    const MOST_NAMED: usize = 10;
    (!failing.is_empty() && !names.is_empty()).then(|| {
format!("rustc gives no counter to {}, whose code a macro has rebuilt. Nothing else shows that a failing test ran it, so it is not ranked.", listed(names, MOST_NAMED))
    })
}

/// The names in some code.
#[derive(Default)]
struct Mentions<'a> {
    words: FxHashSet<&'a str>,
    calls: FxHashSet<&'a str>,
}

impl<'a> Mentions<'a> {
    fn of(
        program: &'a Program,
        lines: &[Lines<'a>],
        block: BlockId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Self {
        let lines = &lines[program.function_of(block).file as usize];
        let spans = program.block(block).spans.iter();
        let parts: Vec<_> = spans.map(|&span| lines.range(span)).collect();
        let text = &program.file_of(block).text;
        let mut mentions = Self::default();
        // Parsing every block would take long, and few mention anything.
        if (parts.iter()).any(|part| tokens(&text[part.clone()]).any(|token| is_wanted(token.text)))
        {
            let lexemes = Code::read(text, &parts, 1).lexemes.into_iter();
            for lexeme in lexemes.filter(|lexeme| lexeme.is_name() && is_wanted(lexeme.text)) {
                mentions.words.insert(lexeme.text);
                if matches!(lexeme.usage, Usage::Call { .. }) {
                    mentions.calls.insert(lexeme.text);
                }
            }
        }
        mentions
    }
}

/// What is known of the code that one test ran.
#[derive(Default)]
struct Trace<'a> {
    /// In the blocks that it ran, with the types whose methods it ran.
    mentions: Mentions<'a>,
    functions: FxHashSet<u32>,
    /// The functions that it ran, though none of those blocks calls them.
    without_caller: FxHashSet<&'a str>,
    frames: Vec<(&'a str, u32)>,
}

impl<'a> Trace<'a> {
    fn of(program: &'a Program, mentions: &[Mentions<'a>], test: &Test) -> Self {
        let mut trace = Self::default();
        for block in test.hits.blocks() {
            trace.mentions.words.extend(&mentions[block as usize].words);
            trace.mentions.calls.extend(&mentions[block as usize].calls);
            trace.functions.insert(program.block(block).function);
        }
        for &function in &trace.functions {
            let (name, holder) = last_segments(&program.functions[function as usize].name);
            trace.mentions.words.insert(holder);
            // Traits' methods, such as `fmt` and `drop`, are called without being named.
            if !trace.mentions.words.contains(name) {
                trace.without_caller.insert(name);
            }
        }
        let panics = test.failure.iter().flat_map(|failure| &failure.panics);
        let places = panics.flat_map(|panic| {
            panic
                .frames
                .iter()
                .flat_map(|frame| &frame.location)
                .chain([&panic.site])
        });
        let in_program = |place: &Location| {
            Some((
                &*program.files[program.find_file(&place.file)? as usize].path,
                place.line,
            ))
        };
        trace.frames = places.filter_map(in_program).collect();
        trace
    }

    /// Whether the function that is `block`, with its `own` names, ran.
    fn shows(&self, program: &Program, block: BlockId, own: &Mentions<'_>) -> bool {
        const CALLED_FROM_ANYWHERE: [&str; 8] = [
            "clone", "cmp", "default", "eq", "fmt", "from", "hash", "next",
        ];
        let (function, path) = (program.function_of(block), &program.file_of(block).path);
        let (name, holder) = last_segments(&function.name);
        let lines = function.span.start.line..=function.span.end.line;
        let is_method = holder.starts_with(char::is_uppercase);
        let is_called = self.mentions.calls.contains(name)
            && (!is_method || self.mentions.words.contains(holder));
        let explains_callee = (own.calls.iter()).any(|callee| {
            self.without_caller.contains(callee) && !CALLED_FROM_ANYWHERE.contains(callee)
        });
        // A closure within it has a counter of its own.
        self.functions.contains(&program.block(block).function)
            || (self.frames.iter()).any(|(file, line)| file == path && lines.contains(line))
            || is_called
            || explains_callee
    }
}
