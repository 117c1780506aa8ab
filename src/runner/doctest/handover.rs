//! Our run tool for rustdoc, and the tickets with which it hands doctests over.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const RUNNER_VARIABLE: &str = "FAULTLOC_DOCTEST_RUNNER";
const PROGRAM_VARIABLE: &str = "FAULTLOC_DOCTEST_PROGRAM";
/// Rustdoc's harness for merged doctests starts the program in this variable once for each...
const MERGED_PROGRAM_VARIABLE: &str = "RUSTDOC_DOCTEST_BIN_PATH";
/// ... with the doctest's index in this one. Given an index, the harness runs just that doctest.
const MERGED_INDEX_VARIABLE: &str = "RUSTDOC_DOCTEST_RUN_NB_TEST";
const TICKET_PREFIX: &str = "faultloc-ticket:";
/// What rustdoc accepts from a `should_panic` doctest, and reports as a failure for any other.
const REFUSAL: i32 = 101;

/// Sets up `rustdoc`, whose run tool is installed in `spool`.
pub(super) fn prepare(rustdoc: &mut Command, spool: &Path, runner: &[OsString]) -> Result<()> {
    // Rustdoc compiles into its temporary folder. Here, the programs can be linked and not copied.
    for name in ["TMPDIR", "TMP"] {
        rustdoc.env(name, spool);
    }
    rustdoc.env(RUNNER_VARIABLE, serde_json::to_string(runner)?);
    rustdoc.env("LLVM_PROFILE_FILE", crate::cargo::NO_PROFILE);
    // Only captured output stands under its doctest's name.
    rustdoc.env_remove("RUST_TEST_NOCAPTURE");
    Ok(())
}

/// The run tool's `main`, which returns its exit code.
pub fn hand_over_doctest(run_tool: &Path, compiled: Option<&Path>) -> Result<i32> {
    let spool = run_tool.parent().context("the run tool has no folder")?;
    let Some(compiled) = compiled else {
        let index = std::env::var(MERGED_INDEX_VARIABLE)?.parse()?;
        return Ticket {
            program: std::env::var(PROGRAM_VARIABLE)?,
            merged_index: Some(index),
        }
        .issue(spool);
    };
    // Each program is alone in a folder with a random name.
    let folder = compiled
        .parent()
        .and_then(Path::file_name)
        .context("rustdoc named no program")?;
    let ticket = Ticket {
        program: folder.to_string_lossy().replace(['.', ' '], "_"),
        merged_index: None,
    };
    let program = ticket.program(spool);
    fs_err::create_dir_all(program.with_file_name(""))?;
    crate::cargo::link_program(compiled, &program)?;
    if memchr::memmem::find(
        &crate::cargo::map_program(&program)?,
        MERGED_INDEX_VARIABLE.as_bytes(),
    )
    .is_none()
    {
        return ticket.issue(spool);
    }
    let runner: Vec<OsString> = serde_json::from_str(&std::env::var(RUNNER_VARIABLE)?)?;
    let mut harness = crate::cargo::command_through(&runner, program.as_os_str());
    harness
        .env(MERGED_PROGRAM_VARIABLE, run_tool)
        .env(PROGRAM_VARIABLE, &ticket.program);
    Ok(harness.status()?.code().unwrap_or(REFUSAL))
}

/// Identifies a compiled doctest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Ticket {
    pub program: String,
    pub merged_index: Option<u32>,
}

impl Ticket {
    pub fn folder(spool: &Path) -> PathBuf {
        spool.join("tickets")
    }

    pub fn program(&self, spool: &Path) -> PathBuf {
        spool.join(format!(
            "{}-program/doctest{}",
            self.program,
            std::env::consts::EXE_SUFFIX
        ))
    }

    /// What the program needs in its environment to run this doctest.
    pub fn variable(&self) -> Option<(&'static str, String)> {
        self.merged_index
            .map(|index| (MERGED_INDEX_VARIABLE, index.to_string()))
    }

    fn issue(&self, spool: &Path) -> Result<i32> {
        let time = std::time::UNIX_EPOCH.elapsed()?.as_nanos();
        fs_err::File::create(Self::folder(spool).join(format!("{time:024}@{self}")))?;
        eprintln!("{TICKET_PREFIX}{self}");
        Ok(REFUSAL)
    }

    /// Removes the tickets that are in `folder`, and returns them in the order of their issue.
    pub fn take_all(folder: &Path) -> Result<Vec<Self>> {
        let mut names = Vec::new();
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            names.push(entry.file_name().to_string_lossy().into_owned());
            fs_err::remove_file(entry.path())?;
        }
        names.sort();
        let tickets = names.iter().filter_map(|name| name.split_once('@'));
        Ok(tickets.map(|(_, ticket)| Self::parse(ticket)).collect())
    }

    /// The ticket in what rustdoc shows as a doctest's output.
    pub fn printed_in(output: &str) -> Option<Self> {
        output
            .lines()
            .find_map(|line| line.strip_prefix(TICKET_PREFIX))
            .map(Self::parse)
    }

    fn parse(text: &str) -> Self {
        let (program, index) = text.split_once('.').unwrap_or((text, ""));
        Self {
            program: program.to_owned(),
            merged_index: index.parse().ok(),
        }
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.program)?;
        self.merged_index
            .map_or(Ok(()), |index| write!(formatter, ".{index}"))
    }
}
