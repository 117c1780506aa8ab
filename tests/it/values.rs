//! `explain --values`, and the values that `--probe` shows, through the real binary.

use serde_json::Value;
use walkdir::WalkDir;

use crate::project::{Output, Project};

/// The rows for the line that has `code`, each as "code = last values @visits / passing values".
#[track_caller]
fn rows(project: &Project, path: &str, code: &str) -> Vec<String> {
    let values = &explain(project, path, code).expect_code(0).json()["values"];
    let texts = |list: &Value| {
        let texts = list.as_array().unwrap().iter();
        Vec::from_iter(texts.map(|text| text.as_str().unwrap())).join(" ")
    };
    let row = |row: &Value| {
        let (code, last) = (row["code"].as_str().unwrap(), texts(&row["last"]));
        format!(
            "{code} = {last} @{} / {}",
            row["visits"],
            texts(&row["passing"])
        )
    };
    values["rows"].as_array().unwrap().iter().map(row).collect()
}

fn explain(project: &Project, path: &str, code: &str) -> Output {
    let source = project.read(path);
    let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
    project.faultloc(&[
        "explain",
        &format!("{path}:{line}"),
        "--values",
        "--format=json",
    ])
}

fn tested(source: &str) -> Project {
    let project = Project::library(source);
    project
        .faultloc(&["--lib", "--no-fail-fast", "--timeout=3"])
        .expect_code(100);
    project
}

#[test]
fn a_line_s_values_are_shown_beside_those_of_passing_tests() {
    let project = tested(
        "pub struct Opaque(u32);
pub fn total(prices: &[u32], extra: Opaque) -> u32 {
    let mut kept = Vec::new();
    let mut sum = 0;
    for price in prices {
        if *price > 100 {
            sum += price / 2;
        } else {
            sum += price;
        }
    }
    kept.push(extra); let added = kept[0].0;
    sum + added
}
#[test] fn cheap() { assert_eq!(total(&[1], Opaque(0)), 1); }
#[test] fn dear() { assert_eq!(total(&[1, 200, 3], Opaque(5)), 209); }
",
    );
    let before = project.files();
    // The loop went on, but what is shown is the round that came to the line.
    assert_eq!(
        rows(&project, "src/lib.rs", "price / 2"),
        [
            "prices = [1, 200, 3] @1 / [1]",
            "price = 1 200 @2 / 1",
            "*price > 100 = false true @2 / false",
            "sum = 1 @1 / ",
            "sum = 101 @1 / ",
        ]
    );
    // That `kept` has no `Debug` is only known once its type has been inferred.
    assert_eq!(
        rows(&project, "src/lib.rs", "kept.push"),
        ["prices = [1, 200, 3] @1 / [1]", "added = 5 @1 / 0"]
    );
    assert_eq!(project.files(), before);
    let refusal = explain(&project, "src/lib.rs", "fn cheap")
        .expect_code(2)
        .stderr;
    assert!(
        refusal.contains("no failing test ran that line"),
        "{refusal}"
    );
}

#[test]
fn long_loops_and_values_are_cut_and_a_hang_shows_its_last_values() {
    let project = tested(
        "pub fn sum_to(limit: u64, label: &str) -> u64 {
    let mut sum = label.len() as u64;
    for step in 0..limit { sum ^= step; }
    sum
}
pub fn digits(mut number: u32) {
    while number != 0 {
        if number != 5 { number /= 10; }
    }
}
#[test] fn long() { assert_eq!(sum_to(100_000, &\"é\".repeat(9000)), 1); }
#[test] fn five() { digits(51); }
",
    );
    let long = rows(&project, "src/lib.rs", "for step");
    assert_eq!(long[1], format!("label = \"{}… @1 / ", "é".repeat(100)));
    assert_eq!(long[2], "step = 99997 99998 99999 @100000 / ");

    let hang = explain(&project, "src/lib.rs", "while number").json();
    let row = &hang["values"]["rows"][1];
    assert_eq!(
        (&row["code"], &row["last"][0]),
        (&"number".into(), &"5".into())
    );
    assert!(
        row["visits"].as_u64() > Some(200) && row["is_last_known"] == false,
        "{row}"
    );
}

#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#[test]
fn a_test_that_goes_on_after_its_bad_case_shows_that_case() {
    let project = tested(
        "pub fn double(number: u32) -> u32 {
    number * 2 + u32::from(number == 7)
}
#[test]
fn cases() {
    let mut failures = Vec::new();
    for number in 1..12 {
        if double(number) != number * 2 {
            failures.push(number);
        }
    }
    assert!(failures.is_empty());
}
",
    );
    assert_eq!(
        rows(&project, "src/lib.rs", "u32::from")[0],
        "number = 5 6 7 @7 / "
    );
}

