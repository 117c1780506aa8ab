//! Finds and runs `llvm-profdata` and `llvm-cov`, and reads the JSON that they export.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::spectrum::{Position, Span};

/// LLVM's own coverage programs, which must be as new as the compiler's LLVM.
#[derive(Clone, Debug)]
pub struct LlvmTools {
    pub llvm_profdata: PathBuf,
    pub llvm_cov: PathBuf,
}

/// One function instance, as llvm-cov counts it.
#[derive(Debug)]
pub struct ExportedFunction {
    pub symbol: String,
    pub file: PathBuf,
    /// Its code regions in that file, sorted. A count is absent where it came out negative.
    pub regions: Vec<(Span, Option<u64>)>,
}

impl LlvmTools {
    /// Looks in `LLVM_PROFDATA` and `LLVM_COV`, and then in the toolchain of `rustc`.
    pub(super) fn find(rustc: &Path) -> Result<Self> {
        let find = |variable, name| -> Result<PathBuf> {
            if let Some(path) = std::env::var_os(variable) {
                return Ok(path.into());
            }
            let libraries = run(Command::new(rustc).args(["--print", "target-libdir"]))?;
            let libraries = Path::new(str::from_utf8(&libraries)?.trim_end());
            let path = libraries
                .with_file_name("bin")
                .join(format!("{name}{EXE_SUFFIX}"));
            ensure!(
                path.exists(),
                "the toolchain has no {name}: run `rustup component add llvm-tools`, or set LLVM_COV \
                 and LLVM_PROFDATA to tools of the LLVM version that `rustc -vV` names"
            );
            Ok(path)
        };
        Ok(Self {
            llvm_cov: find("LLVM_COV", "llvm-cov")?,
            llvm_profdata: find("LLVM_PROFDATA", "llvm-profdata")?,
        })
    }

    /// Every function of `objects`, with its counts summed over `profiles`.
    pub fn export(
        &self,
        objects: &[PathBuf],
        profiles: &[PathBuf],
    ) -> Result<Vec<ExportedFunction>> {
        // A confined thread can write here, if nowhere else.
        let beside = profiles.first().and_then(|profile| profile.parent());
        let folder = tempfile::tempdir_in(beside.context("there is no profile")?)?;
        let merged = folder.path().join("merged.profdata");
        let mut merge = Command::new(&self.llvm_profdata);
        merge.args([
            "merge",
            "--sparse",
            "--failure-mode=all",
            "--num-threads=1",
            "-o",
        ]);
        run(merge.arg(&merged).args(profiles))?;

        let mut export = Command::new(&self.llvm_cov);
        export
            .args([
                "export",
                "--skip-expansions",
                "--num-threads=1",
                "--instr-profile",
            ])
            .arg(&merged);
        for object in objects {
            export.arg("--object").arg(object);
        }
        parse_export(&run(&mut export)?)
    }
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("could not run `{program}`"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{program}` failed: {}",
        errors.trim()
    );
    Ok(output.stdout)
}

fn parse_export(json: &[u8]) -> Result<Vec<ExportedFunction>> {
    #[derive(Deserialize)]
    struct Export {
        data: Vec<ExportData>,
    }
    #[derive(Deserialize)]
    struct ExportData {
        functions: Vec<ExportFunction>,
    }
    #[derive(Deserialize)]
    struct ExportFunction {
        name: String,
        filenames: Vec<PathBuf>,
        /// Start line and column, end line and column, count, file, expanded file, kind.
        regions: Vec<Vec<u64>>,
    }

    let own_code = |region: &Vec<u64>| {
        let &[line, column, end_line, end_column, count, 0, _, 0, ..] = &region[..] else {
            return None;
        };
        let position = |line: u64, column: u64| {
            let (line, column) = (line.try_into().ok()?, column.try_into().ok()?);
            Some(Position { line, column })
        };
        let (start, end) = (position(line, column)?, position(end_line, end_column)?);
        // llvm-cov takes a negative count as unsigned, and then clamps it.
        Some((
            Span { start, end },
            (count < i64::MAX as u64).then_some(count),
        ))
    };
    let export: Export = serde_json::from_slice(json).context("could not read llvm-cov's JSON")?;
    let functions = export.data.into_iter().flat_map(|data| data.functions);
    let convert = |function: ExportFunction| {
        let mut regions: Vec<_> = function.regions.iter().filter_map(own_code).collect();
        regions.sort_by_key(|&(span, _)| span);
        Some(ExportedFunction {
            symbol: function.name,
            file: function.filenames.into_iter().next()?,
            regions,
        })
    };
    Ok(functions.filter_map(convert).collect())
}
