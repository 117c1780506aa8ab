//! The run that decides the outcomes. `cargo test` is the oracle for what the tests observe and do.

use std::io::Write;
use std::process::Stdio;

use crate::project::{Output, Project, manifest};

/// Rust code for a test crate. It appends a line to a file outside the project.
const APPEND_TO_LOG: &str = r#"
    fn log(line: &str) {
        let mut file = std::fs::File::options().create(true).append(true).open("../log").unwrap();
        std::io::Write::write_all(&mut file, format!("{line}\n").as_bytes()).unwrap();
    }
"#;

const FAULTY_LIBRARY: &str = "
pub fn double(number: u32) -> u32 {
    number * 3 // FAULT
}
#[test] fn doubles() { assert_eq!(double(2), 4) }
";

/// Returns the lines of the log, and deletes it.
fn take_log(project: &Project) -> Vec<String> {
    let lines = project.read("../log").lines().map(Into::into).collect();
    fs_err::remove_file(project.root.join("../log")).unwrap();
    lines
}

#[test]
fn a_passing_run_executes_each_test_once_and_instruments_nothing() {
    let project = Project::library(&format!(
        r#"{APPEND_TO_LOG}
        #[test] fn first() {{ log(&format!("{{:?}}", std::env::args().collect::<Vec<_>>())) }}
        #[test] fn second() {{ log(&format!("{{:?}}", std::env::vars().collect::<std::collections::BTreeSet<_>>())) }}"#
    ));
    let flags = ["--lib", "--", "--test-threads=1"];
    project
        .cargo(&[&["test"], &flags[..]].concat())
        .expect_code(0);
    let expected = take_log(&project);
    let output = project.faultloc(&flags).expect_code(0);
    assert_eq!(take_log(&project), expected);
    assert!(
        !output.stderr.contains("Compiling") && !output.stderr.contains("Instrumented"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_failing_binary_ends_the_run_unless_no_fail_fast_is_given() {
    let later_test = format!(r#"{APPEND_TO_LOG} #[test] fn later() {{ log("later") }}"#);
    let project = Project::with_files(&[
        ("src/lib.rs", FAULTY_LIBRARY),
        ("tests/later.rs", &later_test),
    ]);
    project.faultloc(&["--tests"]).expect_code(100);
    let output = project.faultloc(&["report", "--format=json"]);
    assert_eq!(output.outcomes(), ["doubles: failed", "later: not-run"]);
    if cargo_faultloc::internals::can_restrict_writes() {
        assert!(!project.root.join("../log").exists());
    }
    let output = project
        .faultloc_json(&["--tests", "--no-fail-fast"])
        .expect_code(100);
    assert_eq!(output.outcomes(), ["doubles: failed", "later: passed"]);
}

#[test]
fn tests_read_standard_input() {
    let project = Project::library(
        r#"#[test] fn reads() { assert_eq!(std::io::read_to_string(std::io::stdin()).unwrap(), "input") }"#,
    );
    let mut command = project.faultloc_command(&["--lib"]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input").unwrap();
    Output::from(child.wait_with_output().unwrap()).expect_code(0);
}

#[test]
fn output_flags_show_what_tests_print() {
    let project = Project::library(r#"#[test] fn prints() { println!("printed text") }"#);
    for (flag, expected_count) in [("--nocapture", 1), ("--show-output", 1), ("--exact", 0)] {
        let output = project.faultloc(&["--lib", "--", flag]).expect_code(0);
        assert_eq!(
            output.stdout.matches("printed text").count(),
            expected_count,
            "{flag}: {}",
            output.stdout
        );
    }
}

#[test]
fn cargo_flags_apply_to_both_builds() {
    let project = Project::library(&format!(
        r#"{FAULTY_LIBRARY} const _: &str = env!("FROM_CONFIG");"#
    ));
    let flags = [
        "--lib",
        "--all",
        "-m=Cargo.toml",
        "-v",
        "--ignore-rust-version",
        "--future-incompat-report",
        "--message-format=short",
        "--config=env.FROM_CONFIG='set'",
        "--config=build.jobs='default'",
        "--config=build.rustc-workspace-wrapper=''",
    ];
    let output = project.faultloc_json(&flags).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    project
        .faultloc(&[&flags[..], &["--no-run"]].concat())
        .expect_code(0);
}

#[test]
fn exit_code_zero_is_a_pass_with_a_warning() {
    let project = Project::library("#[test] fn exits() { std::process::exit(0) }");
    project.cargo(&["test", "--lib"]).expect_code(0);
    let output = project.faultloc(&["--lib"]).expect_code(0);
    assert!(output.stdout.contains("exit code 0"), "{}", output.stdout);
}

#[test]
fn tests_that_the_harness_never_started_are_not_passes() {
    let project = Project::library(&format!("{FAULTY_LIBRARY} #[test] fn later() {{}}"));
    let mut command = project.faultloc_command(&["--lib", "--format=json", "--"]);
    command
        .args(["-Zunstable-options", "--fail-fast", "--test-threads=1"])
        .env("RUSTC_BOOTSTRAP", "1");
    assert_eq!(
        Output::of(&mut command).expect_code(100).outcomes(),
        ["doubles: failed", "later: not-run"]
    );
}

#[test]
fn fail_fast_executes_each_passing_test_once() {
    let tests: String = (0..12)
        .map(|index| format!("#[test] fn test_{index}() {{ log(\"{index:02}\") }}\n"))
        .collect();
    let project = Project::library(&format!("{APPEND_TO_LOG}{tests}"));
    let expected: Vec<_> = (0..12).map(|index| format!("{index:02}")).collect();
    for flags in [
        &["--fail-fast"][..],
        &["--fail-fast"],
        &["--failing", "test_7"],
    ] {
        project.faultloc(&[flags, &["--lib"]].concat());
        let mut lines = take_log(&project);
        lines.sort();
        assert_eq!(lines, expected, "{flags:?}");
    }
}

#[test]
fn the_test_named_by_failing_runs_first_and_ends_the_run() {
    let project = Project::with_files(&[
        (
            "src/lib.rs",
            "pub fn double(number: u32) -> u32 {\n    number * 3 // FAULT\n}\n#[test] fn earlier() {}",
        ),
        (
            "tests/later.rs",
            "#[test] fn doubles() { assert_eq!(demo::double(2), 4) }",
        ),
    ]);
    let output = project
        .faultloc(&["--tests", "--failing", "earlier"])
        .expect_code(100);
    assert!(
        output.stdout.contains("FAILED doubles"),
        "{}",
        output.stdout
    );

    project
        .faultloc(&["--tests", "--failing", "doubles"])
        .expect_code(100);
    let output = project.faultloc(&["report", "--format=json"]);
    assert_eq!(output.outcomes(), ["doubles: failed", "earlier: not-run"]);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
}

/// A macro can read files that cargo does not track. The user's build is then stale or fresh as
/// cargo decides, and the instrumented build must follow it.
#[test]
fn the_instrumented_build_is_rebuilt_whenever_the_users_is() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[lib]\ndoctest = false\n[dependencies]\nreader = { path = '../reader' }"),
        ),
        (
            "../reader/Cargo.toml",
            &crate::project::member("reader", "[lib]\nproc-macro = true"),
        ),
        (
            "../reader/src/lib.rs",
            r#"#[proc_macro] pub fn read(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
                std::fs::read_to_string("value").unwrap().parse().unwrap()
            }"#,
        ),
        (
            "src/lib.rs",
            "pub fn get_value() -> u8 {\n    reader::read!() // FAULT\n}\n#[test] fn is_one() { assert_eq!(get_value(), 1) }",
        ),
        ("value", "1"),
    ]);
    project.faultloc(&["--collect-coverage"]).expect_code(0);
    project.write("value", "2");
    let executable_directory = project.root.join("target/debug");
    let messages = project.cargo(&["test", "--no-run"]).stderr;
    let (_, executable) = messages.trim_end_matches(")\n").rsplit_once('(').unwrap();
    assert!(
        project
            .root
            .join(executable)
            .starts_with(executable_directory)
    );
    fs_err::remove_file(project.root.join(executable)).unwrap();
    let output = project.faultloc_json(&[]).expect_code(100);
    assert_eq!(output.outcomes(), ["is_one: failed"]);
}

#[cfg(target_os = "linux")]
#[test]
fn coverage_runs_find_the_shared_library_of_a_build_script() {
    let build_script = r#"fn main() {
        let directory = std::env::var("OUT_DIR").unwrap();
        let arguments = ["--crate-type=cdylib", "native.rs", "--out-dir", &directory];
        assert!(std::process::Command::new(std::env::var("RUSTC").unwrap()).args(arguments).status().unwrap().success());
        println!("cargo::rustc-link-search={directory}\ncargo::rustc-link-lib=dylib=native");
    }"#;
    let project = Project::with_files(&[
        ("build.rs", build_script),
        (
            "native.rs",
            r#"#[no_mangle] pub extern "C" fn one() -> u8 { 1 }"#,
        ),
        (
            "src/lib.rs",
            "extern \"C\" { fn one() -> u8; }\npub fn two() -> u8 {\n    unsafe { one() + 2 } // FAULT\n}\n#[test] fn is_two() { assert_eq!(two(), 2) }",
        ),
    ]);
    let output = project.faultloc_json(&["--lib"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
}

#[cfg(unix)]
#[test]
fn stored_files_are_private_and_hold_no_other_text_than_sources() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::with_files(&[
        ("src/lib.rs", &FAULTY_LIBRARY.replace("* 3", "* 2")),
        ("key.pem", "private-key-text"),
    ]);
    project.commit();
    project.faultloc(&["--lib"]).expect_code(0);
    project.write("src/lib.rs", FAULTY_LIBRARY);
    project
        .faultloc(&["--lib", "--save=saved.run", "--html=page.html"])
        .expect_code(100);
    for path in ["saved.run", "page.html", "target/faultloc"] {
        let mode = project
            .root
            .join(path)
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0, "{path}");
    }
    let mut cached_source_count = 0;
    for entry in walkdir::WalkDir::new(project.root.join("target/faultloc")) {
        let Ok(bytes) = fs_err::read(entry.unwrap().path()) else {
            continue;
        };
        let text = decode_stored_file(&bytes);
        assert!(!text.contains("private-key-text"));
        cached_source_count += usize::from(text.contains("number * 2"));
    }
    assert_ne!(cached_source_count, 0);
}

/// Returns the text of `bytes`, followed by that of the LZ4 frame in it, if there is one.
#[cfg(unix)]
fn decode_stored_file(bytes: &[u8]) -> String {
    const LZ4_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
    let mut decoded = bytes.to_vec();
    if let Some(offset) = memchr::memmem::find(bytes, &LZ4_MAGIC) {
        let mut frame = lz4_flex::frame::FrameDecoder::new(&bytes[offset..]);
        // An executable can hold the same bytes by chance.
        let _ = std::io::copy(&mut frame, &mut decoded);
    }
    String::from_utf8_lossy(&decoded).into_owned()
}
