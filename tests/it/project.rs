//! A scratch cargo project, and the commands to run in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// A project in a temporary folder, removed on drop.
pub struct Project {
    pub root: PathBuf,
    _scratch: TempDir,
}

impl Project {
    /// A copy of `test-projects/NAME`.
    pub fn copy(name: &str) -> Self {
        let project = Self::empty(name);
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("test-projects")
            .join(name);
        for (path, bytes) in files_in(&source) {
            project.write(&path, bytes);
        }
        project
    }

    /// A package named `demo` with these files. A `Cargo.toml` among them replaces the default.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        Self::in_folder("demo", files)
    }

    /// A package of just `src/lib.rs`.
    pub fn library(source: &str) -> Self {
        Self::with_files(&[("src/lib.rs", source)])
    }

    /// As [`Project::with_files`], in a folder whose relative path is `folder`.
    pub fn in_folder(folder: &str, files: &[(&str, &str)]) -> Self {
        let project = Self::empty(folder);
        project.write("Cargo.toml", manifest(""));
        for (path, text) in files {
            project.write(path, text);
        }
        project
    }

    fn empty(folder: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(scratch.path()).unwrap().join(folder);
        Self {
            root,
            _scratch: scratch,
        }
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, contents).unwrap();
    }

    /// Writes an executable shell script, and returns its full path.
    #[cfg(unix)]
    pub fn script(&self, path: &str, body: &str) -> PathBuf {
        // Written by another process: a file that any thread here has open for writing can leak
        // into a child, and then cannot be executed.
        let write = "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\" && chmod +x \"$0\"";
        Output::of(self.command("sh").args(["-c", write, path, body])).expect_code(0);
        self.root.join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.root.join(path)).unwrap()
    }

    /// Every file outside `target` and `.git`, to show that a command changed none.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        files_in(&self.root)
    }

    /// `program`, to be run in the project, free of the settings of whoever runs these tests.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        for name in [
            "CARGO_TARGET_DIR",
            "CARGO_BUILD_BUILD_DIR",
            "CARGO_TERM_COLOR",
            "CLICOLOR_FORCE",
            "CI",
            "GITHUB_ACTIONS",
            "RUSTFLAGS",
            "RUST_BACKTRACE",
            "RUST_TEST_THREADS",
            "NEXTEST_PROFILE",
        ] {
            command.env_remove(name);
        }
        command.env("CARGO_INCREMENTAL", "0");
        command
    }

    pub fn faultloc_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_cargo-faultloc"));
        command.arg("faultloc").args(arguments);
        command
    }

    pub fn faultloc(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.faultloc_command(arguments))
    }

    /// With `--format json`, and every block that a failing test ran.
    pub fn faultloc_json(&self, arguments: &[&str]) -> Output {
        self.faultloc(&[&["--format", "json", "--top", "1000"], arguments].concat())
    }

    pub fn cargo(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(env!("CARGO")).args(arguments))
    }

    /// Makes a repository of all that is there.
    pub fn commit(&self) {
        self.git(&["init", "-q"]);
        self.write(".git/info/exclude", "target\n");
        self.git(&["add", "."]);
        self.git(&["commit", "-qm", "Start"]);
    }

    /// Runs git, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.command("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]);
        Output::of(git.args(arguments)).expect_code(0).stdout
    }
}

/// The manifest of a package that is no workspace of its own, followed by `extra`.
pub fn member(name: &str, extra: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{extra}")
}

/// The manifest of the package `demo`, followed by `extra`.
pub fn manifest(extra: &str) -> String {
    format!(
        "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[workspace]\n\n{extra}"
    )
}

fn files_in(root: &Path) -> BTreeMap<String, Vec<u8>> {
    WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "target" && entry.file_name() != ".git")
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| {
            let path = entry.path().strip_prefix(root).unwrap();
            (
                path.to_str().unwrap().replace('\\', "/"),
                fs_err::read(entry.path()).unwrap(),
            )
        })
        .collect()
}

/// A finished command.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// Each test of a JSON report as "name: outcome", sorted.
    #[track_caller]
    pub fn outcomes(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let json = self.json();
        let tests = json["tests"].as_array().unwrap().iter();
        let mut outcomes: Vec<_> = tests
            .map(|test| format!("{}: {}", text(&test["name"]), text(&test["outcome"])))
            .collect();
        outcomes.sort();
        outcomes
    }

    /// The best rank in a JSON report of a block on the line of `file` that contains `marker`.
    #[track_caller]
    pub fn rank_of(&self, project: &Project, file: &str, marker: &str) -> Option<u64> {
        let line = project
            .read(file)
            .lines()
            .position(|line| line.contains(marker))
            .expect("the marker is in the file")
            + 1;
        let json = self.json();
        let blocks = json["ranking"].as_array().unwrap().iter();
        blocks
            .filter(|block| {
                block["file"] == file && block["lines"].as_array().unwrap().contains(&line.into())
            })
            .map(|block| block["rank"].as_u64().unwrap())
            .min()
    }
}
