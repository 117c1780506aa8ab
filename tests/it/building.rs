//! The instrumented build: selection, the user's flags and outputs, and errors.

use std::process::Stdio;

use crate::project::{Output, Project, manifest, member};

const JSON: &[&str] = &["--format", "json"];

fn json(project: &Project, arguments: &[&str]) -> Output {
    project.faultloc(&[JSON, arguments].concat())
}

/// A library whose one test fails, with the fault on the marked line.
const RED: &str = "
pub fn double(number: u8) -> u8 {
    number * 3 // FAULT
}

#[test]
fn doubles() {
    assert_eq!(double(2), 4);
}
";

#[test]
fn the_fault_comes_first_in_each_bundled_project() {
    for (name, file, fault) in [
        ("calendar", "src/lib.rs", "year % 400"),
        ("shop", "money/src/lib.rs", "FAULT"),
        ("tally", "src/main.rs", "FAULT"),
    ] {
        let project = Project::copy(name);
        let before = project.files();
        let output = json(&project, &["--formula", "ochiai"]).expect_code(100);
        assert_eq!(output.rank_of(&project, file, fault), Some(1), "{name}");
        assert_eq!(project.files(), before, "{name}");

        let by_default = project.faultloc(&["report", "--format", "json"]);
        assert!(
            by_default
                .rank_of(&project, file, fault)
                .is_some_and(|rank| rank <= 3),
            "{name}"
        );
    }
}

#[test]
fn selects_what_cargo_test_would() {
    let project = Project::copy("shop");
    let names = |output: Output| {
        output
            .outcomes()
            .iter()
            .map(|line| line.rsplit_once(": ").unwrap().0.to_owned())
            .collect::<Vec<_>>()
    };
    for (folder, arguments) in [
        ("", &[][..]),
        ("money/src", &[]),
        ("money", &["--features", "tips"]),
        ("money", &["--workspace", "--exclude", "money"]),
        ("", &["-p", "cart", "--test", "checkout", "odd"]),
        (
            "",
            &[
                "--manifest-path",
                "cart/Cargo.toml",
                "--locked",
                "--offline",
                "-j",
                "1",
                "--",
                "--skip",
                "odd",
                "shares",
            ],
        ),
        ("", &["--tests", "--", "--exact", "adds_up", "shares"]),
    ] {
        let directory = project.root.join(folder);
        let mut cargo = project.command(env!("CARGO"));
        let cargo = Output::of(
            cargo
                .args(["test", "--no-fail-fast"])
                .args(arguments)
                .current_dir(&directory),
        );
        let mut expected: Vec<_> = cargo
            .stdout
            .lines()
            .filter_map(|line| Some(line.strip_prefix("test ")?.split_once(" ... ")?.0))
            .collect();
        expected.sort();
        assert!(!expected.is_empty(), "{cargo:?}");
        let ours = Output::of(
            project
                .faultloc_command(&[JSON, arguments].concat())
                .current_dir(&directory),
        );
        assert_eq!(names(ours), expected, "in {folder:?} with {arguments:?}");
    }
}

#[test]
fn profiles_without_debug_information_still_locate_a_panic() {
    let project = Project::copy("shop");
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml") + "[profile.dev]\ndebug = false\nstrip = true\n",
    );
    for arguments in [
        &["--release", "--target-dir", "../elsewhere"][..],
        &["--target-dir", "../elsewhere"],
    ] {
        let output =
            json(&project, &[arguments, &["--formula", "ochiai"]].concat()).expect_code(100);
        assert_eq!(
            output.rank_of(&project, "money/src/lib.rs", "FAULT"),
            Some(1)
        );
    }
    assert!(!project.root.join("target").exists());
}

#[test]
fn the_users_flags_apply_and_we_add_no_cfg() {
    let source = "
        #[test] fn sees_the_flag() { assert!(cfg!(from_user)); }
        #[test] fn sees_no_coverage_cfg() { assert!(!cfg!(coverage)); }
        #[test] #[should_panic] fn checks_overflow() { let _ = std::hint::black_box(255u8) + 1; }
    ";
    let project = Project::with_files(&[("src/lib.rs", source)]);
    Output::of(
        project
            .faultloc_command(&["--lib"])
            .env("RUSTFLAGS", "--cfg from_user"),
    )
    .expect_code(0);
    project.write(
        ".cargo/config.toml",
        "build.rustflags = ['--cfg', 'from_user']",
    );
    project.faultloc(&["--lib"]).expect_code(0);
}

