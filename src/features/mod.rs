//! The evidence for each block: numbers for the rankers, and reasons for people.
//!
//! Each file adds one family of columns, all read from a shared [`FeatureContext`]. Everything is computed
//! from parsed code, so comments are never evidence.
//!
//! A name ends in `:up` or `:down` if a greater value makes a block more suspicious or less. Saved
//! models find columns by name, so a column that changes its meaning must change its name.

mod calls;
mod change;
mod citation;
mod context;
pub mod edit;
pub mod experiments;
mod failure_facts;
mod flow;
mod formulas;
mod literals;
mod names;
mod programs;
mod reasons;
mod shape;
mod similar_tests;
mod stack;
mod steps;
mod symptom;
mod words;

pub use citation::{OwnEffects, change_in_words, result_in_words};
pub use reasons::{MOST_REASONS, reasons};
pub use steps::{Landmark, StepOutline, outline_steps};

use rayon::prelude::*;

use crate::git::History;
use crate::learn::{FIRST_LINE, LAST_LINE, Table};
use crate::spectrum::{BlockId, Position, Program, Run, Spectrum, Test};
use context::{BlockFacts, FeatureContext};

/// A row for each of `candidates`, with every column or only those that `wanted` names.
///
/// A block's row does not depend on which other blocks are candidates.
pub fn table(
    run: &Run,
    spectrum: &Spectrum<'_>,
    candidates: &[BlockId],
    history: &History,
    wanted: Option<&[String]>,
) -> Table {
    // The cases of a harness become tests of their own, which every family then compares.
    let is_test_code = |&id: &BlockId| run.program.function_of(id).is_test_code;
    let test_code = FeatureContext::new(run, spectrum, spectrum.suspects().filter(is_test_code));
    let courses = steps::read_courses(&test_code);
    let steps = Vec::from_iter(
        courses
            .iter()
            .flat_map(|course| course.as_tests(&run.program)),
    );
    let is_replaced = |test: &Test| courses.iter().any(|course| course.replaces(test));
    let whole = spectrum.failing.iter().filter(|test| !is_replaced(test));
    let by_step = spectrum.with_more(whole.copied(), &steps);

    let ids = spectrum.suspects().chain(candidates.iter().copied());
    let context = FeatureContext::new(run, &by_step, ids);
    let (failures, shapes) = rayon::join(
        || failure_facts::read_failures(&context),
        || shape::Shapes::of(&context),
    );
    let graph = calls::CallGraph::new(&context);
    let rows: Vec<_> = (candidates.iter())
        .filter_map(|&id| context.facts_of(id))
        .collect();
    let users = Vec::from_iter(rows.iter().map(|block| context.user(block)));
    let families: [&(dyn Fn(&mut ColumnSet<'_>) + Sync); 12] = [
        &|columns| literals::add(columns, &context, &failures),
        &|columns| steps::add(columns, &context, &courses),
        &|columns| programs::add(columns, &context, &failures, &courses),
        &|columns| similar_tests::add(columns, &context, &failures),
        &|columns| words::add(columns, &context, &failures, &courses, &graph),
        &|columns| formulas::add(columns, &context),
        &|columns| shape::add(columns, &context, &shapes),
        &|columns| flow::add(columns, &context),
        &|columns| stack::add(columns, &context, &failures, &shapes),
        &|columns| symptom::add(columns, &context, &failures, &shapes),
        &|columns| calls::add(columns, &context, &failures, &graph),
        &|columns| change::add(columns, &context, history),
    ];
    let columns = families.par_iter().flat_map_iter(|add| {
        let mut columns = ColumnSet {
            candidates: &rows,
            users: &users,
            subject: Subject::User,
            wanted,
            added: Vec::new(),
        };
        add(&mut columns);
        columns.added
    });
    let mut table = Table::new(rows.len());
    add_lines(&mut table, &run.program, candidates);
    for (name, column) in columns.collect::<Vec<_>>() {
        table.push(name, column);
    }
    table
}

fn add_lines(table: &mut Table, program: &Program, candidates: &[BlockId]) {
    let mut lines_before = vec![0; program.files.len() + 1];
    for (index, file) in program.files.iter().enumerate() {
        lines_before[index + 1] =
            lines_before[index] + memchr::memchr_iter(b'\n', file.text.as_bytes()).count() + 1;
    }
    let ends = candidates.iter().map(|&id| {
        let before = lines_before[program.function_of(id).file as usize];
        let extent = program.block(id).extent();
        let line = |end: Position| (before + end.line as usize) as f32;
        (line(extent.start), line(extent.end))
    });
    let (first, last) = ends.unzip();
    table.push(FIRST_LINE, first);
    table.push(LAST_LINE, last);
}

/// The start of a second model's table, given the first one's chance for each row.
fn with_prior(chances: &[f64]) -> Table {
    let mut table = Table::new(chances.len());
    let prior = chances
        .iter()
        .map(|&chance| libm::log(chance.max(1e-12)) as f32);
    table.push("prior", prior.collect());
    table
}

/// The name of every column.
pub fn names() -> Vec<String> {
    let run = Run::default();
    let table = table(&run, &run.spectrum(), &[], &History::default(), None);
    table.columns().map(|(name, _)| name.to_owned()).collect()
}

/// One family's share of the table.
struct ColumnSet<'a> {
    candidates: &'a [&'a BlockFacts],
    /// See [`FeatureContext::user`].
    users: &'a [&'a BlockFacts],
    /// Applies to the columns that are added from now on.
    subject: Subject,
    wanted: Option<&'a [String]>,
    added: Vec<(String, Vec<f32>)>,
}

/// What a column says of a declaration, which is neither run nor called.
#[derive(Clone, Copy)]
enum Subject {
    /// What it says of the block that uses it.
    User,
    Itself,
}

impl ColumnSet<'_> {
    fn wants(&self, name: &str) -> bool {
        (self.wanted).is_none_or(|wanted| wanted.iter().any(|wanted| wanted == name))
    }

    fn add(&mut self, name: &str, value: impl Fn(&BlockFacts) -> f32) {
        if self.wants(name) {
            let rows = match self.subject {
                Subject::User => self.users,
                Subject::Itself => self.candidates,
            };
            let column = rows.iter().map(|block| value(block)).collect();
            self.added.push((name.to_owned(), column));
        }
    }

    fn flag(&mut self, name: &str, holds: impl Fn(&BlockFacts) -> bool) {
        self.add(name, |block| holds(block).into());
    }

    /// On a logarithmic scale, since the step from none to one matters most.
    fn count(&mut self, name: &str, count: impl Fn(&BlockFacts) -> usize) {
        self.add(name, |block| log(count(block) as f32));
    }
}

/// `ln(1 + value)`, with the same digits on every platform.
fn log(value: f32) -> f32 {
    libm::log1pf(value)
}

/// Zero when the whole is.
fn share(part: f32, whole: f32) -> f32 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Zero when there are none.
fn greatest(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(0.0, f32::max)
}
