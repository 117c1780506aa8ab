//! The output of libtest, which libtest-mimic and rustdoc share.

use rustc_hash::FxHashMap;

/// The names in the output of `--list`.
pub fn listed_tests(output: &str) -> impl Iterator<Item = &str> {
    output.lines().filter_map(|line| {
        [": test", ": benchmark", ": bench"]
            .iter()
            .find_map(|kind| line.strip_suffix(kind))
    })
}

/// Starts the line that rustdoc prints before the output of a doctest that failed.
const RUSTDOC_FAILURE_PREFIX: &str = "Test executable failed (";

/// The output of a process that ran one test, less what the harness prints around the test's own.
pub fn without_harness_lines(output: &str, name: &str) -> String {
    let (announcement, listed, heading) = (
        format!("test {name} ... "),
        format!("    {name}"),
        format!("---- {name} "),
    );
    let lines = output
        .lines()
        .map(|line| line.strip_prefix(&announcement).unwrap_or(line));
    let is_from_rustdoc = output.trim_start().starts_with(RUSTDOC_FAILURE_PREFIX);
    let is_from_harness = |line: &str| {
        ["running 1 test", "failures:", "FAILED", &listed].contains(&line)
            || line.strip_suffix(" --- FAILED") == Some(name)
            || line.starts_with("test result: ")
            || line.starts_with(&heading)
            || is_from_rustdoc
                && (["stdout:", "stderr:"].contains(&line)
                    || line.starts_with(RUSTDOC_FAILURE_PREFIX))
    };
    let kept: Vec<_> = lines.filter(|line| !is_from_harness(line)).collect();
    kept.join("\n").trim_matches('\n').to_owned()
}

/// The counts in a harness's closing line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub passed: u32,
    pub failed: u32,
    pub ignored: u32,
}

impl Summary {
    /// Finds the last closing line: earlier ones come from harnesses that the test itself started.
    pub fn find(output: &str) -> Option<Self> {
        output
            .rmatch_indices("test result: ")
            .find_map(|(start, _)| {
                let line = output[start..].lines().next()?;
                let count =
                    |label: &str| line.split_once(label)?.0.rsplit(' ').next()?.parse().ok();
                Some(Self {
                    passed: count(" passed;")?,
                    failed: count(" failed;")?,
                    ignored: count(" ignored;")?,
                })
            })
    }
}

/// What a harness says of a test as it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Announced {
    Passed,
    Failed,
    Ignored,
    /// Other output came between the name and the result.
    Unclear,
}

/// Reads "test NAME ... RESULT", which may follow other output on its line. The name has the
/// padding that libtest-mimic adds after a kind.
pub fn announcement(line: &str) -> Option<(&str, Announced)> {
    let (prefix, result) = line.split_once(" ... ")?;
    let name = match prefix.strip_prefix("test ") {
        Some(name) => name,
        None => prefix.rsplit_once("test ")?.1,
    };
    let result = match result.trim_end() {
        "ok" => Announced::Passed,
        "FAILED" => Announced::Failed,
        result if result == "ignored" || result.starts_with("ignored, ") => Announced::Ignored,
        _ => Announced::Unclear,
    };
    Some((split_doctest_mode(name.trim()).0, result))
}

/// Splits the mode, such as "should panic", off an announced name. The mode is empty if there is none.
pub fn split_doctest_mode(name: &str) -> (&str, &str) {
    let modes = ["should panic", "compile fail", "compile"];
    name.rsplit_once(" - ")
        .filter(|(_, mode)| modes.contains(mode))
        .unwrap_or((name, ""))
}

/// libtest-mimic lists a test as "[kind] name", pads both as it runs, and lists a failure by name
/// alone. This is the part that all three have.
pub fn reported_name(name: &str) -> &str {
    let after_kind = name
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "));
    after_kind.map_or(name, |(_, name)| name).trim()
}

/// The failures of every report in `output`. Rustdoc prints one for each batch of doctests.
pub fn failures_in(output: &str) -> Vec<(&str, &str)> {
    let reports = output.split_inclusive("\ntest result: ");
    reports.flat_map(last_failures_in).collect()
}

/// Each test that the last report in `output` lists as failed, with its captured output.
pub fn last_failures_in(output: &str) -> Vec<(&str, &str)> {
    let Some((outputs, list)) = output.rsplit_once("\nfailures:\n") else {
        return Vec::new();
    };
    let mut sections = FxHashMap::default();
    for (heading, body) in outputs
        .split("\n---- ")
        .filter_map(|section| section.split_once(" ----\n"))
    {
        sections
            .entry(heading.strip_suffix(" stdout").unwrap_or(heading))
            .or_insert(body);
    }
    let list = list.split("\ntest result: ").next().unwrap_or(list);
    let names = list.lines().filter_map(|line| line.strip_prefix("    "));
    names
        .map(|name| (name, sections.get(name).map_or("", |body| body.trim())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_anything() {
        let output =
            "noise\nb: test: test\n[json] a/b c: test\nfast: benchmark\n\n2 tests, 1 benchmark\n";
        assert_eq!(
            Vec::from_iter(listed_tests(output)),
            ["b: test", "[json] a/b c", "fast"]
        );
    }

    #[test]
    fn the_last_summary_counts() {
        let output = "test result: ok. 5 passed; 0 failed; 0 ignored; 0 measured\n\
                      test result: FAILED. 0 passed; 1 failed; 2 ignored; 0 measured\ntest result: noise";
        assert_eq!(
            Summary::find(output),
            Some(Summary {
                passed: 0,
                failed: 1,
                ignored: 2
            })
        );
        assert_eq!(Summary::find("running 1 test\n"), None);
    }

    #[test]
    fn only_the_tests_own_output_is_kept() {
        let output = "\nrunning 1 test\ntest a ... Error: 1\nFAILED\n\nfailures:\n\nfailures:\n    a\n\ntest result: FAILED.\n";
        assert_eq!(without_harness_lines(output, "a"), "Error: 1");
        let doctest = "Test executable failed (exit status: 1).\n\nstderr:\nError: 1\n";
        assert_eq!(without_harness_lines(doctest, "a"), "Error: 1");
    }

    #[test]
    fn failures_come_with_their_output() {
        let report = "\nfailures:\n\n---- a stdout ----\nboom\n\nfailures:\n    a\n    b c\n\ntest result: FAILED.\n";
        assert_eq!(failures_in(report), [("a", "boom"), ("b c", "")]);
        assert_eq!(failures_in(&report.repeat(2)).len(), 4);
    }

    #[test]
    fn a_report_that_a_test_printed_adds_no_failure() {
        let inner = "\nfailures:\n    other\n\ntest result: FAILED.\n";
        let report = format!(
            "\nfailures:\n\n---- a stdout ----\n{inner}boom\n\nfailures:\n    a\n\ntest result: FAILED.\n"
        );
        let failures = last_failures_in(&report);
        assert_eq!(failures.len(), 1);
        assert!(failures[0].0 == "a" && failures[0].1.ends_with("boom"));
    }

    #[test]
    fn announcement_gives_the_name_and_the_result() {
        use Announced::*;
        for (line, expected) in [
            ("test a::b ... ok", Some(("a::b", Passed))),
            ("noisetest a - should panic ... FAILED", Some(("a", Failed))),
            (
                "test [json] a b   ... ignored, too slow",
                Some(("[json] a b", Ignored)),
            ),
            ("test a ... what the test printed", Some(("a", Unclear))),
            ("test a has been running for over 60 seconds", None),
        ] {
            assert_eq!(announcement(line), expected);
        }
    }
}
