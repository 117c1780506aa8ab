//! How good a ranking is, given the fault.

use rand::RngExt;

use super::{Label, Random};

/// The n of acc@n.
pub const PAPER_CUTOFFS: [usize; 3] = [1, 3, 5];
/// The N of block@N and Top-N.
pub const BLOCK_CUTOFFS: [usize; 3] = [1, 5, 10];
pub const FUNCTION_CUTOFFS: [usize; 3] = [1, 3, 5];
/// Random orders of tied candidates that a measure is averaged over.
pub const TIE_BREAKS: usize = 1_000;

/// Sums over bugs. Where a technique is repeated, a bug's figures are the mean of its repetitions.
#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    /// Bugs with a fault in the first n candidates, a tie counting as its last place.
    pub accuracy: [f64; 3],
    /// Bugs whose fault got a vote: nfc. Without a vote, those whose fault is ranked at all.
    pub among_candidates: f64,
    /// Innocent candidates no lower than the fault, over those bugs.
    wasted_effort: f64,
    /// For each cut-off and tie-break, the bugs with a fault in the first N candidates.
    pub top: [Vec<f64>; 3],
    /// Bugs with a faulty line in the first N places, over random tie-breaks.
    pub block: [f64; 3],
    /// The same for functions, ordered by their best block.
    pub function: [f64; 3],
    /// Each bug's name and its wasted effort, which is every candidate if none is faulty.
    pub efforts: Vec<(String, f64)>,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            accuracy: [0.0; 3],
            among_candidates: 0.0,
            wasted_effort: 0.0,
            top: [(); 3].map(|()| vec![0.0; TIE_BREAKS]),
            block: [0.0; 3],
            function: [0.0; 3],
            efforts: Vec::new(),
        }
    }
}

/// One repetition of a technique on one bug.
pub(super) struct RankedBug {
    pub labels: Vec<Label>,
    pub scores: Vec<f64>,
    pub fault_has_vote: bool,
}

impl Measures {
    pub fn bugs(&self) -> usize {
        self.efforts.len()
    }

    /// The paper's wef*.
    pub fn mean_wasted_effort(&self) -> Option<f64> {
        (self.among_candidates > 0.0).then(|| self.wasted_effort / self.among_candidates)
    }

    pub fn mean_top(&self) -> [f64; 3] {
        self.top
            .each_ref()
            .map(|counts| counts.iter().sum::<f64>() / TIE_BREAKS as f64)
    }

    /// Repetitions share the tie-breaks among them.
    pub(super) fn add_bug(&mut self, name: &str, rankings: &[RankedBug], random: &mut Random) {
        let share = 1.0 / rankings.len() as f64;
        let mut mean_effort = 0.0;
        for (number, ranking) in rankings.iter().enumerate() {
            let labels = &ranking.labels;
            let effort = wasted_effort(labels, &ranking.scores);
            mean_effort += share * effort.unwrap_or(labels.len()) as f64;
            add_hits(
                &mut self.accuracy,
                PAPER_CUTOFFS,
                last_place(labels, &ranking.scores),
                share,
            );
            if let Some(effort) = effort.filter(|_| ranking.fault_has_vote) {
                self.among_candidates += share;
                self.wasted_effort += share * effort as f64;
            }
            let mut reading = Reading::new(labels, &ranking.scores);
            for tie_break in (number..TIE_BREAKS).step_by(rankings.len()) {
                let found = reading.read(random);
                for (counts, cutoff) in self.top.iter_mut().zip(BLOCK_CUTOFFS) {
                    counts[tie_break] +=
                        f64::from(found.candidate.is_some_and(|place| place <= cutoff));
                }
                add_hits(
                    &mut self.block,
                    BLOCK_CUTOFFS,
                    found.block,
                    1.0 / TIE_BREAKS as f64,
                );
                add_hits(
                    &mut self.function,
                    FUNCTION_CUTOFFS,
                    found.function,
                    1.0 / TIE_BREAKS as f64,
                );
            }
        }
        self.efforts.push((name.to_owned(), mean_effort));
    }

    pub(super) fn add(&mut self, other: &Self) {
        let add = |sums: &mut [f64], others: &[f64]| {
            sums.iter_mut()
                .zip(others)
                .for_each(|(sum, other)| *sum += other)
        };
        add(&mut self.accuracy, &other.accuracy);
        add(&mut self.block, &other.block);
        add(&mut self.function, &other.function);
        self.top
            .iter_mut()
            .zip(&other.top)
            .for_each(|(sums, others)| add(sums, others));
        self.among_candidates += other.among_candidates;
        self.wasted_effort += other.wasted_effort;
        self.efforts.extend_from_slice(&other.efforts);
    }
}

fn add_hits(sums: &mut [f64; 3], cutoffs: [usize; 3], place: Option<usize>, weight: f64) {
    for (sum, cutoff) in sums.iter_mut().zip(cutoffs) {
        *sum += weight * f64::from(place.is_some_and(|place| place <= cutoff));
    }
}

/// The innocent candidates that score no lower than the best faulty one, if there is one.
pub(super) fn wasted_effort(labels: &[Label], scores: &[f64]) -> Option<usize> {
    Some(
        down_to_fault(labels, scores)?
            .filter(|label| !label.is_faulty())
            .count(),
    )
}

/// The last place of the best faulty candidate's tie.
fn last_place(labels: &[Label], scores: &[f64]) -> Option<usize> {
    Some(down_to_fault(labels, scores)?.count())
}

