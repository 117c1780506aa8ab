//! What coverage runs can change. The servers and files here belong to the tests.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::project::{Output, Project};
use crate::systems::System;

const FAULTY_LIBRARY: &str = "
pub fn double(number: u32) -> u32 {
    number * 3 // FAULT
}
#[test] fn doubles() { assert_eq!(double(2), 4) }
";

fn list_sandboxed_systems() -> impl Iterator<Item = System> {
    let systems = System::all().iter().copied();
    systems.filter(|system| system.restricts_writes())
}

/// Returns a listener that does not block, and Rust code that connects to it.
fn start_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let code = format!("std::net::TcpStream::connect(\"{address}\").unwrap();");
    (listener, code)
}

fn count_connections(listener: &TcpListener) -> usize {
    listener.incoming().take_while(Result::is_ok).count()
}

#[test]
fn a_passing_test_has_each_side_effect_once() {
    for system in list_sandboxed_systems() {
        let (server, connect) = start_server();
        let project = Project::library(&format!(
            r#"{FAULTY_LIBRARY}
            #[test] fn connects() {{ {connect} }}
            #[test] fn connects_locally() {{ std::os::unix::net::UnixStream::connect("../socket").unwrap(); }}
            #[test] fn appends() {{
                let mut file = std::fs::File::options().append(true).open("../outside").unwrap();
                std::io::Write::write_all(&mut file, b"row").unwrap();
            }}
            #[test] fn toggles_the_mode() {{
                use std::os::unix::fs::PermissionsExt;
                let mode = std::fs::metadata("../outside").unwrap().permissions().mode();
                std::fs::set_permissions("../outside", PermissionsExt::from_mode(mode ^ 0o100)).unwrap();
            }}"#
        ));
        project.write("../outside", "");
        let local_server = UnixListener::bind(project.root.join("../socket")).unwrap();
        local_server.set_nonblocking(true).unwrap();

        let output = system
            .faultloc(&project, &["--lib", "--no-fail-fast"])
            .expect_code(100);
        assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
        let local_count = local_server.incoming().take_while(Result::is_ok).count();
        let metadata = project.root.join("../outside").metadata().unwrap();
        assert_eq!(
            (
                count_connections(&server),
                local_count,
                project.read("../outside").as_str(),
                metadata.permissions().mode() & 0o100
            ),
            (1, 1, "row", 0o100),
            "{system:?}"
        );
        let warnings = output.json()["warnings"].to_string();
        assert!(
            warnings.contains("4 passing tests"),
            "{system:?}: {warnings}"
        );
    }
}

#[test]
fn a_setting_lets_a_passing_test_leave_the_sandbox() {
    let (server, connect) = start_server();
    let project = Project::library(&format!(
        "{FAULTY_LIBRARY} #[test] fn connects() {{ {connect} double(0); }}"
    ));
    project.write(
        "Cargo.toml",
        crate::project::manifest("[workspace.metadata.faultloc]\nunsandboxed-coverage = true"),
    );
    let output = project
        .faultloc_json(&["--lib", "--no-fail-fast"])
        .expect_code(100);
    assert_eq!(output.json()["ranking"][0]["passing_ran"], 1);
    assert_eq!(count_connections(&server), 2);
}

#[test]
fn a_failing_test_that_needs_a_server_runs_once_more() {
    for &system in System::all() {
        let (server, connect) = start_server();
        let project = Project::library(
            &FAULTY_LIBRARY.replace("assert_eq!", &format!("{connect} assert_eq!")),
        );
        let output = system.faultloc(&project, &["--lib"]).expect_code(100);
        assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
        assert_eq!(count_connections(&server), 2, "{system:?}");
    }
}

#[test]
fn without_a_sandbox_no_new_test_starts() {
    let (server, connect) = start_server();
    let project = Project::with_files(&[
        ("src/lib.rs", FAULTY_LIBRARY),
        (
            "tests/later.rs",
            &format!("#[test] fn connects() {{ {connect} }}"),
        ),
    ]);
    // JSON would imply `--no-fail-fast`.
    let mut command = project.faultloc_command(&["--tests"]);
    System::WithoutConfinement.disable_features(&mut command);
    Output::of(&mut command).expect_code(100);
    let output = project.faultloc(&["report", "--format=json"]);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    assert_eq!(count_connections(&server), 0);
}

#[test]
fn a_build_script_cannot_write_the_tree_while_probing() {
    for system in list_sandboxed_systems() {
        let project = Project::library(FAULTY_LIBRARY);
        // It finds the real tree by an absolute path, and copies the source that it is building there.
        let build_script = format!(
            r#"fn main() {{ let _ = std::fs::write({:?}, std::fs::read("src/lib.rs").unwrap()); }}"#,
            project.root.join("copy")
        );
        project.write("build.rs", build_script);
        let output = system
            .faultloc(&project, &["--lib", "--probe", "--probe-budget=600"])
            .expect_code(100);
        assert!(output.json()["probe"]["lead"].is_object(), "{system:?}");
        assert_eq!(project.read("copy"), FAULTY_LIBRARY, "{system:?}");
    }
}
