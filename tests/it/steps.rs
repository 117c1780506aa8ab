//! Failing tests are traced, and cut into the steps that passed and the one that failed.

use std::collections::BTreeMap;

use cargo_faultloc::internals::{Event, Run, load_run};

use crate::project::{Output, Project, manifest, member};

/// Wrong for "gib" alone, in an arm that only that unit runs.
const LIBRARY: &str = r#"
pub fn bytes(unit: &str) -> u64 {
    match unit {
        "kb" => 1000,
        "mb" => 1000 * 1000,
        "kib" => 1 << 10,
        "gib" => 1 << 31,
        "tib" => 1 << 40,
        _ => 1,
    }
}
"#;

const CASES: &str = r#"
#[allow(dead_code)]
const CASES: [(&str, u64); 5] =
    [("kb", 1000), ("mb", 1_000_000), ("kib", 1024), ("gib", 1 << 30), ("tib", 1 << 40)];
"#;

fn project_with(tests: &str) -> Project {
    Project::with_files(&[
        ("src/lib.rs", LIBRARY),
        (
            "src/main.rs",
            "fn main() {\n    let unit = std::env::args().nth(1).unwrap();\n    println!(\"{unit} is {} bytes\", demo::bytes(&unit));\n}\n",
        ),
        ("tests/units.rs", &format!("{CASES}{tests}")),
    ])
}

/// Each line of the library that only the failing step ran, with the number of steps that passed.
#[track_caller]
fn singled_out(output: &Output) -> BTreeMap<u64, u64> {
    let json = output.json();
    let blocks = json["ranking"].as_array().unwrap().iter();
    let found = blocks.filter_map(|block| {
        let mut reasons = block["reasons"].as_array()?.iter();
        let passed = reasons
            .find_map(|reason| reason.as_str()?.split_once("by none of the "))?
            .1;
        let is_body = block["file"] == "src/lib.rs" && block["column"].as_u64()? > 9;
        is_body.then_some((
            block["line"].as_u64()?,
            passed.split(' ').next()?.parse().ok()?,
        ))
    });
    found.collect()
}

/// The test must blame the arm for "gib", after this many steps that passed.
#[track_caller]
fn check(test: &str, passed: u64) {
    let project = project_with(&format!("#[test]\nfn green() {{}}\n{test}"));
    let output = project.faultloc_json(&["--tests"]).expect_code(100);
    assert_eq!(singled_out(&output), BTreeMap::from([(7, passed)]));
    assert_eq!(output.rank_of(&project, "src/lib.rs", "1 << 31"), Some(1));
}

#[test]
fn a_loop_is_cut_at_its_assertions() {
    check(
        "#[test]
        fn units() {
            for (unit, size) in CASES {
                assert_eq!(demo::bytes(unit), size);
            }
        }",
        3,
    );
}

#[test]
fn a_long_loop_is_cut_after_its_assertion_is_no_longer_watched() {
    check(
        "#[test]
        fn units() {
            for round in 0..203 {
                let (unit, size) = CASES[if round < 200 { round % 3 } else { 3 }];
                let found = demo::bytes(unit);
                assert_eq!(found, size);
            }
        }",
        200,
    );
}

#[test]
fn calls_of_a_helper_are_steps_until_one_returns_an_error() {
    check(
        r#"fn check(unit: &str, size: u64) -> Result<(), String> {
            let found = demo::bytes(unit);
            if found != size {
                return Err(format!("{unit} is {found}"));
            }
            Ok(())
        }
        #[test]
        fn units() -> Result<(), String> {
            check("kb", 1000)?;
            check("kib", 1024)?;
            check("tib", 1 << 40)?;
            check("gib", 1 << 30)?;
            check("mb", 1_000_000)
        }"#,
        3,
    );
}

#[test]
fn a_loop_that_goes_on_gives_its_bad_case_away_by_noting_it() {
    check(
        "#[test]
        fn units() {
            let mut failures = Vec::new();
            for (unit, size) in CASES {
                if demo::bytes(unit) != size {
                    failures.push(unit);
                }
            }
            assert!(failures.is_empty());
        }",
        4,
    );
}

#[test]
fn a_case_that_panicked_is_the_bad_one_though_its_panic_was_caught() {
    check(
        "#[test]
        fn units() {
            let mut good = 0;
            for (unit, size) in CASES {
                let result = std::panic::catch_unwind(|| {
                    assert_eq!(demo::bytes(unit), size);
                });
                good += usize::from(result.is_ok());
            }
            assert_eq!(good, CASES.len());
        }",
        4,
    );
}

#[test]
fn programs_that_run_side_by_side_are_steps_and_the_output_names_the_bad_one() {
    check(
        r#"use std::process::{Command, Stdio};
        #[test]
        fn units() {
            let children = CASES.map(|(unit, _)| Command::new(env!("CARGO_BIN_EXE_demo")).arg(unit).stdout(Stdio::piped()).spawn().unwrap());
            let outputs = children.map(|child| String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap());
            let odd = outputs.iter().zip(CASES).find(|(output, (_, size))| !output.contains(&format!(" {size} ")));
            assert_eq!(odd, None);
        }"#,
        4,
    );
}

