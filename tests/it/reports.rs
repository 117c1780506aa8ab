//! Reports, settings and saved runs, through the real binary.

mod failures;

use std::process::Stdio;

use serde_json::json;

use crate::project::{Output, Project, manifest};

/// Two unrelated bugs: one fails four tests, and the other one.
const TWO_BUGS: &[(&str, &str)] = &[
    ("src/lib.rs", "pub mod area;\npub mod text;\n"),
    (
        "src/area.rs",
        "pub fn area(width: u32, height: u32) -> u32 {
    match width == height {
        true => width * width,
        false => width + height, // AREA
    }
}
",
    ),
    (
        "src/text.rs",
        "pub fn initial(name: &str) -> &str {
    if name.is_empty() {
        return \"?\";
    }
    &name[..1] // TEXT
}
",
    ),
    (
        "tests/all.rs",
        "use demo::{area::area, text::initial};
#[test] fn square() { assert_eq!(area(3, 3), 9); }
#[test] fn oblong_a() { assert_eq!(area(2, 3), 6); }
#[test] fn oblong_b() { assert_eq!(area(2, 4), 8); }
#[test] fn oblong_c() { assert_eq!(area(2, 5), 10); }
#[test] fn oblong_d() { assert_eq!(area(2, 6), 12); }
#[test] fn nameless() { assert_eq!(initial(\"\"), \"?\"); }
#[test] fn accent() { assert_eq!(initial(\"Élise\"), \"É\"); }
",
    ),
];

/// The project with [`TWO_BUGS`], after its first run.
fn two_bugs() -> Project {
    let project = Project::with_files(TWO_BUGS);
    project.faultloc(&["--tests"]).expect_code(100);
    project
}

#[track_caller]
fn report(project: &Project, flags: &[&str]) -> Output {
    let arguments = [&["report", "--formula", "ochiai"], flags].concat();
    project.faultloc(&arguments).expect_code(100)
}

#[track_caller]
fn ranked_files(project: &Project, flags: &[&str]) -> Vec<String> {
    let json = report(project, &[flags, &["--format", "json"]].concat()).json();
    let ranking = json["ranking"].as_array().unwrap().iter();
    let mut files: Vec<_> = ranking
        .map(|one| one["file"].as_str().unwrap().to_owned())
        .collect();
    files.sort();
    files.dedup();
    files
}

#[test]
fn a_saved_run_is_investigated_without_running_anything() {
    let project = two_bugs();
    // Were anything built again, this would stop it.
    project.write("build.rs", "not Rust");

    let grouped = report(&project, &["--format", "json", "--top", "2"]);
    assert_eq!(grouped.rank_of(&project, "src/area.rs", "AREA"), Some(1));
    assert_eq!(grouped.rank_of(&project, "src/text.rs", "TEXT"), Some(2));
    assert_eq!(grouped.json()["groups"][1]["failing"], json!(["accent"]));
    assert_eq!(
        ranked_files(&project, &["--top", "2", "--no-groups"]),
        ["src/area.rs"]
    );

    assert_eq!(
        ranked_files(&project, &["--failing", "accent"]),
        ["src/text.rs"]
    );
    assert_eq!(
        ranked_files(&project, &["--include-path", "**/area.rs"]),
        ["src/area.rs"]
    );
    assert_eq!(
        ranked_files(&project, &["--exclude-path", "src/", "--include-tests"]),
        ["tests/all.rs"]
    );
    let passed = project
        .faultloc(&["report", "--failing", "square"])
        .expect_code(2);
    assert!(
        passed
            .stderr
            .contains("`square` did not fail (passed); the failing tests are accent")
    );

    let explained = project
        .faultloc(&["explain", "text.rs:5:5"])
        .expect_code(0)
        .stdout;
    assert!(
        explained.contains("Failing tests that ran it (1)\n  accent"),
        "{explained}"
    );
    fs_err::remove_file(project.root.join("build.rs")).unwrap();
    let rerun = shlex::split(explained.lines().last().unwrap()).unwrap();
    let rerun = project.cargo(&Vec::from_iter(rerun[1..].iter().map(String::as_str)));
    assert!(rerun.stdout.contains("0 passed; 1 failed"), "{rerun:?}");
}

