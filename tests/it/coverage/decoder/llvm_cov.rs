//! The llvm-cov backend, and llvm-cov as an oracle for the native one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cargo_faultloc::internals::{LlvmTools, Location, Panic};
use object::{Object, ObjectSection};

use super::*;
use crate::coverage::readers;
use crate::project::Output;

const CONSTRUCTS: &str = include_str!("../samples/constructs.rs");
const TOOLS: [&str; 2] = ["llvm-cov", "llvm-profdata"];

/// Where rustup's llvm-tools component puts the tool `name`.
fn installed(name: &str) -> PathBuf {
    let mut rustc = std::process::Command::new("rustc");
    let libraries = Output::of(rustc.args(["--print", "target-libdir"])).stdout;
    Path::new(libraries.trim()).with_file_name("bin").join(name)
}

/// Stands in for a toolchain that has only `tools`.
fn with_toolchain(mut fixture: Fixture, tools: &[&str]) -> Fixture {
    let toolchain = fixture.project.root.join("target/toolchain");
    let script = |name: &str, command: String| {
        let path = toolchain.join("bin").join(name);
        fixture.project.write(
            path.to_str().unwrap(),
            format!("#!/bin/sh\nexec {command}\n"),
        );
        fs_err::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    };
    for tool in tools {
        script(tool, format!("'{}' \"$@\"", installed(tool).display()));
    }
    fixture.rustc = script("rustc", format!("echo '{}/lib'", toolchain.display()));
    fixture
}

fn constructs() -> Fixture {
    with_toolchain(Fixture::new(&[("src/lib.rs", CONSTRUCTS)]), &TOOLS)
}

#[test]
#[ignore = "needs llvm-tools"]
fn the_native_readers_agree_region_for_region() {
    let fixture = constructs();
    fixture
        .project
        .write("src/lib.rs", format!("{}\n{WALK}", CONSTRUCTS));
    let (binary, profile) = fixture.unit_tests();
    let native = readers::count(
        &fs_err::read(&binary).unwrap(),
        &fs_err::read(&profile).unwrap(),
    )
    .unwrap();
    let tools = LlvmTools {
        llvm_profdata: installed("llvm-profdata"),
        llvm_cov: installed("llvm-cov"),
    };
    let exported = tools.export(&[binary], &[profile]).unwrap();

    assert_eq!(exported.len(), native.len());
    for function in &exported {
        let ours = &native[&function.symbol];
        let mut regions: Vec<_> = ours
            .regions
            .iter()
            .map(|&(span, count)| (span, count.try_into().ok()))
            .collect();
        regions.sort_by_key(|&(span, _)| span);
        assert_eq!(function.regions, regions, "{}", function.symbol);
        assert_eq!(function.file.to_str(), Some(&*ours.file));
    }
    let regions = exported.iter().flat_map(|function| &function.regions);
    assert!(regions.count() > 100);
}

#[test]
#[ignore = "needs llvm-tools"]
fn both_backends_give_the_same_blocks_and_hits() {
    let fixture = constructs();
    let (binary, profile) = fixture.unit_tests();
    let (objects, profiles) = ([binary], [profile]);
    let [native, exported] = [Backend::Native, Backend::LlvmCov]
        .map(|backend| fixture.decode(backend, &objects, &profiles).unwrap());
    assert_eq!(native.blocks, exported.blocks);
    assert!(native.blocks.len() > 50 && exported.warnings.is_empty());
}

const WALK: &str = "\
pub fn walk(v: &[i32], n: usize) -> i32 {
    let mut s = 0;
    for i in 0..n {
        match i % 3 {
            0 => s += v[i],
            1 => s += 7,
            _ => s -= 1,
        }
    }
    s
}
#[test] fn panics() { walk(&[], 3); }";

#[test]
#[ignore = "needs llvm-tools"]
fn the_block_of_a_panic_counts_as_run() {
    let fixture = with_toolchain(Fixture::new(&[("src/lib.rs", WALK)]), &TOOLS);
    let (binary, profile) = fixture.unit_tests();
    let objects = [binary];
    let site = Location {
        file: "src/lib.rs".into(),
        line: 5,
        column: 23,
    };
    let interruptions = Interruptions {
        panics: vec![Panic {
            thread: "panics".into(),
            message: String::new(),
            site,
            frames: Vec::new(),
        }],
        ..Interruptions::default()
    };
    let decoder = fixture.decoder(Backend::LlvmCov);
    decoder.add_objects(&objects).unwrap();
    let hits = decoder
        .decode(
            &objects,
            &[Execution {
                profiles: vec![profile],
                interruptions,
            }],
        )
        .unwrap()
        .hits;
    let decoded = Decoded::new(decoder, hits);
    assert_eq!(decoded.at("v[i]"), ["1 demo::walk"]);
    assert_eq!(decoded.at("s += 7"), ["0 demo::walk"]);
}

/// No tool here reads the later format, so llvm-cov gets its counts from the original.
#[test]
#[ignore = "needs llvm-tools"]
fn it_takes_over_on_an_unknown_profile_or_mapping() {
    let fixture = with_toolchain(Fixture::new(THREE_FILES), &TOOLS);
    let (binary, profile) = fixture.unit_tests();
    let later_profile = patched(&profile, |bytes| bytes[8] = 99);
    let later_binary = patched(&binary, |bytes| {
        let object = object::File::parse(&**bytes).unwrap();
        let (start, _) = object
            .section_by_name("__llvm_covmap")
            .unwrap()
            .file_range()
            .unwrap();
        bytes[start as usize + 12] = 98;
    });
    for (added, profiles, reason) in [
        (
            &binary,
            vec![later_profile, profile.clone()],
            "raw profile version 99",
        ),
        (&later_binary, vec![profile], "coverage mapping version 99"),
    ] {
        let decoder = fixture.decoder(Backend::Native);
        decoder.add_objects(std::slice::from_ref(added)).unwrap();
        let hits = decoder.decode(std::slice::from_ref(&binary), &uninterrupted(&profiles));
        let decoded = Decoded::new(decoder, hits.unwrap().hits);
        assert_eq!(decoded.at("fn one"), ["1 demo::a::one"]);
        assert!(
            decoded.warnings[0].starts_with(reason),
            "{:?}",
            decoded.warnings
        );
    }
}

#[test]
fn without_the_tools_the_error_says_what_to_install() {
    let fixture = with_toolchain(Fixture::new(THREE_FILES), &[]);
    let (binary, profile) = fixture.unit_tests();
    let later_profile = patched(&profile, |bytes| bytes[8] = 99);
    let error = fixture
        .decode(Backend::Native, &[binary], &[later_profile])
        .err()
        .unwrap();
    let error = format!("{error:#}");
    assert!(error.contains("raw profile version 99"), "{error}");
    // The variables would name tools, which would then refuse the profile themselves.
    let has_tools = std::env::var_os("LLVM_COV").is_some();
    assert!(
        has_tools || error.contains("rustup component add llvm-tools"),
        "{error}"
    );
}
