//! What a reader should know before trusting a ranking.

use std::collections::BTreeSet;

use super::ReportInput;
use crate::analysis::{EVEN_ODDS, Entry, RankingInput, chance_of_first_few};
use crate::spectrum::{Outcome, Run, SuiteKind};
use crate::text::{counted, escape_controls, listed, percent};

const UNSEEN: &str = "derives, proc macros, dependencies and data files";

pub fn on_run(run: &Run, changed_files: &BTreeSet<String>) -> Vec<String> {
    let of_probe = run.probe.iter().flat_map(|probe| &probe.warnings);
    let mut warnings: Vec<_> = run
        .warnings
        .iter()
        .chain(of_probe)
        .map(|text| escape_controls(text))
        .collect();
    if let Some(part) = run.partition {
        let missing = (1..=part.count).take(1000).filter(|&i| i != part.index);
        let missing = listed(missing.map(|index| format!("{index}/{}", part.count)), 10);
        warnings.extend((part.count > 1).then(|| {
            format!(
                "this is only part {}/{} of the suite (missing: {missing}); \
                 give every part to `cargo faultloc report` to rank the whole",
                part.index, part.count
            )
        }));
    }
    let not_run = run.tests.iter().filter(|t| t.outcome == Outcome::NotRun);
    match not_run.count() {
        0 => {}
        _ if run.has_failed_fast => {}
        count => warnings.push(format!(
            "the run was stopped before {} had started",
            counted(count, "test")
        )),
    }
    if !changed_files.is_empty() {
        warnings.push(format!(
            "changed since the run: {}; code and line numbers are as they were tested, \
             so run `cargo faultloc` again to bring them up to date",
            listed(changed_files.iter().map(|path| escape_controls(path)), 10)
        ));
    }
    warnings
}

/// How much a probe did. Where something kept it from doing more, a warning says what.
pub fn on_probe(run: &Run) -> Option<String> {
    let probe = run.probe.as_ref()?;
    let count = probe.experiments.len() + probe.undone_inputs.len();
    let ending = if count == 0 && probe.warnings.is_empty() {
        ", as the failing tests reach none of its changes"
    } else if !probe.experiments.is_empty() && probe.leads().next().is_none() {
        ", and found no lead"
    } else {
        ""
    };
    let experiments = counted(count, "experiment");
    Some(format!("the probe ran {experiments}{ending}"))
}

/// What a run left out once it had found a failure.
pub fn on_stopping_early(run: &Run) -> Option<String> {
    let not_run = run
        .tests
        .iter()
        .filter(|test| test.outcome == Outcome::NotRun);
    let (placeholders, tests): (Vec<_>, Vec<_>) = not_run.partition(|test| test.is_placeholder());
    let binary_count = placeholders
        .iter()
        .filter(|test| test.suite.kind != SuiteKind::Doc)
        .count();
    let parts = [
        (!tests.is_empty()).then(|| counted(tests.len(), "test")),
        (binary_count > 0).then(|| format!("the tests of {}", counted(binary_count, "target"))),
        (binary_count < placeholders.len()).then(|| "the doctests".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let verb = if parts == ["1 test"] { "was" } else { "were" };
    let what = format!("{} {verb}", parts.join(" and "));
    let remembered = match tests
        .iter()
        .filter(|test| test.has_passing_coverage())
        .count()
    {
        0 => String::new(),
        count => format!(", and the ranking uses the sandboxed or cached coverage of {count}"),
    };
    run.has_failed_fast.then(|| {
        format!("stopped at a failure: {what} not run{remembered}; `--no-fail-fast` runs all")
    })
}

pub fn is_unsure(entries: &[Entry]) -> bool {
    chance_of_first_few(entries) < EVEN_ODDS
}

pub fn on_ranking(cause: &RankingInput, entries: &[Entry], input: &ReportInput) -> Vec<String> {
    let scope = input.analysis.scope;
    // A warning of the run says why there is no coverage.
    if input.run().program.files.is_empty() {
        return Vec::new();
    }
    if entries.is_empty() {
        let also_left_out = match (scope.filters_paths(), scope.test_code) {
            (true, _) => "; your path filters may have left out the rest",
            (false, false) => "; `--include-tests` ranks test code too",
            (false, true) => "",
        };
        return vec![format!(
            "the failing tests ran no ranked code. Coverage cannot see faults in {UNSEEN}{also_left_out}"
        )];
    }
    if !is_unsure(entries) {
        return Vec::new();
    }
    let has_change = !cause.clues.history.hunks.is_empty();
    let remedies = [
        (
            !input.technique.is_learned(),
            "the default ranking in place of a formula",
        ),
        (
            cause.spectrum.passing.is_empty(),
            "tests that pass, to compare with",
        ),
        (
            input.run().has_failed_fast,
            "`--no-fail-fast`, for more tests to compare with",
        ),
        (
            !has_change,
            "`--since REV`, with a revision at which the tests passed",
        ),
        (
            has_change && input.run().probe.is_none(),
            "`--probe`, to undo parts of your change",
        ),
        (true, "a smaller test that fails in the same way"),
    ];
    let remedies = Vec::from_iter(remedies.iter().filter(|one| one.0).map(|one| one.1));
    vec![
        format!(
            "the fault is probably elsewhere: the first ten blocks together have a chance of {}",
            percent(chance_of_first_few(entries))
        ),
        format!("what would help: {}", remedies.join("; ")),
    ]
}
