//! Where a report starts when only the cargo flags differ from the failing test's last pass.

use crate::project::{Project, manifest};

const SOURCE: &str = "pub fn double(n: u8) -> u8 {
    #[cfg(feature = \"checked\")]
    assert!(n < 2);
    n * 2
}
pub fn unused() -> u8 { 1 }
#[test] fn doubles() { assert_eq!(double(3), 6) }
#[test] fn passes() {}
";

/// Commits `committed_source`, then tests `SOURCE` without and with the feature. Returns the report.
fn report_after_flag_change(committed_source: &str) -> String {
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest("[features]\nchecked = []\n")),
        ("src/lib.rs", committed_source),
    ]);
    project.commit();
    project.write("src/lib.rs", SOURCE);
    project.faultloc(&["--lib"]).expect_code(0);
    let output = project.faultloc(&["--lib", "--features=checked"]);
    output.expect_code(100).stdout
}

#[test]
fn executed_uncommitted_code_precedes_the_flags() {
    let report = report_after_flag_change(&SOURCE.replace("n < 2", "n < 100"));
    assert!(report.contains("Start at src/lib.rs"), "{report}");
    assert!(report.contains("the flags: changed"), "{report}");
}

#[test]
fn flags_precede_unexecuted_uncommitted_code() {
    let report = report_after_flag_change(&SOURCE.replace("{ 1 }", "{ 2 }"));
    assert!(report.contains("Start at the flags"), "{report}");
}
