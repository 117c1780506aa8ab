//! A run is red exactly when `cargo test` is.

use crate::project::{Project, manifest};
use crate::systems::System;

/// Makes the project twice, since a run changes it. Returns our outcomes.
#[track_caller]
fn check(files: &[(&str, &str)], arguments: &[&str], is_red: bool) -> Vec<String> {
    let oracle = Project::with_files(files).cargo(&[&["test"], arguments].concat());
    oracle.expect_code(if is_red { 101 } else { 0 });
    let output = Project::with_files(files).faultloc_json(arguments);
    output.expect_code(if is_red { 100 } else { 0 }).outcomes()
}

#[test]
fn a_failure_is_not_excused_by_what_it_has_changed() {
    for place in ["generated", "../generated", "target/generated"] {
        let source = format!(
            r#"#[test] fn is_fresh() {{ if std::fs::read("{place}").is_err() {{ std::fs::write("{place}", "").unwrap(); panic!("updated") }} }}
            #[test] fn other() {{}}"#
        );
        let outcomes = check(&[("src/lib.rs", &source)], &["--lib"], true);
        assert!(
            ["is_fresh: failed", "is_fresh: flaky"].contains(&&*outcomes[0]),
            "{outcomes:?}"
        );
    }
}

#[test]
fn a_self_updating_test_is_still_ranked() {
    for system in System::all() {
        let project = Project::library(
            r#"pub fn schema() -> &'static str {
                "version 2" // FAULT
            }
            #[test] fn is_fresh() {
                if std::fs::read_to_string("schema").unwrap() != schema() { std::fs::write("schema", schema()).unwrap(); panic!("updated") }
            }
            #[test] fn other() {}"#,
        );
        project.write("schema", "version 1");
        let output = system.faultloc(&project, &["--lib"]).expect_code(100);
        assert_eq!(
            output.rank_of(&project, "src/lib.rs", "FAULT"),
            Some(1),
            "{system:?}"
        );
    }
}

#[test]
fn a_pass_is_not_undone_by_running_again() {
    let source = r#"
        #[test] fn creates() { std::fs::File::create_new("../once").unwrap(); }
        #[test] fn reads_arguments() { assert_eq!(std::env::args().count(), 1) }
        #[test] fn parses_arguments() { if std::env::args().count() > 1 { std::process::exit(2) } }"#;
    assert_eq!(
        check(&[("src/lib.rs", source)], &["--lib"], false),
        [
            "creates: passed",
            "parses_arguments: passed",
            "reads_arguments: passed"
        ]
    );
}

#[test]
fn binaries_run_in_cargos_order() {
    let set_up = r#"#[test] fn sets_up() { std::thread::sleep(std::time::Duration::from_millis(200)); std::fs::write("db", "").unwrap() }
        #[test] fn other() {}"#;
    let uses =
        r#"#[test] fn uses() { std::fs::remove_file("db").unwrap() } #[test] fn another() {}"#;
    let outcomes = check(
        &[
            ("src/lib.rs", ""),
            ("tests/a.rs", set_up),
            ("tests/b.rs", uses),
        ],
        &["--tests"],
        false,
    );
    assert!(
        outcomes.iter().all(|line| line.ends_with("passed")),
        "{outcomes:?}"
    );
}

#[test]
fn a_slow_test_takes_part_in_its_suite() {
    let suite = |check: &str| {
        format!(
            "use std::sync::atomic::{{AtomicBool, Ordering::SeqCst}};
            static SET: AtomicBool = AtomicBool::new(false);
            #[test] fn a() {{ std::thread::sleep(std::time::Duration::from_millis(700)); SET.store(true, SeqCst) }}
            #[test] fn a_later() {{ assert!({check}SET.load(SeqCst)) }}"
        )
    };
    for (negation, is_red, expected) in [
        ("", false, "a_later: passed"),
        ("!", true, "a_later: order-dependent"),
    ] {
        let outcomes = check(
            &[("src/lib.rs", &suite(negation))],
            &["--lib", "--", "--test-threads=1"],
            is_red,
        );
        assert_eq!(outcomes, ["a: passed", expected]);
    }
}

