//! The commands that list, train and evaluate rankers.

mod chances;
mod options;
mod technique;

pub(super) use technique::{FormulaName, TechniqueArgs};

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::outputs::OutputKind;
use super::shell::Shell;
use super::{Context, Exit, UsageError, progress, selection};
use crate::analysis::{self, Scope};
use crate::learn::{self, Bug, Choice, Model};
use crate::score::Scorer;
use crate::spectrum::ChangeKind;
use crate::train::{self, Amendment, BugSource, LabelledBug, LoadedBug, Results, TableRequest};
use crate::{features, store, text};

const USUAL_RECIPE: &str = "guided";

const RECIPES: &str = "\
A recipe is POOL[/FUSION[/CONSTRUCTION]]:
  POOL           Terms joined by +: guided, refined, sum, linear, boosted, gp, gpm, forest, svm (each with an optional *COUNT),
                 paper (the last four), scorers, a formula's name, or column:NAME
  FUSION         average, basic-K, tie-K, rank-K or middle-K
  CONSTRUCTION   all, random, greedy, genetic or best
Commas in a part list alternatives, and cross-validation within the training bugs picks one.

Examples:
  cargo faultloc train --fix 1a2b3c4 --fix 5d6e7f8 -o team.model
  cargo faultloc train bugs.jsonl --recipe paper/tie-5/genetic -o paper.model
  cargo faultloc eval bugs.jsonl -t ochiai -t paper/tie-1,tie-5,rank-3";

#[derive(Subcommand)]
pub(super) enum LearningCommand {
    /// List the names that --formula takes
    Formulas,
    /// Make a model for --model from bugs whose faults are known
    #[command(after_help = RECIPES)]
    Train(Box<TrainArgs>),
    /// Measure and compare techniques on bugs whose faults are known, by cross-validation
    #[command(after_help = RECIPES)]
    Eval(Box<EvalArgs>),
    /// Check the chances that reports give, on bugs whose faults are known
    Chances(chances::ChancesArgs),
}

#[derive(Args)]
pub(super) struct TrainArgs {
    #[command(flatten)]
    bugs: BugArgs,
    /// Where to write the model
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What to train
    #[arg(long, default_value = USUAL_RECIPE)]
    recipe: Choice,
    #[command(flatten)]
    options: options::TrainingArgs,
}

#[derive(Args)]
pub(super) struct EvalArgs {
    #[command(flatten)]
    bugs: BugArgs,
    /// A technique to measure; the others are compared with the first
    /// [default: ochiai, guided]
    #[arg(short, long = "technique", value_name = "RECIPE")]
    techniques: Vec<Choice>,
    /// Also measure this model as it is, on bugs that it was not trained on
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Also measure every technique of the CFS and EMF papers
    #[arg(long)]
    papers: bool,
    /// Parts to split the bugs into, keeping each group whole
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(2..))]
    folds: u16,
    /// Also rank the blocks that only passing tests ran, as the CFS paper does
    #[arg(long)]
    all_executed: bool,
    /// How to print the results
    #[arg(long, value_enum, default_value_t = EvalFormat::Text)]
    format: EvalFormat,
    #[command(flatten)]
    options: options::TrainingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum EvalFormat {
    Text,
    Json,
}

#[derive(Args)]
struct BugArgs {
    /// Labels (JSON lines), or tables of features (.csv or .tsv, perhaps with .gz)
    #[arg(value_name = "FILE", required_unless_present = "fixes")]
    files: Vec<PathBuf>,
    /// A commit of this workspace that fixed a bug and added a test for it
    #[arg(long = "fix", value_name = "COMMIT")]
    fixes: Vec<String>,
    /// Also write all the bugs' features as a table, which later commands read much sooner
    #[arg(long, value_name = "FILE.csv")]
    save_table: Option<PathBuf>,
    /// Rank all of a bug's failures together, and not by likely cause
    #[arg(long)]
    no_groups: bool,
    /// Learn from what has changed since the failing tests last passed
    #[arg(long, conflicts_with_all = ["fixes", "probed"])]
    edited: bool,
    /// Learn from the experiments in runs that were saved with --probe
    #[arg(long, conflicts_with = "fixes")]
    probed: bool,
    /// Leave out the experiments of these kinds
    #[arg(
        long,
        value_name = "KIND",
        value_delimiter = ',',
        requires = "probed",
        hide_possible_values = true
    )]
    without: Vec<ChangeKind>,
    /// With --probed, keep long blocks whole, so as to measure what dividing them contributes
    #[arg(long, requires = "probed")]
    undivided: bool,
}

