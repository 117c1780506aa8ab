//! Pins what the saved runs in `tests/goldens` become: each report format, rankings and columns.
//!
//! After a deliberate change, run these with `INSTA_UPDATE=always` and read the diff. Only the
//! snapshots named `learned` depend on the built-in models.

use std::fmt::Write;
use std::path::Path;

use insta::assert_snapshot;

use crate::project::Project;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/goldens");

/// What a command prints in a project that the runs are not of. A word that names a file in the
/// folder of goldens stands for that file.
#[track_caller]
fn printed_in(project: &Project, command: &str) -> String {
    let argument = |word: &str| match Path::new(FOLDER).join(word) {
        path if path.is_file() => path.into_os_string(),
        _ => word.into(),
    };
    let mut faultloc = project.faultloc_command(&["-q"]);
    let output = faultloc.args(command.split(' ').map(argument)).output();
    let output = crate::project::Output::from(output.unwrap());
    assert!(matches!(output.code, Some(0 | 100)), "{}", output.stderr);
    output.stdout.replace(&format!("{FOLDER}/"), "")
}

#[track_caller]
fn printed(command: &str) -> String {
    printed_in(&Project::with_files(&[]), command)
}

fn pretty(json: &str) -> String {
    format!("{:#}", json.parse::<serde_json::Value>().unwrap())
}

/// Each run's first places, with `flags`.
fn rankings(flags: &str) -> String {
    let entries = fs_err::read_dir(FOLDER).unwrap();
    let mut runs: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.ends_with(".run"))
        .collect();
    runs.sort();
    let ranking = |run| printed(&format!("report {run} --format short --top 6 {flags}"));
    let sections = runs.iter().map(|run| format!("{run}\n{}", ranking(run)));
    sections.collect::<Vec<_>>().join("\n")
}

#[test]
fn every_format() {
    let report = |run, flags| printed(&format!("report {run} --formula ochiai {flags}"));
    for format in ["terminal", "brief", "short", "github", "markdown", "csv"] {
        let flags = format!("--format {format}");
        assert_snapshot!(format, report("assorted.run", flags));
    }
    for format in ["json", "sarif"] {
        let flags = format!("--format {format} --top 3");
        assert_snapshot!(format, pretty(&report("shop.run", flags)));
    }
    for format in ["terminal", "markdown", "json"] {
        let flags = format!("--format {format} --top 3");
        let text = report("invoice-probed.run", flags);
        assert_snapshot!(format!("probed-{format}"), text);
    }
    let explain = "explain src/lexer.rs:6 assorted.run --formula ochiai";
    assert_snapshot!("explain", printed(explain));
    let json = printed(&format!("{explain} --format json"));
    assert_snapshot!("explain-json", pretty(&json));
}

#[test]
fn the_data_of_the_page() {
    let project = Project::with_files(&[]);
    printed_in(&project, "report shop.run --formula ochiai --html a.html");
    let page = project.read("a.html");
    let data = &page[page.find("{\"files\":").unwrap()..];
    assert_snapshot!("page", data[..data.find("</script>").unwrap()]);
}

#[test]
fn rankings_by_formula() {
    assert_snapshot!("ochiai", rankings("--formula ochiai"));
    let variants = [
        "--formula vote",
        "--formula vote --voting tie -k 2",
        "--formula cfs-ig --no-groups",
        "--formula dstar --granularity line",
        "--formula ochiai --granularity function",
        "--formula ochiai --granularity file",
    ];
    let ranking = |flags| printed(&format!("report assorted.run --format short {flags}"));
    let sections = variants.map(|flags| format!("{flags}\n{}", ranking(flags)));
    assert_snapshot!("variants", sections.join("\n"));
}

#[test]
fn rankings_by_the_built_in_models() {
    assert_snapshot!("learned", rankings("--formula emf"));
    let voted = printed("report assorted.run --format short --voting rank");
    assert_snapshot!("learned-vote", voted);
}

