//! Projects whose tests nextest runs.

use crate::project::{Output, Project, manifest};

const SETTINGS: &str = r#"
experimental = ["setup-scripts"]
[scripts.setup.database]
command = ["sh", "-c", "echo DATABASE=ready >> $NEXTEST_ENV"]
[test-groups]
serial = { max-threads = 1 }
[profile.default]
default-filter = "not test(live)"
slow-timeout = "600s"
[[profile.default.scripts]]
filter = "all()"
setup = "database"
[[profile.default.overrides]]
filter = "test(retried)"
retries = 1
[[profile.default.overrides]]
filter = "test(grouped)"
test-group = "serial"
"#;

const LIBRARY: &str = r#"
/// ```
/// assert_eq!(demo::next(0), 1);
/// ```
pub fn next(number: u32) -> u32 {
    if number > 5 {
        return [number][1 / number as usize + 1]; // FAULT
    }
    number + 1
}
pub static ONCE: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
"#;

const TESTS: &str = r#"
fn take_turn() {
    std::fs::File::create_new("turn").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    std::fs::remove_file("turn").unwrap();
}
#[test] fn grouped_a() { take_turn(); demo::ONCE.set(demo::next(1)).unwrap() }
#[test] fn grouped_b() { take_turn(); demo::ONCE.set(demo::next(2)).unwrap() }
#[test] fn set_up() { assert_eq!(std::env::var("DATABASE").unwrap(), "ready") }
#[test] fn retried() { if std::fs::File::create_new("tried").is_ok() { panic!() } std::fs::remove_file("tried").unwrap() }
#[test] fn live() { std::fs::write("live", "").unwrap() }
#[test] #[ignore] fn large() { demo::next(6); }
#[test] #[ignore] fn hangs() { loop { std::thread::park() } }
#[test] #[ignore] fn aborts() { std::process::abort() }
"#;

fn project() -> Project {
    Project::with_files(&[
        (".config/nextest.toml", SETTINGS),
        ("src/lib.rs", LIBRARY),
        ("tests/it.rs", TESTS),
    ])
}

#[test]
#[ignore = "needs nextest"]
fn the_projects_settings_hold() {
    let project = project();
    project.cargo(&["nextest", "run"]).expect_code(0);
    assert_eq!(
        project.faultloc_json(&[]).expect_code(0).outcomes(),
        [
            "aborts: ignored",
            "grouped_a: passed",
            "grouped_b: passed",
            "hangs: ignored",
            "large: ignored",
            "retried: flaky",
            "set_up: passed",
            "src/lib.rs - next (line 2): passed",
        ]
    );
    assert!(!project.root.join("live").exists());

    project.faultloc(&["--runner", "cargo"]).expect_code(100);
    project.write(
        "Cargo.toml",
        manifest("[workspace.metadata.faultloc]\nrunner = 'cargo'"),
    );
    project.faultloc(&[]).expect_code(100);
    project
        .faultloc(&["--runner", "nextest", "no_such_test"])
        .expect_code(4);
}

#[test]
#[ignore = "needs nextest"]
fn failures_are_ranked_whole_or_in_parts() {
    let project = project();
    let run = |more: &[&str]| {
        project.faultloc_json(&[more, &["--timeout", "2", "--", "--include-ignored"]].concat())
    };
    let output = run(&[]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    let json = output.json();
    let test = |name: &str| {
        json["tests"]
            .as_array()
            .unwrap()
            .iter()
            .find(|test| test["name"] == name)
            .unwrap()
    };
    assert_eq!(
        ["large", "hangs", "aborts"].map(|name| &test(name)["cause"]),
        ["panicked", "timed-out", "crashed"]
    );
    assert_eq!(
        test("large")["rerun"],
        "cargo nextest run -p demo --test it -- --include-ignored --exact large"
    );

    run(&["--partition", "hash:1/2", "--save", "1.run"]);
    run(&["--partition", "hash:2/2", "--save", "2.run"]);
    let merged = project.faultloc(&["report", "1.run", "2.run", "--format", "json"]);
    assert_eq!(merged.expect_code(100).outcomes(), output.outcomes());
}

#[test]
#[ignore = "needs nextest"]
fn a_failing_setup_script_is_not_a_pass() {
    let project = project();
    project.write(
        ".config/nextest.toml",
        SETTINGS.replace("echo DATABASE", "exit 1; echo "),
    );
    let output = project.faultloc(&[]).expect_code(101);
    assert!(
        output.stderr.contains("nextest could not run the tests"),
        "{}",
        output.stderr
    );
}

#[cfg(unix)]
#[test]
fn its_absence_is_told_before_anything_is_built() {
    let project = project();
    let without = format!(
        "[ \"$1\" = nextest ] && exit 101; exec '{}' \"$@\"",
        env!("CARGO")
    );
    let mut command = project.faultloc_command(&[]);
    let output =
        Output::of(command.env("CARGO", project.script("../cargo", &without))).expect_code(101);
    assert!(
        output.stderr.contains("--runner cargo") && !output.stderr.contains("Compiling"),
        "{}",
        output.stderr
    );
}

#[test]
#[ignore = "needs nextest"]
fn a_test_that_nextest_only_labels_slow_is_not_killed() {
    let project = Project::with_files(&[
        (
            ".config/nextest.toml",
            "[profile.default]\nslow-timeout = { period = '100ms' }",
        ),
        (
            "src/lib.rs",
            "#[test] fn is_slow() { std::thread::sleep(std::time::Duration::from_secs(1)) }",
        ),
    ]);
    let output = project.faultloc_json(&["--lib"]).expect_code(0);
    assert_eq!(output.outcomes(), ["is_slow: passed"]);
}
