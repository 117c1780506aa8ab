//! Words that the failing tests share with the code, weighted by their rarity.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallGraph;
use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::{Bearing, FailureFacts};
use super::steps::Course;
use super::{ColumnSet, Subject, greatest, log, share};
use crate::source::syntax::Lexeme;
use crate::spectrum::DoctestName;
use crate::text::words;

/// The first letters of a word in lower case, so that "truncating" meets `truncate`.
type Stem = u64;
type Stems = FxHashSet<Stem>;

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
    courses: &[Course<'_>],
    graph: &CallGraph<'_>,
) {
    let block_stems: Vec<_> = (context.blocks.par_iter())
        .map(|block| distinct(context.code(block).flat_map(code_stems)))
        .collect();
    let of_bodies = |stems: &dyn Fn(usize) -> Vec<Stem>| {
        let has_run = |body: usize| context.suspects_in(&context.bodies[body]).next().is_some();
        Corpus::new((0..context.bodies.len()).map(stems).collect(), has_run)
    };
    let names = of_bodies(&|body| distinct(stems(context.bodies[body].name_and_holder().0)));
    let places = of_bodies(&|body| {
        let body = &context.bodies[body];
        distinct(stems(body.name_and_holder().1).chain(path_stems(body.path)))
    });
    let functions = of_bodies(&|body| {
        distinct(
            block_stems[context.bodies[body].blocks.clone()]
                .iter()
                .flatten()
                .copied(),
        )
    });
    let block_stems = Corpus::new(block_stems, |block| context.blocks[block].is_suspect);

    let query = |read: fn(&FailureFacts<'_>) -> Stems| Query::new(failures.iter().map(read));
    let of_cases = || courses.iter().flat_map(|course| stems(&course.case_names));
    let name = Query::new(
        failures
            .iter()
            .map(|failure| stems(own_name(failure)).chain(of_cases()).collect()),
    );
    let in_names = names.overlaps(&name);
    let wholes = names.overlaps_of(|_| 1.0);
    columns.add("words.function-named:up", |block| {
        share(in_names[block.body], wholes[block.body])
    });

    // Scores are shares of the best match, unless that is itself a poor one.
    let mut add = |name: &str, value: &dyn Fn(&BlockFacts) -> f32| {
        columns.subject = match name.ends_with("-in-block") {
            true => Subject::Itself,
            false => Subject::User,
        };
        let best = greatest(context.suspects().map(value)).max(1.0);
        columns.add(&format!("words.{name}:up"), |block| value(block) / best);
    };
    let in_callers = graph.spread(&in_names);
    add("name-in-callers", &|block| in_callers[block.body]);
    for (source, query) in [
        (
            "name",
            name.against(
                context
                    .spectrum
                    .passing
                    .iter()
                    .flat_map(|test| stems(&test.name)),
            ),
        ),
        ("place", query(place_stems)),
        ("message", query(|failure| stems(failure.message).collect())),
        ("difference", query(difference_stems)),
    ] {
        let [in_names, in_places, in_functions, in_blocks] =
            [&names, &places, &functions, &block_stems].map(|corpus| corpus.overlaps(&query));
        add(&format!("{source}-in-block"), &|block| {
            in_blocks[block.index]
        });
        add(&format!("{source}-in-function"), &|block| {
            in_functions[block.body]
        });
        add(&format!("{source}-in-function-name"), &|block| {
            in_names[block.body]
        });
        add(&format!("{source}-in-holder"), &|block| {
            in_places[block.body]
        });
    }
    let in_places = places.overlaps(&query(test_stems));
    add("test-in-holder", &|block| in_places[block.body]);
    columns.flag("words.same-file:up", |block| {
        failures
            .iter()
            .any(|failure| failure.path == context.bodies[block.body].path)
    });
}

pub(super) fn own_name<'run>(failure: &FailureFacts<'run>) -> &'run str {
    let name = &failure.test.name;
    let name = DoctestName::parse(name).map_or(&**name, |doctest| doctest.item);
    name.rsplit("::").next().unwrap_or_default()
}

fn place_stems(failure: &FailureFacts<'_>) -> Stems {
    let modules = failure
        .test
        .name
        .rsplit_once("::")
        .map_or("", |name| name.0);
    stems(modules).chain(path_stems(failure.path)).collect()
}

fn path_stems(path: &str) -> impl Iterator<Item = Stem> {
    let names = path.trim_end_matches(".rs").rsplit('/').take(2);
    names
        .filter(|&name| name != "src" && name != "mod")
        .flat_map(stems)
}

fn test_stems(failure: &FailureFacts<'_>) -> Stems {
    failure
        .code(Bearing::FeedsLast)
        .flatten()
        .flat_map(code_stems)
        .collect()
}