#[test]
fn stack_frames_are_as_large_as_under_cargo_test() {
    // Only full debug information gives each of these unused copies a place on the stack.
    let source = format!(
        "fn depth(n: u32) -> u32 {{ {} if n == 0 {{ 0 }} else {{ 1 + depth(n - 1) }} }}
        #[test] fn recurses() {{ depth(5000); }}",
        "let _copy = std::hint::black_box(n); ".repeat(200)
    );
    let project = Project::with_files(&[("src/lib.rs", &source)]);
    for (level, cargos_code, our_code) in [("line-tables-only", 0, 0), ("full", 101, 100)] {
        project.write(
            "Cargo.toml",
            manifest(&format!("[profile.dev]\ndebug = '{level}'")),
        );
        project.cargo(&["test", "--lib"]).expect_code(cargos_code);
        project.faultloc(&["--lib"]).expect_code(our_code);
    }
}

#[test]
fn the_users_outputs_stay_untouched_and_dependencies_are_reused() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[dependencies]\noutside = { path = '../outside' }"),
        ),
        (
            "../outside/Cargo.toml",
            "[package]\nname = 'outside'\nversion = '0.1.0'",
        ),
        ("../outside/src/lib.rs", ""),
        ("src/lib.rs", RED),
        ("src/main.rs", "fn main() {}"),
        ("tests/empty.rs", ""),
    ]);
    project.cargo(&["test", "--no-run"]).expect_code(0);
    let program = project
        .root
        .join(format!("target/debug/demo{}", std::env::consts::EXE_SUFFIX));
    let before = fs_err::read(&program).unwrap();

    let output = json(&project, &["--tests"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    let dependency_build_count = walkdir::WalkDir::new(project.root.join("target"))
        .into_iter()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| name.starts_with("liboutside-") && name.ends_with(".rlib"))
        .count();
    // Executables have no hash in their names under MSVC, so there the builds share no directory.
    assert_eq!(
        dependency_build_count,
        if cfg!(target_env = "msvc") { 2 } else { 1 }
    );
    assert!(fs_err::read(&program).unwrap() == before);
    assert!(
        !project
            .cargo(&["test", "--no-run"])
            .stderr
            .contains("Compiling")
    );
    assert!(!project.faultloc(&["--tests"]).stderr.contains("Compiling"));
}

#[test]
fn a_dynamic_library_does_not_replace_the_users() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[lib]\ncrate-type = ['cdylib', 'rlib']"),
        ),
        ("src/lib.rs", RED),
        ("tests/empty.rs", ""),
    ]);
    project.cargo(&["build"]).expect_code(0);
    let library = project.root.join("target/debug/libdemo.rlib");
    let before = fs_err::read(&library).unwrap();
    let output = json(&project, &["--tests"]).expect_code(100);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    assert!(fs_err::read(&library).unwrap() == before);
    assert!(!project.cargo(&["build"]).stderr.contains("Compiling"));
}

#[cfg(unix)]
#[test]
fn the_users_compiler_wrappers_still_run() {
    let project = Project::with_files(&[("src/lib.rs", RED)]);
    let wrapper = |name: &str| {
        project.script(
            &format!("../{name}"),
            "echo \"$@\" >> \"$0.log\"; exec \"$@\"",
        )
    };
    let mut command = project.faultloc_command(&["--lib", "--format", "json"]);
    command
        .env("RUSTC_WRAPPER", wrapper("outer"))
        .env("RUSTC_WORKSPACE_WRAPPER", wrapper("inner"));
    assert_eq!(
        Output::of(&mut command).rank_of(&project, "src/lib.rs", "FAULT"),
        Some(1)
    );
    assert!(project.read("../outer.log").contains("--crate-name demo"));
    assert!(project.read("../inner.log").contains("instrument-coverage"));
}

