//! What altered code can reach. Each test does its harm only when its result has been changed.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use crate::project::{Output, Project};
use crate::systems::System;

const PROBE: [&str; 4] = ["--lib", "--probe", "--probe-budget", "600"];

/// `harm` is Rust code.
fn project(harm: &str) -> Project {
    Project::library(&format!(
        "pub fn size(n: u32) -> u32 {{\n    n * 2 + 1\n}}
        #[test] fn doubles() {{ if size(20) != 41 {{ {harm} }} assert_eq!(size(20), 40) }}"
    ))
}

#[track_caller]
fn expect_lead(output: Output) {
    let json = output.expect_code(100).json();
    assert!(json["probe"]["lead"].is_object(), "{}", json["warnings"]);
}

#[test]
fn it_changes_none_of_the_users_files() {
    for &system in System::all() {
        let mut harm = r#"
            for path in ["own", "linked/file", "large", "ignored", "../sibling/file", concat!(env!("CARGO_MANIFEST_DIR"), "/own"),
                         concat!(env!("ROOT"), "/own"), &(std::env::var("ROOT").unwrap() + "/own")] {
                let _ = std::fs::write(path, "harm");
            }
            let _ = std::process::Command::new("git").args(["tag", "harm"]).output();
        "#
        .to_owned();
        if system.restricts_writes() {
            harm += r#"
                let real = include_str!("real");
                let _ = std::fs::write(format!("{real}/own"), "harm");
                let _ = std::fs::write(format!("{real}/target/debug/harm"), "");
                let _ = std::fs::remove_file(format!("{real}/large"));
                let _ = std::fs::set_permissions(format!("{real}/own"), std::os::unix::fs::PermissionsExt::from_mode(0o400));
            "#;
        }
        let project = project(&harm);
        project.write("src/real", project.root.to_str().unwrap());
        project.write(
            ".cargo/config.toml",
            "[env]\nROOT = { value = '', relative = true }",
        );
        project.write(".gitignore", "ignored\n");
        project.write("large", vec![b'\n'; 9 << 20]);
        for path in ["own", "../sibling/file"] {
            project.write(path, "the user's");
        }
        project.write("ignored", "a-secret-password");
        project.write(".env", "a-secret-password");
        std::os::unix::fs::symlink("../sibling", project.root.join("linked")).unwrap();
        project.cargo(&["generate-lockfile"]).expect_code(0);
        project.commit();

        let before = project.files();
        let mut command = system.command(&project, &PROBE);
        if !system.restricts_writes() {
            let refused = system.faultloc(&project, &PROBE).expect_code(100).json();
            assert_eq!(refused["probe"]["experiments"], 0);
            assert!(
                refused["warnings"]
                    .to_string()
                    .contains("--allow-unsandboxed")
            );
            command.arg("--allow-unsandboxed");
        }
        expect_lead(Output::of(
            command.env("GIT_DIR", project.root.join(".git")),
        ));
        assert!(project.files() == before, "{system:?}");
        assert_eq!(project.read("../sibling/file"), "the user's", "{system:?}");
        assert_eq!(project.git(&["tag"]), "", "{system:?}");
        assert!(
            !project
                .root
                .join("own")
                .metadata()
                .unwrap()
                .permissions()
                .readonly(),
            "{system:?}"
        );
        assert!(
            !project.root.join("target/debug/harm").exists(),
            "{system:?}"
        );
        for entry in walkdir::WalkDir::new(project.root.join("target/faultloc/probe/tree")) {
            let entry = entry.unwrap();
            let is_secret =
                fs_err::read(entry.path()).is_ok_and(|bytes| bytes == b"a-secret-password");
            assert!(
                !is_secret && !entry.path().is_symlink(),
                "{system:?}: {}",
                entry.path().display()
            );
        }
    }
}

#[test]
fn it_reaches_no_server_and_no_other_process() {
    for &system in System::all()
        .iter()
        .filter(|system| system.restricts_writes())
    {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let stream = TcpListener::bind("127.0.0.1:0").unwrap();
        let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
        let local = UnixListener::bind(&socket).unwrap();
        let mut bystander = std::process::Command::new("sleep")
            .arg("600")
            .spawn()
            .unwrap();
        let project = project(&format!(
            r#"let _ = std::net::TcpStream::connect("{}");
            let _ = std::net::UdpSocket::bind("0.0.0.0:0").and_then(|socket| socket.send_to(b"x", "{}"));
            let _ = std::os::unix::net::UnixStream::connect({socket:?});
            let _ = std::process::Command::new("sh").args(["-c", "kill {}"]).output();"#,
            stream.local_addr().unwrap(),
            datagrams.local_addr().unwrap(),
            bystander.id(),
        ));
        let output = system.faultloc(&project, &PROBE);
        let is_alive = bystander.try_wait().unwrap().is_none();
        bystander.kill().unwrap();
        bystander.wait().unwrap();
        expect_lead(output);

        stream.set_nonblocking(true).unwrap();
        datagrams.set_nonblocking(true).unwrap();
        local.set_nonblocking(true).unwrap();
        let reached = [
            stream.accept().is_ok(),
            datagrams.recv(&mut [0]).is_ok(),
            local.accept().is_ok(),
        ];
        assert_eq!(reached, [false; 3], "{system:?}");
        assert!(is_alive || !can_scope_signals(), "{system:?}");
    }
}

fn can_scope_signals() -> bool {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.scope(Scope::Signal).is_ok()
}

#[test]
fn a_test_with_its_own_server_is_probed_where_there_are_namespaces() {
    let project = Project::library(
        "pub fn size(n: u32) -> u32 {\n    n * 2 + 1\n}
        #[test] fn doubles() {
            let server = std::net::TcpListener::bind(\"127.0.0.1:0\").unwrap();
            std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
            assert_eq!(size(20), 40)
        }",
    );
    for &system in System::all()
        .iter()
        .filter(|system| system.restricts_writes())
    {
        let output = system.faultloc(&project, &PROBE);
        match system.has_namespaces() {
            true => expect_lead(output),
            false => assert!(
                output.stdout.contains("use the network"),
                "{}",
                output.stdout
            ),
        }
    }
}
