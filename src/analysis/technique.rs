//! The ways to rank, and the models inside the binary.

use std::fmt;

use crate::learn::{Model, Voting};
use crate::score::Scorer;
use crate::spectrum::Run;

#[derive(Clone, Debug)]
pub enum Technique {
    Scorer(Scorer),
    /// Among the formulas and the constrained selectors.
    Vote(Voting),
    /// The ensemble inside the binary.
    BuiltIn(Model),
    /// One that the user trained.
    Model(Model),
}

impl Technique {
    /// Whether it sees more than the spectrum.
    pub fn is_learned(&self) -> bool {
        matches!(self, Self::BuiltIn(_) | Self::Model(_))
    }

    /// How many of the run's experiments it weighs. Formulas see only the spectrum.
    pub fn experiments(&self, run: &Run) -> usize {
        match (self, &run.probe) {
            (Self::BuiltIn(_) | Self::Model(_), Some(probe)) => probe.experiments.len(),
            _ => 0,
        }
    }

    /// Whether it may use the age and churn of code, which take longer to read than the change.
    pub fn needs_ages(&self) -> bool {
        matches!(self, Self::Model(_))
    }
}

/// `bench/bugs/rebuild.py` trains it.
pub fn built_in_model() -> Model {
    Model::from_bytes(include_bytes!("default.model")).expect("the built-in model is sound")
}

/// Ranks again by what has changed since the tests last passed. `bench/bugs/edits.py` trains it.
pub(super) fn edit_model() -> Model {
    Model::from_bytes(include_bytes!("edit.model")).expect("the built-in model is sound")
}

/// Ranks a probed run again. `bench/probe.py` trains it.
pub(super) fn probe_model() -> Model {
    Model::from_bytes(include_bytes!("probe.model")).expect("the built-in model is sound")
}

impl fmt::Display for Technique {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scorer(scorer) => scorer.fmt(formatter),
            Self::Vote(voting) => write!(formatter, "vote ({voting})"),
            Self::BuiltIn(model) => match model.voting() {
                Some(voting) => write!(formatter, "emf ({voting})"),
                None => formatter.write_str("emf"),
            },
            Self::Model(model) => write!(formatter, "model ({})", model.recipe()),
        }
    }
}
