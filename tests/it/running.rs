//! Running tests: verdicts, harnesses, child processes, crashes, hangs and doctests.

use crate::project::{Output, Project, manifest};

fn json(project: &Project, arguments: &[&str]) -> Output {
    project.faultloc(
        &[
            &["--format", "json", "--formula", "ochiai", "--top", "100"],
            arguments,
        ]
        .concat(),
    )
}

#[test]
fn verdicts_are_the_harnesss() {
    let project = Project::library(
        r#"
        #[test] #[ignore] fn ignored() { panic!() }
        #[test] #[should_panic(expected = "yes")] fn panics_as_expected() { panic!("yes") }
        #[test] #[should_panic(expected = "yes")] fn panics_otherwise() { panic!("no") }
        #[test] #[should_panic] fn does_not_panic() {}
        #[test] fn returns_an_error() -> Result<(), u8> { Err(1) }
        #[test] fn prints_a_false_summary() { println!("test result: FAILED. 0 passed; 1 failed; 0 ignored;") }
        #[test] fn reads_no_input() { assert_eq!(std::io::stdin().lines().count(), 0) }
        #[test] fn needs_backtraces() { assert!(std::env::var("RUST_BACKTRACE").is_ok()) }
        #[test] fn minds_backtraces() { assert!(std::env::var("RUST_BACKTRACE").is_err()) }
        "#,
    );
    assert_eq!(
        json(&project, &["--lib"]).expect_code(100).outcomes(),
        [
            "does_not_panic: failed",
            "ignored: ignored",
            "minds_backtraces: passed",
            "needs_backtraces: failed",
            "panics_as_expected: passed",
            "panics_otherwise: failed",
            "prints_a_false_summary: passed",
            "reads_no_input: passed",
            "returns_an_error: failed",
        ]
    );
    assert_eq!(
        json(&project, &["--lib", "--", "--ignored"]).outcomes(),
        ["ignored: failed"]
    );
}

#[test]
fn every_kind_of_death_is_a_failure_that_keeps_its_coverage() {
    let project = Project::library(
        r#"
        pub fn die(how: u8, depth: u64) -> u64 {
            match how {
                0 => 1 + die(how, std::hint::black_box(depth + 1)), // overflow
                1 => std::process::abort(),
                2 => unsafe { (8 as *const u64).read_volatile() },
                3 => std::process::exit(3),
                4 => loop { std::thread::park() },
                5 => loop { println!("{}", "endless ".repeat(100)) },
                _ => 0, // calm
            }
        }
        #[test] fn overflows() { die(0, 0); }
        #[test] fn aborts() { die(1, 0); }
        #[test] fn segfaults() { die(2, 0); }
        #[test] fn exits() { die(3, 0); }
        #[test] fn hangs() { die(4, 0); }
        #[test] fn babbles() { die(5, 0); }
        #[test] fn a_slow_pass() { die(6, 0); std::thread::sleep(std::time::Duration::from_millis(300)); }
        "#,
    );
    let output = json(
        &project,
        &[
            "--lib",
            "--no-fail-fast",
            "--timeout",
            "2",
            "--",
            "--test-threads=1",
        ],
    )
    .expect_code(100);
    let failed = [
        "aborts",
        "babbles",
        "exits",
        "hangs",
        "overflows",
        "segfaults",
    ];
    let passed: Vec<_> = output
        .outcomes()
        .into_iter()
        .filter(|line| line.ends_with("passed"))
        .collect();
    assert_eq!(
        (passed, output.outcomes().len()),
        (vec!["a_slow_pass: passed".to_owned()], failed.len() + 1)
    );
    for marker in [
        "// overflow",
        "process::abort",
        "read_volatile",
        "process::exit",
        "thread::park",
        "endless",
    ] {
        assert!(
            output.rank_of(&project, "src/lib.rs", marker).is_some(),
            "{marker} is lost"
        );
    }
    let text = project.faultloc(&["report"]).stdout;
    assert!(
        text.contains("timed out") && text.contains("stack overflow"),
        "{text}"
    );
    assert!(output.stdout.len() < 1 << 20);
}