/// A line for each column, with its value for each bug's first faulty block.
fn columns(flags: &str) -> String {
    let project = Project::with_files(&[]);
    printed_in(
        &project,
        &format!("eval labels.jsonl {flags} --save-table t.csv"),
    );
    let mut table = csv::Reader::from_path(project.root.join("t.csv")).unwrap();
    let header = table.headers().unwrap().clone();
    let fault = header.iter().position(|name| name == "fault").unwrap();
    let mut rows: Vec<_> = table.records().map(Result::unwrap).collect();
    rows.retain(|row| &row[fault] != "0");
    rows.dedup_by(|later, first| later[0] == first[0]);
    let mut text = String::new();
    for (index, name) in header.iter().enumerate() {
        if !name.contains("score") {
            _ = write!(text, "{name:40}");
            for cell in rows.iter().map(|row| &row[index]) {
                _ = match cell.parse::<f32>() {
                    // Adding zero takes the sign off a zero.
                    Ok(number) => write!(text, "{:9.2}", number + 0.0),
                    Err(_) => write!(text, "{cell:>9}"),
                };
            }
            text.push('\n');
        }
    }
    text
}

#[test]
fn the_columns_of_each_fault() {
    assert_snapshot!("columns", columns("-t ochiai"));
    assert_snapshot!("learned-probe-columns", columns("-t sum --probed"));
}

/// The fault is on the twelfth line of a long block, where a mutant cured the failure.
#[test]
fn a_model_for_probes_is_measured_with_and_without_dividing_blocks() {
    let project = Project::with_files(&[]);
    let label = serde_json::json!({
        "run": format!("{FOLDER}/invoice-probed.run"),
        "faulty": [{"file": "src/invoice.rs", "line": 17}],
    });
    project.write("one.jsonl", label.to_string());
    printed_in(
        &project,
        "train one.jsonl --probed --recipe sum -o own.model",
    );
    let first_places = ["", " --undivided"].map(|flag| {
        let command = "eval one.jsonl --probed -t column:prior --model own.model --format json";
        let results = printed_in(&project, &format!("{command}{flag}"));
        let results = results.parse::<serde_json::Value>().unwrap();
        results["scenarios"][0]["techniques"][1]["block"]["1"]
            .as_f64()
            .map(f64::round)
    });
    assert_eq!(first_places, [Some(100.0), Some(0.0)]);
}

#[test]
fn evaluation_covers_the_techniques_of_both_papers() {
    let formulas = printed("eval labels.jsonl -t ochiai -t scorers");
    assert_snapshot!("eval", formulas);
    let papers = printed("eval labels.jsonl --papers --folds 2 --only-columns size.*");
    for technique in ["cfs-rf", "svm", "paper/tie-5/best", "paper/rank-3/genetic"] {
        assert!(papers.contains(&format!("| {technique} ")), "{papers}");
    }
}

/// The run has five failures with several causes, and each of its faults is taken in turn.
#[test]
fn evaluation_finds_a_fault_at_the_place_where_the_report_shows_it() {
    let project = Project::with_files(&[]);
    let json = |command: &str| {
        printed_in(&project, command)
            .parse::<serde_json::Value>()
            .unwrap()
    };
    let report = json("report assorted.run --formula ochiai --format json --top 1000");
    assert!(report["groups"].as_array().unwrap().len() > 1);
    let ranking = report["ranking"].as_array().unwrap();
    for (file, line) in [
        ("src/queue.rs", 10),
        ("src/settings.rs", 10),
        ("src/units.rs", 7),
    ] {
        let run = format!("{FOLDER}/assorted.run");
        let label =
            serde_json::json!({"name": "a", "run": run, "faulty": [{"file": file, "line": line}]});
        project.write("one.jsonl", label.to_string());
        let is_faulty = |block: &&serde_json::Value| {
            block["file"] == file && block["lines"].as_array().unwrap().contains(&line.into())
        };
        let rank = ranking.iter().find(is_faulty).unwrap()["rank"].as_u64();
        let read = ranking
            .iter()
            .filter(|block| block["rank"].as_u64() <= rank);
        let innocent = read.filter(|block| !is_faulty(block)).count() as f64;
        for bugs in ["one.jsonl --save-table t.csv", "t.csv"] {
            let results = json(&format!("eval {bugs} -t ochiai --format json"));
            let efforts = &results["scenarios"][0]["techniques"][0]["wasted_effort_by_bug"];
            assert_eq!(efforts["a"], innocent, "{file}, {bugs}");
        }
    }
}
