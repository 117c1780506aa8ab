//! Stopping at a failure. `cargo test` is the oracle for every outcome.

use cargo_faultloc::internals::can_restrict_writes;

use crate::project::{Output, Project};

const LIBRARY: &str = r#"
pub const RATE: u32 = 2;
pub fn scale(amount: u32) -> u32 { amount * RATE }
pub fn shout(word: &str) -> String {
    word.to_uppercase()
}
pub fn idle() -> u32 { 7 }
#[test] fn scales() { assert_eq!(scale(3), 6) }
#[test] fn shouts() { assert_eq!(shout("a"), "A") }
#[test] fn reads() { assert_eq!(std::fs::read_to_string("data.txt").unwrap(), "one") }
#[test] fn unset() { assert!(std::env::var_os("DEMO_BREAKS").is_none()) }
"#;

/// Its other tests take some three seconds on two threads, which makes it worth stopping early.
fn create_slow_project(more: &str) -> Project {
    let sleeper = |number| {
        format!(
            "#[test] fn idles_{number:02}() {{ std::thread::sleep(std::time::Duration::from_millis(250)); assert_eq!(idle(), 7) }}\n"
        )
    };
    let source = format!("{LIBRARY}{}{more}", String::from_iter((0..24).map(sleeper)));
    Project::with_files(&[("src/lib.rs", &source), ("data.txt", "one")])
}

fn run_fail_fast(project: &Project, flags: &[&str]) -> Output {
    project.faultloc_json(
        &[
            &["--fail-fast", "--lib"],
            flags,
            &["--", "--test-threads=2"],
        ]
        .concat(),
    )
}

fn filter_names(output: &Output, outcome: &str) -> Vec<String> {
    let outcomes = output.outcomes().into_iter();
    let names = outcomes.filter_map(|line| {
        Some(
            line.strip_suffix(outcome)?
                .trim_end_matches(": ")
                .to_owned(),
        )
    });
    names.collect()
}

#[track_caller]
fn assert_stops_at(output: Output, name: &str) -> Output {
    let output = output.expect_code(100);
    assert_eq!(filter_names(&output, "failed"), [name]);
    assert!(
        !filter_names(&output, "not-run").is_empty(),
        "{:?}",
        output.outcomes()
    );
    output
}

#[test]
fn fail_fast_starts_with_the_tests_of_an_edit_and_a_pass_runs_them_all() {
    if !can_restrict_writes() {
        return;
    }
    let project = create_slow_project("");
    run_fail_fast(&project, &["--collect-coverage"]).expect_code(0);
    for (old, new, test) in [
        ("to_uppercase", "to_lowercase", "shouts"),
        ("= 2;", "= 3;", "scales"),
    ] {
        project.edit("src/lib.rs", old, new);
        let failed = assert_stops_at(run_fail_fast(&project, &[]), test);
        assert_eq!(failed.rank_of(&project, "src/lib.rs", new), Some(1));
        assert!(
            filter_names(&failed, "passed").len() < 8,
            "{:?}",
            failed.outcomes()
        );
        let rerun = failed.json()["rerun"].as_str().unwrap().to_owned();
        let again = Output::of(project.command("sh").args(["-c", &rerun])).expect_code(101);
        assert!(
            again.stdout.contains("0 passed; 1 failed"),
            "{}",
            again.stdout
        );

        project.edit("src/lib.rs", new, old);
        assert_eq!(
            filter_names(&run_fail_fast(&project, &[]).expect_code(0), "passed").len(),
            28
        );
    }
}

#[test]
fn what_coverage_cannot_see_gives_no_false_green() {
    let project = create_slow_project("");
    run_fail_fast(&project, &[]).expect_code(0);
    let mut with_variable = project.faultloc_command(&["--lib"]);
    let red = Output::of(with_variable.env("DEMO_BREAKS", "1")).expect_code(100);
    assert!(red.stdout.contains("FAILED unset"), "{}", red.stdout);
    project.write("data.txt", "two");
    let red = run_fail_fast(&project, &[]).expect_code(100);
    assert_eq!(filter_names(&red, "failed"), ["reads"]);
}