pub(super) fn execute(command: LearningCommand, context: &Context) -> Result<Exit> {
    match command {
        LearningCommand::Formulas => context.shell.print(&technique::listing())?,
        LearningCommand::Train(arguments) => train(*arguments, context)?,
        LearningCommand::Eval(arguments) => evaluate(*arguments, context)?,
        LearningCommand::Chances(arguments) => chances::execute(arguments, context)?,
    }
    Ok(Exit::Success)
}

fn train(arguments: TrainArgs, context: &Context) -> Result<()> {
    let TrainArgs {
        bugs,
        output,
        recipe,
        options,
    } = arguments;
    OutputKind::Model.check_destination(&output)?;
    let bugs = bugs.load(std::slice::from_ref(&recipe), &[], false, context)?;
    let model = learn::train(
        &bugs,
        &recipe,
        &options.resolve(),
        &context.shell.progress("Training", 0),
    )?;
    let bytes = model.to_bytes()?;
    store::write_atomically(&output, |file| Ok(file.write_all(&bytes)?))
        .with_context(|| format!("could not save the model as `{}`", output.display()))?;
    let summary = format!(
        "{} on {} bugs, as `{}` ({} kB)",
        model.recipe(),
        bugs.len(),
        output.display(),
        bytes.len().div_ceil(1000)
    );
    context.shell.status("Trained", &summary);
    Ok(())
}

fn evaluate(arguments: EvalArgs, context: &Context) -> Result<()> {
    let mut choices = arguments.techniques;
    if arguments.papers {
        choices.extend(Choice::of_the_papers()?);
    } else if choices.is_empty() {
        choices = vec![Scorer::OCHIAI.name().parse()?, USUAL_RECIPE.parse()?];
    }
    let load = |path| technique::load_model(path, arguments.bugs.edited || arguments.bugs.probed);
    let model = arguments.model.as_deref().map(load).transpose()?;
    let columns = model.as_ref().map_or(&[][..], Model::columns);
    let bugs = (arguments.bugs).load(&choices, columns, arguments.all_executed, context)?;
    let folds = arguments.folds.into();
    let options = arguments.options.resolve();
    let mut measures = learn::cross_validate(
        &bugs,
        &choices,
        folds,
        &options,
        &context.shell.progress("Evaluating", 0),
    )?;
    let mut names = Vec::from_iter(choices.iter().map(Choice::to_string));
    if let Some(model) = &model {
        names.push(format!("model ({})", model.recipe()));
        measures.push(learn::measure_model(&bugs, model, options.seed));
    }
    let results = Results::new(&names, &measures);
    context.shell.print(&match arguments.format {
        EvalFormat::Text => text::escape_lines(&results.to_string()),
        EvalFormat::Json => serde_json::to_string_pretty(&results)? + "\n",
    })
}

impl BugArgs {
    /// The tables have the columns that `choices` need, and `more_columns`.
    fn load(
        &self,
        choices: &[Choice],
        more_columns: &[String],
        every_executed_block: bool,
        context: &Context,
    ) -> Result<Vec<Bug>> {
        if let Some(path) = &self.save_table {
            // A pipe or a device has no name to go by.
            let is_stream = path.exists() && !path.is_file();
            ensure!(
                train::is_table(path) || is_stream,
                UsageError(format!(
                    "`{}` would be read back as labels; end a table's name in `.csv` or `.csv.gz`",
                    path.display()
                ))
            );
        }
        let (mut bugs, mut labelled) = (Vec::new(), Vec::new());
        for path in &self.files {
            if !train::is_table(path) {
                labelled.extend(train::read_labels(path, selection::parse)?);
            } else if every_executed_block || self.no_groups {
                bail!(UsageError(
                    "a table's rows are already chosen; --all-executed and --no-groups take labels"
                        .into()
                ));
            } else {
                bugs.extend(train::read_table(path)?);
            }
        }
        if !self.fixes.is_empty() {
            let workspace = context.workspace()?;
            labelled.extend(
                self.fixes
                    .iter()
                    .map(|commit| LabelledBug::of_fix(workspace.root(), commit)),
            );
        }
        check_names(&bugs, &labelled)?;
        let request = TableRequest {
            columns: [&self.columns(choices), more_columns].concat(),
            scope: Scope {
                ungrouped: self.no_groups,
                every_executed_block,
                ..Scope::default()
            },
            amendment: match (self.probed, self.without.clone()) {
                (true, without) => Some(Amendment::Probe {
                    without,
                    undivided: self.undivided,
                }),
                (false, _) => self.edited.then_some(Amendment::Edit),
            },
        };
        bugs.extend(load_each(&labelled, &context.shell, |bug, loaded| {
            train::tabulate(bug, loaded, &request)
        })?);
        check(&bugs, context)?;
        if let Some(path) = &self.save_table {
            train::write_table(&bugs, path)
                .with_context(|| format!("could not save the table as `{}`", path.display()))?;
        }
        Ok(bugs)
    }

