use std::process::Command;

fn tally(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_tally")).args(arguments).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn sums() {
    assert_eq!(tally(&["sum", "1", "2"]), "3\n");
}

#[test]
fn finds_the_largest_at_the_start() {
    assert_eq!(tally(&["max", "9", "2"]), "9\n");
}

#[test]
fn finds_the_largest_at_the_end() {
    assert_eq!(tally(&["max", "2", "9"]), "9\n");
}
