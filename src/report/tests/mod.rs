//! The renderers, on runs made by hand.

mod sizes;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::analysis::Scope;
use crate::git::History;
use crate::score::Scorer;
use crate::spectrum::sample;
use crate::spectrum::{Block, Outcome, SourceFile};

struct Setup {
    run: Run,
    scope: Scope,
    granularity: Granularity,
    extent: Extent,
    changed_files: BTreeSet<String>,
}

impl Setup {
    fn new() -> Self {
        Self {
            run: sample::run(),
            scope: Scope::default(),
            granularity: Granularity::Block,
            extent: Extent {
                top: 10,
                has_every_snippet: false,
                has_full_output: false,
            },
            changed_files: BTreeSet::new(),
        }
    }

    fn with_input<T>(&self, answer: impl FnOnce(ReportInput) -> T) -> T {
        answer(ReportInput {
            analysis: &Analysis::new(&self.run, &History::default(), &self.scope),
            changed_files: &self.changed_files,
            technique: &Technique::Scorer(Scorer::OCHIAI),
            viewpoint: &Viewpoint::default(),
        })
    }

    fn render(&self, format: impl FnOnce(&Report) -> String) -> String {
        self.with_input(|input| format(&Report::new(input, self.granularity, self.extent).unwrap()))
    }

    fn terminal(&self) -> String {
        anstream::adapter::strip_str(&self.render(|report| report.terminal())).to_string()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.render(|report| report.json())).unwrap()
    }

    /// Each place as "rank file lines".
    fn places(&self) -> Vec<String> {
        let place = |one: &Value| {
            format!(
                "{} {} {}",
                one["rank"],
                one["file"].as_str().unwrap(),
                one["lines"]
            )
        };
        self.json()["ranking"]
            .as_array()
            .unwrap()
            .iter()
            .map(place)
            .collect()
    }
}

#[test]
fn each_cause_gets_a_ranking_and_they_take_turns() {
    let mut setup = Setup::new();
    let expected = [
        "1 src/cart.rs [3,5,6,7]",
        "2 src/label.rs [2]",
        "3 src/cart.rs [1,2,3]",
        "4 src/label.rs [1,2]",
    ];
    assert_eq!(setup.places(), expected);
    let json = setup.json();
    assert_eq!(
        json["groups"][0]["failing"],
        json!(["cart::huge", "cart::large"])
    );
    // Ochiai, for a block that both failing tests and one passing test ran.
    let score = json["ranking"][2]["score"].as_f64().unwrap();
    assert!((score - 2.0 / 6f64.sqrt()).abs() < 1e-12);
    setup.extent.top = 2;
    assert_eq!(setup.places(), expected[..2]);
    setup.scope.ungrouped = true;
    assert_eq!(
        setup.places(),
        ["1 src/cart.rs [3,5,6,7]", "2 src/cart.rs [1,2,3]"]
    );
}

#[test]
fn coarser_and_finer_units_take_their_best_block_s_place() {
    let mut setup = Setup::new();
    setup.scope.failing = vec!["cart".into()];
    setup.granularity = Granularity::Line;
    let lines = [(1, 3), (1, 5), (1, 6), (1, 7), (5, 1), (5, 2)];
    assert_eq!(
        setup.places(),
        lines.map(|(rank, line)| format!("{rank} src/cart.rs [{line}]"))
    );
    setup.scope.failing.clear();
    for granularity in [Granularity::Function, Granularity::File] {
        setup.granularity = granularity;
        assert_eq!(
            setup.places(),
            ["1 src/cart.rs [3,5,6,7]", "2 src/label.rs [2]"]
        );
    }
}

#[test]
fn test_code_is_ranked_only_when_asked_for() {
    let mut setup = Setup::new();
    setup.scope.failing = vec!["label::short".into()];
    assert_eq!(
        setup.places(),
        ["1 src/label.rs [2]", "2 src/label.rs [1,2]"]
    );
    setup.scope.test_code = true;
    assert_eq!(
        setup.places()[..2],
        ["1 src/label.rs [2]", "1 src/label.rs [6,7,8]"]
    );
}

#[test]
fn underlines_and_columns_allow_for_tabs_and_wide_characters() {
    let terminal = Setup::new().terminal();
    let mut lines = terminal
        .lines()
        .skip_while(|line| !line.contains("--> src/label.rs:2:37"));
    let code = lines
        .find(|line| line.contains("&name[..4]"))
        .expect(&terminal);
    let before = unicode_width::UnicodeWidthStr::width(&code[..code.find("&name").unwrap()]);
    assert_eq!(lines.next().unwrap().find(" ^^^^^^^^^^"), Some(before - 1));
}

