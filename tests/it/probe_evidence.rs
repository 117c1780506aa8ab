//! What `--probe` makes of undone hunks, of steps and of missing code.

use serde_json::Value;

use crate::probe::{lead, probe};
use crate::project::{Output, Project};

/// The reasons of every suspect, best first.
fn reasons(output: &Output) -> Vec<String> {
    let json = output.json();
    let ranking = json["ranking"].as_array().unwrap().iter();
    ranking.map(|entry| entry["reasons"].to_string()).collect()
}

#[track_caller]
fn assert_cites(output: &Output, words: &str) {
    let reasons = reasons(output);
    assert!(
        reasons.iter().any(|own| own.contains(words)),
        "{reasons:#?}"
    );
}

const RATES: &str = r#"const RATES: [u32; 3] = [5, 10, 20]; // TABLE

pub fn rate(band: usize) -> u32 {
    if band == 2 { RATES[band] } else { 0 }
}

pub fn label(band: usize) -> String {
    format!("{}%", rate(band)) // LABEL
}

#[test] fn low() { assert_eq!(label(0), "0%"); }
#[test] fn top() { assert_eq!(label(2), "20%"); }
"#;

fn tidied(source: &str) -> String {
    source.replace(
        r#"format!("{}%", rate(band))"#,
        r#"rate(band).to_string() + "%""#,
    )
}

#[test]
fn the_hunk_that_cures_goes_first_and_shares_no_credit() {
    let project = Project::library(RATES);
    project.commit();
    project.write("src/lib.rs", tidied(RATES).replace("20]", "200]"));
    let output = probe(&project, &["--lib"]);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "TABLE"), Some(1));
    assert!(reasons(&output)[0].contains("undoing your change here cures 1 of 1 failure"));
    assert_cites(&output, "undoing your change here makes no difference");
    assert!(!output.stdout.contains("elsewhere"));
}

#[test]
fn a_cleared_hunk_ranks_as_if_it_had_not_changed() {
    let faulty = RATES.replace("20]", "200]");
    let project = Project::library(&faulty);
    project.commit();
    project.write("src/lib.rs", tidied(&faulty));
    let chance_of_label = |output: &Output| {
        let rank = output.rank_of(&project, "src/lib.rs", "LABEL").unwrap();
        output.json()["ranking"][rank as usize - 1]["chance"].as_f64()
    };
    let before = project.faultloc_json(&["--lib"]).expect_code(100);
    let probed = probe(&project, &["--lib"]);
    assert!(chance_of_label(&probed) < chance_of_label(&before));

    project.commit();
    let committed = project
        .faultloc(&["report", "--format", "json"])
        .expect_code(100);
    assert_eq!(chance_of_label(&probed), chance_of_label(&committed));
}

#[test]
fn a_long_block_is_divided_around_the_hunk_that_cures() {
    let steps = String::from_iter(('a'..='p').map(|letter| format!("    text += \"{letter}\";\n")));
    let source = format!(
        "pub fn letters(mut text: String) -> String {{\n{steps}    text\n}}\n\
         #[test] fn all() {{ assert_eq!(letters(String::new()), \"abcdefghijklmnop\"); }}\n"
    );
    let project = Project::library(&source);
    project.commit();
    project.write("src/lib.rs", source.replace("\"k\"", "\"K\""));
    let json = probe(&project, &["--lib"]).json();
    assert_eq!(
        json["ranking"][0]["lines"],
        serde_json::json!([10, 11, 12, 13, 14])
    );
}

#[test]
fn an_exit_that_no_test_minds_is_a_lead() {
    let project = Project::library(
        "pub fn owed(paid: u32, price: u32) -> Option<u32> {
    if paid > price {
        debug_assert!(paid < price);
    }
    Some(price.strict_sub(paid))
}
#[test] fn short() { assert_eq!(owed(1, 3), Some(2)); }
#[test] fn over() { assert_eq!(owed(5, 3), None); }
",
    );
    let output = probe(&project, &["--lib"]);
    assert_eq!(lead(&output), ["+ return None;"]);
    assert_eq!(output.json()["probe"]["lead"]["kind"], "leave");
}

#[test]
fn hunks_that_need_each_other_are_undone_together() {
    let earlier = "pub fn total(items: u32) -> u32 {
    rounded(items * 7, 5)
}

pub fn deposit() -> u32 {
    rounded(12, 10)
}

fn rounded(cents: u32, unit: u32) -> u32 {
    cents / unit * unit
}

pub const NAME: &str = \"till\";

#[test] fn totals() { assert_eq!(total(4), 25); }
#[test] fn deposits() { assert_eq!(deposit(), 10); }
";
    // No failing test runs `deposit`, and a test needs the new name.
    let later = (earlier.replace(", 5)", ")").replace("12, 10", "12"))
        .replace(", unit: u32", "")
        .replace("unit * unit", "10 * 10")
        .replace("NAME", "TITLE")
        + "#[test] fn titled() { assert_eq!(TITLE, \"till\"); }\n";
    let project = Project::library(earlier);
    project.commit();
    project.write("src/lib.rs", later);
    let output = probe(&project, &["--lib"]);
    assert_eq!(output.json()["probe"]["lead"]["kind"], "undo");
    assert!(lead(&output).contains(&"+ rounded(12, 10)".to_owned()));
}

#[test]
fn leaving_early_on_the_failing_input_stands_in_for_a_missing_check() {
    let project = Project::library(
        "pub fn mean(numbers: &[usize]) -> Option<usize> {
    let sum: usize = numbers.iter().sum();
    Some(sum.strict_div(numbers.len()))
}
#[test] fn means() { assert_eq!([&[2, 4][..], &[5], &[]].map(mean), [Some(3), Some(5), None]); }
",
    );
    let output = probe(&project, &["--lib"]);
    assert_cites(
        &output,
        "adding `return None;` on line 2 cures 1 of 1 failure, if done only",
    );
    assert_eq!(output.json()["probe"]["lead"], Value::Null);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_change_is_tried_in_the_failing_step_alone() {
    let project = Project::library(
        "pub fn days(month: u32) -> u32 {
    30 + month % 2
}
#[test]
fn months() {
    assert_eq!(days(1), 31);
    assert_eq!(days(4), 30);
    assert_eq!(days(6), 30);
    assert_eq!(days(8), 31);
    assert_eq!(days(3), 31);
}
",
    );
    let output = probe(&project, &["--lib"]);
    assert_cites(
        &output,
        "cures 1 of 1 failure, if done only in the failing step",
    );
}

#[test]
fn mending_one_wrong_case_of_several_shows_in_the_printed_diff() {
    let project = Project::library(
        r#"pub fn sign(number: i32) -> String {
    let word = if number >= 0 { "plus" } else { "minus" };
    format!("{word} {number}")
}
#[test]
fn snapshot() {
    let all = [0, 1, -1, 2].map(sign);
    let stored = ["minus 0", "plus 1", "minus -1", "plus two"];
    for (stored, new) in stored.iter().zip(&all).filter(|(stored, new)| *stored != *new) {
        println!("Snapshot\n-{stored}\n+{new}");
    }
    assert!(all == stored, "snapshots differ");
}
"#,
    );
    let output = probe(&project, &["--lib"]);
    assert_cites(&output, "brings 1 of 1 failure closer to passing");
}
