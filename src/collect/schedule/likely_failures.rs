//! Ranks tests by how likely the latest edit is to have broken them, before any has run.
//!
//! Test names come from the cache and from the source text, since nothing may run for a listing.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::test_sources::{TestFunction, TestSources, get_file_module};
use super::text_similarity::{TermVector, compute_similarities};
use super::{Priority, SuiteOptions, get_module, order_by_priority};
use crate::cargo::Workspace;
use crate::git::{self, History, HistoryRequest};
use crate::memory::{Memory, Record};
use crate::source::Lines;
use crate::source::syntax::Outline;
use crate::spectrum::{Program, Suite, SuiteKind};

/// The relevance of a test, by what is known about it.
const FAILED_LAST_TIME: f32 = 1e6;
const NEW_OR_EDITED: f32 = 64.0;
const COVERS_EDIT: f32 = 16.0;
const IN_EDITED_FILE: f32 = 4.0;
const WITHOUT_COVERAGE: f32 = 1.0;
const DOES_NOT_COVER_EDIT: f32 = 0.1;
/// The duration of a test when none is known.
const DEFAULT_DURATION: Duration = Duration::from_millis(10);
/// Added to every duration, so that differences between very short tests don't decide the order.
const MIN_COST: Duration = Duration::from_millis(5);

/// A test that may exist.
#[derive(Clone, Debug)]
pub(in crate::collect) struct Candidate {
    pub suite_index: usize,
    /// A substring of its name. `None` stands for the whole suite.
    pub pattern: Option<String>,
    pub expected_duration: Duration,
    pub has_failed: bool,
}

/// A test that the cache or the sources name.
struct KnownTest<'a> {
    suite_index: usize,
    name: String,
    record: Option<&'a Record>,
    function: Option<&'a TestFunction<'a>>,
    /// Whether the cache has other tests of its suite, and not this one.
    is_new: bool,
}

/// Returns the tests of `suites`, the likeliest to fail first.
pub(in crate::collect) fn rank_likely_failures(
    workspace: &Workspace,
    cache: &Memory,
    suites: &[SuiteOptions<'_>],
) -> Vec<Candidate> {
    let program = cache.to_source_program();
    let (sources, change) = rayon::join(
        || TestSources::new(&program.files),
        || find_change(workspace, cache, suites, &program),
    );
    let edited_functions = list_edited_functions(&change, &program);
    let mut tests = list_known_tests(workspace, cache, suites, &sources);
    tests.extend(guess_generated_tests(cache, suites, &edited_functions));
    let edited_blocks = cache.find_blocks(&edited_functions);
    let documents: Vec<_> = tests
        .iter()
        .map(|test| {
            let target = suites[test.suite_index].suite.target.as_str();
            TermVector::new(
                [&*test.name, target],
                test.function.map(|function| function.body),
            )
        })
        .collect();
    let query = create_query(&change, &program, &edited_functions);
    let similarities = compute_similarities(&documents, &query);

    let get_duration =
        |test: &KnownTest<'_>| Some(Duration::from_millis(test.record?.milliseconds?.into()));
    let durations: Vec<_> = tests.iter().filter_map(get_duration).collect();
    let mean_duration = durations
        .iter()
        .sum::<Duration>()
        .checked_div(durations.len() as u32);
    let estimate_duration = |test| {
        get_duration(test)
            .or(mean_duration)
            .unwrap_or(DEFAULT_DURATION)
    };
    let compute_relevance = |test: &KnownTest<'_>| {
        let function = test.function;
        let is_edited = function.is_some_and(|function| {
            change.touches(
                function.path,
                *function.lines.start(),
                *function.lines.end(),
            )
        });
        match test.record {
            Some(record) if record.is_red() => FAILED_LAST_TIME,
            _ if test.is_new || is_edited => NEW_OR_EDITED,
            Some(record) if record.covers_any(&edited_blocks) => COVERS_EDIT,
            // No block is marked for an edit outside functions.
            Some(record) if record.measured_at.is_some() && !edited_blocks.is_clear() => {
                DOES_NOT_COVER_EDIT
            }
            _ if function.is_some_and(|function| !change.hunks(function.path).is_empty()) => {
                IN_EDITED_FILE
            }
            _ => WITHOUT_COVERAGE,
        }
    };
    let priorities: Vec<_> = tests
        .iter()
        .zip(similarities)
        .map(|(test, similarity)| Priority {
            relevance: compute_relevance(test),
            similarity,
            cost: estimate_duration(test) + MIN_COST,
            group: (test.suite_index, get_module(&test.name)),
        })
        .collect();

    let mut candidates = Vec::new();
    for (suite_index, options) in suites.iter().enumerate() {
        if options.suite.kind == SuiteKind::Doc {
            candidates.extend(cache.red_doctests(options.suite).map(|pattern| Candidate {
                suite_index,
                pattern: Some(pattern.to_owned()),
                expected_duration: DEFAULT_DURATION,
                has_failed: true,
            }));
        }
    }
    candidates.extend(order_by_priority(&priorities).into_iter().map(|index| {
        let test = &tests[index];
        Candidate {
            suite_index: test.suite_index,
            pattern: suites[test.suite_index]
                .suite
                .has_harness
                .then(|| test.name.clone()),
            expected_duration: estimate_duration(test),
            has_failed: test.record.is_some_and(Record::is_red),
        }
    }));
    candidates
}

