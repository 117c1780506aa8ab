//! The routes by which a test can reach the workspace's program.

use crate::project::{Output, Project, manifest};
use crate::systems::System;

fn main_printing(sum: &str) -> String {
    format!("fn main() {{\n    print!(\"{{}}\", {sum}); // FAULT\n}}")
}

/// `command` is an expression that starts the program.
fn project(command: &str) -> Project {
    let test = format!(
        "use std::process::Command;
        #[test] fn prints_four() {{ assert_eq!({command}.output().unwrap().stdout, b\"4\") }}
        #[test] fn other() {{}}"
    );
    Project::with_files(&[
        ("src/main.rs", &main_printing("2 + 2")),
        ("tests/cli.rs", &test),
    ])
}

/// Green on a fresh checkout, and red once the program is wrong, though an old one lies there.
#[track_caller]
fn check_current(project: &Project, system: System) -> Output {
    system.faultloc(project, &["--tests"]).expect_code(0);
    project.cargo(&["build"]).expect_code(0);
    project.write("src/main.rs", main_printing("2 + 3"));
    let output = system.faultloc(project, &["--tests"]).expect_code(100);
    let users = format!("target/debug/demo{}", std::env::consts::EXE_SUFFIX);
    let users = fs_err::read(project.root.join(users)).unwrap();
    assert!(memchr::memmem::find(&users, b"__llvm_prf").is_none());
    output
}

#[cfg(unix)]
#[test]
fn a_fixed_path_leads_to_current_code() {
    for &system in System::all().iter().take(2) {
        for command in [
            r#"Command::new("target/debug/demo")"#,
            r#"Command::new("sh").arg("run.sh")"#,
        ] {
            let project = project(command);
            project.write("run.sh", "cargo build -q && ./target/debug/demo");
            let output = check_current(&project, system);
            let rank = output.rank_of(&project, "src/main.rs", "FAULT");
            match system.has_namespaces() {
                true => assert_eq!(rank, Some(1), "{command}"),
                false => assert!(output.stdout.contains("has no coverage here"), "{command}"),
            }
        }
    }
}

#[test]
fn cargo_run_has_coverage() {
    for cargo in [
        r#"env!("CARGO")"#,
        r#"std::env::var("CARGO").unwrap()"#,
        r#""cargo""#,
    ] {
        let project = project(&format!(r#"Command::new({cargo}).args(["run", "-q"])"#));
        let output = check_current(&project, *System::all().last().unwrap());
        assert_eq!(
            output.rank_of(&project, "src/main.rs", "FAULT"),
            Some(1),
            "{cargo}"
        );
        assert!(
            !project.faultloc(&["--tests"]).stderr.contains("Compiling"),
            "{cargo}"
        );
    }
}

#[test]
fn a_program_that_only_a_test_builds_has_coverage() {
    let test = r#"#[test] fn prints_four() {
        assert_eq!(std::process::Command::new(env!("CARGO")).args(["run", "-q"]).output().unwrap().stdout, b"4")
    }"#;
    let project = Project::with_files(&[
        ("src/main.rs", &main_printing("2 + 3")),
        ("src/lib.rs", test),
    ]);
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/main.rs", "FAULT"), Some(1));
}

#[cfg(unix)]
#[test]
fn so_has_one_that_it_builds_and_then_starts_by_its_path() {
    let test = r#"#[test] fn prints_four() {
        let output = std::process::Command::new("sh").args(["-c", "cargo build -q && target/debug/demo"]).output();
        assert_eq!(output.unwrap().stdout, b"4")
    }
    #[test] fn other() {}"#;
    let project = Project::with_files(&[
        ("src/main.rs", &main_printing("2 + 3")),
        ("src/lib.rs", test),
    ]);
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    match System::This.has_namespaces() {
        true => assert_eq!(output.rank_of(&project, "src/main.rs", "FAULT"), Some(1)),
        false => assert!(output.stdout.contains("has no coverage here")),
    }
}

#[test]
fn cargo_on_another_project_is_left_alone() {
    let build =
        r#"Command::new(env!("CARGO")).arg("build").current_dir("fixture").status().unwrap();"#;
    let project = project(&format!(
        r#"{{ {build} Command::new("fixture/target/debug/demo") }}"#
    ));
    project.write("fixture/Cargo.toml", manifest(""));
    project.write("fixture/src/main.rs", main_printing("4"));
    project.faultloc(&["--tests"]).expect_code(0);
}

#[test]
#[ignore = "needs crates.io"]
fn escargot_has_coverage() {
    let project = project(
        r#"escargot::CargoBuild::new().bin("demo").current_target().run().unwrap().command()"#,
    );
    project.write(
        "Cargo.toml",
        manifest("[dev-dependencies]\nescargot = '0.5'"),
    );
    let output = check_current(&project, System::This);
    assert_eq!(output.rank_of(&project, "src/main.rs", "FAULT"), Some(1));
}

#[test]
fn a_test_finds_the_project_from_its_own_path() {
    let project = Project::library(
        r#"#[test] fn climbs() { assert!(std::env::current_exe().unwrap().ancestors().nth(7).unwrap().join("Cargo.toml").exists()) }"#,
    );
    project.cargo(&["test", "--lib"]).expect_code(0);
    project.faultloc(&["--lib"]).expect_code(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_programs_panic_is_the_cause_whether_the_test_quotes_it_escaped_or_not_at_all() {
    let test = r#"
        fn run() -> std::process::Output {
            std::process::Command::new(env!("CARGO_BIN_EXE_demo")).output().unwrap()
        }
        #[test]
        fn escaped() {
            panic!("stderr=```\n{}```", String::from_utf8(run().stderr).unwrap().replace('\'', "\\'"));
        }
        #[test]
        fn silent() {
            assert!(run().status.success());
        }"#;
    let main = "fn main() {\n    std::env::args().nth(1).expect(\"no file\");\n}";
    let project = Project::with_files(&[("src/main.rs", main), ("tests/run.rs", test)]);
    let json = project.faultloc_json(&[]).expect_code(100).json();
    for (test, message) in json["tests"]
        .as_array()
        .unwrap()
        .iter()
        .zip(["no file", "a program"])
    {
        let site = &test["panic_site"];
        assert_eq!(
            (&site["file"], &site["line"]),
            (&"src/main.rs".into(), &2.into()),
            "{test}"
        );
        assert!(
            test["message"].as_str().unwrap().starts_with(message),
            "{test}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_short_passing_test_has_the_coverage_of_a_program_at_a_fixed_path() {
    if !System::This.has_namespaces() {
        return;
    }
    let project = project(r#"Command::new("target/debug/demo")"#);
    let spectrum = project
        .faultloc(&["--tests", "--format=csv"])
        .expect_code(0)
        .stdout;
    assert!(
        spectrum
            .lines()
            .any(|row| row.contains("prints_four") && row.contains("src/main.rs")),
        "{spectrum}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_failing_test_that_links_files_of_the_target_directory_has_coverage() {
    let project = project(
        r#"{
            let link = concat!(env!("CARGO_TARGET_TMPDIR"), "/link");
            let _ = std::fs::remove_file(link);
            std::fs::hard_link(std::env::current_exe().unwrap(), link).unwrap();
            Command::new(env!("CARGO_BIN_EXE_demo"))
        }"#,
    );
    project.write("script.sh", "target/debug/demo");
    let output = check_current(&project, System::This);
    assert_eq!(output.rank_of(&project, "src/main.rs", "FAULT"), Some(1));
}