/// The failing test passes if anything is dropped at another time, and hangs if a guard lives longer.
#[test]
fn watching_changes_nothing_or_the_test_is_left_out() {
    let project = tested(
        r#"use std::{cell::{Cell, RefCell}, fmt, rc::Rc, sync::Mutex};
thread_local!(static DROPS: RefCell<String> = RefCell::default());
#[derive(Debug)] pub struct Noisy(char);
impl Drop for Noisy { fn drop(&mut self) { DROPS.with_borrow_mut(|drops| drops.push(self.0)) } }
impl Noisy { fn size(&self) -> usize { DROPS.with_borrow(String::len) } }
#[derive(Debug)] pub struct Ring(RefCell<Option<Rc<Ring>>>);
pub struct Touchy;
impl fmt::Debug for Touchy { fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result { panic!() } }
#[rustfmt::skip]
pub fn order(shared: &Mutex<u8>, ring: Rc<Ring>, touchy: Touchy, moved: Noisy) -> usize {
    let a = if *shared.lock().unwrap() == 0 && Noisy('a').size() < *shared.lock().unwrap() as usize + 9 { match Noisy('b').size() { 0 => 0, n => n + Noisy('c').size() } } else { 0 }; drop(moved); let b = [1].map(|n| Noisy('d').size() + n)[0]; a * 10 + b + Noisy('e').size()
}
pub struct Counting(Cell<u32>);
impl fmt::Debug for Counting { fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result { self.0.set(1); Ok(()) } }
pub fn peek(counting: &Counting) -> u32 {
    counting.0.get() + 1
}
#[test] fn ordered() {
    let ring = Rc::new(Ring(RefCell::new(None)));
    ring.0.replace(Some(ring.clone()));
    let result = order(&Mutex::new(0), ring, Touchy, Noisy('m'));
    assert!((result, DROPS.take()) != (30, "acbmde".to_owned()));
}
#[test] fn peeked() { assert_eq!(peek(&Counting(Cell::new(0))), 2); }
"#,
    );
    let seen = rows(&project, "src/lib.rs", "let a = if");
    assert!(
        seen[1].starts_with("ring = Ring(RefCell { value: Some(Ring(") && seen[1].contains('…')
    );
    assert_eq!(seen[2], "touchy = (its `Debug` panicked) @1 / ");
    assert!(
        seen.last()
            .unwrap()
            .ends_with("Noisy('e').size() = 30 @1 / "),
        "{seen:?}"
    );

    let refusal = explain(&project, "src/lib.rs", "counting.0.get()")
        .expect_code(101)
        .stderr;
    assert!(refusal.contains("end in another way"), "{refusal}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_probe_shows_and_stores_values_only_on_request() {
    let program = "fn main() {
    let key = std::io::read_to_string(std::io::stdin()).unwrap();
    std::process::exit(strength(&key));
}
fn strength(key: &str) -> i32 {
    i32::from(key.len() > 6)
}
";
    // The program has none of the variables by which a probe tells it what to do.
    let tests = r#"use std::{io::Write, process::*};
#[test] fn strong() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_demo"));
    let coverage = std::env::vars().filter(|(name, _)| name == "LLVM_PROFILE_FILE");
    let mut child = command.env_clear().envs(coverage).stdin(Stdio::piped()).spawn().unwrap();
    let key = std::env::var("KEY").unwrap();
    child.stdin.take().unwrap().write_all(key.as_bytes()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}
"#;
    let project = Project::with_files(&[("src/main.rs", program), ("tests/cli.rs", tests)]);
    let probe = |flags: &[&str]| {
        let usual = [
            "--probe",
            "--probe-budget=600",
            "--html=page.html",
            "--save=a.run",
        ];
        let mut command = project.faultloc_command(&[&usual, flags].concat());
        Output::of(command.env("KEY", "q7zw9k"))
            .expect_code(100)
            .stdout
    };
    let is_shown_again = || {
        project
            .faultloc(&["report", "a.run"])
            .stdout
            .contains("q7zw9k")
    };
    assert!(!probe(&[]).contains("q7zw9k"));
    let shown = probe(&["--values"]);
    assert!(
        shown.contains("\"q7zw9k\"") && shown.contains("+    i32::from(key.len() >= 6)"),
        "{shown}"
    );
    assert!(!is_shown_again());
    let files = WalkDir::new(&project.root).into_iter().flatten();
    for file in files.filter(|entry| entry.file_type().is_file()) {
        let bytes = fs_err::read(file.path()).unwrap();
        assert!(
            memchr::memmem::find(&bytes, b"q7zw9k").is_none(),
            "{file:?}"
        );
    }
    probe(&["--keep-values"]);
    assert!(is_shown_again() && project.read("page.html").contains("q7zw9k"));
    for format in ["brief", "markdown", "json"] {
        let report = project.faultloc(&["report", "--format", format]).stdout;
        assert!(report.contains("q7zw9k"), "{report}");
    }
}