#[test]
fn a_harness_of_its_own_is_cut_at_the_files_that_it_opens() {
    let project = project_with("");
    let harness = "[[test]]\nname = 'units'\nharness = false\n[dev-dependencies]\nharness = { path = '../harness' }";
    project.write("Cargo.toml", manifest(harness));
    project.write("tests/units.rs", "fn main() { harness::run(demo::bytes) }");
    project.write("../harness/Cargo.toml", member("harness", ""));
    project.write(
        "../harness/src/lib.rs",
        r#"pub fn run(size: fn(&str) -> u64) {
            let is_bad = |unit: &&str| size(unit).to_string() != std::fs::read_to_string(format!("{unit}.txt")).unwrap();
            let read_first = |unit: &&str| std::fs::read(format!("{unit}.txt")).is_ok() && is_bad(unit);
            let bad: Vec<_> = ["kb", "gib", "mb", "tib"].into_iter().filter(read_first).collect();
            assert!(bad.is_empty(), "{}.txt differs", bad[0]);
        }"#,
    );
    for (unit, size) in [
        ("kb", 1000u64),
        ("gib", 1 << 30),
        ("mb", 1_000_000),
        ("tib", 1 << 40),
    ] {
        project.write(&format!("{unit}.txt"), size.to_string());
    }
    let output = project.faultloc_json(&["--tests"]).expect_code(100);
    assert_eq!(singled_out(&output), BTreeMap::from([(7, 3)]));
}

fn saved_run(project: &Project, variables: &[(&str, &str)]) -> Run {
    let mut command = project.faultloc_command(&["--tests", "--save", "target/saved.run"]);
    Output::of(command.envs(variables.iter().copied())).expect_code(100);
    load_run(&project.root.join("target/saved.run")).unwrap()
}

/// The same test is traced under one name, and not under another, where it passes.
#[test]
fn a_trace_holds_the_hits_of_an_untraced_run_with_threads_programs_and_signals() {
    let project = project_with(
        r#"fn work() {
            let threads = CASES.map(|(unit, _)| std::thread::spawn(move || (0..50).map(|_| demo::bytes(unit)).max()));
            threads.into_iter().for_each(|thread| _ = thread.join().unwrap());
            let script = format!("trap '{0} kb' USR1; kill -USR1 $$; {0} tib | cat", env!("CARGO_BIN_EXE_demo"));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, b"kb is 1000 bytes\ntib is 1099511627776 bytes\n");
        }
        #[test]
        fn red() { work(); panic!("as planned") }
        #[test]
        fn green() { work() }"#,
    );
    let run = saved_run(&project, &[]);
    let [green, red] =
        ["green", "red"].map(|name| run.tests.iter().find(|test| test.name == name).unwrap());
    assert!(green.trace.is_none() && red.failure.as_ref().unwrap().output.contains("as planned"));
    let in_product = |hits: &mut dyn Iterator<Item = (u32, u64)>| {
        let mut sums = BTreeMap::<_, u64>::new();
        for (block, count) in hits.filter(|hit| !run.program.function_of(hit.0).is_test_code) {
            *sums.entry(block).or_default() += count;
        }
        sums
    };
    let moments = &red.trace.as_ref().unwrap().moments;
    let expected = in_product(&mut green.hits.iter());
    assert_eq!(in_product(&mut red.hits.iter()), expected);
    assert_eq!(
        in_product(&mut moments.iter().flat_map(|moment| moment.hits.iter())),
        expected
    );
    let of_programs = moments.iter().filter(|moment| moment.process > 0);
    let events = Vec::from_iter(
        of_programs
            .map(|moment| &moment.event)
            .filter(|event| **event != Event::Entered),
    );
    let started = Event::Started {
        arguments: vec!["kb".into()],
    };
    let printed = Event::Printed("kb is 1000 bytes\n".into());
    assert_eq!(events[..3], [&started, &printed, &Event::Ended(0)]);
}

#[test]
fn a_secret_that_a_test_passes_to_its_program_is_not_saved() {
    let project = project_with(
        r#"#[test]
        fn red() {
            let secret = format!("tib:{}", std::env::var("TOKEN").unwrap());
            std::process::Command::new(env!("CARGO_BIN_EXE_demo")).arg(secret).output().unwrap();
            panic!();
        }"#,
    );
    let run = format!("{:?}", saved_run(&project, &[("TOKEN", "opensesame7")]));
    assert!(run.contains("arguments: [\"tib:\u{fffd}\"]") && !run.contains("opensesame7"));
}

/// The framework stands in for proptest, with the same names and the same kind of macro.
#[test]
fn the_runs_of_a_property_test_are_steps_however_many_fail_as_it_shrinks() {
    let project = project_with(
        r#"framework::property! {
            fn units(case) {
                let (unit, size) = CASES[case];
                demo::bytes(unit) == size
            }
        }"#,
    );
    project.write(
        "Cargo.toml",
        manifest("[dev-dependencies]\nframework = { path = '../framework' }"),
    );
    project.write("../framework/Cargo.toml", member("framework", ""));
    project.write(
        "../framework/src/lib.rs",
        r#"pub struct TestCaseError;
        impl TestCaseError {
            pub fn fail() {}
        }
        pub fn run(holds: impl Fn(usize) -> bool) {
            for case in [0, 1, 3, 3, 2, 3, 3, 3, 0] {
                if !holds(case) {
                    TestCaseError::fail();
                }
            }
            panic!("minimal failing input: 3");
        }
        #[macro_export]
        macro_rules! property {
            (fn $name:ident($case:ident) $body:block) => {
                #[test]
                fn $name() { $crate::run(|$case| $body) }
            };
        }"#,
    );
    let output = project.faultloc_json(&["--tests"]).expect_code(100);
    assert_eq!(singled_out(&output), BTreeMap::from([(7, 4)]));
}

#[test]
#[ignore = "needs nextest"]
fn a_failure_under_nextest_is_traced() {
    let project = project_with(
        "#[test]
        fn units() {
            for (unit, size) in CASES {
                assert_eq!(demo::bytes(unit), size);
            }
        }",
    );
    let output = project.faultloc_json(&["--tests", "--runner=nextest"]);
    assert_eq!(singled_out(&output.expect_code(100)), [(7, 3)].into());
}
