//! A run leaves the user's files as `cargo test` does.

use crate::project::Project;
use crate::systems::System;

fn locked(project: Project) -> Project {
    project.cargo(&["generate-lockfile"]).expect_code(0);
    project
}

#[test]
fn files_that_tests_share_behind_a_lock_survive() {
    // Two tests put a file back and two ignore a refusal, within the tree and outside it.
    let project = locked(Project::library(
        r#"
        pub fn level(path: &str) -> String {
            std::fs::read_to_string(path).unwrap_or_default() + "!" // FAULT
        }
        #[cfg(test)] mod tests {
            use std::fs;
            static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
            fn with(path: &str, text: &str) -> (bool, String) {
                let _held = LOCK.lock();
                let (before, mode) = (fs::read(path).unwrap(), fs::metadata(path).unwrap().permissions());
                let is_written = fs::write(path, text).is_ok();
                let mut read_only = mode.clone();
                read_only.set_readonly(true);
                let _ = path.starts_with("settings").then(|| fs::set_permissions(path, read_only));
                std::thread::sleep(std::time::Duration::from_millis(40));
                let level = is_written.then(|| super::level(path)).unwrap_or_default();
                let _ = fs::set_permissions(path, mode);
                let _ = fs::write(path, before);
                (is_written, level)
            }
            #[test] fn a() { assert!(with("settings", "a").0) }
            #[test] fn b() { with("settings", "b"); }
            #[test] fn c() { with("settings", "c"); }
            #[test] fn d() { assert!(with("../home", "d").0) }
            #[test] fn e() { with("../home", "e"); }
            #[test] fn f() { assert_eq!(with("settings", "f").1, "f") }
        }"#,
    ));
    project.write("settings", "uncommitted work");
    project.write("../home", "the user's");
    let before = project.files();
    for system in System::all() {
        let output = system.faultloc(&project, &["--lib"]).expect_code(100);
        let expected = [
            "a: passed",
            "b: passed",
            "c: passed",
            "d: passed",
            "e: passed",
            "f: failed",
        ];
        assert_eq!(
            output.outcomes(),
            expected.map(|line| format!("tests::{line}")),
            "{system:?}"
        );
        assert_eq!(
            output.rank_of(&project, "src/lib.rs", "FAULT"),
            Some(1),
            "{system:?}"
        );
        assert_eq!(project.files(), before, "{system:?}");
        assert_eq!(project.read("../home"), "the user's", "{system:?}");
        let mode = project
            .root
            .join("settings")
            .metadata()
            .unwrap()
            .permissions();
        assert!(!mode.readonly(), "{system:?}");
    }
}

#[test]
fn what_a_test_adds_to_the_tree_is_added_once() {
    for system in System::all()
        .iter()
        .filter(|system| system.restricts_writes())
    {
        let project = Project::library(
            r#"
            /// ```
            /// demo::log("doctest").unwrap();
            /// ```
            pub fn log(name: &str) -> std::io::Result<()> {
                let line = format!("{name}\n"); // FAULT
                let mut file = std::fs::File::options().create(true).append(true).open("log")?;
                std::io::Write::write_all(&mut file, line.as_bytes())
            }
            #[test] fn a() { log("a").unwrap() }
            #[test] fn b() { let _ = log("b"); }
            #[test] fn c() { log("c").unwrap(); panic!("its own message") }
            "#,
        );
        let output = system
            .faultloc(&project, &["--", "--test-threads=1"])
            .expect_code(100);
        // Without an overlay, the failing test needs one more run outside the sandbox.
        let rerun = if system.has_namespaces() { "" } else { "c\n" };
        assert_eq!(
            project.read("log"),
            format!("a\nb\nc\ndoctest\n{rerun}"),
            "{system:?}"
        );
        assert_eq!(
            output.outcomes()[..3],
            ["a: passed", "b: passed", "c: failed"],
            "{system:?}"
        );
        assert_eq!(
            output.json()["tests"][2]["message"],
            "its own message",
            "{system:?}"
        );
        assert!(
            output.rank_of(&project, "src/lib.rs", "FAULT").is_some(),
            "{system:?}"
        );
    }
}

#[test]
fn snapshot_variables_reach_only_the_authoritative_run() {
    let project = Project::library(
        r#"#[test] fn logs_variables() {
            let values = ["TRYCMD", "UPDATE_EXPECT"].map(|name| std::env::var(name).is_ok());
            let mut log = std::fs::File::options().create(true).append(true).open("../log").unwrap();
            std::io::Write::write_all(&mut log, format!("{values:?}\n").as_bytes()).unwrap();
            panic!()
        }"#,
    );
    let mut command = project.faultloc_command(&["--lib"]);
    command.env("TRYCMD", "overwrite").env("UPDATE_EXPECT", "1");
    crate::project::Output::of(&mut command).expect_code(100);
    assert_eq!(project.read("../log"), "[true, true]\n[false, false]\n");
}

#[test]
fn listing_runs_no_test() {
    let source = "/// ```\n/// panic!();\n/// ```\npub fn f() {}\n#[test] fn writes() { std::fs::write(\"ran\", \"\").unwrap() }";
    let project = Project::library(source);
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml").replace("2021", "2024"),
    );
    let listed = project.faultloc(&["--", "--list"]).expect_code(0).stdout;
    let tests = |text: &str| {
        Vec::from_iter(
            text.lines()
                .filter(|line| line.ends_with(": test"))
                .map(str::to_owned),
        )
    };
    assert_eq!(
        tests(&listed),
        ["writes: test", "src/lib.rs - f (line 1): test"]
    );
    assert!(
        listed.len() < 500 && !project.root.join("ran").exists(),
        "{listed}"
    );
}

#[test]
fn what_a_test_does_to_the_repository_is_done_once() {
    for system in System::all()
        .iter()
        .filter(|system| system.restricts_writes())
    {
        let project = locked(Project::library(
            r#"#[test] fn commits() {
                let commit = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit --allow-empty -m More";
                assert!(std::process::Command::new("git").args(commit.split(' ')).status().unwrap().success());
            }
            #[test] fn other() {}"#,
        ));
        project.commit();
        system.faultloc(&project, &["--lib"]).expect_code(0);
        assert_eq!(
            project.git(&["rev-list", "--count", "HEAD"]),
            "2\n",
            "{system:?}"
        );
    }
}