#[test]
#[ignore = "needs sccache"]
fn sccache_serves_no_uninstrumented_object() {
    let project = Project::copy("shop");
    // Without rustup, cargo calls a plain `rustc`, for which sccache drops the workspace wrapper.
    let toolchain_directory = std::path::Path::new(env!("CARGO")).with_file_name("");
    let path = std::env::var_os("PATH").unwrap();
    let directories = std::iter::once(toolchain_directory).chain(std::env::split_paths(&path));
    let path = std::env::join_paths(directories).unwrap();
    let with_cache = |command: &mut std::process::Command| {
        command
            .env("PATH", &path)
            .env_remove("RUSTUP_TOOLCHAIN")
            .env("RUSTC_WRAPPER", "sccache")
            .env("SCCACHE_DIR", project.root.join("../cache"));
        Output::of(
            command
                .env("SCCACHE_SERVER_PORT", "4627")
                .env("SCCACHE_IDLE_TIMEOUT", "60"),
        )
    };
    with_cache(project.command(env!("CARGO")).args(["test", "--no-run"])).expect_code(0);
    let ranks = [(); 2].map(|()| {
        fs_err::remove_dir_all(project.root.join("target")).unwrap();
        with_cache(&mut project.faultloc_command(&[
            "--tests",
            "--format",
            "json",
            "--formula",
            "ochiai",
        ]))
    });
    with_cache(project.command("sccache").arg("--stop-server"));
    assert_eq!(
        ranks.map(|output| output.rank_of(&project, "money/src/lib.rs", "FAULT")),
        [Some(1); 2]
    );
}

#[test]
fn only_this_builds_binaries_count_and_runs_take_turns() {
    let project = Project::with_files(&[
        ("src/lib.rs", RED),
        ("tests/old.rs", "#[test] fn old() { panic!() }"),
    ]);
    project.faultloc(&["--tests"]).expect_code(100);
    fs_err::remove_file(project.root.join("tests/old.rs")).unwrap();
    project.write("src/lib.rs", format!("\n\n\n{RED}"));

    let start = || {
        project
            .faultloc_command(&["--tests", "--format", "json"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for run in [start(), start()] {
        let output = Output::from(run.wait_with_output().unwrap());
        assert_eq!(output.outcomes(), ["doubles: failed"]);
        assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    }
}

#[test]
fn copies_that_share_a_target_directory_each_get_their_own_build() {
    let (other, project) = (
        Project::with_files(&[("src/lib.rs", "#[test] fn other() {}")]),
        Project::with_files(&[("src/lib.rs", RED)]),
    );
    let target = project.root.join("target");
    other
        .faultloc(&[
            "--lib",
            "--collect-coverage",
            "--target-dir",
            target.to_str().unwrap(),
        ])
        .expect_code(0);
    // Cargo itself tells the copies apart only by the modification times.
    project.write("src/lib.rs", RED);
    assert_eq!(
        json(&project, &["--lib"]).rank_of(&project, "src/lib.rs", "FAULT"),
        Some(1)
    );
}

#[test]
fn build_scripts_and_macros_leave_no_file_and_tests_get_cargos_environment() {
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest(
                "[dependencies]\nmacros.path = 'macros'\n[build-dependencies]\nhelper.path = 'helper'",
            ),
        ),
        (".cargo/config.toml", "[env]\nFROM_CONFIG = 'config'"),
        (
            "build.rs",
            r#"fn main() { println!("cargo:rustc-env=FROM_SCRIPT={}", helper::one()); }"#,
        ),
        ("helper/Cargo.toml", &member("helper", "")),
        ("helper/src/lib.rs", "pub fn one() -> u8 { 1 }"),
        (
            "macros/Cargo.toml",
            &member(
                "macros",
                "[lib]\nproc-macro = true\n[dependencies]\nhelper.path = '../helper'",
            ),
        ),
        (
            "macros/src/lib.rs",
            r#"use proc_macro::TokenStream;
            #[proc_macro] pub fn one(_: TokenStream) -> TokenStream { helper::one().to_string().parse().unwrap() }
            #[test] fn runs_in_its_package() { assert!(std::env::current_dir().unwrap().ends_with("macros")); }"#,
        ),
        (
            "src/lib.rs",
            r#"#[test] fn has_variables() {
                let value = |name| std::env::var(name).unwrap_or_default();
                assert_eq!(macros::one!(), 1);
                assert_eq!(["FROM_CONFIG", "FROM_SCRIPT", "CARGO_PKG_NAME"].map(value), ["config", "1", "demo"]);
                assert_eq!(["RUSTC_WORKSPACE_WRAPPER", "CARGO_TARGET_DIR"].map(value), ["", ""]);
                assert!(!std::env::vars().any(|(name, _)| name.ends_with("_RUNNER")));
            }"#,
        ),
    ]);
    project.cargo(&["generate-lockfile"]).expect_code(0);
    let before = project.files();
    let mut command = project.faultloc_command(&["--workspace", "--tests", "--format", "json"]);
    let output = Output::of(command.env("A_SECRET", "hunter2-hunter2")).expect_code(0);
    assert_eq!(
        output.outcomes(),
        ["has_variables: passed", "runs_in_its_package: passed"]
    );
    assert_eq!(project.files(), before);
    for entry in walkdir::WalkDir::new(project.root.join("target/faultloc")).max_depth(2) {
        let bytes = fs_err::read(entry.unwrap().path()).unwrap_or_default();
        // The shims are this very program's bytes, not something that it wrote.
        assert!(bytes.len() > 1 << 20 || memchr::memmem::find(&bytes, b"hunter2").is_none());
    }
}