#[cfg(target_os = "linux")]
#[test]
fn only_processes_of_the_authoritative_run_outlive_the_command() {
    let project = Project::library(
        r#"
        fn leak(script: &str) {
            let phase = if std::env::var("LLVM_PROFILE_FILE").is_ok() { "coverage" } else { "authoritative" };
            let name = format!("{}/{phase}", env!("CARGO_MANIFEST_DIR"));
            std::process::Command::new("sh").args(["-c", script, &name]).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        #[test] fn leaks() { leak("trap '' TERM; sleep 20; :") }
        #[test] fn starts_a_daemon() { leak("setsid sh -c 'sleep 20; :' \"$0\" &") }
        "#,
    );
    project
        .faultloc(&["--lib", "--collect-coverage"])
        .expect_code(0);
    let count_processes = |phase: &str| {
        let name = format!("{}/{phase}", project.root.display());
        let entries = fs_err::read_dir("/proc").unwrap().flatten();
        entries
            .flat_map(|entry| fs_err::read_to_string(entry.path().join("cmdline")))
            .filter(|command_line| command_line.contains(&name))
            .count()
    };
    assert_eq!(["authoritative", "coverage"].map(count_processes), [2, 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_of_the_shell_that_became_us_is_spared() {
    let project = Project::library("#[test] fn passes() {}");
    let script = "mkfifo pipe; cat pipe > log & exec \"$0\" --lib > pipe";
    let mut shell = project.command("sh");
    // `cat` keeps the standard error open, so this waits for it too.
    Output::of(shell.args(["-c", script, env!("CARGO_BIN_EXE_cargo-faultloc")])).expect_code(0);
    assert_eq!(project.read("log"), "1 test passed\n");
}

#[cfg(unix)]
#[test]
fn an_interrupt_ranks_what_is_known_and_keeps_the_last_run() {
    use std::process::Stdio;
    use std::time::Duration;

    let project = Project::library(
        r#"
        pub fn work() {
            if std::env::var("HANG").is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(1200)); let _ = std::fs::write("../stuck", ""); loop { std::thread::park() }
            }
        }
        #[test] fn works() { work() }
        "#,
    );
    project.faultloc(&["--lib"]).expect_code(0);
    let mut command = project.faultloc_command(&["--lib", "--format", "json", "--timeout", "60"]);
    let mut child = command
        .env("HANG", "1")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while !project.root.join("../stuck").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    Output::of(
        project
            .command("kill")
            .args(["-INT", &child.id().to_string()]),
    )
    .expect_code(0);
    let output = Output::from(child.wait_with_output().unwrap()).expect_code(101);
    assert!(
        output
            .rank_of(&project, "src/lib.rs", "thread::park")
            .is_some()
    );
    let earlier = project
        .faultloc(&["report", "--format", "json"])
        .expect_code(101);
    assert_eq!(earlier.outcomes(), ["works: passed"]);
    assert!(earlier.stdout.contains("The last run did not finish"));
}

#[cfg(unix)]
#[test]
fn a_runner_is_honoured_and_a_lost_profile_is_reported() {
    let source = r#"
        /// ```
        /// assert!(std::env::var("VIA").is_ok());
        /// ```
        pub fn via() -> String { std::env::var("VIA").unwrap() }
        #[test] fn runs_via_the_runner() { assert_eq!(via(), "two words") }
    "#;
    let project = Project::library(source);
    project.write(
        ".cargo/config.toml",
        "[target.'cfg(unix)']\nrunner = ['env', 'VIA=two words']",
    );
    assert_eq!(json(&project, &[]).expect_code(0).outcomes().len(), 2);

    let truncate = "\"$@\"; code=$?; [ -n \"$LLVM_PROFILE_FILE\" ] || exit $code; for file in \"$(dirname \"$LLVM_PROFILE_FILE\")\"/*; do echo cut > \"$file\"; done; exit $code";
    let runner = project.script("../truncate", truncate);
    project.write(
        ".cargo/config.toml",
        format!("[target.'cfg(unix)']\nrunner = '{}'", runner.display()),
    );
    let output = project.faultloc(&["--lib"]).expect_code(100);
    assert!(
        output
            .stdout
            .contains("could not read the coverage of `runs_via_the_runner`"),
        "{}",
        output.stdout
    );
}

#[test]
fn a_plain_main_runs_once_as_one_test() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[[test]]\nname = 'plain'\nharness = false"),
        ),
        ("src/lib.rs", ""),
        (
            "tests/plain.rs",
            r#"use std::io::Write;
            fn main() {
                let mut log = std::fs::OpenOptions::new().create(true).append(true).open("../log").unwrap();
                writeln!(log, "{} arguments", std::env::args().count() - 1).unwrap();
            }"#,
        ),
    ]);
    assert_eq!(
        json(&project, &["--tests"]).expect_code(0).outcomes(),
        ["plain: passed"]
    );
    assert_eq!(project.read("../log"), "0 arguments\n");
}

