//! Coverage of tests that don't run to their end.

mod generator;
mod oracle;

use crate::project::{Project, manifest};

/// A formula ranks only blocks that a failing test ran, and here every test fails.
#[test]
fn just_the_lines_that_ran_are_ranked() {
    let project = Project::copy("interrupted");
    // A test that aborts keeps the later tests of its binary from running.
    let reports = [
        &["--skip", "overflow", "--skip", "double_panic"][..],
        &["overflow"],
        &["double_panic"],
    ]
    .map(|filter| {
        let arguments = [&["--formula", "ochiai", "--no-fail-fast", "--"], filter].concat();
        project.faultloc_json(&arguments).expect_code(100).json()
    });
    let ranked: Vec<_> = reports
        .iter()
        .flat_map(|report| report["ranking"].as_array().unwrap())
        .flat_map(|block| block["lines"].as_array().unwrap())
        .collect();

    let source = project.read("src/lib.rs");
    let is_wrong = |&(number, line): &(u32, &str)| {
        let is_ranked = ranked.contains(&&number.into());
        line.ends_with(if is_ranked {
            "// never runs"
        } else {
            "// runs"
        })
    };
    let wrong: Vec<_> = (1..).zip(source.lines()).filter(is_wrong).collect();
    assert_eq!(wrong, []);
}

/// The loop's body never runs, and would if the counters could be doubted.
const IDLE_LOOP: &str = "
pub fn total(items: &[u32], how: &str) -> u32 {
    let mut sum = 0;
    for item in items {
        sum += item; // never runs
    }
    match how {
        \"exit\" => std::process::exit(3), // exits
        \"panic\" => sum + items[0], // panics
        \"abort\" => std::process::abort(),
        _ => sum, // returns
    }
}
";

fn starting_program(how: &str) -> Project {
    let tests = format!(
        r#"fn run(how: &str) -> Vec<u8> {{ std::process::Command::new(env!("CARGO_BIN_EXE_demo")).arg(how).output().unwrap().stdout }}
        #[test] fn passes() {{ assert_eq!(run("return"), b"0") }}
        #[test] fn fails() {{ assert_eq!(run("{how}"), b"1") }}"#
    );
    let main = "fn main() {\nfor how in std::env::args().skip(1) {\nprint!(\"{}\", demo::total(&[], &how)); // calls\n}\n}";
    Project::with_files(&[
        ("src/lib.rs", IDLE_LOOP),
        ("src/main.rs", main),
        ("tests/cli.rs", &tests),
    ])
}

#[test]
fn a_started_program_has_exact_counts_however_its_output_is_hidden() {
    let recorded = [("exit", "// exits"), ("panic", "// panics")];
    let recorded = recorded
        .into_iter()
        .filter(|_| cfg!(all(target_os = "linux", target_env = "gnu")));
    for (how, marker) in recorded.chain([("return", "// returns")]) {
        let project = starting_program(how);
        let output = project.faultloc_json(&["--tests"]).expect_code(100);
        let is_ranked = |file, marker| output.rank_of(&project, file, marker).is_some();
        assert!(
            is_ranked("src/lib.rs", marker) && is_ranked("src/main.rs", "// calls"),
            "{how}"
        );
        assert!(!is_ranked("src/lib.rs", "// never runs"), "{how}");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_block_in_doubt_is_credited_to_passing_tests_too() {
    let project = starting_program("abort");
    let json = project.faultloc_json(&["--tests"]).expect_code(100).json();
    let blocks = json["ranking"].as_array().unwrap().iter();
    let idle: Vec<_> = blocks
        .filter(|block| {
            block["file"] == "src/lib.rs" && block["lines"].as_array().unwrap().contains(&5.into())
        })
        .collect();
    assert_eq!(
        (&idle[0]["failing_ran"], &idle[0]["passing_ran"]),
        (&1.into(), &1.into())
    );
}

const SUMS: &str = "
pub fn total(fields: &[&str]) -> u32 {
    let mut sum = 0;
    for field in fields {
        if field.is_empty() {
            sum += 1;
        } else {
            sum += field.parse::<u32>().unwrap_or_else(|_| FAIL); // FAULT
        }
    }
    sum // never runs
}
";

#[test]
fn a_failure_without_the_usual_report_loses_no_block() {
    let hook = |body| format!("std::panic::set_hook(Box::new(|info| {{ {body} }}));");
    for (set_up, failure) in [
        (
            hook("eprintln!(\"it went wrong: {info}\")"),
            "panic!(\"no number\")",
        ),
        (hook("eprintln!(\"no number\")"), "panic!()"),
        (String::new(), "std::panic::resume_unwind(Box::new(1))"),
    ] {
        let test = format!("#[test] fn fails() {{ {set_up} total(&[\"\", \"x\"]); }}");
        let project = Project::library(&(SUMS.replace("FAIL", failure) + &test));
        let output = project.faultloc_json(&["--lib"]).expect_code(100);
        assert!(
            output.rank_of(&project, "src/lib.rs", "FAULT").is_some(),
            "{test}"
        );
        if cfg!(all(target_os = "linux", target_env = "gnu")) {
            assert_eq!(
                output.rank_of(&project, "src/lib.rs", "// never runs"),
                None,
                "{test}"
            );
            let failure = &output.json()["tests"][0];
            let is_explained =
                failure["message"] == "no number" && failure["panic_site"]["line"] == 8;
            assert_eq!(is_explained, !set_up.is_empty(), "{failure}");
        }
    }
}

/// With the standard library linked dynamically, the recorder sees no unwinding.
#[test]
fn without_the_recorder_a_backtrace_repairs_the_counts() {
    let project = Project::library(
        &(SUMS.replace("FAIL", "panic!()") + "#[test] fn fails() { total(&[\"x\"]); }"),
    );
    project.write(
        ".cargo/config.toml",
        "build.rustflags = ['-Cprefer-dynamic']",
    );
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    let is_ranked = |marker| output.rank_of(&project, "src/lib.rs", marker).is_some();
    assert_eq!(
        ["FAULT", "sum += 1", "// never runs"].map(is_ranked),
        [true, false, false]
    );
}

#[test]
#[ignore = "needs crates.io"]
fn a_function_without_a_counter_is_ranked_whole_or_named() {
    let method =
        |body| format!("#[tracing::instrument] async fn postage(&self) -> u32 {{\n{body}\n}}");
    let source = format!(
        "#[async_trait::async_trait] pub trait Tariff {{ async fn postage(&self) -> u32; }}
        #[derive(Debug)] pub struct Inland;
        #[derive(Debug)] pub struct Abroad;
        #[async_trait::async_trait] impl Tariff for Inland {{ {} }}
        #[async_trait::async_trait] impl Tariff for Abroad {{ {} }}
        #[cfg(any())] #[tracing::instrument] async fn left_out() {{}}
        #[test] fn inland() {{ assert_eq!(pollster::block_on(Inland.postage()), 1) }}
        #[test] fn abroad() {{ assert_eq!(pollster::block_on(Abroad.postage()), 3) }}",
        method("2 // FAULT"),
        method("3"),
    );
    let dependencies = "[dependencies]\nasync-trait = '0.1'\npollster = '0.4'\ntracing = '0.1'";
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest(dependencies)),
        ("src/lib.rs", &source),
    ]);
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    let warnings = output.json()["warnings"].to_string();
    assert!(
        warnings.contains("no counter to `demo::Abroad::postage`, whose"),
        "{warnings}"
    );
}