#[test]
fn doctests_that_disturb_each_other_fail() {
    // Each waits until the other has written, so they must run side by side.
    let source = r#"
        /// ```
        /// demo::claim("one");
        /// ```
        /// ```
        /// demo::claim("two");
        /// ```
        pub fn claim(name: &str) {
            let is_first = std::fs::File::create_new("claimed").is_ok();
            std::fs::write(name, "").unwrap();
            while std::fs::read("one").and(std::fs::read("two")).is_err() { std::thread::yield_now() }
            if is_first { std::fs::remove_file("claimed").unwrap() }
            assert!(is_first);
        }"#;
    let files = [
        ("Cargo.toml", &*manifest("").replace("2021", "2024")),
        ("src/lib.rs", source),
    ];
    check(&files, &["--doc", "--", "--test-threads=2"], true);
}

#[test]
fn a_test_that_passed_when_it_counted_is_not_red_for_being_flaky() {
    let source = r#"#[test] fn alternates() {
            let before = std::fs::read("../turns").unwrap_or_default().len();
            std::fs::write("../turns", vec![0; before + 1]).unwrap();
            assert_eq!(before % 2, 0);
        }
        #[test] fn other() {}"#;
    let outcomes = check(&[("src/lib.rs", source)], &["--lib"], false);
    assert_eq!(outcomes[0], "alternates: passed");
}

#[test]
fn parts_are_red_if_the_whole_is() {
    let readers: String = (0..6)
        .map(|n| format!("#[test] fn b{n}() {{ assert!(std::env::var(\"LEAK\").is_err()) }}"))
        .collect();
    let project = Project::library(&format!(
        "#[test] fn a() {{ std::env::set_var(\"LEAK\", \"1\") }} {readers}"
    ));
    let part = |index: u32, more: &[&str]| {
        let (share, file) = (format!("hash:{index}/3"), format!("{index}.run"));
        project.faultloc(
            &[
                &["--partition", &share, "--save", &file],
                more,
                &["--", "--test-threads=1"],
            ]
            .concat(),
        )
    };
    let whole = project
        .faultloc_json(&["--lib", "--", "--test-threads=1"])
        .expect_code(100);
    for index in 1..=3 {
        part(index, &["--lib"]).expect_code(100);
    }
    let merge = || project.faultloc(&["report", "1.run", "2.run", "3.run", "--format", "json"]);
    assert_eq!(merge().expect_code(100).outcomes(), whole.outcomes());
    project.faultloc(&["report", "2.run"]).expect_code(100);
    project.faultloc(&["report"]).expect_code(101);

    for other_selection in [&[][..], &["--lib", "b"]] {
        part(3, other_selection);
        assert!(
            merge()
                .expect_code(101)
                .stderr
                .contains("select different tests")
        );
    }
}

#[test]
fn many_failures_each_keep_their_coverage() {
    let tests: String = (0..100)
        .map(|n| format!("#[test] fn t{n}() {{ assert_eq!(pick({n}), 0) }}\n"))
        .collect();
    let project = Project::library(&format!(
        "pub fn pick(n: usize) -> u8 {{\nfor index in [n] {{\nif [0][index] == 1 {{ // FAULT\nreturn 1; // never runs\n}}\n}}\n0\n}}\n{tests}"
    ));
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    assert_eq!(output.json()["ranking"][0]["failing_ran"], 99);
}

#[test]
fn a_doctest_is_found_flaky_where_no_binary_runs() {
    let project = Project::library(
        r#"/// ```
        /// assert!(std::env::var("LLVM_PROFILE_FILE").is_ok());
        /// ```
        pub fn documented() {}"#,
    );
    let outcomes = project
        .faultloc_json(&["--doc"])
        .expect_code(100)
        .outcomes();
    assert_eq!(outcomes, ["src/lib.rs - documented (line 1): flaky"]);
}

#[test]
fn a_failure_that_only_one_part_sees_is_merged() {
    let check = r#"assert!(std::env::var("FAILS").is_err())"#;
    let project = Project::library(&format!(
        "/// ```\n/// {check}\n/// ```\npub fn documented() {{}}\n#[test] fn checks() {{ {check} }}"
    ));
    let run_part = |index: u32, should_fail: bool| {
        let (partition, file) = (format!("hash:{index}/2"), format!("{index}.run"));
        let mut command = project.faultloc_command(&["--partition", &partition, "--save", &file]);
        command.envs(should_fail.then_some(("FAILS", "1")));
        crate::project::Output::of(&mut command).expect_code(if should_fail { 100 } else { 0 });
    };
    for failing_index in [1, 2] {
        run_part(1, failing_index == 1);
        run_part(2, failing_index == 2);
        let merged = project.faultloc(&["report", "1.run", "2.run", "--format=json"]);
        assert_eq!(
            merged.expect_code(100).outcomes(),
            ["checks: failed", "src/lib.rs - documented (line 1): failed"]
        );
    }
}