#[test]
fn every_way_of_failing_is_named() {
    let terminal = Setup::new().terminal();
    for expected in [
        "timed out at the limit of 1.5s",
        "panicked at tests/cart.rs:9:5",
        "|  right: 180",
        "run by 2 of 2 failing and 0 of 2 passing tests",
        "FLAKY other::flaky",
        "was ended by SIGABRT",
        "ORDER-DEPENDENT other::alone fails alone",
        "warning: 1 coverage record was malformed",
        "10 tests: 3 failed, 1 flaky, 2 order-dependent, 2 passed, 1 ignored, 1 not-run",
    ] {
        assert!(
            terminal.contains(expected),
            "no {expected:?} in\n{terminal}"
        );
    }
}

#[test]
fn doubt_and_blind_spots_are_admitted() {
    let mut setup = Setup::new();
    let terminal = setup.terminal();
    assert!(!terminal.contains("elsewhere") && terminal.contains("\nStart at src/cart.rs:3:18 ("));

    // Nothing tells these blocks apart.
    let block = setup.run.program.blocks[0].clone();
    setup.run.program.blocks.extend(vec![block; 200]);
    let failure = || sample::panicked("", "t.rs", 1, 1);
    setup.run.tests = vec![sample::failed("t", &Vec::from_iter(7..207), failure())];
    let terminal = setup.terminal();
    for expected in [
        "190 more blocks tied at #1",
        "the fault is probably elsewhere",
        "tests that pass, to compare with; `--since REV`",
        "\nOnly a guess: src/cart.rs:1:1 (",
    ] {
        assert!(
            terminal.contains(expected),
            "no {expected:?} in\n{terminal}"
        );
    }

    setup.run.tests = vec![sample::failed("t", &[6], failure())];
    assert!(setup.places().is_empty());
    assert!(
        setup
            .terminal()
            .contains("derives, proc macros, dependencies")
    );
}

#[test]
fn a_changed_file_is_named_in_every_format() {
    let mut setup = Setup::new();
    setup.changed_files.insert("src/label.rs".into());
    let formats: [fn(&Report) -> String; 7] = [
        |report| report.terminal(),
        |report| report.brief(),
        |report| report.json(),
        |report| report.sarif(),
        |report| report.github(),
        |report| report.markdown(),
        |report| report.html().unwrap(),
    ];
    for format in formats {
        assert!(
            setup
                .render(format)
                .contains("changed since the run: src/label.rs")
        );
    }
    let short = setup.render(|report| report.short());
    assert!(
        short
            .lines()
            .all(|l| l.contains("has changed") == l.starts_with("src/label.rs:"))
    );
}

const HOSTILE: &str = "=1,\"\x1b]0;x\x07\u{9b}2J\u{202e}</script><!--<img>```@all [a](b){0}%0A\r\n::error::x\n```\n# y";

/// The sample, with hostile text wherever a user's text can be.
fn hostile() -> Setup {
    let mut setup = Setup::new();
    let run = &mut setup.run;
    let text = run.program.files[0]
        .text
        .replace("sum / 100", &HOSTILE.replace('\n', " "));
    run.program.files[0] = SourceFile::new(format!("src/a{HOSTILE}.rs"), &text);
    run.program.functions[0].name = HOSTILE.into();
    run.warnings = vec![HOSTILE.into()];
    for test in &mut run.tests {
        test.name = format!("{HOSTILE}{}", test.name);
        if test.failure.is_some() {
            test.failure = Some(sample::panicked(HOSTILE, &run.program.files[0].path, 5, 9));
        }
    }
    run.tests[0].name = " ::error::x".into();
    setup
}

#[test]
fn no_format_lets_control_characters_or_workflow_commands_through() {
    let setup = hostile();
    let mut csv = Vec::new();
    spectrum_csv(&setup.run, &mut csv).unwrap();
    let explanation = |input: ReportInput| Explanation::new(input, 0, 5).unwrap().terminal(true);
    for text in [
        setup.render(|report| report.terminal()),
        setup.render(|report| report.brief()),
        setup.render(|report| report.short()),
        setup.render(|report| report.markdown()),
        setup.render(|report| report.json()),
        setup.render(|report| report.sarif()),
        setup.with_input(explanation),
        String::from_utf8(csv).unwrap(),
    ] {
        let without_colours = text.replace("\x1b[", "");
        assert!(
            !without_colours.contains(|c: char| c.is_control() && !"\n\t".contains(c)),
            "{text}"
        );
        let plain = anstream::adapter::strip_str(&text).to_string();
        assert!(
            !plain
                .lines()
                .any(|line| line.trim_start().starts_with("::")),
            "{plain}"
        );
    }
    assert_eq!(
        setup.json()["tests"][1]["name"],
        format!("{HOSTILE}cart::large")
    );
}

#[test]
fn workflow_commands_hold_hostile_text_in_one_line_each() {
    let github = hostile().render(|report| report.github());
    let count = |start| {
        github
            .lines()
            .filter(|line| line.starts_with(start))
            .count()
    };
    assert_eq!([count("::error file="), count("::warning file=")], [3, 4]);
    assert_eq!(
        github.lines().count(),
        7 + count("::notice title=faultloc::")
    );
    for line in github.lines() {
        let (properties, _) = line.split_once(' ').unwrap().1.split_once("::").unwrap();
        for property in properties.split(',') {
            let key = property.split_once('=').unwrap().0;
            assert!(["file", "line", "endLine", "col", "endColumn", "title"].contains(&key));
        }
    }
    assert!(github.contains("%250A"));
}

