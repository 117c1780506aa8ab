//! Orders the candidates of one likely cause.

use rayon::prelude::*;

use super::Clues;
use super::chance::shares_and_chances;
use super::technique::{Technique, edit_model, probe_model};
use super::verdicts::Verdicts;
use crate::features;
use crate::git::History;
use crate::learn::{Judgement, Model, Place, SCORER_PREFIX, Table, places};
use crate::score::Scorer;
use crate::spectrum::{BlockId, Run, Spectrum};

/// Failing tests that likely share a cause, against all passing tests.
pub struct RankingInput<'a> {
    pub(super) run: &'a Run,
    pub(super) git: &'a History,
    pub clues: Clues<'a>,
    pub(super) verdicts: Verdicts<'a>,
    pub spectrum: Spectrum<'a>,
    /// In ascending order.
    pub candidates: Vec<BlockId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub block: BlockId,
    pub place: Place,
    /// Always finite.
    pub score: f64,
    /// What the ranker itself makes of a block in this place.
    pub share: f64,
    /// That a reader finds the fault here. It never rises down a ranking.
    pub chance: f64,
}

/// Where one ranker put one block.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub ranker: String,
    pub place: Place,
    pub score: f64,
}

impl RankingInput<'_> {
    /// Best first, and tied blocks in the order of the source.
    pub fn rank(&self, technique: &Technique) -> Vec<Entry> {
        let (scores, shares) = match technique {
            Technique::Scorer(scorer) => (self.scores_of(*scorer), None),
            Technique::Vote(voting) => {
                let voters = self.scores_by(Scorer::voters());
                let places: Vec<_> = voters.par_iter().map(|voter| places(&voter.1)).collect();
                (voting.scores(&places), None)
            }
            Technique::BuiltIn(model) | Technique::Model(model) => {
                let Judgement { scores, shares } = match technique.experiments(self.run) {
                    0 => self.judge_without_mutants(model),
                    _ => probe_model().judge(&self.probe_table(model)),
                };
                (scores, Some(shares))
            }
        };
        let entries = self.entries(&scores, shares);
        entries.map(|(_, entry)| entry).collect()
    }

    /// Best first, each with its index among the candidates.
    fn entries(
        &self,
        scores: &[f64],
        shares: Option<Vec<f64>>,
    ) -> impl Iterator<Item = (usize, Entry)> {
        let places = places(scores);
        let mut rows = Vec::from_iter(0..scores.len());
        rows.sort_unstable_by_key(|&row| (places[row].first, row));
        let chances =
            shares_and_chances(&Vec::from_iter(rows.iter().map(|&row| places[row])), shares);
        rows.into_iter()
            .zip(chances)
            .map(move |(row, (share, chance))| {
                let entry = Entry {
                    block: self.candidates[row],
                    place: places[row],
                    score: scores[row],
                    share,
                    chance,
                };
                (row, entry)
            })
    }

    /// Where each of the technique's rankers puts `block`. Empty if it is no candidate.
    pub fn placements(&self, technique: &Technique, block: BlockId) -> Vec<Placement> {
        let Ok(row) = self.candidates.binary_search(&block) else {
            return Vec::new();
        };
        let with_places = |(name, scores): (String, Vec<f64>)| {
            let places = places(&scores);
            (name, scores, places)
        };
        let of_scorers = |scores: Vec<_>| Vec::from_iter(scores.into_iter().map(with_places));
        let rankers = match technique {
            Technique::Scorer(scorer) => of_scorers(self.scores_by([*scorer])),
            Technique::Vote(_) => of_scorers(self.scores_by(Scorer::voters())),
            Technique::BuiltIn(model) | Technique::Model(model) => {
                model.by_ranker(&self.table(model.columns()))
            }
        };
        let placement = |(ranker, scores, places): (String, Vec<f64>, Vec<Place>)| Placement {
            ranker,
            place: places[row],
            score: scores[row],
        };
        rankers.into_iter().map(placement).collect()
    }

    /// For each of `blocks`, why it is suspect in a few words.
    pub fn reasons(&self, blocks: &[BlockId]) -> Vec<Vec<String>> {
        let histories = [self.clues.history]
            .into_iter()
            .chain(self.git.with_branch());
        let histories = Vec::from_iter(histories);
        let mut all = features::reasons(self.run, &self.spectrum, &histories, blocks);
        for (reasons, &block) in all.iter_mut().zip(blocks) {
            reasons.splice(..0, self.verdicts.reason(block));
            reasons.truncate(features::MOST_REASONS);
        }
        all
    }

    /// The named columns, whether features or scorers' orders, with a row for each candidate.
    pub fn table(&self, columns: &[String]) -> Table {
        self.table_with(self.clues.history, columns)
    }

    fn table_with(&self, history: &History, columns: &[String]) -> Table {
        let Self {
            run,
            spectrum,
            candidates,
            ..
        } = self;
        let mut table = if columns.iter().all(|name| name.starts_with(SCORER_PREFIX)) {
            Table::new(candidates.len())
        } else {
            let history = self.verdicts.narrowed(history);
            features::table(run, spectrum, candidates, &history, Some(columns))
        };
        let scorers = Scorer::all().filter(|&scorer| columns.contains(&scorer_column(scorer)));
        for (name, scores) in self.scores_by(scorers) {
            // Single precision would tie some scores that differ, and it holds places exactly.
            let order = places(&scores)
                .into_iter()
                .map(|place| -(place.first as f32));
            table.push(format!("{SCORER_PREFIX}{name}"), order.collect());
        }
        table
    }

    fn judge_without_mutants(&self, first: &Model) -> Judgement {
        let mut judgement = match self.clues.is_since_pass {
            true => edit_model().judge(&self.edit_table(first)),
            false => self.mean_over_changes(first),
        };
        self.verdicts.lift(&mut judgement, &self.candidates);
        judgement
    }

    /// The fault may be in uncommitted work or in the branch's commits, and a model knows only one change.
    fn mean_over_changes(&self, model: &Model) -> Judgement {
        let with = |history| model.judge(&self.table_with(history, model.columns()));
        match rayon::join(|| with(self.clues.history), || self.clues.wider.map(with)) {
            (narrow, None) => narrow,
            (narrow, Some(wide)) => narrow.midpoint(wide),
        }
    }

    /// What a second model sees of the edit since the last pass, and `first`'s ranking.
    pub fn edit_table(&self, first: &Model) -> Table {
        let shares = self.mean_over_changes(first).shares;
        let none = History::default();
        let edit = if self.clues.is_since_pass {
            self.clues.history
        } else {
            &none
        };
        let edit = self.verdicts.narrowed(edit);
        features::edit::table(self.run, &self.spectrum, &self.candidates, &edit, &shares)
    }

    /// What a further model sees of a probed run: the mutants, and the ranking without them.
    pub fn probe_table(&self, first: &Model) -> Table {
        let Judgement { scores, shares } = self.judge_without_mutants(first);
        // Taken in the order of the votes, they leave the ranking as it was if no mutant says otherwise.
        let mut prior = vec![0.0; scores.len()];
        for (row, entry) in self.entries(&scores, Some(shares)) {
            prior[row] = entry.share;
        }
        let is_open = |block| self.verdicts.leaves_open(block);
        features::experiments::table(self.run, &self.spectrum, &self.candidates, &prior, &is_open)
    }

    fn scores_by(&self, scorers: impl IntoIterator<Item = Scorer>) -> Vec<(String, Vec<f64>)> {
        let scorers = Vec::from_iter(scorers).into_par_iter();
        scorers
            .map(|scorer| (scorer.to_string(), self.scores_of(scorer)))
            .collect()
    }

    /// A formula can't tell a declaration from the code that uses it, so it puts declarations last.
    fn scores_of(&self, scorer: Scorer) -> Vec<f64> {
        let program = &self.run.program;
        let measured =
            (self.candidates).partition_point(|&block| program.declaration(block).is_none());
        let mut scores = scorer.scores(&self.spectrum, &self.candidates[..measured]);
        scores.resize(self.candidates.len(), f64::MIN);
        scores
    }
}

/// The name of the column that holds a scorer's order.
pub fn scorer_column(scorer: Scorer) -> String {
    format!("{SCORER_PREFIX}{scorer}")
}
