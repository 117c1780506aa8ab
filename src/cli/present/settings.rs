//! What to rank and how to show it: flags first, then the package's table, then the workspace's.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};
use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::Deserialize;
use serde_json::Value;

use crate::analysis::{Scope, Technique};
use crate::cargo::Workspace;
use crate::cli::learning::{FormulaName, TechniqueArgs};
use crate::learn::Scheme;
use crate::report::{Extent, Granularity};
use crate::spectrum::TestRunner;

const DEFAULT_TOP: usize = 10;

#[derive(Args, Default)]
#[command(next_help_heading = "Report")]
pub(in crate::cli) struct PresentArgs {
    /// Show this many places, each as source [default: 10, and only the best as source]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Show all that each failing test printed, however long
    #[arg(long)]
    full_output: bool,
    /// What to print [default: terminal]
    #[arg(long)]
    format: Option<Format>,
    /// What to rank [default: block]
    #[arg(long)]
    granularity: Option<Granularity>,
    /// Also write an interactive, self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    ranking: RankingArgs,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Ranking")]
pub(in crate::cli) struct RankingArgs {
    /// Investigate only the test with this name, or those that contain it; a run starts with them (repeatable)
    #[arg(long, value_name = "NAME")]
    failing: Vec<String>,
    /// Count the changes since this branch or commit as evidence [default: since the default branch]
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Rank only files that match, from the workspace root: 'src/parse/**' (repeatable)
    #[arg(long, value_name = "GLOB")]
    include_path: Vec<String>,
    /// Rank no file that matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude_path: Vec<String>,
    /// Rank test bodies and their helpers too
    #[arg(long)]
    include_tests: bool,
    /// Rank all failures together, and not by likely cause
    #[arg(long)]
    no_groups: bool,
    #[command(flatten)]
    technique: TechniqueArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    /// Annotated source
    #[default]
    Terminal,
    /// At most 3 KB of plain text, for coding agents and chat
    Brief,
    /// path:line:column lines, for editors
    Short,
    /// Everything, for programs
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
    /// For a pull request or a job summary
    Markdown,
    /// The spectrum: which test ran which block, and how often
    Csv,
}

/// Flags and configuration, resolved and checked.
pub(super) struct ReportSettings {
    pub extent: Extent,
    pub format: Format,
    pub granularity: Granularity,
    pub html: Option<PathBuf>,
    pub since: Option<String>,
    pub scope: Scope,
    pub technique: Technique,
    pub run: RunSettings,
}

/// The settings on running tests. Flags take precedence.
#[derive(Clone, Copy, Default)]
pub(in crate::cli) struct RunSettings {
    pub timeout: Option<Duration>,
    pub runner: Option<TestRunner>,
    pub fail_fast: Option<bool>,
    pub unsandboxed_coverage: Option<bool>,
}

impl ReportSettings {
    pub fn resolve(mut args: PresentArgs, workspace: Option<&Workspace>) -> Result<Self> {
        let mut run = RunSettings::default();
        for table in workspace
            .map(MetadataTable::all)
            .transpose()?
            .unwrap_or_default()
        {
            run = RunSettings {
                timeout: run.timeout.or(table.timeout.map(duration).transpose()?),
                runner: run.runner.or(table.runner),
                fail_fast: run.fail_fast.or(table.fail_fast),
                unsandboxed_coverage: run.unsandboxed_coverage.or(table.unsandboxed_coverage),
            };
            args = args.or(table);
        }
        let ranking = args.ranking;
        let technique = ranking.technique.resolve()?;
        Ok(Self {
            extent: Extent {
                top: args.top.map_or(DEFAULT_TOP, NonZeroUsize::get),
                has_every_snippet: args.top.is_some(),
                has_full_output: args.full_output,
            },
            format: args.format.unwrap_or_default(),
            granularity: args.granularity.unwrap_or_default(),
            html: args.html,
            since: ranking.since,
            scope: Scope {
                failing: ranking.failing,
                include: glob_set(&ranking.include_path)?,
                exclude: glob_set(&ranking.exclude_path)?,
                test_code: ranking.include_tests,
                ungrouped: ranking.no_groups,
                every_executed_block: false,
                without_declarations: !technique.is_learned(),
            },
            technique,
            run,
        })
    }
}

impl PresentArgs {
    pub(super) fn for_explaining(ranking: RankingArgs, format: Format) -> Self {
        Self {
            format: Some(format),
            ranking,
            ..Self::default()
        }
    }

