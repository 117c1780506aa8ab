//! Choosing a technique, and the `formulas`, `train` and `eval` commands.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::project::Project;

/// Twelve bugs of five methods. `clue` gives the fault away, and `decoy` puts it last.
fn project_with_table() -> Project {
    let mut table = String::from("\u{feff}bug,method,clue,decoy,fault\r\n");
    for bug in 0..12 {
        for method in 0..5 {
            let fault = u8::from(method == bug % 5);
            write!(
                table,
                "bug{bug},\"m,{method}\",{fault}.{method},{},{fault}\r\n",
                1 - fault
            )
            .unwrap();
        }
    }
    Project::with_files(&[("bugs.csv", &table), ("src/lib.rs", "")])
}

fn evaluate(project: &Project, arguments: &[&str]) -> Value {
    let output = project.faultloc(&[&["eval", "--format=json"], arguments].concat());
    output.expect_code(0).json()["scenarios"].take()
}

#[test]
fn formulas_are_listed_and_a_typo_gets_a_suggestion() {
    let project = project_with_table();
    let listing = project.faultloc(&["formulas"]).expect_code(0).stdout;
    let names: Vec<_> = listing
        .lines()
        .map_while(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(names.len(), 2 + 34 + 12);
    assert!(
        ["emf", "er5c", "cfs-rf", "su"]
            .iter()
            .all(|name| names.contains(name))
    );
    let error = project
        .faultloc(&["--formula", "ochai"])
        .expect_code(2)
        .stderr;
    assert!(error.contains("did you mean `ochiai`?"), "{error}");
    let error = project
        .faultloc(&["--formula", "ochiai", "-k", "3"])
        .expect_code(2)
        .stderr;
    assert!(error.contains("ranks alone"), "{error}");
}

#[test]
fn eval_measures_and_compares_techniques_on_a_table() {
    let project = project_with_table();
    let techniques = ["--folds=3", "-tcolumn:decoy", "-tsvm"];
    let results = evaluate(
        &project,
        &[&["bugs.csv", "--save-table=copy.csv"], &techniques[..]].concat(),
    );
    let [decoy, svm] = [0, 1].map(|row| &results[0]["techniques"][row]);
    assert_eq!(decoy["acc"], json!({"1": 0.0, "3": 0.0, "5": 12.0}));
    assert_eq!(
        [
            &decoy["wef"],
            &decoy["nfc"],
            &svm["acc"]["1"],
            &svm["top"]["1"]
        ],
        [4.0, 12.0, 12.0, 12.0]
    );
    let comparison = &svm["against_first"]["wasted_effort"];
    assert_eq!([&comparison["cliffs_d"], &comparison["a12"]], [1.0, 1.0]);
    assert!(comparison["p_value"].as_f64().unwrap() < 1e-4);
    assert_eq!(
        evaluate(&project, &[&["copy.csv"], &techniques[..]].concat()),
        results
    );
}

#[test]
fn bad_input_is_named() {
    let project = project_with_table();
    for (name, text, hint) in [
        (
            "a.csv",
            "bug,x\n1,2\n",
            "needs the columns `bug` and `fault`",
        ),
        (
            "a.csv",
            "bug,x,fault\n1,2,0\n1,two,1\n",
            "line 3 has \"two\" in the column \"x\"",
        ),
        ("a.csv", "bug,x,x,fault\n", "same name"),
        ("a.csv", "bug,x,fault\n", "no bugs"),
        (
            "a.csv",
            "bug,x:up,fault\n1,2,0\n",
            "both a faulty and an innocent",
        ),
        (
            "a.csv",
            "bug,x,fault\n1,2,0\n1,3,1\n",
            "end in `:up` or `:down`",
        ),
        ("a.jsonl", "\n{\"fix\": \"a\", \"falty\": []}", "line 2"),
        ("a.jsonl", "{\n\"fix\": \"a\"\n}", "on a line of its own"),
        ("a.jsonl", r#"{"run": "runs\a.run"}"#, "doubled backslash"),
        ("a.jsonl", "{\0}\0", "not UTF-8"),
        ("a.jsonl", r#"{"fix": "a", "name": " "}"#, "`name` is empty"),
        (
            "a.jsonl",
            "{\"fix\": \"a\"}\n{\"fix\": \"b\", \"name\": \"a\"}",
            "two bugs are named `a`",
        ),
        (
            "a.jsonl",
            r#"{"run": "a.run", "faulty": [{"file": "a", "line": 0}]}"#,
            "count lines from 1",
        ),
        (
            "a.jsonl",
            r#"{"faulty": [{"line": "3"}]}"#,
            "without quotes",
        ),
        ("a.txt", "bug,x,fault\n", "end its name in `.csv`"),
        ("a.jsonl", "{}", "either `run` or `fix`"),
        (
            "a.jsonl",
            r#"{"run": "gone.run", "faulty": [{"file": "a", "line": 1}]}"#,
            "gone.run",
        ),
    ] {
        project.write(name, text);
        let error = project
            .faultloc(&["train", name, "-o", "a.model"])
            .expect_code(101)
            .stderr;
        assert!(error.contains(hint), "{error}");
    }
    assert!(!project.root.join("a.model").exists());
    project
        .faultloc(&["train", "bugs.csv", "--recipe=svm", "-o", "foreign.model"])
        .expect_code(0);
    project.write("converted.model", "faultloc model\r\n\x01");
    for (model, hint) in [
        ("converted.model", "line ends were converted"),
        ("bugs.csv", "not a model"),
        ("foreign.model", "none of the features"),
    ] {
        let error = project.faultloc(&["--model", model]).expect_code(2).stderr;
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn saved_runs_are_labelled_trained_on_and_ranked_with() {
    let project = Project::copy("calendar");
    project
        .faultloc(&["--lib", "--save", "runs/leap.run"])
        .expect_code(100);
    let source = project.read("src/lib.rs");
    let line = source
        .lines()
        .position(|line| line.contains("year % 400"))
        .unwrap()
        + 1;
    let label = |name: &str, scenario: &str| {
        let faulty = [json!({"file": "src/lib.rs", "line": line})];
        json!({"name": name, "scenario": scenario, "run": "leap.run", "faulty": faulty}).to_string()
    };
    project.write(
        "runs/labels.jsonl",
        [label("a", "one"), label("b", "one"), label("b", "two")].join("\n"),
    );

    let results = evaluate(
        &project,
        &["runs/labels.jsonl", "-tochiai", "-ter5a", "--all-executed"],
    );
    assert_eq!([&results[0]["bugs"], &results[1]["bugs"]], [2, 1]);
    // What eval measures is the ranking that a user gets.
    for (row, formula) in ["ochiai", "er5a"].into_iter().enumerate() {
        let report =
            project.faultloc(&["report", "--formula", formula, "--format=json", "--top=99"]);
        let rank = report.rank_of(&project, "src/lib.rs", "year % 400");
        let json = report.json();
        let no_lower = json["ranking"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|block| block["rank"].as_u64() <= rank);
        assert_eq!(
            results[1]["techniques"][row]["wef"],
            no_lower.count() as f64 - 1.0
        );
    }

    // The chances that are checked are those that a user gets, too.
    let forecasts = project
        .faultloc(&["chances", "runs/labels.jsonl", "--format=json"])
        .json();
    let report = project.faultloc(&["report", "--format=json"]).json();
    let first = &forecasts[0]["suspects"][0];
    assert_eq!(
        (&first["chance"], &first["faulty"]),
        (&report["ranking"][0]["chance"], &json!(true))
    );
    assert_eq!(
        forecasts[0]["first_ten"],
        report["groups"][0]["chance_of_first_ten"]
    );
    let table = project.faultloc(&["chances", "runs/labels.jsonl"]).stdout;
    let row = table
        .lines()
        .find(|row| row.starts_with("| together"))
        .unwrap();
    assert_eq!(row.matches("% 100%").count(), 6, "{table}");

    for recipe in ["linear+boosted", "forest*3+ochiai/rank-2/greedy"] {
        project
            .faultloc(&[
                "train",
                "runs/labels.jsonl",
                "--recipe",
                recipe,
                "-o",
                "leap.model",
            ])
            .expect_code(0);
        let report = project.faultloc(&["report", "--model", "leap.model", "--format=json"]);
        assert_eq!(
            report.rank_of(&project, "src/lib.rs", "year % 400"),
            Some(1),
            "{recipe}"
        );
    }
}

#[test]
fn a_table_s_name_decides_how_it_is_saved_and_read() {
    let project = project_with_table();
    let results = evaluate(&project, &["bugs.csv", "-tcolumn:clue"]);
    for name in ["COPY.CSV", "copy.csv.gz", "copy.tsv"] {
        evaluate(
            &project,
            &["bugs.csv", "-tcolumn:clue", "--save-table", name],
        );
        assert_eq!(evaluate(&project, &[name, "-tcolumn:clue"]), results);
    }
    let error = project
        .faultloc(&["eval", "bugs.csv", "COPY.CSV"])
        .expect_code(101);
    assert!(
        error.stderr.contains("two bugs are named `bug0`"),
        "{error:?}"
    );

    project.write("labels.jsonl", "\n");
    let arguments = ["eval", "bugs.csv", "--save-table=labels.jsonl"];
    project.faultloc(&arguments).expect_code(2);
    assert_eq!(project.read("labels.jsonl"), "\n");
}

#[test]
fn labels_and_changes_mean_the_same_however_their_paths_are_spelled() {
    let source = "pub fn f(n: u32) -> u32 {\n    if n > 3 {\n        n + 1\n    } else { n }\n}\n\
                  #[test] fn bad() { assert_eq!(f(5), 5) }\n#[test] fn good() { f(1); }\n";
    let project = Project::with_files(&[("src/lib.rs", source)]);
    project
        .faultloc(&["--lib", "--save=bugs/runs/a.run"])
        .expect_code(100);
    // Gives what was printed on stderr, and the saved table.
    let tabulate = |file: &str, line: u32, mark: &str| {
        let hunks = [json!({"lines": {"start": 3, "end": 4}, "removed": ["n"]})];
        let changes = json!({"hunks": {file: hunks}, "edits": {}});
        project.write("bugs/changes.json", format!("{mark}{changes}"));
        let label = json!({
            "name": "a",
            "run": r"runs\a.run",
            "changes": "changes.json",
            "faulty": [{"file": file, "line": line}],
            "functions": [{"file": file, "lines": [1, 5]}],
        });
        project.write("bugs/labels.jsonl", format!("{mark}{label}\r\n"));
        let arguments = [
            "eval",
            "bugs/labels.jsonl",
            "-tochiai",
            "--save-table=t.csv",
        ];
        let output = project.faultloc(&arguments).expect_code(0);
        (output.stderr, project.read("t.csv"))
    };
    let clean = tabulate("src/lib.rs", 3, "");
    assert_eq!(clean.0, "");
    assert!(clean.1.contains("\na,a,all,1,1,0,1,"), "{}", clean.1);
    let absolute = project.root.join("src/lib.rs");
    for file in [
        "./src//lib.rs",
        r"src\lib.rs",
        "../src/lib.rs",
        absolute.to_str().unwrap(),
    ] {
        assert_eq!(tabulate(file, 3, "\u{feff}"), clean, "{file}");
    }

    let (warnings, _) = tabulate("src/Lib.rs", 3, "");
    for expected in [
        "the faulty file `src/Lib.rs` is not in the run",
        "the changed file `src/Lib.rs` is not in the run",
        "as in `src/lib.rs`",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    let (warnings, _) = tabulate("src/lib.rs", 30, "");
    assert!(warnings.contains("ends at line 7"), "{warnings}");
}

#[test]
fn a_bug_is_rebuilt_from_its_fix_without_touching_the_repository() {
    let code = |limit: u32| {
        format!(
            "pub fn fee(age: u32) -> u32 {{\n    if age < 18 {{\n        {limit}\n    }} else {{\n        9\n    }}\n}}\n"
        )
    };
    let project = Project::in_folder("repository/shop", &[("src/lib.rs", &code(7))]);
    let commit = |message| {
        project.git(&["add", "-A"]);
        project.git(&["commit", "-qm", message]);
    };
    project.git(&["init", "-q", ".."]);
    project.write(
        "tests/adult.rs",
        "#[test]\nfn adult() { assert_eq!(demo::fee(30), 9) }\n",
    );
    commit("Start");
    project.write("src/lib.rs", code(4) + "#[cfg(test)]\nmod tests;\n");
    project.write(
        "src/tests.rs",
        "#[test]\nfn child() { assert_eq!(crate::fee(5), 4) }\n",
    );
    commit("Fix the fee");
    project.write("README.md", "Fees.\n");
    commit("Explain");
    project.write("src/lib.rs", "work in progress");
    let state = || {
        let entries = walkdir::WalkDir::new(project.root.join(".."))
            .sort_by_file_name()
            .into_iter();
        let entries = entries.map(|entry| entry.unwrap().into_path());
        entries
            .map(|path| (fs_err::read(&path).ok(), path))
            .collect::<Vec<_>>()
    };
    let before = state();

    let results = evaluate(&project, &["--fix=HEAD^", "-tochiai"]);
    assert_eq!(results[0]["techniques"][0]["acc"]["1"], 1.0);
    let error = project
        .faultloc(&["eval", "--fix=HEAD"])
        .expect_code(101)
        .stderr;
    assert!(
        error.contains("no test fails with the fix undone"),
        "{error}"
    );
    assert!(state() == before);
}

#[cfg(unix)]
#[test]
fn undoing_a_fix_writes_through_no_link() {
    let project = Project::in_folder(
        "repository/shop",
        &[
            ("src/lib.rs", "pub fn fee() -> u32 {\n    7\n}\n"),
            ("notes/kept.rs", "fn old() {}\n"),
            ("notes/deep/gone.rs", "fn old() {}\n"),
        ],
    );
    let commit = |message| {
        project.git(&["add", "-A", ".."]);
        project.git(&["commit", "-qm", message]);
    };
    let outside = Project::with_files(&[("kept.rs", "fn mine() {}\n"), ("src/lib.rs", "")]);
    let before = outside.files();
    project.git(&["init", "-q", ".."]);
    commit("Start");
    fs_err::remove_dir_all(project.root.join("notes")).unwrap();
    std::os::unix::fs::symlink(&outside.root, project.root.join("notes")).unwrap();
    project.write(
        "src/lib.rs",
        "pub fn fee() -> u32 {\n    4\n}\n#[test]\nfn low() { assert_eq!(fee(), 4) }\n",
    );
    commit("Fix the fee, and keep the notes elsewhere");
    let results = evaluate(&project, &["--fix=HEAD", "-tochiai"]);
    assert_eq!(results[0]["techniques"][0]["acc"]["1"], 1.0);
    assert_eq!(outside.files(), before);

    // The workspace's own folder is a link in this commit, and a folder again in the tree.
    let moved = project.root.with_file_name("moved");
    fs_err::rename(&project.root, &moved).unwrap();
    std::os::unix::fs::symlink(&outside.root, &project.root).unwrap();
    let top = project.root.parent().unwrap().to_str().unwrap();
    project.git(&["-C", top, "add", "shop"]);
    project.git(&["-C", top, "commit", "-qm", "Keep the workspace elsewhere"]);
    fs_err::remove_file(&project.root).unwrap();
    fs_err::rename(&moved, &project.root).unwrap();
    let error = project.faultloc(&["eval", "--fix=HEAD"]).expect_code(101);
    assert!(error.stderr.contains("symbolic link"), "{error:?}");
    assert_eq!(outside.files(), before);
}
