//! The command that holds reports' chances against known faults.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{EvalFormat, TechniqueArgs, load_each, technique};
use crate::analysis::Technique;
use crate::cli::{Context, selection};
use crate::text;
use crate::train::{self, Calibration};

#[derive(Args)]
pub(in crate::cli) struct ChancesArgs {
    /// Labels (JSON lines). A label's own `model` ranks its bug
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// How to print the results
    #[arg(long, value_enum, default_value_t = EvalFormat::Text)]
    format: EvalFormat,
    #[command(flatten)]
    technique: TechniqueArgs,
}

pub(super) fn execute(arguments: ChancesArgs, context: &Context) -> Result<()> {
    let usual = arguments.technique.resolve()?;
    let mut labelled = Vec::new();
    for path in &arguments.files {
        labelled.extend(train::read_labels(path, selection::parse)?);
    }
    let forecasts = load_each(&labelled, &context.shell, |bug, loaded| match &bug.model {
        Some(path) if usual.is_learned() => {
            let own = Technique::Model(technique::load_model(path, false)?);
            train::forecasts(bug, loaded, &own)
        }
        _ => train::forecasts(bug, loaded, &usual),
    })?;
    let forecasts = Vec::from_iter(forecasts.into_iter().flatten());
    context.shell.print(&match arguments.format {
        EvalFormat::Text => text::escape_lines(&Calibration(&forecasts).to_string()),
        EvalFormat::Json => serde_json::to_string(&forecasts)? + "\n",
    })
}
