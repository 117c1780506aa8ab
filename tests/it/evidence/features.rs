//! Features and reasons for real runs, held against what each program is known to do.

use std::sync::LazyLock;

use cargo_faultloc::internals::{
    BlockId, History, Hunk, Outcome, Run, Table, built_in_model, feature_names, feature_table,
    load_run,
};

use crate::project::Project;

const SOURCE: &str = r#"
pub fn last(items: &[u32]) -> u32 {
    let end = items.len();
    if end > 2 {
        return pick(items, end);
    }
    items[0]
}

fn pick(items: &[u32], index: usize) -> u32 {
    let _größe = "é"; items[index]
}

/// ```
/// assert_eq!(demo::width(7), 0);
/// ```
pub fn width(length: usize) -> usize {
    length + 1
}

pub fn check_name(name: &str) -> Result<usize, String> {
    if name.len() >= 3 {
        return Err("the name is too long".to_owned());
    }
    Ok(width(name.len()))
}

pub fn setup() -> usize {
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_list() {
        assert_eq!(last(&[4]), 4);
    }

    #[test]
    fn long_list() {
        last(&[4, 5, 6]);
    }

    macro_rules! case {
        ($name:ident, $found:expr) => {
            #[test]
            fn $name() {
                assert_eq!($found, 0);
            }
        };
    }

    case!(generated, width(2));

    #[test]
    fn short_word() {
        assert_eq!(check_name("ab"), Ok(3));
    }

    #[test]
    fn three_letters() {
        assert_eq!(setup(), 1);
        let found = check_name("abc");
        assert_eq!(found, Ok(4));
    }
}
"#;

static RUN: LazyLock<Run> = LazyLock::new(|| {
    let project = Project::with_files(&[("src/lib.rs", SOURCE)]);
    project.faultloc(&["--save", "a.run"]).expect_code(100);
    load_run(&project.root.join("a.run")).unwrap()
});

/// The run, with only one of its failures.
fn failing(name: &str) -> Run {
    let mut run = RUN.clone();
    (run.tests).retain(|test| test.outcome == Outcome::Passed || test.name.contains(name));
    run
}

fn line_of(code: &str) -> u32 {
    SOURCE.lines().position(|line| line.contains(code)).unwrap() as u32 + 1
}

fn block_at(code: &str) -> BlockId {
    let lines = cargo_faultloc::internals::Lines::new(SOURCE);
    let position = lines.position(SOURCE.find(code).unwrap());
    let mut blocks = RUN.program.blocks.iter();
    blocks.position(|block| block.contains(position)).unwrap() as BlockId
}

fn reasons(run: &Run, history: &History, code: &str) -> String {
    cargo_faultloc::internals::reasons(run, &run.spectrum(), &[history], &[block_at(code)])[0]
        .join("; ")
}

fn value(run: &Run, column: &str, code: &str) -> f32 {
    let table = feature_table(
        run,
        &run.spectrum(),
        &[block_at(code)],
        &History::default(),
        None,
    );
    table.column(column).unwrap()[0]
}

fn whole_table(run: &Run, history: &History) -> Table {
    let blocks: Vec<_> = (0..run.program.blocks.len() as BlockId).collect();
    feature_table(run, &run.spectrum(), &blocks, history, None)
}

fn change(lines: std::ops::Range<u32>, since: Option<&str>) -> History {
    let removed = vec!["gone();".to_owned()];
    History {
        since: since.map(str::to_owned),
        hunks: [("src/lib.rs".to_owned(), vec![Hunk { lines, removed }])].into(),
        ..History::default()
    }
}

#[test]
fn reasons_tell_the_panic_site_from_the_stack_and_from_the_rest() {
    let run = failing("long_list");
    let of = |code| reasons(&run, &History::default(), code);
    assert_eq!(of("items[index]"), "where the panic happened");
    assert_eq!(
        of("pick(items, end)"),
        "on the panic's stack; the statement that failed calls `last`"
    );
    assert_eq!(
        of("end > 2"),
        "in a function on the panic's stack; leads to a branch that no passing test took; \
         the statement that failed calls `last`"
    );
    assert_eq!(of("length + 1"), "");
}

#[test]
fn reasons_name_the_change_only_where_it_is() {
    let run = failing("three_letters");
    let line = line_of("name.len() >= 3");
    let edited = change(line..line + 1, None);
    assert!(reasons(&run, &edited, "name.len() >= 3").starts_with("changed in your working tree"));
    assert_eq!(
        reasons(&run, &edited, "1\n}\n\n#"),
        "a failing test calls `setup`"
    );
    let deleted = change(line..line, Some("main"));
    assert!(
        reasons(&run, &deleted, "name.len() >= 3").starts_with("next to code deleted since main")
    );
    let elsewhere = reasons(&run, &deleted, "Err(\"the");
    assert!(elsewhere.contains("holds text from the failure's message"));
    assert!(!elsewhere.contains("deleted"));
}

