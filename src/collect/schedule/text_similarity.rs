//! TF-IDF similarity between tests, and between a test and an edit. It needs no coverage. No I/O.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::text::words;

/// A term in a name counts this much more than one in a body.
const NAME_WEIGHT: f32 = 3.0;
/// The rest of a longer body is mostly data.
const MAX_BODY_WORD_COUNT: usize = 400;

/// Stems in ascending order, each with its weight.
#[derive(Default)]
pub(super) struct TermVector(Vec<(u32, f32)>);

impl TermVector {
    pub fn new<'a>(
        names: impl IntoIterator<Item = &'a str>,
        bodies: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let name_terms = names
            .into_iter()
            .flat_map(words)
            .map(|word| (compute_stem(word), NAME_WEIGHT));
        let body_terms = bodies
            .into_iter()
            .flat_map(|body| words(body).take(MAX_BODY_WORD_COUNT))
            .map(|word| (compute_stem(word), 1.0));
        let mut terms: Vec<_> = name_terms.chain(body_terms).collect();
        // The sort is stable, so a term that is in a name keeps that weight.
        terms.sort_by_key(|term| term.0);
        terms.dedup_by_key(|term| term.0);
        Self(terms)
    }
}

/// Packs the first four letters, which are the same for `Parser`, `parse` and `parsing`.
fn compute_stem(word: &[u8]) -> u32 {
    let letters = word.iter().take(4);
    letters.fold(0, |stem, letter| {
        stem << 8 | u32::from(letter.to_ascii_lowercase())
    })
}

/// Returns the similarity of each of `documents` to `query`, scaled so that the highest is 1.
pub(super) fn compute_similarities(documents: &[TermVector], query: &TermVector) -> Vec<f32> {
    let mut document_counts = FxHashMap::<u32, f32>::default();
    for (stem, _) in documents.iter().flat_map(|document| &document.0) {
        *document_counts.entry(*stem).or_default() += 1.0;
    }
    let query_weights: FxHashMap<_, _> = query.0.iter().copied().collect();
    let compute_similarity = |document: &TermVector| {
        let (mut product, mut squared_length) = (0.0, f32::MIN_POSITIVE);
        for (stem, weight) in &document.0 {
            let weight =
                weight * libm::logf((documents.len() as f32 + 1.0) / document_counts[stem]);
            product += weight * query_weights.get(stem).unwrap_or(&0.0);
            squared_length += weight * weight;
        }
        product / squared_length.sqrt()
    };
    let similarities: Vec<_> = documents.par_iter().map(compute_similarity).collect();
    let max = similarities
        .iter()
        .copied()
        .fold(f32::MIN_POSITIVE, f32::max);
    similarities
        .into_iter()
        .map(|similarity| similarity / max)
        .collect()
}
