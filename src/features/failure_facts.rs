//! What one failing test tells us: its stack, its message, and the part of its code that led to
//! the failing check.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::context::FeatureContext;
use super::names::is_assertion;
use crate::failure::{Comparison, Diagnosis};
use crate::source::Lines;
use crate::source::syntax::{Code, Lexeme, Usage, rest_of_group};
use crate::spectrum::{Cause, DoctestName, Panic, SuiteKind, Test};

/// More failures than this add little. Those that ran the least code are read, since they narrow
/// the search the most.
const TESTS_READ: usize = 6;

/// Of a message, and of a test's code.
const BYTES_READ: usize = 16_000;
const LEXEMES_READ: usize = 4_000;

pub(super) struct FailureFacts<'run> {
    pub test: &'run Test,
    pub message: &'run str,
    /// The workspace's frames outside test code, innermost first.
    pub stack: Vec<SourceSite>,
    /// The test's code and that of its helpers, as far as it ran.
    pub statements: Vec<Statement<'run>>,
    /// The file that holds the test.
    pub path: &'run str,
    pub has_crashed: bool,
    pub compared: Option<Comparison>,
}

/// A lexeme of a function in the context.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SourceSite {
    pub body: usize,
    pub lexeme: usize,
}

pub(super) struct Statement<'run> {
    pub lexemes: Vec<Lexeme<'run>>,
    pub bearing: Bearing,
}

/// How closely a statement bears on the failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bearing {
    /// An assertion that held.
    Passed,
    Earlier,
    /// It touches a variable that the failing statement depends on.
    Feeds,
    /// It does so after the last assertion that held.
    FeedsLast,
    Fails,
}

pub(super) fn read_failures<'run>(context: &FeatureContext<'run>) -> Vec<FailureFacts<'run>> {
    let mut tests = context.spectrum.failing.clone();
    tests.sort_by_cached_key(|test| test.hits.blocks().count());
    tests.truncate(TESTS_READ);
    tests
        .par_iter()
        .map(|test| read_failure(context, test))
        .collect()
}

fn read_failure<'run>(context: &FeatureContext<'run>, test: &'run Test) -> FailureFacts<'run> {
    let diagnosis = Diagnosis::of(test);
    let panic = diagnosis.map(|diagnosis| diagnosis.cause);
    let is_test_code = |site: &SourceSite| context.bodies[site.body].function.is_test_code;
    let (mut test_sites, stack): (Vec<_>, Vec<_>) = (panic.iter())
        .flat_map(|panic| sites(context, panic))
        .partition(is_test_code);
    // A cause on another thread has none of the test's frames, but the last panic has.
    let ending = diagnosis
        .iter()
        .flat_map(|found| sites(context, found.last));
    test_sites.extend(ending.filter(is_test_code));
    let output = test.failure.as_ref().map_or("", |failure| &failure.output);
    let mut message = panic.map_or(output, |panic| &panic.message);
    let mut compared = Comparison::find(cut(message));
    // Snapshot libraries and harnesses print what differs, and panic with a summary.
    if compared.is_none() {
        compared = Comparison::find(output);
        let first_line = (compared.iter()).find_map(|compared| compared.sides[0].lines().next());
        if let Some(start) = first_line.and_then(|line| output.rfind(line)) {
            message = &output[start..];
        }
    }

    let mut helpers: Vec<_> = (test.hits.blocks())
        .filter_map(|id| Some(context.facts_of(id)?.body))
        .filter(|&body| context.bodies[body].function.is_test_code)
        .collect();
    helpers.dedup();
    let own_name = test.name.rsplit("::").next().unwrap_or_default();
    let is_own = |&body: &usize| context.bodies[body].name_and_holder().0 == own_name;
    let own = helpers.iter().copied().find(is_own);
    let mut statements = Vec::new();
    for &body in &helpers {
        let site = test_sites.iter().find(|site| site.body == body);
        let code = &context.bodies[body].code.lexemes;
        // A test that fails without a panic fails as a whole.
        let whole = Some(body) == own && test_sites.is_empty();
        let mut found = read(code, site.map(|site| site.lexeme));
        (found.iter_mut().filter(|_| whole)).for_each(|found| found.bearing = Bearing::FeedsLast);
        statements.extend(found);
    }
    let path = (own.or(helpers.first().copied())).map_or("", |body| context.bodies[body].path);
    let elsewhere = match test.suite.kind {
        SuiteKind::Doc => example(context, test),
        _ => macro_arguments(context, path, own_name),
    };
    statements.extend(elsewhere.map(|lexemes| Statement {
        lexemes,
        bearing: Bearing::FeedsLast,
    }));
    let cause = test.failure.as_ref().map(|failure| &failure.cause);
    FailureFacts {
        test,
        message: cut(message),
        compared,
        stack,
        statements,
        path,
        has_crashed: cause.is_some_and(|cause| *cause != Cause::Reported),
    }
}

