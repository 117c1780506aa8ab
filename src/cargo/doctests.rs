//! How cargo would have called rustdoc to test a library's documentation.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{HarnessArguments, Invocation, NameFilter};
use crate::spectrum::{Suite, SuiteKind};

/// One library's doctests, which rustdoc has yet to compile.
#[derive(Debug)]
pub struct Doctests {
    pub suite: Suite,
    pub rustdoc: Arc<Invocation>,
    /// The working directory of each doctest.
    pub run_directory: PathBuf,
}

impl Doctests {
    pub(super) fn new(rustdoc: Invocation) -> Result<Self> {
        let names = rustdoc
            .variable("CARGO_PKG_NAME")
            .zip(values_of(&rustdoc, "--crate-name").next());
        let (package, target) = names.context("cargo did not tell rustdoc which crate to test")?;
        let suite = Suite {
            package: package.to_string_lossy().into_owned(),
            kind: SuiteKind::Doc,
            target: target.to_string_lossy().into_owned(),
            has_harness: true,
        };
        let named = values_of(&rustdoc, "--test-run-directory").next();
        Ok(Self {
            suite,
            run_directory: named.map_or_else(|| rustdoc.directory.clone(), PathBuf::from),
            rustdoc: Arc::new(rustdoc),
        })
    }

    pub fn harness(&self) -> HarnessArguments {
        let arguments: Vec<_> = values_of(&self.rustdoc, "--test-args")
            .map(OsStr::to_owned)
            .collect();
        HarnessArguments::of(&arguments, &self.rustdoc)
    }

    /// Returns the rustdoc command that cargo would have run, narrowed by `filter`.
    pub fn create_command(&self, filter: &NameFilter) -> Command {
        let mut rustdoc = Command::new(&self.rustdoc.program);
        self.rustdoc
            .surround(rustdoc.args(self.compiler_arguments()));
        for (index, word) in self.rustdoc.runner.iter().enumerate() {
            let option = if index == 0 {
                "--test-runtool"
            } else {
                "--test-runtool-arg"
            };
            rustdoc.arg(option).arg(word);
        }
        for argument in self.harness().for_batch(filter) {
            rustdoc.arg(OsString::from_iter(["--test-args=".as_ref(), &*argument]));
        }
        rustdoc
    }

    /// Flags that win back most of the time that coverage adds to building each doctest.
    pub fn quick_build_flags(&self, target: &str) -> impl Iterator<Item = &'static str> {
        let editions = ["--edition=2015", "--edition=2018", "--edition=2021"];
        let is_merged = !(self.rustdoc.arguments.iter())
            .any(|word| editions.iter().any(|edition| word == edition));
        // Separate doctests are tiny, and rustdoc already builds one on every core.
        let one_unit = (!is_merged).then_some("-Ccodegen-units=1");
        // Otherwise the linker spends long on merging strings, for a program that runs once.
        // A linker of the user's may not take `-Wl`.
        let mut arguments = self.rustdoc.arguments.iter();
        let has_linker = arguments.any(|word| word.to_string_lossy().contains("linker="));
        let plain_link =
            (target.contains("-linux-") && !has_linker).then_some("-Clink-arg=-Wl,-O0");
        one_unit.into_iter().chain(plain_link)
    }

    /// Rustdoc's arguments, less those on how to run the doctests and how to print errors.
    pub fn compiler_arguments(&self) -> Vec<&OsStr> {
        const LEFT_OUT: [&str; 5] = [
            "--test-args",
            "--test-runtool",
            "--test-runtool-arg",
            "--error-format",
            "--color",
        ];
        let mut kept = Vec::new();
        let mut words = self.rustdoc.arguments.iter();
        while let Some(word) = words.next() {
            if LEFT_OUT.iter().any(|option| word == option) {
                words.next();
            } else {
                kept.push(word.as_os_str());
            }
        }
        kept
    }
}

fn values_of<'a>(rustdoc: &'a Invocation, option: &'a str) -> impl Iterator<Item = &'a OsStr> {
    let pairs = rustdoc.arguments.windows(2);
    pairs
        .filter(move |pair| pair[0] == option)
        .map(|pair| pair[1].as_os_str())
}
