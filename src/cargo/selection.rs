//! Cargo's own flags for choosing what to build and test.

use std::collections::BTreeSet;
use std::ffi::OsString;

use super::config::overrides_tool;
use super::{HarnessArguments, NameFilter};
use crate::spectrum::{Run, Suite};

/// The flags are passed to `cargo test` as given, so each has cargo's meaning.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Parts of the names of the tests to run.
    pub filters: Vec<String>,
    pub harness_arguments: Vec<OsString>,
    /// The flags that decide what code is compiled: features, profile and platform.
    pub code_flags: Vec<String>,
    /// Those that choose targets, such as `--lib`.
    pub target_flags: Vec<String>,
    /// The rest, among them those that choose packages.
    pub other_flags: Vec<String>,
    /// Those that only change what cargo prints or whether it runs tests, such as `--timings`. Our
    /// own builds don't get them.
    pub output_flags: Vec<String>,
}

impl Selection {
    pub fn whole_workspace() -> Self {
        Self {
            other_flags: vec!["--workspace".to_owned()],
            ..Self::default()
        }
    }

    /// Builds the packages of a run's tests as that run did.
    pub fn of_run(run: &Run) -> Self {
        let packages = BTreeSet::from_iter(run.tests.iter().map(|test| &test.suite.package));
        Self {
            code_flags: run.cargo_flags.clone(),
            other_flags: Vec::from_iter(packages.iter().map(|name| format!("--package={name}"))),
            ..Self::default()
        }
    }

    /// The platform that `--target` names.
    pub fn triple(&self) -> Option<&str> {
        self.list_targets().next()
    }

    pub(super) fn list_targets(&self) -> impl Iterator<Item = &str> {
        let flags = self.code_flags.iter();
        flags.filter_map(|flag| flag.strip_prefix("--target="))
    }

    /// Returns the values of `--config`, of which later ones take precedence.
    pub fn list_config_values(&self) -> Vec<String> {
        let flags = self.other_flags.iter();
        flags
            .filter_map(|flag| flag.strip_prefix("--config="))
            .map(str::to_owned)
            .collect()
    }

    /// Returns this selection without the `--config` values that would take precedence over our
    /// shims. [`super::Toolchain`] has read them, so they are still honoured.
    pub fn without_tool_overrides(&self) -> Self {
        let mut selection = self.clone();
        selection.other_flags.retain(|flag| {
            let table = flag
                .strip_prefix("--config=")
                .and_then(|value| value.parse().ok());
            !table.is_some_and(|table| overrides_tool(&table))
        });
        selection
    }

    /// Returns whether cargo or the harness would only build, or only print something.
    pub fn runs_no_tests(&self) -> bool {
        self.output_flags
            .iter()
            .any(|flag| flag == "--no-run" || flag == "--unit-graph")
            || HarnessArguments::parse(&self.harness_arguments).runs_nothing
    }

    /// Returns whether the user asked for cargo's JSON messages.
    pub fn requests_json_messages(&self) -> bool {
        let mut flags = self.output_flags.iter();
        flags.any(|flag| flag.starts_with("--message-format=") && flag.contains("json"))
    }

    /// Returns `output_flags`, with the JSON equivalent of the user's `--message-format`.
    pub(super) fn list_output_flags(&self) -> Vec<String> {
        let mut flags = self.output_flags.clone();
        if !self.requests_json_messages() {
            let is_short = flags.iter().any(|flag| flag == "--message-format=short");
            flags.retain(|flag| !flag.starts_with("--message-format="));
            flags.push("--message-format=json-render-diagnostics".to_owned());
            flags.extend(is_short.then(|| "--message-format=json-diagnostic-short".to_owned()));
        }
        flags
    }

    /// Returns all the arguments that each harness receives.
    pub fn parse_harness_arguments(&self) -> HarnessArguments {
        let filters = self.filters.iter().map(OsString::from);
        let arguments: Vec<_> = filters
            .chain(self.harness_arguments.iter().cloned())
            .collect();
        HarnessArguments::parse(&arguments)
    }

    pub fn is_only_doctests(&self) -> bool {
        self.target_flags == ["--doc"]
    }

    /// Only the targets of `suites`. The packages stay, since they decide the dependencies' features.
    pub fn narrowed_to(&self, suites: &[&Suite]) -> Self {
        let flags: BTreeSet<_> = suites
            .iter()
            .map(|suite| suite.target_flags().join("="))
            .collect();
        Self {
            target_flags: Vec::from_iter(flags),
            ..self.clone()
        }
    }

    /// Everything to put after `cargo test`, the harness's arguments last.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        // Cargo takes one filter itself, and with one it leaves out doctests and examples.
        let (own_filter, more_filters) = self.filters.split_at(self.filters.len().min(1));
        (self.build_flags().into_iter())
            .chain(own_filter.iter().cloned())
            .chain(["--".to_owned()])
            .chain(more_filters.iter().cloned())
            .map(OsString::from)
            .chain(self.harness_arguments.iter().cloned())
            .collect()
    }

    /// Returns the arguments of `cargo nextest run` or `list` for the selected tests that match
    /// `filter`. nextest has other names for a few flags.
    pub fn list_nextest_arguments(&self, filter: &NameFilter) -> Vec<OsString> {
        let flags = self.build_flags();
        flags
            .iter()
            .map(|flag| for_nextest(flag).into())
            .chain(["--".into()])
            .chain(self.parse_harness_arguments().selecting(filter))
            .collect()
    }

    fn build_flags(&self) -> Vec<String> {
        [&self.code_flags[..], &self.target_flags, &self.other_flags].concat()
    }
}

/// nextest's spelling of one of cargo's flags.
pub fn for_nextest(flag: &str) -> String {
    match flag.split_once('=') {
        Some(("--profile", name)) => format!("--cargo-profile={name}"),
        Some(("--jobs", count)) => format!("--build-jobs={count}"),
        _ => flag.to_owned(),
    }
}
