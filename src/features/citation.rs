//! An experiment in words: what was changed, and what came of it.

use std::iter::zip;

use crate::source::Lines;
use crate::spectrum::{ChangeKind, Edit, Effect, Experiment, Run, Span, Test, Trial, Visits};
use crate::text::{counted, escape_controls, on_one_line, shortened};

/// Of code within a sentence.
const MOST_QUOTED: usize = 80;

/// Picks out what an experiment did to the failures of one cause. A probe tries those of all causes.
pub struct OwnEffects {
    /// For each failing test that the probe tried.
    is_own: Vec<bool>,
}

impl OwnEffects {
    pub fn new(run: &Run, failing: &[&Test]) -> Self {
        let tried = run.probe.iter().flat_map(|probe| &probe.failing);
        let is_own = |&index: &u32| {
            failing
                .iter()
                .any(|&test| run.index_of(test) == Some(index))
        };
        Self {
            is_own: tried.map(is_own).collect(),
        }
    }

    pub fn of(&self, experiment: &Experiment) -> Vec<Effect> {
        Vec::from_iter(self.trials(experiment).iter().map(|trial| trial.effect))
    }

    pub fn trials(&self, experiment: &Experiment) -> Vec<Trial> {
        let trials = zip(&self.is_own, experiment.trials());
        Vec::from_iter(trials.filter_map(|(is_own, trial)| is_own.then_some(trial)))
    }
}

/// Words and code in turn, since the code may itself hold backticks. `source` is that of the first edit.
pub fn change_in_words(source: &Lines, Experiment { kind, edits, .. }: &Experiment) -> Vec<String> {
    if *kind == ChangeKind::Undo {
        let hunks = counted(edits.len(), "hunk");
        return vec![format!("undoing {hunks} of your change")];
    }
    let (before, after) = before_and_after(source, edits);
    match contrasted(&before, &after) {
        (before, after) if after.is_empty() => vec!["leaving out ".into(), before],
        (before, after) if before.is_empty() => vec!["adding ".into(), after],
        (before, after) => vec![String::new(), before, " to ".into(), after],
    }
}

/// Both on one line. If that is long, most of what they share is left out.
fn contrasted(before: &str, after: &str) -> (String, String) {
    const CONTEXT: usize = 16;
    let [before, after] =
        [before, after].map(|text| Vec::from_iter(on_one_line(text.lines()).chars()));
    let is_same = |(a, b): &(&char, &char)| a == b;
    let start = zip(&before, &after).take_while(is_same).count();
    let ends = zip(before[start..].iter().rev(), after[start..].iter().rev());
    let end = ends.take_while(is_same).count();
    let is_long = before.len().max(after.len()) > MOST_QUOTED / 2;
    let [start, end] = [start, end].map(|shared| match is_long && shared > CONTEXT + 4 {
        true => shared - CONTEXT,
        false => 0,
    });
    let quoted = |text: &[char]| {
        let [opening, closing] = [start, end].map(|cut| if cut > 0 { "…" } else { "" });
        let kept = String::from_iter(&text[start..text.len() - end]);
        escape_controls(&shortened(
            &format!("{opening}{kept}{closing}"),
            MOST_QUOTED,
        ))
    };
    (quoted(&before), quoted(&after))
}

/// The code from the first of a mutant's edits to the last.
fn before_and_after(source: &Lines, edits: &[Edit]) -> (String, String) {
    let (mut before, mut after) = (String::new(), String::new());
    let mut copied = edits[0].span.start;
    for Edit { span, text, .. } in edits {
        let between = source.text(Span {
            start: copied,
            end: span.start,
        });
        before.extend([between, source.text(*span)]);
        after.extend([between, text]);
        copied = span.end;
    }
    (before, after)
}

/// For a cause that has `failures` in all, of which a probe may have tried only some.
pub fn result_in_words(experiment: &Experiment, own: &OwnEffects, failures: usize) -> String {
    let trials = own.trials(experiment);
    let tried = match counted(trials.len(), "failure") {
        tried if trials.len() < failures => format!("{tried} tried"),
        all => all,
    };
    let told = |verb, holds: fn(&Trial) -> bool, ending| {
        let count = trials.iter().filter(|trial| holds(trial)).count();
        (count > 0).then(|| format!("{verb} {count} of {tried}{ending}"))
    };
    let cures = told("cures", |own| own.effect == Effect::Passed, "");
    let is_cure = cures.is_some();
    let is_changed = |own: &Trial| matches!(own.effect, Effect::Changed { .. });
    let on_failing = cures
        .or_else(|| told("gets", Trial::passes_step, " past the step that failed"))
        .or_else(|| told("brings", Trial::comes_closer, " closer to passing"))
        .or_else(|| told("makes", is_changed, " fail differently"))
        .or_else(|| {
            told(
                "makes",
                |own| own.effect == Effect::Runaway,
                " run into a limit",
            )
        })
        .unwrap_or_else(|| "makes no difference".to_owned());
    match experiment.visits {
        Visits::All => {}
        Visits::InFailingStep => return format!("{on_failing}, if done only in the failing step"),
        Visits::Last => return format!("{on_failing}, if done only the last time"),
    }
    let passing = counted(experiment.passing_ran as usize, "passing test");
    match (experiment.passing_ran, experiment.passing_broken) {
        (0, _) if is_cure => {
            format!("{on_failing}, with no passing test tried")
        }
        (0, _) => on_failing,
        (_, 0) => format!("{on_failing} and breaks none of {passing}"),
        (_, broken) => format!("{on_failing} and breaks {broken} of {passing}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::FailureSite;

    #[test]
    fn a_long_change_keeps_the_part_that_differs() {
        let long = |operator| format!("{0} {operator}\n    {0}", "é".repeat(100));
        let short = |operator| format!("…{0} {operator} {0}…", "é".repeat(15));
        assert_eq!(contrasted(&long("<"), &long(">")), (short("<"), short(">")));
        assert_eq!(
            contrasted("a < b", "a <= b"),
            ("a < b".into(), "a <= b".into())
        );
    }

    #[test]
    fn a_result_claims_only_what_was_tried() {
        use Effect::{NotReached, Passed, Runaway, Unchanged};
        let check = |effects: &[Effect], failures, [passing_broken, passing_ran]: [u32; 2]| {
            let experiment = Experiment {
                effects: effects.to_vec(),
                passing_ran,
                passing_broken,
                ..Experiment::untried(ChangeKind::Boundary, Vec::new())
            };
            let is_own = vec![true; effects.len()];
            result_in_words(&experiment, &OwnEffects { is_own }, failures)
        };
        let changed = Effect::Changed {
            site: FailureSite::Same,
            progress: 0,
        };
        assert_eq!(
            check(&[Passed, Passed, NotReached], 3, [0, 4]),
            "cures 2 of 3 failures and breaks none of 4 passing tests"
        );
        assert_eq!(
            check(&[Passed], 9, [0, 0]),
            "cures 1 of 1 failure tried, with no passing test tried"
        );
        assert_eq!(
            check(&[changed, Runaway], 2, [1, 2]),
            "makes 1 of 2 failures fail differently and breaks 1 of 2 passing tests"
        );
        assert_eq!(
            check(&[Runaway], 1, [0, 0]),
            "makes 1 of 1 failure run into a limit"
        );
        assert_eq!(check(&[Unchanged], 1, [0, 0]), "makes no difference");
    }
}