/// Returns what has changed since the tests last passed, or else what git shows as changed.
fn find_change(
    workspace: &Workspace,
    cache: &Memory,
    suites: &[SuiteOptions<'_>],
    program: &Program,
) -> History {
    let records = suites
        .iter()
        .flat_map(|options| cache.list_records(options.suite));
    let passes: FxHashSet<_> = records
        .filter_map(|record| cache.state_of_last_pass(record))
        .collect();
    let mut passes: Vec<_> = passes.into_iter().collect();
    passes.sort_unstable();
    let mut changes = passes
        .into_iter()
        .rev()
        .map(|run| cache.change_since(run, program));
    if let Some(change) = changes.find(|change| !change.hunks.is_empty()) {
        return change;
    }
    let history =
        git::read(workspace.root(), &program.files, HistoryRequest::default()).unwrap_or_default();
    match history.branch {
        Some(branch) if history.hunks.is_empty() => *branch,
        _ => history,
    }
}

fn list_known_tests<'a>(
    workspace: &Workspace,
    cache: &'a Memory,
    suites: &[SuiteOptions<'_>],
    sources: &'a TestSources<'a>,
) -> Vec<KnownTest<'a>> {
    let roots: Vec<_> = suites
        .iter()
        .map(|options| find_crate_root(workspace, options.suite))
        .collect();
    let mut tests = Vec::new();
    for (suite_index, (options, root)) in suites.iter().zip(&roots).enumerate() {
        let Some(root) = root else { continue };
        let mut records: Vec<_> = cache.list_records(options.suite).collect();
        records.sort_by_key(|record| &record.name);
        let mut cached_functions = FxHashSet::default();
        for record in &records {
            let function = sources.find_function(&options.suite.target, &record.name);
            cached_functions.extend(function.map(|function| (function.path, &function.name)));
            if !record.is_ignored {
                tests.push(KnownTest {
                    suite_index,
                    name: record.name.clone(),
                    record: Some(record),
                    function,
                    is_new: false,
                });
            }
        }
        let directory = &root[..root.rfind('/').map_or(0, |index| index + 1)];
        // A directory that holds several roots is shared, and its other files may belong to any.
        let is_in_crate = |path: &str| {
            path == root
                || path.starts_with(directory) && !roots.iter().flatten().any(|other| other == path)
        };
        let has_shared_directory = roots
            .iter()
            .flatten()
            .any(|other| other != root && other.starts_with(directory));
        for function in &sources.functions {
            if is_in_crate(function.path)
                && !cached_functions.contains(&(function.path, &function.name))
            {
                let is_root = function.path == root;
                tests.push(KnownTest {
                    suite_index,
                    name: if is_root {
                        function.name.clone()
                    } else {
                        format!("{}::{}", get_file_module(function.path), function.name)
                    },
                    record: None,
                    function: Some(function),
                    is_new: !records.is_empty() && (is_root || !has_shared_directory),
                });
            }
        }
    }
    tests
}