#[test]
#[ignore = "needs crates.io"]
fn libtest_mimic_cases_run_by_any_name() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest(
                "[dev-dependencies]\nlibtest-mimic = '0.8'\n[[test]]\nname = 'cases'\nharness = false",
            ),
        ),
        (
            "src/lib.rs",
            "pub fn check(name: &str) -> bool {\n    if name.contains('/') {\n        return false; // FAULT\n    }\n    true\n}",
        ),
        (
            "tests/cases.rs",
            r#"use libtest_mimic::*;
            fn main() {
                let case = |name: &'static str| Trial::test(name, move || if demo::check(name) { Ok(()) } else { Err("no".into()) });
                let cases = vec![case("../a b/c: test"), case("-x::y"), case("[kind] z"), case("kinded").with_kind("json")];
                run(&Arguments::from_args(), cases).exit()
            }"#,
        ),
    ]);
    let output = json(&project, &["--tests"]).expect_code(100);
    assert_eq!(
        output.outcomes(),
        [
            "-x::y: passed",
            "../a b/c: test: failed",
            "[json] kinded: passed",
            "[kind] z: passed"
        ]
    );
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
}

#[test]
fn tests_that_only_fail_side_by_side_are_passes() {
    let project = Project::library(
        r#"
        static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        fn use_shared_file() {
            let _held = LOCK.lock();
            std::fs::File::create_new("../shared").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(150));
            std::fs::remove_file("../shared").unwrap();
        }
        #[test] fn first() { use_shared_file() }
        #[test] fn second() { use_shared_file() }
        "#,
    );
    let output = json(&project, &["--lib", "--", "--test-threads=2"]).expect_code(0);
    assert_eq!(output.outcomes(), ["first: passed", "second: passed"]);
}

#[test]
fn order_dependent_tests_are_named_and_do_not_steer() {
    let project = Project::library(
        "
        use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        static SET: AtomicBool = AtomicBool::new(false);
        pub fn is_set() -> bool { SET.load(SeqCst) }
        #[test] fn a_sets() { SET.store(true, SeqCst) }
        #[test] fn b_needs_it_unset() { assert!(!is_set()) }
        #[test] fn c_needs_it_set() { assert!(is_set()) }
        #[test] #[ignore] fn d_aborts_if_set() { if is_set() { std::process::abort() } }
        ",
    );
    let output = json(&project, &["--lib", "--", "--test-threads=1"]).expect_code(100);
    assert_eq!(
        output.outcomes(),
        [
            "a_sets: passed",
            "b_needs_it_unset: order-dependent",
            "c_needs_it_set: passed",
            "d_aborts_if_set: ignored"
        ]
    );
    assert_eq!(output.json()["ranking"].as_array().unwrap().len(), 0);

    let output = json(
        &project,
        &[
            "--lib",
            "--",
            "--test-threads=1",
            "--include-ignored",
            "--skip",
            "needs",
        ],
    )
    .expect_code(100);
    assert!(
        output
            .outcomes()
            .contains(&"demo (all tests in one process): failed".to_owned())
    );
}

#[test]
fn a_failure_that_never_repeats_is_flaky_and_is_not_ranked() {
    let project = Project::library(
        r#"
        pub fn is_rerun() -> bool { std::env::var("LLVM_PROFILE_FILE").is_ok() }
        #[test] fn fails_once() { assert!(is_rerun()) }
        #[test] fn passes_once() { assert!(!is_rerun()) }
        "#,
    );
    let output = json(&project, &["--lib"]).expect_code(100);
    assert_eq!(
        output.outcomes(),
        ["fails_once: flaky", "passes_once: passed"]
    );
    assert_eq!(output.json()["ranking"].as_array().unwrap().len(), 0);
}

#[test]
#[ignore = "needs crates.io"]
fn insta_writes_the_same_files_as_under_cargo_test() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[dev-dependencies]\ninsta = { version = '1', default-features = false }"),
        ),
        (
            "src/lib.rs",
            r#"#[test] fn file() { insta::assert_snapshot!("new") } #[test] fn inline() { insta::assert_snapshot!("new", @"old") }"#,
        ),
    ]);
    project.cargo(&["generate-lockfile"]).expect_code(0);
    let output = json(&project, &["--lib"]).expect_code(100);
    assert_eq!(output.outcomes(), ["file: failed", "inline: failed"]);
    let files = project.files();
    assert!(files.contains_key("src/snapshots/demo__file.snap.new"));
    assert_eq!(project.read("src/.lib.rs.pending-snap").lines().count(), 1);
    project.cargo(&["test", "--lib"]).expect_code(101);
    assert!(project.files().keys().eq(files.keys()));

    let mut command = project.faultloc_command(&["--lib", "file"]);
    Output::of(command.env("INSTA_UPDATE", "always")).expect_code(0);
    assert!(
        project
            .read("src/snapshots/demo__file.snap")
            .ends_with("new\n")
    );
}

