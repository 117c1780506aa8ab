//! What has changed, as evidence and as suspects.

use serde_json::{Value, json};

use crate::project::{Output, Project, manifest};

const SHOP: &str = "
pub fn net(price: u32) -> u32 {
    price - price / 10
}
pub fn tax(price: u32) -> u32 {
    price / 5
}
pub fn fee() -> u32 {
    4
}
pub fn total(price: u32) -> u32 {
    net(price) + tax(price) + fee()
}
pub fn label() -> &'static str {
    \"tea\"
}
#[test] fn adds_up() { assert_eq!(total(100), 114) }
#[test] fn is_labelled() { assert_eq!(label(), \"tea\") }
";

fn first_of(output: &Output) -> Value {
    output.json()["ranking"][0].clone()
}

#[test]
fn the_edit_since_the_last_pass_beats_a_large_diff() {
    let project = Project::library(SHOP);
    project.commit();
    project.edit("src/lib.rs", "price - price / 10", "price * 9 / 10");
    project.edit("src/lib.rs", "price / 5", "price * 2 / 10");
    project.edit("src/lib.rs", "    4\n", "    2 + 2\n");
    project.faultloc(&["--lib"]).expect_code(0);
    for (old, new) in [("* 9 /", "* 8 /"), ("* 2 /", "* 3 /"), ("2 + 2", "2 + 3")] {
        project.edit("src/lib.rs", old, new);
        let red = project.faultloc_json(&["--lib"]).expect_code(100);
        assert_eq!(red.rank_of(&project, "src/lib.rs", new), Some(1));
        assert_eq!(
            first_of(&red)["reasons"][0],
            "changed since the test last passed"
        );
        project.edit("src/lib.rs", new, old);
    }
}

#[test]
fn a_body_that_the_edit_left_empty_is_the_suspect() {
    let project = Project::library(
        "pub fn keep(item: Option<u8>, kept: &mut Vec<u8>) {
            match item {
                None => kept.clear(),
                Some(item) => {
                    kept.push(item);
                }
            }
        }
        #[test] fn keeps() { let mut kept = vec![]; keep(Some(1), &mut kept); assert_eq!(kept, [1]) }",
    );
    project.faultloc(&["--lib"]).expect_code(0);
    project.edit("src/lib.rs", "kept.push(item);", "");
    let red = project.faultloc_json(&["--lib"]).expect_code(100);
    assert_eq!(
        red.rank_of(&project, "src/lib.rs", "Some(item) =>"),
        Some(1)
    );
}

#[test]
fn a_branch_s_commits_count_and_are_named() {
    let project = Project::library(SHOP);
    project.commit();
    project.git(&["branch", "-M", "main"]);
    project.git(&["switch", "-qc", "topic"]);
    project.edit("src/lib.rs", "    4\n", "    5\n");
    project.git(&["commit", "-qam", "Raise the fee \x1b[2J"]);
    project.edit("src/lib.rs", "    \"tea\"\n", "    (\"tea\")\n");
    let red = project.faultloc_json(&["--lib"]).expect_code(100);
    let id = project.git(&["rev-parse", "--short", "HEAD"]);
    let first = first_of(&red);
    assert_eq!(first["function"], "demo::fee");
    assert_eq!(first["reasons"][0], "changed since this branch began");
    assert_eq!(
        first["commit"],
        json!({"id": id.trim(), "subject": "Raise the fee \x1b[2J"})
    );
    let shown = project.faultloc(&["report"]).stdout;
    assert!(
        shown.contains(&format!("commit: {} Raise the fee ␛[2J", id.trim())),
        "{shown}"
    );
}

#[test]
fn an_older_failure_neither_steers_the_ranking_nor_blocks_a_lead() {
    let project = Project::library(&SHOP.replace("    \"tea\"\n", "    \"ale\"\n"));
    project.faultloc(&["--lib"]).expect_code(100);
    project.edit(
        "src/lib.rs",
        "price / 5",
        "price / 4 /* a removed secret */",
    );
    project.edit("src/lib.rs", "price / 4", "price * 2 / 10");
    project.faultloc(&["--lib"]).expect_code(100);
    project.edit(
        "src/lib.rs",
        "price * 2 / 10 /* a removed secret */",
        "price / 4",
    );

    let red = project
        .faultloc_json(&["--lib", "--save", "target/saved.run"])
        .expect_code(100);
    assert_eq!(red.json()["groups"].as_array().unwrap().len(), 1);
    assert_eq!(red.json()["groups"][0]["failing"], json!(["adds_up"]));
    assert_eq!(red.json()["tests"][1]["already_failing"], true);
    let saved = cargo_faultloc::internals::load_run(&project.root.join("target/saved.run"));
    assert!(!format!("{:?}", saved.unwrap()).contains("secret"));

    let probed = project
        .faultloc(&["--lib", "--probe", "--probe-budget", "120"])
        .expect_code(100);
    for text in [
        "ALREADY FAILING is_labelled",
        "makes 1 failing test pass",
        "+    price * 2 / 10",
    ] {
        assert!(probed.stdout.contains(text), "{}", probed.stdout);
    }
    let chosen = project.faultloc(&["report", "--failing", "is_labelled", "--format", "json"]);
    assert_eq!(first_of(&chosen)["function"], "demo::label");

    project.write("src/lib.rs", SHOP);
    project.faultloc(&["--lib", "--probe"]).expect_code(0);
}

#[test]
fn changed_files_and_flags_are_suspects_that_a_probe_can_undo() {
    let source = r#"
        pub fn size() -> usize { std::fs::read("sizes.txt").unwrap().len() + usize::from(cfg!(feature = "padded")) }
        #[test] fn is_three() { assert_eq!(size(), 3) }"#;
    let features = manifest("[features]\ndefault = []\npadded = []\n");
    let files = [
        ("src/lib.rs", source),
        ("sizes.txt", "abc"),
        ("notes.md", "one"),
        ("Cargo.toml", &features),
    ];
    let project = Project::with_files(&files);
    project.cargo(&["generate-lockfile"]).expect_code(0);
    project.commit();
    let suspects =
        |flags: &[&str]| {
            let before = project.files();
            let red = project
                .faultloc_json(&[&["--lib", "--probe", "--probe-budget", "120"], flags].concat());
            assert_eq!(project.files(), before);
            let json = red.expect_code(100).json();
            let inputs = json["groups"][0]["inputs"].as_array().unwrap().iter();
            Vec::from_iter(inputs.map(|input| {
                format!("{}: {}", input["file"], input["description"]).replace('"', "")
            }))
        };
    const CURE: &str = "undoing that makes 1 of 1 failing test pass";

    project.write("notes.md", "two");
    project.edit("Cargo.toml", "default = []", "default = ['padded']");
    let expected = format!("Cargo.toml: changed in your working tree (`features.default`); {CURE}");
    assert_eq!(suspects(&[]), [expected]);
    project.write("Cargo.toml", &features);
    project.faultloc(&["--lib"]).expect_code(0);

    let expected = format!(
        ": changed since the test last passed (`--features=padded` in place of none); {CURE}"
    );
    assert_eq!(suspects(&["--features", "padded"]), [expected]);

    project.write("sizes.txt", "abcd");
    project.write("notes.md", "three");
    assert_eq!(
        suspects(&[]),
        [format!(
            "sizes.txt: changed since the test last passed; {CURE}"
        )]
    );
    let shown = project.faultloc(&["report"]).stdout;
    assert!(shown.contains("Start at sizes.txt:1:1"), "{shown}");
}