#[test]
fn markdown_keeps_hostile_text_inside_code() {
    let markdown = hostile().render(|report| report.markdown());
    // As in CommonMark, code runs to the next run of as many backticks.
    let (mut outside, mut open, mut run) = (String::new(), 0, 0);
    for character in markdown.chars() {
        if character == '`' {
            run += 1;
            continue;
        }
        assert!(open < 3 || run <= open, "a longer run could close a fence");
        open = if open == 0 {
            run
        } else if open == run {
            0
        } else {
            open
        };
        run = 0;
        outside.extend((open == 0).then_some(character));
    }
    assert!(
        outside.contains("**Rank 1**") && !outside.contains(['<', '@', '[']),
        "{outside}"
    );
}

#[test]
fn the_page_gains_no_markup_from_hostile_text() {
    let markup = |setup: Setup| {
        setup
            .render(|report| report.html().unwrap())
            .matches('<')
            .count()
    };
    assert_eq!(markup(hostile()), markup(Setup::new()));
}

#[test]
fn the_csv_is_the_spectrum_and_holds_no_formula() {
    let run = hostile().run;
    let mut bytes = Vec::new();
    spectrum_csv(&run, &mut bytes).unwrap();
    let rows: Vec<_> = ::csv::Reader::from_reader(&bytes[..])
        .records()
        .map(Result::unwrap)
        .collect();
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with('=')));
    let short = rows.iter().filter(|row| row[3].ends_with("label::short"));
    let short: Vec<_> = short
        .map(|row| [&row[4], &row[5], &row[7], &row[10], &row[11]].join(" "))
        .collect();
    assert_eq!(
        short,
        [
            "failed 3 1 false 1",
            "failed 5 2 false 1",
            "failed 6 6 true 1"
        ]
    );
    assert!(
        rows.iter()
            .any(|row| &row[4] == "ignored" && row[5].is_empty())
    );
}

#[test]
fn sarif_escapes_paths_links_and_placeholders() {
    let mut setup = Setup::new();
    setup.run.program.files[0].path = "src/a b#é.rs".into();
    setup.run.program.functions[0].name = "[a](1){0}".into();
    let sarif: Value = serde_json::from_str(&setup.render(|report| report.sarif())).unwrap();
    let first = &sarif["runs"][0]["results"][0];
    let location = &first["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "src/a%20b%23%C3%A9.rs");
    let region = json!({"startLine": 3, "startColumn": 18, "endLine": 7, "endColumn": 6});
    assert_eq!(location["region"], region);
    assert!(
        first["message"]["text"]
            .as_str()
            .unwrap()
            .contains(r"\[a\](1){{0}}")
    );
}

#[test]
fn explaining_covers_every_block_on_the_line() {
    let setup = Setup::new();
    let text = setup.with_input(|input| Explanation::new(input, 1, 2).unwrap().terminal(false));
    let text = anstream::adapter::strip_str(&text).to_string();
    for expected in [
        "#1: shop::label::label",
        "not ranked, as no failing test ran it",
        "Failing tests that ran it (1)\n  label::short",
        "Failing tests that did not (2)\n  cart::huge",
        "Passing tests that ran it (1)\n  label::empty",
        "ochiai",
        "cargo test -p shop --lib --features 'tax free' -- --exact label::short",
    ] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
    let comment = setup.with_input(|input| Explanation::new(input, 0, 4).err().unwrap());
    assert!(comment.to_string().ends_with("the nearest is on line 3"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// Loading admits spans that are empty, overlap, or start inside a character or a literal.
    #[test]
    fn any_spans_in_any_text_can_be_shown(
        lines in prop::collection::vec("[a{}\"/* \t\r語😀\u{85}\u{301}]{0,8}", 10),
        ends in prop::collection::vec([(1..=10u32, 1..14u32), (1..=10u32, 1..14u32)], 1..4),
    ) {
        let mut setup = Setup::new();
        let program = &mut setup.run.program;
        program.files[0] = SourceFile::new("src/cart.rs".into(), &lines.join("\n"));
        program.blocks[1].spans = (ends.iter())
            .map(|&[a, b]| (a.min(b), a.max(b)))
            .map(|(start, end)| sample::span(start.0, start.1, end.0, end.1))
            .collect();
        program.blocks[1].spans.sort();
        for granularity in [Granularity::Block, Granularity::Line] {
            setup.granularity = granularity;
            let all = setup.render(|r| r.terminal() + &r.brief() + &r.markdown() + &r.sarif() + &r.html().unwrap());
            prop_assert!(all.contains("shop::label::label") && !all.contains(['\r', '\u{85}']), "a suspect is missing, or a control got through");
        }
    }
}
