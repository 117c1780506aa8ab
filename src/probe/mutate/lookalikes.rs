//! Functions that a programmer could have called in place of another.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::source::syntax;
use crate::spectrum::Program;

/// How many other names are tried for one.
const MOST_LOOKALIKES: usize = 2;

/// Methods of the standard library that can stand in for each other.
const PAIRS: [[&str; 2]; 17] = [
    ["min", "max"],
    ["first", "last"],
    ["floor", "ceil"],
    ["round", "floor"],
    ["any", "all"],
    ["find", "rfind"],
    ["position", "rposition"],
    ["next", "next_back"],
    ["starts_with", "ends_with"],
    ["strip_prefix", "strip_suffix"],
    ["trim_start", "trim_end"],
    ["to_lowercase", "to_uppercase"],
    ["push_back", "push_front"],
    ["pop_back", "pop_front"],
    ["checked_add", "checked_sub"],
    ["wrapping_add", "wrapping_sub"],
    ["saturating_add", "saturating_sub"],
];

/// The workspace's functions, by the types that they take and give.
pub(super) struct Lookalikes<'run> {
    signatures: BTreeMap<&'run str, BTreeSet<String>>,
    names: BTreeMap<String, BTreeSet<&'run str>>,
}

impl<'run> Lookalikes<'run> {
    pub fn new(program: &'run Program) -> Self {
        let (mut signatures, mut names) = (
            BTreeMap::<_, BTreeSet<_>>::new(),
            BTreeMap::<_, BTreeSet<_>>::new(),
        );
        let by_file = program
            .files
            .par_iter()
            .map(|file| syntax::signatures(&file.text));
        for (file, functions) in by_file.collect::<Vec<_>>().into_iter().enumerate() {
            for (name, types) in functions {
                // Functions in another file are mostly out of scope, or another type's.
                let signature = format!("{file} {types}");
                signatures
                    .entry(name)
                    .or_default()
                    .insert(signature.clone());
                names.entry(signature).or_default().insert(name);
            }
        }
        Self { signatures, names }
    }

    /// The names most like `name`, among those of functions that could stand in for it.
    pub fn of(&self, name: &str) -> Vec<&'run str> {
        let pairs = PAIRS.iter().filter(|pair| pair.contains(&name));
        let signatures = self.signatures.get(name).into_iter().flatten();
        let siblings = signatures.flat_map(|signature| &self.names[signature]);
        let others: BTreeSet<_> = pairs
            .flatten()
            .chain(siblings)
            .filter(|other| **other != name)
            .collect();
        let mut scored: Vec<_> = others
            .into_iter()
            .map(|other| (strsim::normalized_levenshtein(name, other), *other))
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored
            .into_iter()
            .take(MOST_LOOKALIKES)
            .map(|(_, other)| other)
            .collect()
    }
}
