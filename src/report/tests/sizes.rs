//! Reports stay within their sizes, and say what they leave out.

use super::*;
use crate::spectrum::{ChangeKind, Edit, Lead, Probe, Standing};

/// One cause, with more of everything than a report can hold.
fn overflowing(failures: u32, message: impl Fn(u32) -> String) -> Setup {
    let mut setup = Setup::new();
    let run = &mut setup.run;
    let code = format!("    {}();\n", "step".repeat(20));
    run.program.files[0] = SourceFile::new("src/cart.rs".into(), &code.repeat(300));
    let long = sample::span(1, 5, 300, 12);
    let scattered = |first| {
        (first..300)
            .step_by(20)
            .map(|line| sample::span(line, 5, line, 9))
    };
    let spans = [vec![long]]
        .into_iter()
        .chain((1..15).map(|first| scattered(first).collect()));
    run.program.blocks = Vec::from_iter(spans.map(|spans| Block { function: 0, spans }));
    let failed = |number| {
        let failure = sample::panicked(&message(number), "src/cart.rs", 150 + number % 100, 1);
        let name = format!("{}{number}", "語".repeat(150));
        sample::failed(&name, &Vec::from_iter(0..15), failure)
    };
    run.tests = (1..=failures).map(failed).collect();
    setup
}

fn add_everything_else(run: &mut Run) {
    let mut older = run.tests[0].clone();
    older.past.standing = Standing::Older;
    let flaky = (0..20).map(|number| Test {
        outcome: Outcome::Flaky,
        name: format!("flaky{number}"),
        ..run.tests[0].clone()
    });
    run.tests
        .extend(Vec::from_iter(flaky).into_iter().chain([older]));
    run.warnings = vec!["a long warning ".repeat(100); 30];
    run.probe = Some(probe_with_lead(sample::span(1, 1, 200, 1), "other();\n"));
}

fn probe_with_lead(span: crate::spectrum::Span, text: &str) -> Probe {
    let edit = Edit {
        file: 0,
        span,
        text: text.into(),
    };
    Probe {
        lead: Some(Lead {
            kind: ChangeKind::Constant,
            edits: vec![edit],
            passing_ran: 1,
        }),
        ..Probe::default()
    }
}

#[test]
fn one_cause_takes_sixty_lines_or_three_kilobytes_at_most() {
    let unalike = |number| format!("{}\n", "é".repeat(number as usize * 9)).repeat(70);
    for (failures, has_everything) in [(1, false), (3, false), (50, false), (1, true), (50, true)] {
        let mut setup = overflowing(failures, unalike);
        if has_everything {
            add_everything_else(&mut setup.run);
        }
        let terminal = setup.terminal();
        assert!(terminal.lines().count() <= 60, "{terminal}");
        assert!(terminal.contains("  | ééé") && terminal.contains("\n… cut to fit; to see all: "));
        assert!(
            terminal
                .lines()
                .last()
                .unwrap()
                .contains(" src/cart.rs:1:5 ("),
            "{terminal}"
        );

        let brief = setup.render(|report| report.brief());
        assert!(brief.len() <= 3000, "{brief}");
        for expected in ["  | ééé", "\n#1 src/cart.rs:1:5 (", "\nRerun: cargo "] {
            assert!(brief.contains(expected), "no {expected:?} in\n{brief}");
        }
        assert_eq!(brief.contains("\nA lead"), has_everything);
    }
}

#[test]
fn a_folded_block_shows_the_line_that_panicked() {
    let terminal = overflowing(1, |_| "short".into()).terminal();
    assert!(terminal.contains("\n151 | |     stepstep"), "{terminal}");
}

#[test]
fn many_alike_failures_are_told_once_and_a_few_each() {
    let message = |number| format!("got {number} for \"{}\"", "x".repeat(number as usize));
    let told = |setup: &Setup| setup.terminal().matches("  | got ").count();
    assert_eq!(told(&overflowing(3, message)), 3);
    let mut setup = overflowing(600, message);
    assert_eq!(told(&setup), 1);
    assert!(setup.terminal().contains(" and 596 more\n… cut to fit"));
    setup.extent.has_full_output = true;
    assert_eq!(told(&setup), 600);
}

#[test]
fn neighbours_share_a_snippet_unless_a_number_of_places_is_asked_for() {
    let mut setup = Setup::new();
    setup.scope.failing = vec!["cart".into()];
    let terminal = setup.terminal();
    assert_eq!(terminal.matches("--> src/cart.rs").count(), 1);
    assert!(terminal.contains(" #2 ("), "{terminal}");
    let mut setup = overflowing(1, |_| "short".into());
    setup.extent.has_every_snippet = true;
    assert_eq!(setup.terminal().matches("--> src/cart.rs").count(), 10);
}

#[test]
fn a_lead_is_in_every_format() {
    let mut setup = Setup::new();
    setup.run.probe = Some(probe_with_lead(sample::span(5, 30, 5, 33), "10"));
    let formats: [fn(&Report) -> String; 7] = [
        |report| report.terminal(),
        |report| report.brief(),
        |report| report.short(),
        |report| report.json(),
        |report| report.sarif(),
        |report| report.github(),
        |report| report.markdown(),
    ];
    for format in formats {
        let text = setup.render(format);
        assert!(text.contains("let discount = sum / 10;"), "{text}");
    }
    let sarif: Value = serde_json::from_str(&setup.render(|report| report.sarif())).unwrap();
    let lead = sarif["runs"][0]["results"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    let expected = json!({
        "deletedRegion": {"startLine": 5, "startColumn": 30, "endLine": 5, "endColumn": 33},
        "insertedContent": {"text": "10"},
    });
    assert_eq!(
        lead["fixes"][0]["artifactChanges"][0]["replacements"][0],
        expected
    );
}