#[test]
fn a_program_found_beside_the_test_is_the_instrumented_one() {
    let project = Project::copy("tally");
    let beside = r#"std::env::current_exe().unwrap().ancestors().nth(5).unwrap().join("tally")"#;
    project.write(
        "tests/cli.rs",
        project
            .read("tests/cli.rs")
            .replace(r#"env!("CARGO_BIN_EXE_tally")"#, beside),
    );
    project.cargo(&["build"]).expect_code(0);
    assert_eq!(
        json(&project, &[]).rank_of(&project, "src/main.rs", "FAULT"),
        Some(1)
    );
}

#[test]
fn a_child_with_a_cleared_environment_leaves_no_litter_and_is_reported() {
    let project = Project::copy("tally");
    project.write(
        "tests/cli.rs",
        project
            .read("tests/cli.rs")
            .replace(".args(", ".env_clear().args("),
    );
    let before = project.files();
    let output = project.faultloc(&[]).expect_code(100);
    assert!((output.stdout + &output.stderr).contains("cleared environment"));
    assert_eq!(
        project.files().keys().collect::<Vec<_>>(),
        before.keys().collect::<Vec<_>>()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_loaded_library_counts_for_the_test_that_loaded_it() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[lib]\ncrate-type = ['cdylib', 'rlib']"),
        ),
        (
            "src/lib.rs",
            "#[no_mangle]\npub extern \"C\" fn answer() -> u8 {\n    41 // FAULT\n}",
        ),
        (
            "tests/load.rs",
            r#"extern "C" {
                fn dlopen(path: *const u8, flags: i32) -> usize;
                fn dlsym(library: usize, name: *const u8) -> Option<extern "C" fn() -> u8>;
            }
            #[test] fn answers() {
                let builds = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().read_dir().unwrap();
                let library = builds.map(|build| build.unwrap().path().join("out/libdemo.so")).max_by_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
                let library = format!("{}\0", library.unwrap().display());
                let answer = unsafe { dlsym(dlopen(library.as_ptr(), 2), b"answer\0".as_ptr()) };
                assert_eq!(answer.unwrap()(), 42);
            }"#,
        ),
    ]);
    assert_eq!(
        json(&project, &["--tests"]).rank_of(&project, "src/lib.rs", "FAULT"),
        Some(1)
    );
}

const DOCUMENTED: &str = "\
/// ```
/// assert_eq!(demo::half(4), 2);
/// ```
/// ```
/// fn main() { assert_eq!(demo::half(-4), -2); }
/// ```
/// ```should_panic
/// demo::half(1);
/// ```
/// ```should_panic
/// demo::half(2);
/// ```
/// ```no_run
/// loop {}
/// ```
/// ```compile_fail
/// demo::half();
/// ```
/// ```ignore
/// nonsense
/// ```
pub fn half<T: Into<i64>>(number: T) -> i64 {
    let number = number.into();
    assert!(number % 2 == 0);
    if number < 0 {
        return -number / 2; // FAULT
    }
    number / 2
}
";

#[test]
fn doctests_run_each_by_itself_merged_or_not() {
    for edition in ["2021", "2024"] {
        let project = Project::with_files(&[
            ("Cargo.toml", &manifest("").replace("2021", edition)),
            ("src/lib.rs", DOCUMENTED),
        ]);
        let output = json(&project, &[]).expect_code(100);
        let verdicts = [
            (1, "passed"),
            (10, "failed"),
            (13, "passed"),
            (16, "passed"),
            (19, "ignored"),
            (4, "failed"),
            (7, "passed"),
        ];
        assert_eq!(
            output.outcomes(),
            verdicts.map(|(line, verdict)| format!("src/lib.rs - half (line {line}): {verdict}")),
            "{edition}"
        );

        let output = json(
            &project,
            &[
                "--doc", "--", "--skip", "10)", "--skip", "7)", "--skip", "13)", "--skip", "16)",
            ],
        );
        assert_eq!(output.outcomes().len(), 3, "{edition}");
        assert_eq!(
            output.rank_of(&project, "src/lib.rs", "FAULT"),
            Some(1),
            "{edition}"
        );
    }
}

#[test]
fn a_doctest_that_does_not_compile_fails_with_the_compilers_message() {
    let project = Project::library("/// ```\n/// demo::missing();\n/// ```\npub fn present() {}");
    let output = project.faultloc(&["--doc"]).expect_code(100);
    assert!(
        output.stdout.contains("cannot find function `missing`"),
        "{}",
        output.stdout
    );
}