    /// Only what will be used, since features cost far more than most scorers.
    fn columns(&self, choices: &[Choice]) -> Vec<String> {
        let everything = self.save_table.is_some();
        let votes = |scorer: &Scorer| {
            choices
                .iter()
                .flat_map(Choice::scorers)
                .any(|voter| voter == *scorer)
        };
        let scorers = Scorer::all().filter(|scorer| everything || votes(scorer));
        let mut columns: Vec<_> = scorers.map(analysis::scorer_column).collect();
        if everything || choices.iter().any(Choice::reads_features) {
            columns.extend(features::names());
        }
        columns
    }
}

/// Saved bugs are read side by side. The others are rebuilt in turn, as each build is parallel.
fn load_each<T: Send>(
    labelled: &[LabelledBug],
    shell: &Shell,
    digest: impl Fn(&LabelledBug, LoadedBug) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let digest = |bug: &LabelledBug, loaded: Result<LoadedBug>| {
        let digested = loaded.and_then(|mut loaded| {
            // One bug may appear in several scenarios, so these are said once, at the end.
            let warnings = std::mem::take(&mut loaded.warnings).into_iter();
            let warnings = warnings.map(|text| format!("in the bug `{}`, {text}", bug.name));
            Ok((digest(bug, loaded)?, Vec::from_iter(warnings)))
        });
        digested.with_context(|| format!("could not use the bug `{}`", bug.name))
    };
    let (mut saved, mut fixed) = (Vec::new(), Vec::new());
    for bug in labelled {
        match &bug.source {
            BugSource::Saved(source) => saved.push((bug, source)),
            BugSource::Fixed(source) => fixed.push((bug, source)),
        }
    }
    let bar = shell.progress("Reading", saved.len() as u64);
    let read = saved
        .par_iter()
        .map(|(bug, source)| digest(bug, source.load()));
    let mut bugs = read.inspect(|_| bar.inc(1)).collect::<Result<Vec<_>>>()?;
    drop(bar);
    if !fixed.is_empty() {
        let scratch = tempfile::tempdir().context("could not make a temporary folder")?;
        for (bug, source) in fixed {
            shell.status("Rebuilding", &format!("the bug `{}`", bug.name));
            let loaded =
                progress::watch(shell, |observer| source.rebuild(scratch.path(), observer));
            bugs.push(digest(bug, loaded)?);
        }
        std::thread::spawn(exit_on_interrupt);
    }
    for warning in BTreeSet::from_iter(bugs.iter().flat_map(|(_, warnings)| warnings)) {
        shell.warn(warning);
    }
    Ok(bugs.into_iter().map(|(bug, _)| bug).collect())
}

/// Running tests has turned Ctrl-C into a request, which the learners don't look for.
fn exit_on_interrupt() {
    let interrupt = progress::catch_interrupts();
    while !interrupt.is_requested() {
        std::thread::sleep(Duration::from_millis(100));
    }
    std::process::exit(Exit::Unfinished as i32);
}

/// A table tells bugs apart by name and scenario alone, so it would make one bug of two.
fn check_names(bugs: &[Bug], labelled: &[LabelledBug]) -> Result<()> {
    let tabulated = bugs.iter().map(|bug| (&bug.name, &bug.scenario));
    let mut seen = BTreeSet::new();
    for (name, scenario) in tabulated.chain(labelled.iter().map(|bug| (&bug.name, &bug.scenario))) {
        ensure!(
            seen.insert((name, scenario)),
            "two bugs are named `{name}` in the scenario `{scenario}`; give each a name of its own, or give one bug once, with all its faulty lines"
        );
    }
    Ok(())
}

fn check(bugs: &[Bug], context: &Context) -> Result<()> {
    ensure!(
        !bugs.is_empty(),
        "there are no bugs to learn from or measure on"
    );
    let mut groups = BTreeMap::new();
    for bug in bugs {
        ensure!(
            *groups.entry(&bug.name).or_insert(&bug.group) == &bug.group,
            "the bug `{}` is in two groups, so it could be both trained and tested on; give it one",
            bug.name
        );
    }
    let out_of_reach = bugs
        .iter()
        .filter(|bug| !bug.labels().any(|label| label.is_faulty()));
    let mut names: Vec<_> = out_of_reach.map(|bug| bug.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    if !names.is_empty() {
        context.shell.warn(&format!(
            "no failing test ran a faulty line of {}; they teach nothing and count as misses",
            names.join(", ")
        ));
    }
    Ok(())
}

impl learn::TrainingProgress for ProgressBar {
    fn plan(&self, steps: usize) {
        self.inc_length(steps as u64);
    }

    fn advance(&self, steps: usize) {
        self.inc(steps as u64);
    }
}
