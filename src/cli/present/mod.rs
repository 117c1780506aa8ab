//! Turning a run into output, and the commands that start from a saved one.

mod settings;

pub(super) use settings::PresentArgs;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::{Args, Subcommand};
use rayon::prelude::*;

use super::last_run::LastRun;
use super::outputs::OutputKind;
use super::{Context, Exit, UsageError, probe};
use crate::analysis::Analysis;
use crate::cargo::Workspace;
use crate::probe::SandboxRequirement;
use crate::report::{self, Explanation, Report, ReportInput, Viewpoint};
use crate::spectrum::{FileId, Location, Outcome, PlaceValues, Program, Run, SourceFile};
use crate::{git, store};
use settings::{Format, RankingArgs, ReportSettings, RunSettings};

const REPORT_EXAMPLES: &str = "\
Examples:
  cargo faultloc report --top 30 --formula ochiai     Rank the last run in another way
  cargo faultloc report --failing parses_dates        Investigate one failure
  cargo faultloc report --full-output                 Show all that the failing tests printed
  cargo faultloc report --granularity function        Rank functions
  cargo faultloc report --html bug.html               Explore it in a browser
  cargo faultloc report parts/*.run --format github   Merge the parts of a CI matrix";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  cargo faultloc explain src/lib.rs:42                Explain a line of the last run
  cargo faultloc explain src/lib.rs:42 --values       See its values, as `dbg!` would show them
  cargo faultloc explain src/lib.rs:42 ci.run --all   List every test, from a saved run";

#[derive(Subcommand)]
pub(super) enum SavedRunCommand {
    /// Rank a saved run again, running nothing
    #[command(after_help = REPORT_EXAMPLES)]
    Report {
        #[command(flatten)]
        saved: SavedArgs,
        #[command(flatten)]
        present: PresentArgs,
    },
    /// Show which tests ran a line, how each ranker placed it, and how to rerun the failure
    #[command(after_help = EXPLAIN_EXAMPLES)]
    Explain(ExplainArgs),
}

#[derive(Args)]
pub(super) struct SavedArgs {
    /// A file from `--save`, or all the parts of a partitioned suite [default: the last run]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
}

#[derive(Args)]
pub(super) struct ExplainArgs {
    /// The line, as a report prints it; a column after it is ignored
    #[arg(value_name = "FILE:LINE", value_parser = file_and_line)]
    place: (PathBuf, u32),
    #[command(flatten)]
    saved: SavedArgs,
    /// Run tests again in a copy of the workspace, and show the values that they see on the line
    #[arg(long)]
    values: bool,
    /// Allow `--values` to run altered code on a system that has no sandbox
    #[arg(long, requires = "values")]
    allow_unsandboxed: bool,
    /// List every test and ranker, however many
    #[arg(long)]
    all: bool,
    /// What to print
    #[arg(long, value_parser = ["terminal", "json"], default_value = "terminal")]
    format: String,
    #[command(flatten)]
    ranking: RankingArgs,
}

pub(super) fn execute(command: SavedRunCommand, context: &Context) -> Result<Exit> {
    match command {
        SavedRunCommand::Report { saved, present } => {
            let Opened {
                presenter,
                run,
                is_whole_story,
            } = saved.open(present, context)?;
            presenter.show(&run, &run.values, context)?;
            Ok(match Exit::of(&run) {
                Exit::Success | Exit::NoTests if !is_whole_story => Exit::Unfinished,
                exit => exit,
            })
        }
        SavedRunCommand::Explain(args) => {
            let format = if args.format == "json" {
                Format::Json
            } else {
                Format::Terminal
            };
            let present = PresentArgs::for_explaining(args.ranking, format);
            let Opened { presenter, run, .. } = args.saved.open(present, context)?;
            let values = args
                .values
                .then_some(SandboxRequirement::new(args.allow_unsandboxed));
            presenter.explain(&run, &args.place, args.all, values, context)?;
            Ok(Exit::Success)
        }
    }
}

struct Opened {
    presenter: Presenter,
    run: Run,
    /// False for a part by itself, and where a later run has not finished.
    is_whole_story: bool,
}

impl SavedArgs {
    fn open(self, present: PresentArgs, context: &Context) -> Result<Opened> {
        let load = |path: &PathBuf| Ok((path.display().to_string(), store::load(path)?));
        let (workspace, parts) = rayon::join(
            || context.workspace(),
            || self.runs.iter().map(load).collect::<Result<Vec<_>>>(),
        );
        if self.runs.is_empty() {
            let workspace = workspace?;
            let presenter = Presenter::new(present, &workspace, context)?;
            let (run, is_whole_story) = LastRun::of(&workspace).load()?;
            return Ok(Opened {
                presenter,
                run,
                is_whole_story,
            });
        }
        let run = store::merge(parts?)?;
        // A saved run is self-contained, so it can be read where there is no project.
        let workspace = match context.location.manifest_path {
            Some(_) => Some(workspace?),
            None => workspace
                .ok()
                .filter(|workspace| is_run_of(&run, workspace)),
        };
        if workspace.is_none() {
            let message = "outside the run's project, so with no settings and no evidence from git";
            context.shell.status("Reporting", message);
        }
        Ok(Opened {
            presenter: Presenter::within(present, workspace.as_ref(), &self.runs, context)?,
            is_whole_story: run.partition.is_none(),
            run,
        })
    }
}

fn is_run_of(run: &Run, workspace: &Workspace) -> bool {
    let is_member =
        |name: &str| (workspace.metadata.packages.iter()).any(|package| *package.name == name);
    run.tests.is_empty() || run.tests.iter().any(|test| is_member(&test.suite.package))
}

/// Flags and configuration, resolved and checked.
pub(super) struct Presenter {
    settings: ReportSettings,
    root: Option<PathBuf>,
    /// Those by which a later command finds the same run.
    run_arguments: Vec<String>,
}

impl Presenter {
    /// Finds every mistake that can be found before the tests run.
    pub fn new(args: PresentArgs, workspace: &Workspace, context: &Context) -> Result<Self> {
        Self::within(args, Some(workspace), &[], context)
    }

    fn within(
        args: PresentArgs,
        workspace: Option<&Workspace>,
        runs: &[PathBuf],
        context: &Context,
    ) -> Result<Self> {
        let settings = ReportSettings::resolve(args, workspace).map_err(usage_error)?;
        if let Some(page) = &settings.html {
            OutputKind::Page.check_destination(page)?;
        }
        let presenter = Self {
            settings,
            root: workspace.map(|workspace| workspace.root().to_owned()),
            run_arguments: (runs.iter().map(|path| path.display().to_string()))
                .chain(context.location.flags())
                .collect(),
        };
        if presenter.settings.since.is_some() {
            presenter.history(&[]).map_err(usage_error)?;
        }
        Ok(presenter)
    }

    pub fn show(&self, run: &Run, values: &[PlaceValues], context: &Context) -> Result<()> {
        let ReportSettings {
            format,
            granularity,
            extent,
            ..
        } = self.settings;
        self.with_input(run, |input| {
            let mut report = Report::new(input, granularity, extent).map_err(usage_error)?;
            // The page is a file, so it gets only the values that the run keeps.
            let page = self.page().map(|path| (path, report.html()));
            report.values = values;
            match format {
                Format::Terminal => context.shell.print(&report.terminal())?,
                Format::Brief => context.shell.print(&report.brief())?,
                Format::Json => context.shell.print(&report.json())?,
                Format::Sarif => context.shell.print(&report.sarif())?,
                Format::Github => context.shell.print(&report.github())?,
                Format::Markdown => context.shell.print(&report.markdown())?,
                Format::Short => context.shell.print(&report.short())?,
                Format::Csv => print_csv(input.run())?,
            }
            if matches!(format, Format::Short | Format::Csv) {
                let leads = report.lead_lines().filter(|_| format == Format::Csv);
                for remark in report.remarks().into_iter().chain(leads) {
                    context.shell.warn(&remark);
                }
            }
            if let Some((path, page)) = page {
                let page = page?;
                store::write_atomically(path, |file| Ok(file.write_all(page.as_bytes())?))
                    .with_context(|| format!("could not write `{}`", path.display()))?;
                context.shell.status("Wrote", &path.display().to_string());
            }
            Ok(())
        })
    }

    pub fn get_run_settings(&self) -> RunSettings {
        self.settings.run
    }

    pub fn get_failing_names(&self) -> &[String] {
        &self.settings.scope.failing
    }

    /// Removes and returns the names of `--failing` that match only tests which did not fail in
    /// `run`, so that they don't hide its other failures. A name that matches no test remains an error.
    pub fn remove_passed_names(&mut self, run: &Run) -> Vec<String> {
        let has_not_failed = |name: &mut String| {
            let is_exact = run.tests.iter().any(|test| test.name == *name);
            let mut matches = (run.tests.iter())
                .filter(|test| test.name == *name || !is_exact && test.name.contains(&**name))
                .peekable();
            matches.peek().is_some() && matches.all(|test| test.outcome != Outcome::Failed)
        };
        let names = &mut self.settings.scope.failing;
        names.extract_if(.., has_not_failed).collect()
    }

    /// Whether the output is a record of the whole suite.
    pub fn needs_every_test(&self) -> bool {
        !matches!(
            self.settings.format,
            Format::Terminal | Format::Brief | Format::Short
        ) || self.page().is_some()
    }

    /// Whether the output shows coverage even if all tests pass.
    pub fn needs_coverage(&self) -> bool {
        self.settings.format == Format::Csv || self.page().is_some()
    }

    /// Whether other output may precede the report on standard output.
    pub fn can_share_stdout(&self) -> bool {
        self.settings.format == Format::Terminal
    }

    pub fn has_room_for_values(&self) -> bool {
        use Format::{Brief, Json, Markdown, Terminal};
        matches!(self.settings.format, Terminal | Brief | Markdown | Json)
    }

    pub fn page(&self) -> Option<&Path> {
        self.settings.html.as_deref()
    }

    fn explain(
        &self,
        run: &Run,
        place: &(PathBuf, u32),
        all: bool,
        values_requirement: Option<SandboxRequirement>,
        context: &Context,
    ) -> Result<()> {
        ensure!(
            !run.program.files.is_empty(),
            UsageError(
                "the run has no coverage; run `cargo faultloc --collect-coverage` first".to_owned()
            )
        );
        let file = self
            .find_file(&run.program, &place.0)
            .map_err(usage_error)?;
        self.with_input(run, |input| {
            let values;
            let mut explanation = Explanation::new(input, file, place.1).map_err(usage_error)?;
            if let Some(requirement) = values_requirement {
                values =
                    probe::values_on_line(input.analysis, file, place.1, requirement, context)?;
                explanation.values = values.first();
            }
            context.shell.print(&match self.settings.format {
                Format::Json => explanation.json(),
                _ => explanation.terminal(all),
            })
        })
    }

    /// Gathers what the tree and git have to say about `run`.
    pub fn with_input<T>(
        &self,
        run: &Run,
        answer: impl FnOnce(ReportInput) -> Result<T>,
    ) -> Result<T> {
        let files = &run.program.files;
        let has_failure = run.tests.iter().any(|test| test.outcome == Outcome::Failed);
        let (history, changed_files) = rayon::join(
            || {
                if has_failure {
                    self.history(files)
                } else {
                    Ok(git::History::default())
                }
            },
            || self.changed_files(files),
        );
        answer(ReportInput {
            analysis: &Analysis::new(run, &history?, &self.settings.scope),
            changed_files: &changed_files,
            technique: &self.settings.technique,
            viewpoint: &self
                .viewpoint()?
                .with_run_arguments(self.run_arguments.clone()),
        })
    }

    fn history(&self, files: &[SourceFile]) -> Result<git::History> {
        let since = self.settings.since.as_deref();
        let Some(root) = &self.root else {
            ensure!(
                since.is_none(),
                "`--since` needs the project; run this inside it"
            );
            return Ok(git::History::default());
        };
        let ages = self.settings.technique.needs_ages() && !files.is_empty();
        git::read(root, files, git::HistoryRequest { since, ages })
    }

    fn changed_files(&self, files: &[SourceFile]) -> BTreeSet<String> {
        let Some(root) = &self.root else {
            return BTreeSet::new();
        };
        let is_unchanged = |file: &SourceFile| {
            let path = root.join(&file.path);
            path.is_file()
                && std::fs::read_to_string(path)
                    .is_ok_and(|text| SourceFile::new(String::new(), &text).hash == file.hash)
        };
        let changed = files.par_iter().filter(|file| !is_unchanged(file));
        changed.map(|file| file.path.clone()).collect()
    }

    /// Services that annotate a repository want paths from its top; people, from where they are.
    fn viewpoint(&self) -> Result<Viewpoint> {
        let Some(root) = &self.root else {
            return Ok(Viewpoint::default());
        };
        let root = dunce::canonicalize(root)?;
        let folder = match self.settings.format {
            Format::Github | Format::Sarif | Format::Markdown => {
                let top = root.ancestors().find(|folder| folder.join(".git").exists());
                top.unwrap_or(&root).to_owned()
            }
            _ => dunce::canonicalize(".")?,
        };
        Ok(Viewpoint::new(&root, &folder))
    }

    /// Takes a path from the current folder or the workspace root, or the end of just one.
    fn find_file(&self, program: &Program, path: &Path) -> Result<FileId> {
        let files = || (0..).zip(&program.files);
        if let (Some(root), Ok(real)) = (&self.root, dunce::canonicalize(path))
            && let Ok(relative) = real.strip_prefix(dunce::canonicalize(root)?)
            && let Some((id, _)) = files().find(|(_, file)| Path::new(&file.path) == relative)
        {
            return Ok(id);
        }
        let path = path.strip_prefix(".").unwrap_or(path);
        let matching: Vec<_> = files()
            .filter(|(_, f)| Path::new(&f.path).ends_with(path))
            .collect();
        let exact = matching
            .iter()
            .find(|(_, file)| Path::new(&file.path) == path);
        match (exact, &matching[..]) {
            (Some((id, _)), _) | (None, [(id, _)]) => Ok(*id),
            (None, []) => bail!("the run has no code in a file `{}`", path.display()),
            (None, [(_, first), (_, second), ..]) => bail!(
                "`{}` could be `{}` or `{}`; give more of the path",
                path.display(),
                first.path,
                second.path
            ),
        }
    }
}

/// Streams, since a large spectrum has tens of millions of rows.
fn print_csv(run: &Run) -> Result<()> {
    match report::spectrum_csv(run, std::io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("could not write to standard output"),
    }
}

pub(super) fn usage_error(error: anyhow::Error) -> anyhow::Error {
    UsageError(format!("{error:#}")).into()
}

fn file_and_line(text: &str) -> Result<(PathBuf, u32)> {
    let place = Location::parse(text).context("expected FILE:LINE, such as src/lib.rs:42")?;
    Ok((place.file.into(), place.line))
}