fn down_to_fault(labels: &[Label], scores: &[f64]) -> Option<impl Iterator<Item = Label>> {
    let candidates = labels.iter().copied().zip(scores.iter().copied());
    let faulty = candidates.clone().filter(|(label, _)| label.is_faulty());
    let best = faulty.map(|(_, score)| score).reduce(f64::max)?;
    Some(candidates.filter_map(move |(label, score)| (score >= best).then_some(label)))
}

/// The places at which a reader meets the fault. One beyond the last cut-off may be `None`.
#[derive(Clone, Copy, Default)]
struct FaultPlaces {
    candidate: Option<usize>,
    block: Option<usize>,
    function: Option<usize>,
}

/// Reads a ranking from the top again and again, with ties in a new order each time.
struct Reading {
    /// Best first, with the index at which each candidate's tie ends.
    order: Vec<(Label, usize)>,
    functions_passed: Vec<u32>,
    /// Set once a reading has met no tie, since every other would go the same way.
    certain: Option<FaultPlaces>,
}

impl Reading {
    fn new(labels: &[Label], scores: &[f64]) -> Self {
        let mut sorted: Vec<_> = scores.iter().zip(labels).collect();
        sorted.sort_by(|a, b| b.0.total_cmp(a.0));
        let mut order = Vec::with_capacity(labels.len());
        for tie in sorted.chunk_by(|a, b| a.0 == b.0) {
            let end = order.len() + tie.len();
            order.extend(tie.iter().map(|candidate| (*candidate.1, end)));
        }
        Self {
            order,
            functions_passed: Vec::new(),
            certain: None,
        }
    }

    fn read(&mut self, random: &mut Random) -> FaultPlaces {
        if let Some(found) = self.certain {
            return found;
        }
        let mut found = FaultPlaces::default();
        let (mut places_passed, mut met_tie) = (0, false);
        self.functions_passed.clear();
        for index in 0..self.order.len() {
            let seeks_block = found.block.is_none() && index < BLOCK_CUTOFFS[2];
            let seeks_function =
                found.function.is_none() && self.functions_passed.len() < FUNCTION_CUTOFFS[2];
            if !seeks_block && !seeks_function {
                break;
            }
            // One step of a Fisher-Yates shuffle, so that only what is read gets shuffled.
            let tie_end = self.order[index].1;
            if tie_end > index + 1 {
                met_tie = true;
                self.order.swap(index, random.random_range(index..tie_end));
            }
            let label = self.order[index].0;
            if seeks_block && label.is_faulty() {
                found.candidate = Some(index + 1);
                found.block = Some(places_passed + label.fault as usize);
            }
            places_passed += label.places as usize;
            if seeks_function && label.in_faulty_function {
                found.function = Some(self.functions_passed.len() + 1);
            } else if !self.functions_passed.contains(&label.function) {
                self.functions_passed.push(label.function);
            }
        }
        self.certain = (!met_tie).then_some(found);
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each candidate's score, places, place of its fault, and function. Function 0 is faulty.
    fn measure(candidates: &[(f64, u32, u32, u32)]) -> Measures {
        let label = |&(_, places, fault, function)| Label {
            id: 0,
            places,
            fault,
            function,
            in_faulty_function: function == 0,
        };
        let labels: Vec<_> = candidates.iter().map(label).collect();
        let scores = candidates.iter().map(|candidate| candidate.0).collect();
        let mut measures = Measures::default();
        let rankings = [RankedBug {
            labels,
            scores,
            fault_has_vote: true,
        }];
        measures.add_bug("", &rankings, &mut crate::learn::random(0, ""));
        measures
    }

    #[track_caller]
    fn assert_near(found: [f64; 3], expected: [f64; 3], tolerance: f64) {
        let is_near = |(found, expected): (&f64, f64)| (found - expected).abs() < tolerance;
        assert!(found.iter().zip(expected).all(is_near), "{found:?}");
    }

    #[test]
    fn long_blocks_take_several_places_and_a_function_takes_one() {
        let measures = measure(&[
            (9.0, 2, 0, 1),
            (8.0, 1, 0, 1),
            (7.0, 1, 0, 0),
            (6.0, 3, 2, 0),
        ]);
        // The fault is in candidate 4, place 6 and function 2.
        assert_eq!(measures.accuracy, [0.0, 0.0, 1.0]);
        assert_eq!(measures.mean_top(), [0.0, 1.0, 1.0]);
        assert_near(measures.block, [0.0, 0.0, 1.0], 1e-9);
        assert_near(measures.function, [0.0, 1.0, 1.0], 1e-9);
        assert_eq!(measures.mean_wasted_effort(), Some(3.0));
    }

    #[test]
    fn a_tie_is_shuffled_for_top_n_and_counts_as_last_for_accuracy() {
        let tie: Vec<_> = (0..20)
            .map(|row| (1.0, 1, u32::from(row == 0), row))
            .collect();
        let measures = measure(&tie);
        assert_eq!(measures.accuracy, [0.0; 3]);
        assert_near(measures.mean_top(), [0.05, 0.25, 0.5], 0.04);
        assert_near(measures.function, [0.05, 0.15, 0.25], 0.04);
    }

    #[test]
    fn a_fault_that_is_not_ranked_is_a_miss() {
        let measures = measure(&[(1.0, 1, 0, 1)]);
        assert_eq!((measures.bugs(), measures.among_candidates), (1, 0.0));
        assert_eq!(
            (measures.block, measures.mean_wasted_effort()),
            ([0.0; 3], None)
        );
    }
}