/// The words that the two compared values don't hold equally often.
fn difference_stems(failure: &FailureFacts<'_>) -> Stems {
    let Some([left, right]) = failure.compared.as_ref().map(|compared| &compared.sides) else {
        // An unwrapped error is unexpected as a whole.
        let error = failure
            .message
            .split_once("value: ")
            .map_or("", |parts| parts.1);
        return stems(error).collect();
    };
    let mut balance = FxHashMap::<Stem, i32>::default();
    for (side, sign) in [(left, 1), (right, -1)] {
        stems(side).for_each(|stem| *balance.entry(stem).or_default() += sign);
    }
    balance.retain(|_, balance| *balance != 0);
    balance.into_keys().collect()
}

fn code_stems<'run>(lexeme: &Lexeme<'run>) -> impl Iterator<Item = Stem> + use<'run> {
    let text = lexeme.quoted().or(lexeme.is_name().then_some(lexeme.text));
    stems(text.unwrap_or_default())
}

fn stems(text: &str) -> impl Iterator<Item = Stem> {
    // In a literal, and in a value's `Debug` form, the `n` of `\n` is no part of the next word.
    let pieces = text
        .split('\\')
        .enumerate()
        .map(|(place, piece)| match place {
            0 => piece,
            _ => piece.strip_prefix(['n', 'r', 't']).unwrap_or(piece),
        });
    pieces.flat_map(words).filter_map(stem)
}

fn stem(word: &[u8]) -> Option<Stem> {
    const LETTERS: usize = 5;
    let endings: [&[u8]; 6] = [b"ing", b"ed", b"er", b"es", b"s", b"e"];
    let mut roots = endings
        .iter()
        .filter_map(|ending| word.strip_suffix(*ending));
    let root = roots.find(|root| root.len() >= 3).unwrap_or(word);
    let letters = root.iter().take(LETTERS).map(u8::to_ascii_lowercase);
    let stem = letters.fold(0, |stem, letter| stem << 8 | Stem::from(letter));
    let is_noise = word.len() < 2 || stem.to_be_bytes() == *b"\0\0\0\0test";
    (!is_noise).then_some(stem)
}

fn distinct(stems: impl Iterator<Item = Stem>) -> Vec<Stem> {
    let mut stems: Vec<_> = stems.collect();
    stems.sort_unstable();
    stems.dedup();
    stems
}

/// The share of the failing tests that use each word.
struct Query(FxHashMap<Stem, f32>);

impl Query {
    fn new(tests: impl ExactSizeIterator<Item = Stems>) -> Self {
        let weight = 1.0 / tests.len() as f32;
        let mut shares = FxHashMap::default();
        for stem in tests.flatten() {
            *shares.entry(stem).or_default() += weight;
        }
        Self(shares)
    }

    /// Weakens the words that are common among `others`, as the theme of a whole suite is.
    fn against(mut self, others: impl Iterator<Item = Stem>) -> Self {
        let mut uses = FxHashMap::<Stem, f32>::default();
        others.for_each(|stem| *uses.entry(stem).or_default() += 1.0);
        for (stem, share) in &mut self.0 {
            *share /= 1.0 + log(uses.get(stem).copied().unwrap_or(0.0));
        }
        self
    }
}

/// Documents whose words are weighted from 0, when all have them, to 1, when one has.
struct Corpus(Vec<Vec<(Stem, f32)>>);

impl Corpus {
    /// Only the documents that `counts` decide how rare a word is.
    fn new(documents: Vec<Vec<Stem>>, counts: impl Fn(usize) -> bool) -> Self {
        let mut weights = FxHashMap::<Stem, f32>::default();
        let mut total = 0.0;
        for (_, document) in documents.iter().enumerate().filter(|entry| counts(entry.0)) {
            total += 1.0;
            document
                .iter()
                .for_each(|&stem| *weights.entry(stem).or_default() += 1.0);
        }
        for weight in weights.values_mut() {
            *weight = 1.0 - log(*weight - 1.0) / log(total);
        }
        let weighted = |stem| (stem, weights.get(&stem).copied().unwrap_or(1.0));
        let documents = documents.into_iter();
        Self(
            documents
                .map(|stems| stems.into_iter().map(weighted).collect())
                .collect(),
        )
    }

    fn overlaps(&self, query: &Query) -> Vec<f32> {
        self.overlaps_of(|stem| query.0.get(&stem).copied().unwrap_or(0.0))
    }

    /// For each document, the length of its vector of shared words.
    fn overlaps_of(&self, share: impl Fn(Stem) -> f32) -> Vec<f32> {
        let overlap = |document: &Vec<(Stem, f32)>| {
            let terms = document
                .iter()
                .map(|&(stem, weight)| weight * weight * share(stem));
            terms.sum::<f32>().sqrt()
        };
        self.0.iter().map(overlap).collect()
    }
}