#[test]
fn paths_suit_the_reader_and_a_closed_pipe_is_no_error() {
    let project = Project::in_folder("repository/rust", TWO_BUGS);
    project.faultloc(&["--tests"]).expect_code(100);
    project.git(&["init", "--quiet", ".."]);
    let from_tests = |format| {
        let mut command =
            project.faultloc_command(&["report", "--formula", "ochiai", "--format", format]);
        Output::of(command.current_dir(project.root.join("tests"))).stdout
    };
    assert!(from_tests("short").starts_with("../src/area.rs:4:18: #1 "));
    assert!(from_tests("terminal").contains("--> ../src/area.rs:4:18"));
    assert!(from_tests("json").contains(r#""file":"src/area.rs""#));
    assert!(from_tests("github").contains("::warning file=rust/src/area.rs,line=4,"));
    assert!(from_tests("sarif").contains(r#""uri":"rust/src/area.rs""#));

    for format in ["terminal", "csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.faultloc_command(&["report", "--format", format]);
        let output = Output::of(command.stdout(Stdio::from(writer))).expect_code(100);
        assert!(!output.stderr.contains("error"), "{output:?}");
    }
}

#[test]
fn line_ends_and_later_edits_never_move_an_underline() {
    let clean = "pub fn pick(wide: bool) -> &'static str {\n\tif !wide { \"日本語\" } else { \"wrong\" }\n}\n\
                 #[test] fn narrow() { pick(false); }\n#[test] fn wide() { assert_eq!(pick(true), \"\"); }\n";
    let project = Project::with_files(&[(
        "src/lib.rs",
        &format!("\u{feff}{}", clean.replace('\n', "\r\n")),
    )]);
    let arguments = ["--lib", "--formula", "ochiai", "--top", "1"];
    let first = project.faultloc(&arguments).expect_code(100).stdout;
    let snippet = "\
2 |     if !wide { \"日本語\" } else { \"wrong\" }
  |                                  ^^^^^^^
  |
  = run by 1 of 1 failing and 0 of 1 passing tests";
    assert!(
        first.contains(snippet) && first.contains("src/lib.rs:2:28"),
        "{first}"
    );

    project.write("src/lib.rs", clean);
    assert_eq!(report(&project, &["--top", "1"]).stdout, first);

    project.write(
        "src/lib.rs",
        format!("// Moved down.\n{}", clean.replace("wrong", "edited")),
    );
    let later = report(&project, &["--top", "1"]).stdout;
    assert!(
        later.contains(snippet) && later.contains("changed since the run: src/lib.rs"),
        "{later}"
    );
}

#[test]
fn a_fault_in_a_derive_is_said_to_be_out_of_sight() {
    let source = "#[derive(Default)] struct Week(u32);\n#[test] fn week() { assert_eq!(Week::default().0, 7); }\n";
    let project = Project::with_files(&[("src/lib.rs", source)]);
    let output = project.faultloc(&["--lib"]).expect_code(100);
    assert!(
        output.stdout.contains("cannot see faults in derives"),
        "{output:?}"
    );
}

#[test]
fn parts_merge_into_the_report_of_one_run() {
    let project = Project::with_files(TWO_BUGS);
    let doctest = "/// ```\n/// assert_eq!(demo::twice(1), 2);\n/// ```\npub fn twice(n: u32) -> u32 { n + n }\n";
    project.write("src/lib.rs", project.read("src/lib.rs") + doctest);
    let decisive = |output: Output| (output.outcomes(), output.json()["ranking"].take());
    let whole = decisive(project.faultloc(&["--format", "json"]).expect_code(100));
    for part in ["1", "2", "3"] {
        project.faultloc(&["--partition", &format!("hash:{part}/3"), "--save", part]);
    }
    let merged = project.faultloc(&["report", "3", "1", "2", "--format", "json"]);
    assert_eq!(decisive(merged.expect_code(100)), whole);

    let incomplete = project.faultloc(&["report", "1", "3"]).expect_code(101);
    assert!(incomplete.stderr.contains("missing: 2/3"), "{incomplete:?}");
}

#[test]
fn flags_beat_the_package_s_settings_which_beat_the_workspace_s() {
    let project = two_bugs();
    let tables = "[workspace.metadata.faultloc]\ntop = 1\nformat = 'json'\nformula = 'tarantula'\n\
                  [package.metadata.faultloc]\ntop = 3\n";
    project.write("Cargo.toml", manifest(tables));
    let shown = |flags: &[&str]| {
        let json = project.faultloc(&[&["report"], flags].concat()).json();
        (
            json["ranking"].as_array().unwrap().len(),
            json["technique"].clone(),
        )
    };
    assert_eq!(shown(&[]), (3, json!("tarantula")));
    assert_eq!(
        shown(&["--top", "2", "--formula", "ochiai"]),
        (2, json!("ochiai"))
    );
}

#[test]
fn mistakes_are_refused_before_anything_is_built() {
    let project = Project::with_files(&[("src/lib.rs", "not Rust")]);
    for (setting, flags, complaint) in [
        ("tpo = 3", &[][..], "unknown field `tpo`"),
        ("top = 'many'", &[], "key `top`"),
        ("timeout = -1", &[], "positive number of seconds"),
        ("formula = 'ochai'", &[], "ochiai"),
        ("", &["--include-path", "src/{"], "src/{"),
        ("", &["--since", "nowhere"], "nowhere"),
        ("", &["--html", "src"], "is a folder"),
    ] {
        project.write(
            "Cargo.toml",
            manifest(&format!("[workspace.metadata.faultloc]\n{setting}")),
        );
        let output = project.faultloc(flags).expect_code(2);
        assert!(output.stderr.contains(complaint), "{output:?}");
    }
    let output = project.faultloc(&["report"]).expect_code(101);
    assert!(output.stderr.contains("no saved run"), "{output:?}");
}

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    let project = Project::with_files(TWO_BUGS);
    project.write("index.html", "<!doctype html><title>Mine</title>");
    project
        .faultloc(&["--save", "a.run", "--html", "a.html"])
        .expect_code(100);
    let before = project.files();
    for arguments in [
        &["report", "--html", "a.run"][..],
        &["report", "--html", "index.html"],
        &["--save", "src/lib.rs"],
        &["--save", "new", "--html", "new"],
        &["train", "labels.jsonl", "--output", "a.run"],
    ] {
        project.faultloc(arguments).expect_code(2);
    }
    assert_eq!(project.files(), before);
    project
        .faultloc(&["--save", "a.run", "--html", "a.html"])
        .expect_code(100);
}

#[test]
fn a_run_that_did_not_finish_is_not_taken_for_the_one_before() {
    let project = Project::library("#[test] fn passes() {}");
    project.faultloc(&["--lib"]).expect_code(0);
    project.write("src/lib.rs", "nonsense");
    project.faultloc(&["--lib"]).expect_code(101);
    let report = project
        .faultloc(&["report", "--format", "markdown"])
        .expect_code(101);
    assert!(
        report.stdout.is_empty() && report.stderr.contains("did not finish"),
        "{report:?}"
    );
}

#[test]
fn a_run_from_another_project_gets_no_evidence_from_this_one() {
    let project = Project::with_files(TWO_BUGS);
    project.faultloc(&["--save", "a.run"]).expect_code(100);
    let other = Project::copy("calendar");
    let run = project.root.join("a.run");
    let report = other.faultloc(&["report", run.to_str().unwrap(), "--format", "json"]);
    assert_eq!(report.json()["changed_files"], json!([]));
}

#[test]
fn a_long_message_is_bounded() {
    let project =
        Project::library("#[test] fn long() { assert_eq!(Vec::from_iter(0..500_000), [1]) }");
    assert!(
        project
            .faultloc_json(&["--lib"])
            .expect_code(100)
            .stdout
            .len()
            < 140_000
    );
}
