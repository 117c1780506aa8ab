//! The decoder, on binaries that rustc builds while the tests run.

#[cfg(target_os = "linux")]
mod llvm_cov;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use cargo_faultloc::internals::{
    Backend, Block, Decoder, Execution, Hits, Interruptions, Lines, Mapping,
};

use crate::project::{Output, Project};

/// A project whose crates are compiled and run by hand.
struct Fixture {
    project: Project,
    rustc: PathBuf,
}

/// What a decoder made of one test.
struct Decoded {
    /// Each block as "count function: text", with `…` between its spans.
    blocks: Vec<String>,
    warnings: Vec<String>,
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        Self {
            project: Project::with_files(files),
            rustc: "rustc".into(),
        }
    }

    /// Compiles `source` as the crate `name`. It can use a library `demo` that was built before.
    fn compile(&self, source: &str, name: &str, kind: &str) -> PathBuf {
        let mut rustc = self.project.command("rustc");
        rustc.args([
            source,
            kind,
            "--crate-name",
            name,
            "--edition=2021",
            "-Cinstrument-coverage",
        ]);
        rustc.args([
            "--out-dir=target",
            "-Ltarget",
            &format!("-Cmetadata={kind}"),
        ]);
        Output::of(&mut rustc).expect_code(0);
        let executable = format!("target/{name}{}", std::env::consts::EXE_SUFFIX);
        self.project.root.join(executable)
    }

    /// The unit tests' binary, and the profile of running it.
    fn unit_tests(&self) -> (PathBuf, PathBuf) {
        let binary = self.compile("src/lib.rs", "demo", "--test");
        let profile = self.run(&binary);
        (binary, profile)
    }

    fn run(&self, binary: &Path) -> PathBuf {
        let profile = binary.with_extension("profraw");
        let mut command = self.project.command(binary.to_str().unwrap());
        Output::of(command.env("LLVM_PROFILE_FILE", &profile));
        profile
    }

    fn decoder(&self, backend: Backend) -> Decoder {
        let metadata = self
            .project
            .cargo(&["metadata", "--no-deps", "--format-version=1"]);
        let metadata = serde_json::from_value(metadata.expect_code(0).json()).unwrap();
        Decoder::new(&metadata, Vec::new(), self.rustc.clone(), backend)
    }

    fn decode(
        &self,
        backend: Backend,
        objects: &[PathBuf],
        profiles: &[PathBuf],
    ) -> Result<Decoded> {
        let decoder = self.decoder(backend);
        decoder.add_objects(objects)?;
        let hits = decoder.decode(objects, &uninterrupted(profiles))?.hits;
        Ok(Decoded::new(decoder, hits))
    }
}

fn uninterrupted(profiles: &[PathBuf]) -> [Execution; 1] {
    [Execution {
        profiles: profiles.to_vec(),
        interruptions: Interruptions::default(),
    }]
}

/// A copy of `file` that `edit` has changed.
fn patched(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = fs_err::read(file).unwrap();
    edit(&mut bytes);
    let copy = PathBuf::from(format!("{}-patched", file.display()));
    fs_err::write(&copy, bytes).unwrap();
    copy
}

impl Decoded {
    fn new(decoder: Decoder, hits: Hits) -> Self {
        let decoded = decoder.finish(&[]);
        let hits = decoded
            .new_ids
            .map_or(hits.clone(), |ids| hits.renumbered(&ids));
        let program = decoded.program;
        let place = |block| {
            (
                &program.file_of(block).path,
                program.block(block).extent().start,
            )
        };
        assert!((0..program.blocks.len() as u32).map(place).is_sorted());
        let describe = |(id, block): (_, &Block)| {
            let lines = Lines::new(&program.file_of(id).text);
            let texts: Vec<_> = block.spans.iter().map(|&span| lines.text(span)).collect();
            format!(
                "{} {}: {}",
                hits.count(id),
                program.function_of(id).name,
                texts.join("…")
            )
        };
        Self {
            blocks: (0..).zip(&program.blocks).map(describe).collect(),
            warnings: decoded.warnings,
        }
    }

    /// The count and function of each block that holds `marker`.
    fn at(&self, marker: &str) -> Vec<&str> {
        let parts = self
            .blocks
            .iter()
            .filter_map(|block| block.split_once(": "));
        parts
            .filter(|(_, text)| text.contains(marker))
            .map(|(head, _)| head)
            .collect()
    }
}

const LARGER: &str = "\
pub fn larger<T: Ord>(a: T, b: T) -> T { if a > b { first(a) } else { second(b) } }
fn first<T>(value: T) -> T { value }
fn second<T>(value: T) -> T { value }
";