#[test]
fn the_failing_check_is_traced_back_past_those_that_held() {
    let run = failing("three_letters");
    let calls = |column, code| value(&run, column, code);
    assert_eq!(calls("calls.from-last-steps:up", "name.len() >= 3"), 1.0);
    assert_eq!(calls("calls.from-failing-line:up", "name.len() >= 3"), 0.0);
    assert_eq!(calls("calls.from-test:up", "1\n}\n\n#"), 1.0);
    assert_eq!(calls("calls.from-slice:up", "1\n}\n\n#"), 0.0);
    assert_eq!(value(&run, "symptom.reports-error:down", "Err(\"the"), 1.0);
    assert_eq!(
        value(&run, "symptom.guards-error:up", "name.len() >= 3"),
        1.0
    );
    assert_eq!(
        value(&failing("(line "), "calls.from-test:up", "length + 1"),
        1.0
    );
}

/// The values are worked out from the source. Of the two passing tests, one runs `last`.
#[test]
fn each_family_of_columns_has_the_values_that_its_definition_gives() {
    let ln = |number: u8| f32::from(number).ln();
    let (condition, call, site) = ("end > 2", "pick(items, end)", "items[index]");
    let run = failing("long_list");
    for (column, code, expected) in [
        ("spectrum.passing-share:down", condition, 0.5),
        ("spectrum.suspicion:up", condition, 0.5f32.sqrt()),
        ("function.entry-share:down", call, 0.5),
        ("score.ochiai", condition, 0.0),
        ("function-score.ochiai", condition, 1.0),
        ("near.likeness:down", condition, 1.0),
        ("near.likeness:down", call, 0.0),
        ("hits.count:down", site, ln(2)),
        ("stack.site:up", site, 1.0),
        ("stack.nearness:up", call, 0.5),
        ("stack.shares-variables:up", condition, 1.0),
        ("calls.from-failing-line:up", site, 0.5),
        ("flow.branch-surprise:up", condition, ln(2)),
        ("flow.guard-suspicion:up", call, 0.5f32.sqrt()),
        ("flow.feeds-variable:up", condition, 1.0),
        ("symptom.fits-code:up", site, 1.0),
        ("symptom.fits-code:up", call, 0.0),
        ("code.ordering:up", condition, ln(2)),
        ("code.index:up", site, ln(2)),
        ("size.arguments:up", site, ln(3)),
        ("age.least", site, ln(201)),
        ("change.touched:lift", site, 0.0),
    ] {
        let found = value(&run, column, code);
        assert!((found - expected).abs() < 1e-6, "{column}, {code}: {found}");
    }
    let (run, error) = (failing("three_letters"), "Err(\"the");
    assert_eq!(value(&run, "words.message-in-block:up", error), 1.0);
    assert_eq!(value(&run, "literals.in-message:up", error), ln(13));
}

#[test]
fn a_test_that_a_macro_wrote_is_read_from_the_arguments() {
    let run = failing("generated");
    assert_eq!(value(&run, "calls.from-last-steps:up", "length + 1"), 1.0);
}

#[test]
fn only_a_whole_word_makes_a_file_test_support() {
    let mut run = failing("three_letters");
    for (path, expected) in [("src/shortest_path.rs", 0.0), ("src/test_paths.rs", 1.0)] {
        run.program.files[0].path = path.to_owned();
        let found = value(&run, "symptom.checks:down", "name.len() >= 3");
        assert_eq!(found, expected, "{path}");
    }
}

#[test]
fn comments_are_no_evidence() {
    let run = failing("three_letters");
    let mut commented = run.clone();
    let text = &mut commented.program.files[0].text;
    *text = text.replace("{\n", "{ // three letters: the name is too long <= 3\n");
    assert!(whole_table(&run, &History::default()) == whole_table(&commented, &History::default()));
}

#[test]
fn a_change_alters_only_the_rows_that_it_touches() {
    let line = line_of("length + 1");
    let plain = whole_table(&RUN, &History::default());
    let changed = whole_table(&RUN, &change(line..line + 1, None));
    let pairs = plain.columns().zip(changed.columns());
    let mut rows: Vec<_> = pairs
        .flat_map(|(a, b)| (0..plain.rows()).filter(move |&row| a.1[row] != b.1[row]))
        .collect();
    rows.dedup();
    assert_eq!(rows, [block_at("length + 1") as usize]);
}

#[test]
fn text_that_does_not_fit_the_blocks_causes_no_panic() {
    let mut run = RUN.clone();
    for start in (0..SOURCE.len())
        .step_by(23)
        .filter(|&start| SOURCE.is_char_boundary(start))
    {
        run.program.files[0].text = SOURCE[start..].to_owned();
        let history = change(start as u32 % 40..20, None);
        assert_eq!(whole_table(&run, &history).rows(), run.program.blocks.len());
        cargo_faultloc::internals::reasons(&run, &run.spectrum(), &[&history], &[0, 1, 2]);
    }
}

#[test]
fn the_built_in_model_reads_every_directed_column_and_besides_only_scores() {
    let mut columns = built_in_model().columns().to_vec();
    columns.retain(|name| !name.starts_with("score"));
    let mut names = feature_names();
    names.retain(|name| name.contains(':'));
    names.sort();
    assert_eq!(columns, names, "run bench/bugs/rebuild.py");
}

#[test]
fn doctest_path_with_backslashes_gives_the_same_features() {
    let run = failing("width");
    let mut windows_run = run.clone();
    for test in &mut windows_run.tests {
        test.name = test.name.replace("src/lib.rs", r"src\lib.rs");
    }
    assert!(windows_run != run);
    let history = History::default();
    assert!(whole_table(&windows_run, &history) == whole_table(&run, &history));
}
