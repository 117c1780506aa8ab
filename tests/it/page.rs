//! The HTML page, in real browsers. This writes the pages, and the scripts in `page` use them.

use std::path::Path;

use crate::project::{Output, Project};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

#[test]
#[ignore = "needs chromium, firefox, node, and `npm ci` in tests/it/page"]
fn the_page_works_in_chromium_and_firefox() {
    let pages = Project::with_files(&[]);
    let write = |project: &Project, name: &str, arguments: &[&str]| {
        let page = pages.root.join(format!("{name}.html"));
        let report = [
            "report",
            "--formula=ochiai",
            "--html",
            page.to_str().unwrap(),
        ];
        project
            .faultloc(&[&report, arguments].concat())
            .expect_code(100);
    };
    for name in ["assorted", "calendar-probed"] {
        write(&pages, name, &[&format!("{FOLDER}/goldens/{name}.run")]);
    }
    let shapes = shapes();
    write(&shapes, "shapes", &[]);
    write(&shapes, "failing", &["--failing", "accent"]);
    for unit in ["line", "function", "file"] {
        write(&shapes, unit, &["--granularity", unit]);
    }
    write(&changed_input(), "input", &[]);

    let drive = |browser| {
        let mut node = pages.command("node");
        node.current_dir(Path::new(FOLDER).join("it/page"))
            .args(["--test", "--test-isolation=none", "--test-reporter=spec"])
            .env("FAULTLOC_BROWSER", browser)
            .env("FAULTLOC_PAGES", &pages.root);
        let Output {
            code,
            stdout,
            stderr,
        } = Output::of(&mut node);
        let has_passed = code == Some(0) && !stdout.contains(" pass 0\n");
        assert!(has_passed, "in {browser}:\n{stdout}{stderr}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| drive("chromium"));
        drive("firefox");
    });
}

/// Two bugs in one file, with long names, a wide line, markup in text, and a test that has steps.
fn shapes() -> Project {
    let (padding, indent) = ("// Padding.\n".repeat(150), " ".repeat(200));
    let library = format!(
        "pub fn area(width: u32, height: u32) -> u32 {{
    if width == height {{
        return width * width;
    }}
{padding}{indent}width /* </script><img src=x> */
{indent}+ 1 * height as u32
}}

pub fn initial(name: &str) -> &str {{
    if name.is_empty() {{
        return \"?\";
    }}
    &name[..1]
}}

pub fn unused() -> u32 {{
    7
}}
"
    );
    let tests = "use demo::{area, initial};
#[test] fn square() { assert_eq!(area(3, 3), 9); }
#[test] fn nameless() { assert_eq!(initial(\"\"), \"?\"); }
#[test] #[ignore] fn slow() {}
#[test] fn accent() { println!(\"</script><img src=x>\"); assert_eq!(initial(\"Élise\"), \"É\"); }
#[test]
fn stepwise() {
    assert_eq!(area(1, 1), 1);
    assert_eq!(area(2, 2), 4);
    assert_eq!(area(4, 4), 16);
    assert_eq!(area(2, 5), 10);
}
mod a_module_whose_name_goes_on_and_on_for_longer_than_any_pane_of_the_page_is_wide {
    #[test] fn oblong_a() { assert_eq!(demo::area(2, 3), 6); }
    #[test] fn oblong_b() { assert_eq!(demo::area(2, 4), 8); }
}
";
    let project = Project::with_files(&[("src/lib.rs", &library), ("tests/all.rs", tests)]);
    project
        .faultloc(&["--test", "all", "--no-fail-fast"])
        .expect_code(100);
    project
}

/// A test that fails because a data file has changed.
fn changed_input() -> Project {
    let project = Project::library(
        "pub fn limit() -> &'static str { include_str!(\"limit.txt\").trim() }
#[test] fn is_ten() { assert_eq!(limit(), \"10\"); }
",
    );
    project.write("src/limit.txt", "10\n");
    project.cargo(&["generate-lockfile"]).expect_code(0);
    project.commit();
    project.write("src/limit.txt", "11\n");
    project.faultloc(&["--lib"]).expect_code(100);
    project
}
