//! Holds each switch against the compiler: it must behave as its mutant does when written out.

use std::collections::BTreeSet;
use std::process::Command;

use super::mutant::overlay;
use super::mutate;
use super::runtime::{CHOICE_VARIABLE, LOG_VARIABLE};
use super::switches::{RUNTIME_CRATE, SwitchedCode};
use crate::source::Lines;
use crate::spectrum::{Block, ChangeKind, Function, Program, SourceFile, Span};

/// All its values have one type, so that every guess compiles.
const SAMPLE: &str = "
pub fn run(a: i64, b: i64) -> i64 {
    note(a.min(b)); // a comment
    if a < b && !(b == 2) || a & 1 != 0 {
        note(-a * 3 + b % 7);
    } else if let Some(0) = a.checked_sub(b) {
        return \"é\".len() as i64;
    }
    match (a, b) {
        (0, _) => note(1),
        (_, 3) if a >= b => { note(2) }
        _ => {}
    }
    for _ in 0..2 {
        if [true, false][0] { break }
        note(4);
    }
    a - b * 2
}
use crate::note;
";

const MAIN: &str = "
fn note(value: i64) { print!(\"{value} \") }
fn show(run: fn(i64, i64) -> i64) {
    for (a, b) in [(0, 2), (1, 1), (2, 2), (4, 3), (2, 5), (-4, 9)] {
        print!(\"{:?};\", std::panic::catch_unwind(|| run(a, b)).ok());
    }
    println!();
}
";

#[test]
fn a_switch_does_what_its_change_would() {
    let lines = Lines::new(SAMPLE);
    let span = Span {
        start: lines.position(1),
        end: lines.position(SAMPLE.rfind('}').unwrap() + 1),
    };
    let program = Program {
        declarations: Vec::new(),
        files: vec![SourceFile::new("sample.rs".into(), SAMPLE)],
        functions: vec![Function {
            file: 0,
            name: "run".into(),
            span,
            is_test_code: false,
        }],
        blocks: vec![Block {
            function: 0,
            spans: vec![span],
        }],
    };
    let switched_code = SwitchedCode::new(&program, mutate::mutants(&program, &[0]));
    assert_eq!(
        switched_code.overlay[&0].lines().count(),
        SAMPLE.lines().count()
    );

    let folder = tempfile::tempdir().unwrap();
    let (log, executable) = (folder.path().join("log"), folder.path().join("sample.exe"));
    fs_err::write(
        folder.path().join("runtime.rs"),
        super::builder::runtime_source(),
    )
    .unwrap();
    let runtime_status = Command::new("rustc")
        .args(["--edition=2021", "--crate-type=lib", "runtime.rs"])
        .args(["--crate-name", RUNTIME_CRATE])
        .current_dir(folder.path())
        .status();
    assert!(runtime_status.unwrap().success());
    let compile = |variants: &[usize]| {
        let mut source = format!("{MAIN} mod switched {{ {} }}", switched_code.overlay[&0]);
        let mut calls = String::new();
        for id in variants {
            source += &format!(
                "mod v{id} {{ {} }}",
                overlay(&program, &switched_code.mutants[*id].splices)[&0]
            );
            calls += &format!("\"{id}\" => show(v{id}::run),");
        }
        source += &format!(
            "fn main() {{ show(switched::run); match &*std::env::args().last().unwrap() {{ {calls} _ => {{}} }} }}"
        );
        fs_err::write(folder.path().join("sample.rs"), source).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args([
            "--edition=2021",
            "--cap-lints=allow",
            "-L.",
            "sample.rs",
            "-o",
        ]);
        let output = rustc
            .arg(&executable)
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    };

    compile(&[]);
    fs_err::write(&log, "").unwrap();
    let unchanged = Command::new(&executable)
        .env(LOG_VARIABLE, &log)
        .output()
        .unwrap()
        .stdout;
    let census = fs_err::read(&log).unwrap();
    let reached: BTreeSet<_> = census
        .as_chunks()
        .0
        .iter()
        .map(|id| usize::from(u16::from_le_bytes(*id)))
        .collect();
    let reached = Vec::from_iter(reached);
    compile(&reached);
    let mut effective = BTreeSet::new();
    for id in reached {
        let mut command = Command::new(&executable);
        command
            .env(LOG_VARIABLE, &log)
            .env(CHOICE_VARIABLE, format!("1000 0 0 {id}"))
            .env("RUST_BACKTRACE", "0");
        let output =
            String::from_utf8(command.arg(id.to_string()).output().unwrap().stdout).unwrap();
        let (switched, written_out) = output.trim_end().split_once('\n').unwrap();
        let mutant = &switched_code.mutants[id];
        assert_eq!(switched, written_out, "{mutant:?}");
        if !unchanged.starts_with(switched.as_bytes()) {
            effective.insert(mutant.kind);
        }
    }
    use ChangeKind::*;
    let kinds = [
        Boundary, Operator, Call, Constant, Negate, Value, Skip, Force, Leave,
    ];
    assert_eq!(effective, kinds.into());
}
