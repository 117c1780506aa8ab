//! nextest's `libtest-json-plus` events, version 0.1, and its JSON listing. No I/O.
//!
//! nextest does not escape the names in events, so a line need not be valid JSON until after its name.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::spectrum::{Suite, SuiteKind};

#[derive(Debug, PartialEq)]
pub(super) enum NextestEvent {
    TestStarted(TestName),
    TestEnded(EndedTest),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TestName {
    pub package: String,
    pub target: String,
    pub name: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct EndedTest {
    pub test: TestName,
    pub status: NextestStatus,
    pub was_retried: bool,
    pub duration: Duration,
    /// Only a failure has any.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextestStatus {
    Passed,
    Failed,
    TimedOut,
    /// It passed on a retry, and the project counts that as a failure.
    FailedAsFlaky,
    Ignored,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventDetails {
    exec_time: f64,
    reason: String,
    stdout: String,
}

impl NextestEvent {
    pub fn parse(line: &str) -> Option<Self> {
        let (event, rest) = line
            .strip_prefix(r#"{"type":"test","event":""#)?
            .split_once(r#"","name":""#)?;
        let (full_name, details) = match rest.find(r#"","exec_time":"#) {
            // A line that was too long has lost its middle, and with that only the output.
            Some(end) => (
                &rest[..end],
                serde_json::from_str(&format!("{{{}", &rest[end + 2..])).unwrap_or_default(),
            ),
            None => (rest.strip_suffix("\"}")?, EventDetails::default()),
        };
        let (package, rest) = full_name.split_once("::")?;
        let (target, name) = rest.split_once('$')?;
        let retried = name
            .rsplit_once('#')
            .filter(|(_, attempts)| attempts.parse().is_ok_and(|count: u32| count > 1));
        let test = TestName {
            package: package.to_owned(),
            target: target.to_owned(),
            name: retried.map_or(name, |(name, _)| name).to_owned(),
        };
        let status = match (event, &*details.reason) {
            ("started", _) => return Some(Self::TestStarted(test)),
            ("ok", _) => NextestStatus::Passed,
            ("ignored", _) => NextestStatus::Ignored,
            ("failed", "time limit exceeded") => NextestStatus::TimedOut,
            ("failed", "flaky test treated as failure") => NextestStatus::FailedAsFlaky,
            ("failed", _) => NextestStatus::Failed,
            _ => return None,
        };
        Some(Self::TestEnded(EndedTest {
            test,
            status,
            was_retried: retried.is_some(),
            duration: Duration::try_from_secs_f64(details.exec_time).unwrap_or_default(),
            output: details.stdout,
        }))
    }
}

/// The output of `cargo nextest list --message-format json`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Listing {
    rust_suites: BTreeMap<String, ListedSuite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedSuite {
    package_name: String,
    binary_name: String,
    kind: String,
    #[serde(default)]
    testcases: BTreeMap<String, ListedTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedTest {
    filter_match: FilterMatch,
}

#[derive(Deserialize)]
struct FilterMatch {
    /// Why the test is not selected. Absent for one that is.
    reason: Option<String>,
}

impl Listing {
    pub fn contains(&self, suite: &Suite, name: &str) -> bool {
        self.find_suite(suite)
            .is_some_and(|listed| listed.testcases.contains_key(name))
    }

    /// Returns each test of `suite` that the filters select, and whether it is ignored.
    pub fn list_tests(&self, suite: &Suite) -> impl Iterator<Item = (&str, bool)> {
        let tests = self
            .find_suite(suite)
            .into_iter()
            .flat_map(|listed| &listed.testcases);
        tests.filter_map(|(name, test)| match test.filter_match.reason.as_deref() {
            None => Some((name.as_str(), false)),
            Some("ignored") => Some((name.as_str(), true)),
            Some(_) => None,
        })
    }

    fn find_suite(&self, suite: &Suite) -> Option<&ListedSuite> {
        self.rust_suites.values().find(|listed| {
            listed.package_name == suite.package
                && listed.binary_name == suite.target
                && SuiteKind::from_target_kind(&listed.kind) == suite.kind
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_may_contain_any_character() {
        let line = r#"{"type":"test","event":"failed","name":"a-b::it$m::"x\$#3","exec_time":0.5,"stdout":"no\n"}"#;
        let expected = EndedTest {
            test: TestName {
                package: "a-b".into(),
                target: "it".into(),
                name: r#"m::"x\$"#.into(),
            },
            status: NextestStatus::Failed,
            was_retried: true,
            duration: Duration::from_millis(500),
            output: "no\n".into(),
        };
        assert_eq!(
            NextestEvent::parse(line),
            Some(NextestEvent::TestEnded(expected))
        );
    }
}