#[test]
fn instances_and_builds_share_blocks_and_add_up() {
    let library = format!(
        "{LARGER}
        pub fn varies(n: u8) -> u8 {{ let m = n + 1; #[cfg(test)] if m > 9 {{ return 0; }} m * 2 }}
        #[test] fn unit() {{ larger(2, 1); larger('b', 'a'); varies(1); varies(9); }}"
    );
    let user = "extern crate demo; fn main() { demo::larger(1u8, 2); demo::larger(true, false); demo::varies(9); }";
    let fixture = Fixture::new(&[("src/lib.rs", &library), ("tests/user.rs", user)]);
    let (unit, unit_profile) = fixture.unit_tests();
    fixture.compile("src/lib.rs", "demo", "--crate-type=lib");
    let user = fixture.compile("tests/user.rs", "user", "--crate-type=bin");
    let profiles = [unit_profile, fixture.run(&user)];

    let decoded = fixture
        .decode(Backend::Native, &[unit.clone(), user.clone()], &profiles)
        .unwrap();
    assert_eq!(decoded.at("a > b"), ["4 demo::larger"]);
    assert_eq!(decoded.at("first(a)"), ["3 demo::larger"]);
    assert_eq!(decoded.at("second(b)"), ["1 demo::larger"]);
    assert_eq!(decoded.at("n + 1"), ["3 demo::varies"]);
    assert_eq!(decoded.at("m * 2"), ["2 demo::varies"]);
    let reversed = fixture
        .decode(Backend::Native, &[user, unit], &profiles)
        .unwrap();
    assert_eq!(reversed.blocks, decoded.blocks);
}

#[test]
fn a_block_is_split_around_closures_and_items() {
    let library = "pub fn outer(v: &[u8]) -> usize { let n = v.iter().filter(|x| **x > 1).count(); fn inner() {} inner(); n }
        #[test] fn unit() { outer(&[1, 2, 3]); }";
    let fixture = Fixture::new(&[("src/lib.rs", library)]);
    let (binary, profile) = fixture.unit_tests();
    let decoded = fixture
        .decode(Backend::Native, &[binary], &[profile])
        .unwrap();
    assert_eq!(
        decoded.blocks[..3],
        [
            "1 demo::outer: pub fn outer(v: &[u8]) -> usize { let n = v.iter().filter(|x|…).count();…inner(); n }",
            "3 demo::outer: **x > 1",
            "1 demo::outer::inner: fn inner() {}",
        ]
    );
}

#[test]
fn a_doctest_that_comes_later_brings_new_instances_but_no_code_of_its_own() {
    let doctest = "extern crate demo; fn main() { demo::larger(1, 2); }";
    let library = format!("{LARGER} #[test] fn unit() {{}}");
    let fixture = Fixture::new(&[("src/lib.rs", &library), ("src/example.rs", doctest)]);
    let decoder = fixture.decoder(Backend::Native);
    decoder.add_objects(&[fixture.unit_tests().0]).unwrap();
    fixture.compile("src/lib.rs", "demo", "--crate-type=lib");
    let objects = [fixture.compile("src/example.rs", "rust_out", "--crate-type=bin")];
    decoder.add_objects(&objects).unwrap();
    let hits = decoder.decode(&objects, &uninterrupted(&[fixture.run(&objects[0])]));

    let decoded = Decoded::new(decoder, hits.unwrap().hits);
    assert_eq!(decoded.at("first(a)"), ["0 demo::larger"]);
    assert_eq!(decoded.at("second(b)"), ["1 demo::larger"]);
    assert_eq!(decoded.at("fn second"), ["1 demo::second"]);
    assert!(decoded.at("fn main").is_empty());
}

const THREE_FILES: &[(&str, &str)] = &[
    (
        "src/lib.rs",
        "mod a; mod b; #[test] fn unit() { a::one(); b::two(); }",
    ),
    ("src/a.rs", "pub fn one() {}"),
    ("src/b.rs", "pub fn two() {}"),
];

#[test]
fn a_file_edited_or_deleted_after_the_build_is_named_and_left_out() {
    let fixture = Fixture::new(THREE_FILES);
    let (binary, profile) = fixture.unit_tests();
    fixture.project.write("src/a.rs", "\n\npub fn one() {}");
    fs_err::remove_file(fixture.project.root.join("src/b.rs")).unwrap();
    let now = SystemTime::now();
    for (path, time) in [
        (binary.clone(), now - Duration::from_secs(10)),
        (
            fixture.project.root.join("src/lib.rs"),
            now + Duration::from_secs(3600),
        ),
    ] {
        let file = std::fs::File::options().append(true).open(path).unwrap();
        file.set_modified(time).unwrap();
    }

    let decoded = fixture
        .decode(Backend::Native, &[binary], &[profile])
        .unwrap();
    assert_eq!(decoded.at("fn "), ["1 demo::unit"]);
    assert_eq!(decoded.warnings.len(), 2);
    assert!(decoded.warnings[0].starts_with("`src/a.rs` changed"));
    assert!(decoded.warnings[1].starts_with("`src/b.rs` changed"));
}

#[test]
fn a_malformed_record_is_skipped_and_counted() {
    let fixture = Fixture::new(THREE_FILES);
    let (binary, profile) = fixture.unit_tests();
    let binary = patched(&binary, |bytes| {
        let record = Mapping::read(bytes).unwrap().records[0].encoded;
        let (start, length) = (record.as_ptr().addr() - bytes.as_ptr().addr(), record.len());
        bytes[start + 2..start + length].fill(0xff);
    });
    let decoded = fixture
        .decode(Backend::Native, &[binary], &[profile])
        .unwrap();
    assert_eq!(decoded.blocks.len(), 2);
    assert!(decoded.blocks.iter().all(|block| block.starts_with("1 ")));
    assert_eq!(
        decoded.warnings,
        ["1 function has a malformed coverage mapping, and is not ranked"]
    );
}

#[test]
fn a_truncated_profile_is_a_warning_beside_a_whole_one_and_an_error_alone() {
    let fixture = Fixture::new(THREE_FILES);
    let (binary, whole) = fixture.unit_tests();
    let objects = [binary];
    let truncated = patched(&whole, |bytes| bytes.truncate(200));

    let decoded = fixture
        .decode(Backend::Native, &objects, &[truncated.clone(), whole])
        .unwrap();
    assert_eq!(decoded.at("fn one"), ["1 demo::a::one"]);
    assert!(decoded.warnings[0].contains("1 of the processes"));
    let error = fixture
        .decode(Backend::Native, &objects, &[truncated])
        .err()
        .unwrap();
    assert!(format!("{error:#}").contains("is damaged; is the disk full?: it ends too soon"));
}