fn cut(text: &str) -> &str {
    let end = (BYTES_READ..text.len()).find(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(text.len())]
}

/// The frames that lie in the context, innermost first.
fn sites(context: &FeatureContext<'_>, panic: &Panic) -> Vec<SourceSite> {
    const FRAMES_READ: usize = 200;
    let frames = panic.frames.iter().take(FRAMES_READ);
    let locations = frames.filter_map(|frame| frame.location.as_ref());
    // The reported site comes last, since `#[track_caller]` moves it up the stack.
    let mut lines = FxHashSet::default();
    (locations.chain([&panic.site]))
        .filter(|location| lines.insert((&location.file, location.line)))
        .filter_map(|location| context.locate(location))
        .map(|(body, lexeme)| SourceSite { body, lexeme })
        .collect()
}

/// Splits a function into statements, up to the one that holds the lexeme `failing`.
fn read<'run>(code: &[Lexeme<'run>], failing: Option<usize>) -> Vec<Statement<'run>> {
    let mut statements = Vec::new();
    let mut start = 0;
    for (index, lexeme) in code.iter().enumerate() {
        if lexeme.ends_statement || index + 1 == code.len() {
            let lexemes = code[start..=index].iter().take(LEXEMES_READ).copied();
            let lexemes: Vec<_> = lexemes.collect();
            let bearing = match failing {
                Some(failing) if failing <= index => Bearing::Fails,
                _ if is_assertion(lexemes[0].text) => Bearing::Passed,
                _ => Bearing::Earlier,
            };
            statements.push(Statement { lexemes, bearing });
            start = index + 1;
            if bearing == Bearing::Fails {
                slice_backwards(&mut statements);
                break;
            }
        }
    }
    statements
}

/// Marks the statements on which the last one depends, going by the names of variables.
fn slice_backwards(statements: &mut [Statement<'_>]) {
    let mut needed = FxHashSet::default();
    let mut feeds = Bearing::FeedsLast;
    for statement in statements.iter_mut().rev() {
        let variables = || statement.lexemes.iter().filter(|at| at.is_variable());
        match statement.bearing {
            Bearing::Fails => {}
            Bearing::Passed => {
                feeds = Bearing::Feeds;
                continue;
            }
            _ if variables().any(|at| needed.contains(at.text)) => statement.bearing = feeds,
            _ => continue,
        }
        // An earlier variable of the same name is another one.
        for declared in variables().filter(|at| at.usage == Usage::Declaration) {
            needed.remove(declared.text);
        }
        let used = variables().filter(|at| matches!(at.usage, Usage::Variable { .. }));
        needed.extend(used.map(|at| at.text));
    }
}

/// The code of a doctest.
fn example<'run>(context: &FeatureContext<'run>, test: &Test) -> Option<Vec<Lexeme<'run>>> {
    let name = DoctestName::parse(&test.name)?;
    let program = &context.run.program;
    // On Windows, rustdoc prints the path with backslashes.
    let file = program
        .find_file(name.file)
        .or_else(|| program.find_file(&name.file.replace('\\', "/")))?;
    let text = &program.files[file as usize].text;
    let lines = Lines::new(text);
    let parts = (name.line as u32 + 1..).map_while(|number| {
        let line = lines.line(number).trim_start();
        let code = line.strip_prefix("///").or(line.strip_prefix("//!"))?;
        let end = lines.line_range(number).end;
        (!code.contains("```")).then(|| end - code.len()..end)
    });
    let mut lexemes = Code::read(text, &Vec::from_iter(parts), 1).lexemes;
    lexemes.truncate(LEXEMES_READ);
    Some(lexemes)
}

/// For a test that a macro wrote, the arguments that follow its name.
fn macro_arguments<'run>(
    context: &FeatureContext<'run>,
    path: &str,
    name: &str,
) -> Option<Vec<Lexeme<'run>>> {
    let program = &context.run.program;
    let text = &program.files[program.find_file(path)? as usize].text;

    let (start, _) = text.match_indices(name).find(|(start, _)| {
        let after = text[start + name.len()..].trim_start();
        after.starts_with([',', ':']) && text[..*start].trim_end().ends_with(['(', '{'])
    })?;
    let arguments = start..start + rest_of_group(cut(&text[start..]))?;
    Some(Code::read(text, &[arguments], 1).lexemes)
}

impl<'run> FailureFacts<'run> {
    /// The statements that bear on the failure at least so closely.
    pub fn code(&self, least: Bearing) -> impl Iterator<Item = &[Lexeme<'run>]> {
        let statements = self.statements.iter();
        (statements.filter(move |statement| statement.bearing >= least))
            .map(|statement| &statement.lexemes[..])
    }
}