#[test]
fn each_reason_for_no_ranking_has_its_message_and_code() {
    let project = Project::with_files(&[("src/lib.rs", "pub fn f() -> u8 { true }")]);
    let broken = project.faultloc(&[]).expect_code(101);
    assert!(
        broken
            .stderr
            .contains("error[E0308]: mismatched types\n --> src"),
        "{}",
        broken.stderr
    );

    project.write("src/lib.rs", "pub fn f() {}");
    project.faultloc(&[]).expect_code(4);
    project.faultloc(&["--lib", "report"]).expect_code(2);
    assert!(
        project
            .faultloc(&["-q", "completions", "bash"])
            .stdout
            .contains("--formula")
    );
    project.faultloc(&["--timeout", "0"]).expect_code(2);
    project
        .faultloc(&["--partition", "hash:3/2"])
        .expect_code(2);
    let unknown = project
        .faultloc(&["--lib", "--", "--no-such-flag"])
        .expect_code(101);
    assert!(
        unknown.stderr.contains("no-such-flag"),
        "{}",
        unknown.stderr
    );

    fs_err::remove_file(project.root.join("Cargo.toml")).unwrap();
    let lost = project.faultloc(&[]).expect_code(101);
    assert!(
        lost.stderr.contains("could not find `Cargo.toml`")
            && lost.stderr.contains("--manifest-path"),
        "{}",
        lost.stderr
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_profiler_runtime_is_explained() {
    let project = Project::with_files(&[("src/lib.rs", RED)]);
    // A sysroot like that of a target whose standard library was built without one.
    let script = r#"
        sysroot="$(dirname "$0")/sysroot"
        if [ ! -d "$sysroot" ]; then
            mkdir "$sysroot" && cp -Rs "$("$1" --print sysroot)/lib" "$sysroot"
            rm "$sysroot"/lib/rustlib/*/lib/libprofiler_builtins-*
        fi
        exec "$@" --sysroot "$sysroot"
    "#;
    let mut command = project.faultloc_command(&["--lib"]);
    let output =
        Output::of(command.env("RUSTC_WORKSPACE_WRAPPER", project.script("../bare", script)))
            .expect_code(100);
    assert!(
        output.stdout.contains("has no profiler runtime"),
        "{}",
        output.stdout
    );
}

#[test]
fn odd_characters_in_the_path_change_nothing() {
    let project = Project::in_folder(
        "100%p of ünï 码",
        &[(
            "src/lib.rs",
            &format!("/// ```\n/// demo::double(1);\n/// ```{RED}"),
        )],
    );
    // The linker itself cannot write to a path with a `%`.
    let target = project.root.with_file_name("tärget dir");
    let output = json(&project, &["--target-dir", target.to_str().unwrap()]).expect_code(100);
    assert_eq!(
        output.outcomes(),
        ["doubles: failed", "src/lib.rs - double (line 1): passed"]
    );
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
}

#[test]
fn what_a_build_script_starts_is_left_alone() {
    let script = r#"use std::process::Command;
        fn main() {
            let printed = |command: &mut Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
            let cargo = std::env::var("CARGO").unwrap();
            assert_eq!(printed(Command::new(cargo).args(["run", "-q"]).current_dir("helper")), "helped\n");
            assert!(printed(Command::new(std::env::var("RUSTDOC").unwrap()).arg("--version")).starts_with("rustdoc "));
        }"#;
    let project = Project::with_files(&[
        ("build.rs", script),
        ("helper/Cargo.toml", &member("helper", "[workspace]")),
        ("helper/src/main.rs", r#"fn main() { println!("helped") }"#),
        ("src/lib.rs", RED),
    ]);
    assert_eq!(
        json(&project, &["--lib"]).rank_of(&project, "src/lib.rs", "FAULT"),
        Some(1)
    );
    let helper = format!("helper/target/debug/helper{}", std::env::consts::EXE_SUFFIX);
    let helper = fs_err::read(project.root.join(helper)).unwrap();
    assert!(memchr::memmem::find(&helper, b"__llvm_prf").is_none());
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_freestanding_program_is_left_uninstrumented() {
    let stub = r#"#![no_std] #![no_main]
        #[no_mangle] extern "C" fn _start() -> ! {
            unsafe { core::arch::asm!("syscall", in("rax") 60, in("rdi") u64::from(demo::double(0)), options(noreturn)) }
        }
        #[panic_handler] fn on_panic(_: &core::panic::PanicInfo) -> ! { loop {} }"#;
    let starts = r#"#[test] fn starts() { assert!(std::process::Command::new(env!("CARGO_BIN_EXE_stub")).status().unwrap().success()) }"#;
    let targets = "[[bin]]\nname = 'stub'\npath = 'src/stub.rs'\ntest = false\n[profile.dev]\npanic = 'abort'";
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest(targets)),
        (
            "build.rs",
            r#"fn main() { println!("cargo:rustc-link-arg-bins=-nostartfiles") }"#,
        ),
        (
            "src/lib.rs",
            &format!(
                "#![cfg_attr(not(test), no_std)]{}",
                RED.replace("number * 3", "number | number >> 1")
            ),
        ),
        ("src/stub.rs", stub),
        ("tests/stub.rs", starts),
    ]);
    project.cargo(&["test", "--test", "stub"]).expect_code(0);
    let output = json(&project, &["--tests"]).expect_code(100);
    assert_eq!(output.outcomes(), ["doubles: failed", "starts: passed"]);
}

#[cfg(unix)]
#[test]
fn cargos_settings_do_not_break_a_green_run() {
    let project = Project::library(
        "/// ```\n/// demo::via();\n/// ```\npub fn via() { std::env::var(\"VIA\").unwrap(); }\n#[test] fn t() { via() }",
    );
    project.script("via", "VIA=1 exec \"$@\"");
    project.write(
        ".cargo/config.toml",
        "include = ['more.toml', { path = 'absent.toml', optional = true }]",
    );
    project.write(".cargo/more.toml", "[target.'cfg(unix)']\nrunner = './via'");
    // A runner that is a string can't be overridden by a list, and this path can't be in a string.
    let target = project.root.with_file_name("target dir");
    for (name, value) in [("RUST_TEST_NOCAPTURE", "1"), ("CARGO_TERM_VERBOSE", "true")] {
        let mut command = project.faultloc_command(&["-q", "--format", "json"]);
        let output = Output::of(command.env(name, value).env("CARGO_TARGET_DIR", &target));
        assert_eq!(output.expect_code(0).outcomes().len(), 2, "{name}");
    }
    assert!(target.join("CACHEDIR.TAG").exists());
}

#[test]
fn rustdoc_may_get_its_arguments_in_a_file() {
    let project = Project::library("/// ```\n/// assert!(false);\n/// ```\npub fn f() {}");
    let mut command = project.faultloc_command(&["--doc", "--format", "json"]);
    // Cargo's own tests use this in place of a command line that is too long.
    let output = Output::of(command.env("__CARGO_TEST_FORCE_ARGFILE", "1"));
    assert_eq!(output.outcomes(), ["src/lib.rs - f (line 1): failed"]);
}