    fn or(self, table: MetadataTable) -> Self {
        let list_or = |ours: Vec<String>, theirs| if ours.is_empty() { theirs } else { ours };
        let ranking = self.ranking;
        Self {
            top: self.top.or(table.top),
            full_output: self.full_output,
            format: self.format.or(table.format),
            granularity: self.granularity.or(table.granularity),
            html: self.html,
            ranking: RankingArgs {
                failing: ranking.failing,
                since: ranking.since.or(table.since),
                include_path: list_or(ranking.include_path, table.include_path),
                exclude_path: list_or(ranking.exclude_path, table.exclude_path),
                include_tests: ranking.include_tests || table.include_tests,
                no_groups: ranking.no_groups || table.no_groups,
                technique: ranking.technique.or(TechniqueArgs {
                    formula: table.formula,
                    model: table.model,
                    voting: table.voting,
                    top_k: table.top_k,
                }),
            },
        }
    }
}

/// One `metadata.faultloc` table. Its keys are the flags' names.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct MetadataTable {
    top: Option<NonZeroUsize>,
    format: Option<Format>,
    granularity: Option<Granularity>,
    since: Option<String>,
    include_path: Vec<String>,
    exclude_path: Vec<String>,
    include_tests: bool,
    no_groups: bool,
    timeout: Option<f64>,
    runner: Option<TestRunner>,
    fail_fast: Option<bool>,
    unsandboxed_coverage: Option<bool>,
    formula: Option<FormulaName>,
    model: Option<PathBuf>,
    voting: Option<Scheme>,
    top_k: Option<NonZeroU32>,
}

impl MetadataTable {
    /// The tables that apply, strongest first.
    fn all(workspace: &Workspace) -> Result<Vec<Self>> {
        let root = workspace.root();
        let package = workspace.current_package().map(|package| {
            (
                "package",
                &package.metadata,
                package.manifest_path.clone().into_std_path_buf(),
            )
        });
        let shared = (
            "workspace",
            &workspace.metadata.workspace_metadata,
            root.join("Cargo.toml"),
        );
        let present =
            (package.into_iter().chain([shared])).filter_map(|(kind, metadata, manifest)| {
                Some((kind, metadata.get("faultloc")?, manifest))
            });
        present
            .map(|(kind, table, manifest)| {
                let folder = manifest.parent().unwrap_or(root);
                Self::read(table, folder, root).with_context(|| {
                    format!(
                        "invalid `[{kind}.metadata.faultloc]` in {}",
                        manifest.display()
                    )
                })
            })
            .collect()
    }

    /// Paths in a table start from its manifest's `folder`.
    fn read(value: &Value, folder: &Path, root: &Path) -> Result<Self> {
        // One key at a time, since serde's errors do not say which key they are about.
        for (key, setting) in value.as_object().context("it is not a table")? {
            Self::deserialize(Value::from_iter([(key.clone(), setting.clone())]))
                .with_context(|| format!("key `{key}`"))?;
        }
        let mut table = Self::deserialize(value)?;
        table.timeout.map(duration).transpose()?;
        let steps = folder.strip_prefix(root).unwrap_or(folder).iter();
        let prefix: String = steps
            .map(|step| globset::escape(&step.to_string_lossy()) + "/")
            .collect();
        for glob in table.include_path.iter_mut().chain(&mut table.exclude_path) {
            *glob = format!("{prefix}{}", glob.trim_start_matches("./"));
        }
        table.model = table.model.map(|model| folder.join(model));
        Ok(table)
    }
}

fn duration(seconds: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(seconds).ok();
    (duration.filter(|duration| !duration.is_zero()))
        .ok_or_else(|| anyhow!("`timeout` must be a positive number of seconds, not {seconds}"))
}

/// A glob that matches a folder matches everything in it.
fn glob_set(globs: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        set.add(Glob::new(glob)?);
        set.add(Glob::new(&format!("{glob}/**"))?);
    }
    Ok(set.build()?)
}