/// A test that a macro generates is unknown until it has run, but it is often named after the module
/// that it tests. Returns a test with the name of each edited module, for each suite that has no records.
fn guess_generated_tests<'a>(
    cache: &Memory,
    suites: &[SuiteOptions<'_>],
    edited_functions: &[(&str, String)],
) -> Vec<KnownTest<'a>> {
    const MAX_MODULE_COUNT: usize = 8;
    let modules: BTreeSet<_> = edited_functions
        .iter()
        .map(|(path, _)| get_file_module(path))
        .filter(|module| !["lib", "main"].contains(module))
        .collect();
    let mut tests = Vec::new();
    for (suite_index, SuiteOptions { suite, .. }) in suites.iter().enumerate() {
        if suite.has_harness
            && suite.kind != SuiteKind::Doc
            && cache.list_records(suite).next().is_none()
        {
            tests.extend(
                modules
                    .iter()
                    .take(MAX_MODULE_COUNT)
                    .map(|&module| KnownTest {
                        suite_index,
                        name: module.to_owned(),
                        record: None,
                        function: None,
                        is_new: false,
                    }),
            );
        }
    }
    tests
}

/// Returns the path of the root source file of `suite`, or `None` for doctests.
fn find_crate_root(workspace: &Workspace, suite: &Suite) -> Option<String> {
    let package = workspace
        .metadata
        .packages
        .iter()
        .find(|package| *package.name == suite.package)?;
    let target = package.targets.iter().find(|target| {
        let kind = target
            .kind
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        target.name == suite.target && SuiteKind::from_target_kind(&kind) == suite.kind
    })?;
    let path = target.src_path.strip_prefix(workspace.root()).ok()?;
    Some(path.as_str().replace('\\', "/"))
}

/// Returns the path and the name of each function that `change` touches.
fn list_edited_functions<'a>(change: &History, program: &'a Program) -> Vec<(&'a str, String)> {
    let mut functions = Vec::new();
    for file in program
        .files
        .iter()
        .filter(|file| change.hunks.contains_key(&file.path))
    {
        let lines = Lines::new(&file.text);
        for item in Outline::new(&file.text).items() {
            let [first, last] =
                [item.range.start, item.range.end].map(|offset| lines.position(offset).line);
            if change.touches(&file.path, first, last) {
                functions.push((file.path.as_str(), item.name.clone()));
            }
        }
    }
    functions
}

/// Returns the terms of the edited lines, and of the names of their functions and files.
fn create_query(
    change: &History,
    program: &Program,
    edited_functions: &[(&str, String)],
) -> TermVector {
    let names = edited_functions
        .iter()
        .map(|(_, name)| name)
        .chain(change.hunks.keys())
        .chain(change.inputs.iter().map(|change| &change.input.path));
    let mut edited_lines = Vec::new();
    for file in program
        .files
        .iter()
        .filter(|file| change.hunks.contains_key(&file.path))
    {
        let lines = Lines::new(&file.text);
        for hunk in change.hunks(&file.path) {
            edited_lines.extend(hunk.lines.clone().map(|number| lines.line(number)));
            edited_lines.extend(hunk.removed.iter().map(String::as_str));
        }
    }
    TermVector::new(names.map(String::as_str), edited_lines)
}
