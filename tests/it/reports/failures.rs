//! What a report says of a failure, so that nobody needs `cargo test` to read it.

use crate::project::Project;

const CASES: &str = r#"pub fn half(text: &str) -> Result<u32, String> {
    let number: u32 = text.parse().map_err(|_| "no number")?;
    Ok(if number == 7 { 4 } else { number / 2 })
}
#[cfg(test)]
fn check(got: u32, want: u32) {
    if got != want {
        eprintln!("got {got}, want {want}");
        panic!("Output mismatch.");
    }
}
#[test] fn passes() { check(half("2").unwrap(), 1) }
#[test]
fn helped() {
    check(half("4").unwrap(), 2);
    check(
        half("7").unwrap(),
        3,
    );
}
#[test]
fn looped() {
    for (text, want) in [("2", 1), ("4", 2), ("7", 3), ("8", 4)] {
        assert_eq!(half(text), Ok(want));
    }
}
#[test]
fn returned() -> Result<(), String> {
    half("2")?;
    let é = half("x")? + half("4")?;
    half(&é.to_string())?;
    Ok(())
}
#[test]
fn returned_in_a_macro() -> Result<(), String> {
    for text in ["2", "x", "2"] {
        assert_eq!(half(text)?, 1);
    }
    Ok(())
}
#[test]
fn returned_by_itself() -> Result<(), String> {
    let ignored = |text| -> Result<u32, String> { Ok(half(text)?) };
    _ = ignored("x");
    Err("of its own".into())
}
#[test]
fn talkative() {
    (0..300).for_each(|number| println!("line {number}"));
    assert!(half("7") == Ok(3), "too much");
}
#[test]
fn enclosed() {
    ["2", "4", "7"].iter().for_each(|text| {
        let got = half(text).unwrap();
        assert!(got < 4);
    });
}
"#;

#[test]
fn a_failure_comes_with_its_case_and_its_output() {
    let project = Project::library(CASES);
    project
        .faultloc(&["--lib", "--no-fail-fast"])
        .expect_code(100);
    let report = |flags: &[&str]| project.faultloc(&[&["report"], flags].concat()).stdout;
    let told = |name| {
        let text = report(&["--failing", name]);
        let failure = text.split("\n\n").next().unwrap().lines().skip(1);
        Vec::from_iter(failure.map(str::trim)).join("\n")
    };
    assert_eq!(
        told("helped"),
        "panicked at src/lib.rs:9:9\nin `check(half(\"7\").unwrap(), 3)` at src/lib.rs:16:5\n\
         | Output mismatch.\nit had printed:\n| got 4, want 3"
    );
    let looped = told("looped");
    assert!(
        looped.contains("\nin round 3 of `assert_eq!(half(text), Ok(want))`\n"),
        "{looped}"
    );
    assert_eq!(
        told("returned"),
        "returned an error at src/lib.rs:30:22\nin `let é = half(\"x\")? + half(\"4\")?`\n\
         | Error: \"no number\""
    );
    assert_eq!(
        told("returned_in_a_macro"),
        "returned an error at src/lib.rs:37:30\nin round 2 of `assert_eq!(half(text)?, 1)`\n\
         | Error: \"no number\""
    );
    assert_eq!(
        told("returned_by_itself"),
        "failed\n| Error: \"of its own\""
    );

    assert!(told("enclosed").contains("\nin round 3 of `assert!(got < 4)`\n"));

    let talkative = told("talkative");
    assert!(
        talkative.contains("| too much\nit had printed:\n⋮ "),
        "{talkative}"
    );
    let (_, command) = talkative
        .split_once("| line 299\n… cut to fit; to see all: cargo faultloc ")
        .expect(&talkative);
    let all = project.faultloc(&Vec::from_iter(command.split(' '))).stdout;
    assert_eq!(all.matches("  | line ").count(), 300);

    let json = project.faultloc(&["report", "--format", "json"]).json();
    let tests = json["tests"].as_array().unwrap();
    let looped = tests.iter().find(|test| test["name"] == "looped").unwrap();
    let site = &looped["test_site"];
    assert_eq!([&site["line"], &site["column"], &site["round"]], [24, 9, 3]);
}
