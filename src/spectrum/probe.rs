//! What happened when the suspects were changed and the tests run again.

use super::{BlockId, FileId, Span};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    /// The failing tests that were tried, as indices into [`super::Run::tests`].
    pub failing: Vec<u32>,
    pub experiments: Vec<Experiment>,
    /// It cures every failure.
    pub lead: Option<Lead>,
    /// Only where there is no such lead.
    pub partial_leads: Vec<PartialLead>,
    /// Sentences on what could not be tried.
    pub warnings: Vec<String>,
    /// Format version 1 saved a run after its long blocks had been divided around the cures.
    pub blocks_are_divided: bool,
    pub undone_inputs: Vec<InputUndoing>,
}

/// The failing tests, run with some changed inputs as they were before.
#[derive(Clone, Debug, PartialEq)]
pub struct InputUndoing {
    /// As in [`super::ChangedInput::path`].
    pub paths: Vec<String>,
    pub tried: u32,
    pub cured: u32,
}

/// One change to the code, and what the tests made of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Experiment {
    pub kind: ChangeKind,
    pub edits: Vec<Edit>,
    /// The block that was changed. Undone hunks have none.
    pub block: Option<BlockId>,
    /// The branches between which a changed condition chooses.
    pub branches: Option<Span>,
    pub visits: Visits,
    /// One for each of [`Probe::failing`].
    pub effects: Vec<Effect>,
    /// Likewise, or none in a run that was saved before they were measured.
    pub gaps: Vec<GapChange>,
    /// Of a sample of the passing tests that reach the change.
    pub passing_ran: u32,
    pub passing_broken: u32,
}

impl Probe {
    /// Each with the tests that it cures, or None if that is all.
    pub fn leads(&self) -> impl Iterator<Item = (&Lead, Option<&[u32]>)> {
        let partial = (self.partial_leads.iter()).map(|own| (&own.lead, Some(&own.cured[..])));
        self.lead.iter().map(|lead| (lead, None)).chain(partial)
    }
}

impl Experiment {
    pub fn untried(kind: ChangeKind, edits: Vec<Edit>) -> Self {
        Self {
            kind,
            edits,
            block: None,
            branches: None,
            visits: Visits::All,
            effects: Vec::new(),
            gaps: Vec::new(),
            passing_ran: 0,
            passing_broken: 0,
        }
    }

    /// One for each of [`Probe::failing`].
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        let gaps = self.gaps.iter().copied();
        let gaps = gaps.chain(std::iter::repeat_with(GapChange::default));
        let pairs = self.effects.iter().zip(gaps);
        pairs.map(|(&effect, gap)| Trial { effect, gap })
    }

    /// Leaving early cures a failure anywhere on the way to it, and so does not tell where the fault is.
    pub fn locates_fault(&self) -> bool {
        self.kind != ChangeKind::Leave
    }

    pub fn turns_green(&self) -> bool {
        self.effects.iter().all(|effect| *effect == Effect::Passed)
    }

    pub fn cures_any(&self) -> bool {
        self.effects.contains(&Effect::Passed)
    }

    /// The chance that one more passing test would survive the change. A half if none ran.
    pub fn harmlessness(&self) -> f32 {
        let survivors = self.passing_ran.saturating_sub(self.passing_broken);
        (survivors as f32 + 0.5) / (self.passing_ran as f32 + 1.0)
    }
}

/// In order of preference: of two changes that cure a failure, the earlier kind is likelier the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// Hunks of the change under test are undone.
    Undo,
    /// `<` for `<=`.
    Boundary,
    /// `+` for `-`, `||` for `&&`, or `continue` for `break`.
    Operator,
    /// A similar function, or the arguments in another order.
    Call,
    /// A literal is shifted by one, flipped or emptied.
    Constant,
    /// A condition is negated.
    Negate,
    /// A computed number is shifted by one, or a truth value flipped.
    Value,
    /// A statement is left out.
    Skip,
    /// A condition becomes `true` or `false`.
    Force,
    /// A function, a loop or a round of it is left early.
    Leave,
}

/// When a change is in force. One that holds for only some visits stands in for a missing special case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visits {
    #[default]
    All,
    InFailingStep,
    /// The last of those.
    Last,
}

/// Puts `text` in the place of `span`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub file: FileId,
    pub span: Span,
    pub text: String,
}

/// What a change did to a failing test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    NotReached,
    Unchanged,
    Passed,
    /// It ran into the bound on time, memory or repetitions.
    Runaway,
    Changed {
        site: FailureSite,
        /// How much more of the suspects' code ran first, in steps of about 3%. Negative for less.
        progress: i16,
    },
}

impl Effect {
    /// Whether the test failed just as before.
    pub fn is_none(self) -> bool {
        matches!(self, Self::NotReached | Self::Unchanged)
    }
}

/// What a change did to the difference between the two values that a failing test compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GapChange {
    /// The percentage of it that went away.
    pub closed: u32,
    /// How much difference is new, on the same scale.
    pub opened: u32,
}

/// What one change did to one failing test.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub effect: Effect,
    pub gap: GapChange,
}

impl Trial {
    /// Whether the check that failed now holds, and a later one fails.
    pub fn passes_step(&self) -> bool {
        // A loop over cases fails on the same line, later on and with other values.
        const NEARLY_ALL: u32 = 90;
        match self.effect {
            Effect::Changed {
                site: FailureSite::Same,
                progress,
            } => progress > 1 && self.gap.closed >= NEARLY_ALL,
            Effect::Changed { site, .. } => site == FailureSite::LaterInTest,
            _ => false,
        }
    }

    /// Whether the same check fails, with less of a difference.
    pub fn comes_closer(&self) -> bool {
        matches!(
            self.effect,
            Effect::Changed {
                site: FailureSite::Same,
                ..
            }
        ) && self.gap.closed > self.gap.opened
    }
}

/// Where a test failed, compared with where it did before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureSite {
    Same,
    LaterInTest,
    ElsewhereInTest,
    ElsewhereInCode,
}

/// A lead that cures only some of the failures.
#[derive(Clone, Debug, PartialEq)]
pub struct PartialLead {
    pub lead: Lead,
    /// As indices into [`super::Run::tests`]. The other failing tests ran too, and still failed.
    pub cured: Vec<u32>,
}

/// A change that was compiled just as it stands here, and that cures failures and breaks no test.
#[derive(Clone, Debug, PartialEq)]
pub struct Lead {
    pub kind: ChangeKind,
    /// In order, and disjoint.
    pub edits: Vec<Edit>,
    /// How many tests that passed before can reach the change. They ran, and so did all that failed.
    pub passing_ran: u32,
}
