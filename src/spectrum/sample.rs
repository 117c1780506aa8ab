//! A small run for tests, with every kind of outcome and cause.

use super::*;

const CART: &str = "\
pub fn total(prices: &[u32]) -> u32 {
    let sum: u32 = prices.iter().sum();
    if sum > 100 {
        // Large orders get a tenth off.
        let discount = sum / 100;
        sum - discount
    } else {
        sum
    }
}
";

const LABEL: &str = "\
pub fn label(name: &str) -> &str {
\tif name.is_empty() { \"商品\" } else { &name[..4] }
}

#[test]
fn short() {
    label(\"tea\");
}
";

pub(crate) fn run() -> Run {
    let function = |file, name: &str, span| Function {
        file,
        name: name.into(),
        span,
        is_test_code: name == "shop::label::short",
    };
    let block = |function, spans: &[Span]| Block {
        function,
        spans: spans.to_vec(),
    };
    let program = Program {
        declarations: Vec::new(),
        files: vec![
            SourceFile::new("src/cart.rs".into(), CART),
            SourceFile::new("src/label.rs".into(), LABEL),
        ],
        functions: vec![
            function(0, "shop::cart::total", span(1, 1, 10, 2)),
            function(1, "shop::label::label", span(1, 1, 3, 2)),
            function(1, "shop::label::short", span(6, 1, 8, 2)),
        ],
        blocks: vec![
            block(0, &[span(1, 1, 3, 17)]),
            block(0, &[span(3, 18, 7, 6)]),
            block(0, &[span(8, 9, 8, 12)]),
            block(1, &[span(1, 1, 2, 20)]),
            block(1, &[span(2, 23, 2, 31)]),
            block(1, &[span(2, 41, 2, 51)]),
            block(2, &[span(6, 1, 8, 2)]),
        ],
    };
    let wrong_total = "assertion `left == right` failed\n  left: 198\n right: 180";
    let too_short = "byte index 4 is out of bounds of `tea`";
    let timed_out = Cause::TimedOut {
        limit_milliseconds: 1500,
    };
    let tests = vec![
        failed("cart::huge", &[0, 1], ended(timed_out)),
        failed(
            "cart::large",
            &[0, 1],
            panicked(wrong_total, "tests/cart.rs", 9, 5),
        ),
        test("cart::small", Outcome::Passed, &[0, 2]),
        test("label::empty", Outcome::Passed, &[3, 4]),
        failed(
            "label::short",
            &[3, 5, 6],
            panicked(too_short, "src/label.rs", 2, 42),
        ),
        unsteady("other::alone", Outcome::FailsOnlyAlone, Cause::Exited(3)),
        unsteady(
            "other::flaky",
            Outcome::Flaky,
            Cause::Crashed("SIGABRT".into()),
        ),
        test("other::ignored", Outcome::Ignored, &[]),
        test("other::late", Outcome::NotRun, &[]),
        unsteady(
            "other::together",
            Outcome::FailsOnlyTogether,
            Cause::Stopped,
        ),
    ];
    Run {
        program,
        tests,
        cargo_flags: vec!["--features".into(), "tax free".into()],
        warnings: vec!["1 coverage record was malformed, and skipped".into()],
        ..Run::default()
    }
}

pub(crate) fn span(line: u32, column: u32, end_line: u32, end_column: u32) -> Span {
    Span {
        start: Position { line, column },
        end: Position {
            line: end_line,
            column: end_column,
        },
    }
}

pub(crate) fn test(name: &str, outcome: Outcome, blocks: &[BlockId]) -> Test {
    Test {
        suite: Suite {
            package: "shop".into(),
            kind: SuiteKind::Lib,
            target: "shop".into(),
            has_harness: true,
        },
        name: name.into(),
        outcome,
        milliseconds: 2,
        hits: Hits::new(blocks.iter().map(|&block| (block, 1)).collect()),
        assumed: Hits::default(),
        past: Past::default(),
        failure: None,
        trace: None,
    }
}

pub(crate) fn failed(name: &str, blocks: &[BlockId], failure: Failure) -> Test {
    Test {
        failure: Some(failure),
        ..test(name, Outcome::Failed, blocks)
    }
}

fn unsteady(name: &str, outcome: Outcome, cause: Cause) -> Test {
    Test {
        outcome,
        ..failed(name, &[0], ended(cause))
    }
}

fn ended(cause: Cause) -> Failure {
    Failure {
        cause,
        output: String::new(),
        panics: Vec::new(),
    }
}

pub(crate) fn panicked(message: &str, file: &str, line: u32, column: u32) -> Failure {
    let site = Location {
        file: file.into(),
        line,
        column,
    };
    Failure {
        cause: Cause::Reported,
        output: format!("thread 'main' panicked at {file}:{line}:{column}:\n{message}\n"),
        panics: vec![Panic {
            thread: "main".into(),
            message: message.into(),
            site: site.clone(),
            frames: vec![Frame {
                function: "shop::caller".into(),
                location: Some(site),
            }],
        }],
    }
}
