//! Commands that run tests again, quoted for a POSIX shell.

use std::collections::BTreeSet;

use crate::cargo::for_nextest;
use crate::spectrum::{DoctestName, Run, SuiteKind, Test, TestRunner};
use crate::text::escape_controls;

/// Where the names take more, their modules stand for them, and then their whole targets.
const MOST_FILTER_BYTES: usize = 600;

/// One command line for all of `tests`. It may run others too.
pub fn rerun_command<'a>(tests: impl IntoIterator<Item = &'a Test>, run: &Run) -> String {
    // Cargo does not take `--doc` together with other targets, and a plain `main` takes no names.
    let mut batches = [const { Vec::new() }; 3];
    for test in tests {
        let is_doctest = test.suite.kind == SuiteKind::Doc;
        batches[if is_doctest {
            2
        } else {
            usize::from(!test.suite.has_harness)
        }]
        .push(test);
    }
    let batches = batches.iter().filter(|batch| !batch.is_empty());
    Vec::from_iter(batches.map(|batch| command(batch, run))).join("; ")
}

fn command(tests: &[&Test], run: &Run) -> String {
    let is_nextests = run.runner == TestRunner::Nextest && tests[0].suite.kind != SuiteKind::Doc;
    let (mut words, flags) = match is_nextests {
        true => (
            vec!["cargo", "nextest", "run"],
            run.cargo_flags
                .iter()
                .map(|flag| for_nextest(flag))
                .collect(),
        ),
        false => (vec!["cargo", "test"], run.cargo_flags.clone()),
    };
    let suites = BTreeSet::from_iter(tests.iter().map(|test| &test.suite));
    let packages = BTreeSet::from_iter(suites.iter().map(|suite| &*suite.package));
    words.extend(packages.into_iter().flat_map(|package| ["-p", package]));
    words.extend(
        BTreeSet::from_iter(suites.iter().map(|suite| suite.target_flags()))
            .into_iter()
            .flatten(),
    );
    words.extend(flags.iter().map(String::as_str));
    if suites.len() > 1 || is_nextests && tests.len() > 1 {
        words.push("--no-fail-fast");
    }
    let arguments = harness_arguments(tests, run);
    if !arguments.is_empty() {
        words.push("--");
        words.extend(arguments);
    }
    command_line(words)
}

pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let words: Vec<_> = words.into_iter().map(escape_controls).collect();
    shlex::try_join(words.iter().map(String::as_str)).expect("escaped text has no NUL")
}

fn harness_arguments<'a>(tests: &[&'a Test], run: &'a Run) -> Vec<&'a str> {
    let fitting = |filter: fn(&'a str) -> Option<&'a str>| {
        let filters: BTreeSet<_> =
            (tests.iter().map(|test| filter(&test.name))).collect::<Option<_>>()?;
        let bytes: usize = filters.iter().map(|filter| filter.len() + 1).sum();
        (bytes <= MOST_FILTER_BYTES || tests.len() == 1).then_some(filters)
    };
    let (options, filters): (&[_], _) = if tests[0].suite.kind == SuiteKind::Doc {
        (
            &[],
            fitting(|name| Some(DoctestName::parse(name)?.filter())),
        )
    } else if !tests[0].suite.has_harness {
        return Vec::new();
    } else if let Some(names) =
        fitting(|name| Some(name).filter(|name| !name.ends_with(Test::WHOLE_SUITE)))
    {
        (&["--exact"], Some(names))
    } else {
        (&[], fitting(|name| Some(&name[..name.rfind("::")? + 2])))
    };
    // What the user skipped must stay skipped, though the filters may now select it.
    let is_needed = |option: &&str| options.is_empty() || !option.starts_with("--skip");
    let users = run.harness_options.iter().map(String::as_str);
    // Nextest takes an option's value only as a word of its own.
    let users = users
        .filter(is_needed)
        .flat_map(|option| option.splitn(2, '='));
    let mut words = Vec::from_iter(users.chain(options.iter().copied()));
    let filters = filters.unwrap_or_default();
    words.extend(
        filters
            .iter()
            .any(|name| name.starts_with('-'))
            .then_some("--"),
    );
    words.extend(filters);
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::{Outcome, sample};

    fn test(name: &str, kind: SuiteKind, has_harness: bool) -> Test {
        let mut test = sample::test(name, Outcome::Failed, &[]);
        (test.suite.kind, test.suite.has_harness) = (kind, has_harness);
        test
    }

    #[test]
    fn rerun_commands_survive_the_shell() {
        let run = sample::run();
        let arguments = |name, kind, has_harness| {
            let command = rerun_command([&test(name, kind, has_harness)], &run);
            shlex::split(&command).unwrap()[4..].join("|")
        };
        assert_eq!(
            arguments("it's $(a) b", SuiteKind::Test, true),
            "--test|shop|--features|tax free|--|--exact|it's $(a) b"
        );
        assert!(arguments("-1", SuiteKind::Lib, true).ends_with("--exact|--|-1"));
        assert!(arguments("main", SuiteKind::Test, false).ends_with("tax free"));
        let doctest = |name| arguments(name, SuiteKind::Doc, true);
        assert!(doctest("src/lib.rs - cart::total (line 3)").ends_with("--|cart::total"));
        assert!(doctest("src/lib.rs - (line 1)").ends_with("--|src/lib.rs"));
    }

    #[test]
    fn one_short_line_covers_any_number_of_failures() {
        let mut run = Run::default();
        let mixed = [
            test("a", SuiteKind::Lib, true),
            test("b", SuiteKind::Test, true),
            test("src/lib.rs - c (line 3)", SuiteKind::Doc, true),
        ];
        assert_eq!(
            rerun_command(&mixed, &run),
            "cargo test -p shop --lib --test shop --no-fail-fast -- --exact a b; cargo test -p shop --doc -- c"
        );
        run.harness_options = vec!["--skip=m1::costly".into()];
        let many = |name: fn(usize) -> String| {
            let tests =
                Vec::from_iter((0..900).map(|number| test(&name(number), SuiteKind::Lib, true)));
            rerun_command(&tests, &run)
        };
        assert_eq!(
            many(|n| format!("m{}::t{n}", n % 2)),
            "cargo test -p shop --lib -- --skip m1::costly m0:: m1::"
        );
        assert_eq!(
            many(|n| format!("t{n}")),
            "cargo test -p shop --lib -- --skip m1::costly"
        );
    }
}