#[test]
fn with_nothing_remembered_the_diff_leads_to_the_failure() {
    if !can_restrict_writes() {
        return;
    }
    let project = create_slow_project("");
    project.commit();
    project.edit("src/lib.rs", "to_uppercase", "to_lowercase");
    let red = assert_stops_at(run_fail_fast(&project, &[]), "shouts");
    assert_eq!(red.rank_of(&project, "src/lib.rs", "to_lowercase"), Some(1));

    let is_whole = |flags: &[&str], variables: &[(&str, &str)]| {
        let mut command = project.faultloc_command(flags);
        Output::of(
            command
                .args(["--lib", "--", "--test-threads=12"])
                .envs(variables.iter().copied()),
        )
        .expect_code(100);
        let report = project.faultloc(&["report", "--format", "json"]);
        filter_names(&report, "not-run").is_empty()
    };
    assert!(is_whole(&[], &[("CI", "true")]));
    assert!(is_whole(&["--no-fail-fast"], &[]));
    assert!(is_whole(&["--format", "markdown"], &[]));
    assert!(is_whole(&["--html", "target/page.html"], &[]));
    assert!(is_whole(&["--save", "target/saved.run"], &[]));
}

/// Each of these fails or misleads when it runs by itself, confined or twice.
#[test]
fn fail_fast_changes_neither_an_outcome_nor_a_file() {
    let project = create_slow_project(
        r#"
        static IS_READY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        #[test] fn a_prepares() { IS_READY.store(true, std::sync::atomic::Ordering::SeqCst) }
        #[test] fn needs_that() {
            std::thread::sleep(std::time::Duration::from_millis(50));
            assert!(IS_READY.load(std::sync::atomic::Ordering::SeqCst));
        }
        #[test] fn writes_once() { std::fs::File::create_new("written.txt").unwrap(); }
        #[test] fn heals_itself() {
            let was_there = std::fs::exists("target/healed").unwrap();
            let _ = std::fs::write("target/healed", "");
            assert!(was_there);
        }"#,
    );
    let skipping = [
        "--fail-fast",
        "--lib",
        "--",
        "--test-threads=2",
        "--skip",
        "heals",
    ];
    project.faultloc(&skipping).expect_code(0);
    assert_eq!(project.read("written.txt"), "");
    fs_err::remove_file(project.root.join("written.txt")).unwrap();
    run_fail_fast(&project, &[]).expect_code(100);
}

/// Cargo can't build in the sandbox, so there the test fails at the same assertion without running the code.
#[test]
fn a_denied_build_does_not_replace_the_real_failure() {
    let test = r#"
        fn run(word: &str) -> bool {
            let mut cargo = std::process::Command::new(env!("CARGO"));
            cargo.args(["run", "-q", "--example", "check", word]).output().unwrap().status.success()
        }
        #[test] fn takes_yes() { assert!(run("yes")) }
        #[test] fn refuses_no() { assert!(!run("no")) }"#;
    let project = Project::with_files(&[
        (
            "src/lib.rs",
            "pub fn is_yes(word: &str) -> bool { word == \"yea\" }",
        ),
        (
            "examples/check.rs",
            "fn main() { assert!(demo::is_yes(&std::env::args().nth(1).unwrap())) }",
        ),
        ("tests/cli.rs", test),
    ]);
    let red = project
        .faultloc_json(&["--fail-fast", "--tests"])
        .expect_code(100);
    assert_eq!(red.rank_of(&project, "src/lib.rs", "yea"), Some(1));
}

#[test]
fn a_doctest_that_failed_runs_first() {
    let project = create_slow_project(
        "/// ```\n/// assert_eq!(demo::half(4), 2);\n/// ```\npub fn half(n: u32) -> u32 { n / 3 }\n",
    );
    let run = || project.faultloc_json(&["--fail-fast", "--", "--test-threads=2"]);
    assert_eq!(filter_names(&run().expect_code(100), "passed").len(), 28);
    project.edit("src/lib.rs", "n / 3", "n / 4");
    assert_eq!(filter_names(&run().expect_code(100), "passed").len(), 0);
    project.edit("src/lib.rs", "n / 4", "n / 2");
    assert_eq!(filter_names(&run().expect_code(0), "passed").len(), 29);
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_starts_with_the_tests_that_reach_the_edit() {
    let project = create_slow_project("");
    let run = || run_fail_fast(&project, &["--runner", "nextest"]);
    run().expect_code(0);
    project.edit("src/lib.rs", "to_uppercase", "to_lowercase");
    // In nextest's own order, it would come after all the slow ones.
    let red = assert_stops_at(run(), "shouts");
    assert!(
        filter_names(&red, "passed").len() < 12,
        "{:?}",
        red.outcomes()
    );
    assert_eq!(red.rank_of(&project, "src/lib.rs", "to_lowercase"), Some(1));
    project.edit("src/lib.rs", "to_lowercase", "to_uppercase");
    assert_eq!(filter_names(&run().expect_code(0), "passed").len(), 28);
}
