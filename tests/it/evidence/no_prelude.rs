//! Mutants and values in crates where the runtime crate is not in scope by name.

use crate::probe::{lead, probe};
use crate::project::{Project, manifest};

const LIBRARY: &str = "#![no_std]
#![no_implicit_prelude]
#![forbid(unused_extern_crates)]
pub mod limits {
    pub fn is_small(n: u8, limit: u8) -> bool {
        n < limit
    }
}
";

const TESTS: &str = "extern crate demo;
#[test] fn limit_is_small() { assert!(demo::limits::is_small(3, 3)) }
#[test] fn one_is_small() { assert!(demo::limits::is_small(1, 3)) }
#[test] fn four_is_large() { assert!(!demo::limits::is_small(4, 3)) }
";

#[track_caller]
fn assert_mutants_and_values_work(edition: &str) {
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest("").replace("2021", edition)),
        ("src/lib.rs", LIBRARY),
        ("tests/it.rs", TESTS),
    ]);
    let output = probe(&project, &["--test", "it"]);
    assert_eq!(lead(&output), ["- n < limit", "+ n <= limit"]);
    let arguments = ["explain", "src/lib.rs:6", "--values", "--format=json"];
    let explanation = project.faultloc(&arguments).expect_code(0).json();
    let rows = explanation["values"]["rows"].as_array().unwrap();
    let row = rows.iter().find(|row| row["code"] == "n").unwrap();
    assert_eq!(row["last"][0], "3");
}

#[test]
fn probe_works_without_a_prelude_in_edition_2015() {
    assert_mutants_and_values_work("2015");
}

#[test]
fn probe_works_without_a_prelude_in_edition_2024() {
    assert_mutants_and_values_work("2024");
}
