//! Cargo's own flags for choosing what to build and test. They are only collected and passed on.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::cargo::Selection;

const PACKAGES: &str = "Package selection";
const TARGETS: &str = "Target selection";
const BUILDING: &str = "Building";
const CARGO_OUTPUT: &str = "Cargo's output";

/// The id of `-Z`, which has no long name.
const UNSTABLE: &str = "unstable";

/// Those of [`BUILDING`] that decide what code is compiled.
#[rustfmt::skip]
const CODE_FLAGS: [&str; 6] =
    ["all-features", "no-default-features", "release", "features", "profile", "target"];

#[rustfmt::skip]
fn cargo_flags() -> Vec<Arg> {
    let switch = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
    };
    let one = |name, value, help| switch(name, help).value_name(value).action(ArgAction::Set);
    let many = |name, value, help| one(name, value, help).action(ArgAction::Append);
    let packages = vec![
        many("package", "SPEC", "Package to test").short('p'),
        switch("workspace", "Test all packages in the workspace"),
        switch("all", "An alias for --workspace").hide(true),
        many("exclude", "SPEC", "Exclude a package from the test"),
    ];
    let mut targets = vec![
        switch("lib", "Test only the library"),
        switch("bins", "Test all binaries"),
        many("bin", "NAME", "Test only this binary"),
        switch("tests", "Test all targets that have `test = true`"),
        many("test", "NAME", "Test only this integration test"),
        switch("examples", "Test all examples"),
        many("example", "NAME", "Test only this example"),
        switch("benches", "Test all targets that have `bench = true`"),
        many("bench", "NAME", "Test only this benchmark"),
        switch("all-targets", "Test all targets, which leaves out doctests"),
    ];
    let others = targets.iter().map(Arg::get_id);
    targets.push(switch("doc", "Test only the library's documentation").conflicts_with_all(others));
    let building = vec![
        many("features", "FEATURES", "Space or comma separated list of features to activate").short('F'),
        switch("all-features", "Activate all available features"),
        switch("no-default-features", "Do not activate the `default` feature"),
        switch("release", "Build in release mode").short('r').conflicts_with("profile"),
        one("profile", "NAME", "Build with this profile"),
        many("target", "TRIPLE", "Build for this target triple"),
        one("jobs", "N", "Number of parallel build jobs; for tests, pass `-- --test-threads N`")
            .short('j').allow_negative_numbers(true),
        switch("locked", "Assert that Cargo.lock will remain unchanged"),
        switch("offline", "Run without accessing the network"),
        switch("frozen", "Both --locked and --offline"),
        switch("ignore-rust-version", "Ignore `rust-version` in packages"),
        many("config", "KEY=VALUE|PATH", "Override a value of cargo's configuration"),
        Arg::new(UNSTABLE).short('Z').value_name("FLAG").action(ArgAction::Append).help("An unstable flag of cargo"),
    ];
    let output = vec![
        switch("no-run", "Compile, but don't run tests"),
        switch("verbose", "Use verbose output (-vv for that of build scripts too)").short('v').action(ArgAction::Count),
        many("message-format", "FORMAT", "The format of the compiler's messages"),
        switch("timings", "Write a report on the build's timing"),
        switch("future-incompat-report", "Print a report on future incompatibilities"),
        switch("unit-graph", "Print the build graph as JSON (unstable)").hide(true),
    ];
    let groups = [(PACKAGES, packages), (TARGETS, targets), (BUILDING, building), (CARGO_OUTPUT, output)].into_iter();
    groups.flat_map(|(heading, flags)| flags.into_iter().map(move |flag| flag.help_heading(heading))).collect()
}

/// For flags that come from a file.
pub(super) fn parse(arguments: Vec<String>) -> Result<Selection> {
    let command = Selection::augment_args(Command::new("cargo_args").no_binary_name(true));
    // Accepted as by `cargo test`. Every test of a labelled bug runs anyway.
    let no_fail_fast = Arg::new("no-fail-fast").long("no-fail-fast");
    let command = command.arg(no_fail_fast.action(ArgAction::SetTrue));
    let matches = command.try_get_matches_from(arguments)?;
    Ok(Selection::from_arg_matches(&matches)?)
}

impl Args for Selection {
    fn augment_args(command: Command) -> Command {
        let words = |name, help| {
            Arg::new(name)
                .action(ArgAction::Append)
                .help(help)
                .help_heading(None)
        };
        let filters = words(
            "TESTNAME",
            "Run only tests whose names contain one of these",
        );
        let harness = words("ARGS", "Arguments for the test harness").last(true);
        command
            .args([filters, harness.value_parser(value_parser!(OsString))])
            .args(cargo_flags())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Selection {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name: &str| matches.get_many::<String>(name).unwrap_or_default();
        let spelled = |flag: &Arg| -> Vec<_> {
            let name = flag.get_id().as_str();
            match flag.get_action() {
                ArgAction::SetTrue => {
                    Vec::from_iter(matches.get_flag(name).then(|| format!("--{name}")))
                }
                ArgAction::Count => vec![format!("--{name}"); matches.get_count(name).into()],
                _ if name == UNSTABLE => values(name).map(|value| format!("-Z{value}")).collect(),
                _ => values(name)
                    .map(|value| format!("--{name}={value}"))
                    .collect(),
            }
        };
        let mut selection = Self {
            filters: values("TESTNAME").cloned().collect(),
            harness_arguments: matches
                .get_many("ARGS")
                .unwrap_or_default()
                .cloned()
                .collect(),
            ..Self::default()
        };
        for flag in cargo_flags() {
            let list = match flag.get_help_heading() {
                Some(TARGETS) => &mut selection.target_flags,
                Some(CARGO_OUTPUT) => &mut selection.output_flags,
                _ if CODE_FLAGS.contains(&flag.get_id().as_str()) => &mut selection.code_flags,
                _ => &mut selection.other_flags,
            };
            list.extend(spelled(&flag));
        }
        Ok(selection)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
