//! Recognises blocks across edits and builds.
//!
//! Block ids change with every edit, and with the targets that are built. So remembered coverage
//! has ids of its own, which stand for the blocks of one version of one function.

use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use similar::Algorithm;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::source::Lines;
use crate::source::syntax::tokens;
use crate::spectrum::{BlockId, Hits, Program, Span};

/// Versions of functions. Their blocks are numbered on from one version to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct KnownCode {
    versions: Vec<FunctionVersion>,
    /// How many blocks there were when the unused ones were last dropped.
    blocks_after_pruning: usize,
}

/// All are hashes, which comments and layout don't affect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct FunctionVersion {
    name: u64,
    /// See [`hash_location`].
    location: u64,
    text: u64,
    blocks: Vec<u64>,
}

/// The functions of a program, each with its blocks.
pub(super) struct CurrentCode(Vec<(FunctionVersion, Vec<BlockId>)>);

/// How the known blocks relate to those of a program.
pub(super) struct Correspondence {
    /// The block that each has become, if any.
    pub successors: Vec<Option<BlockId>>,
    /// Those whose function has changed.
    outdated: FixedBitSet,
}

impl CurrentCode {
    pub fn of(program: &Program) -> Self {
        let mut blocks = vec![Vec::new(); program.functions.len()];
        for (id, block) in (0..).zip(&program.blocks) {
            blocks[block.function as usize].push(id);
        }
        let functions = Vec::from_iter(program.functions.iter().zip(blocks));
        let by_file = functions.par_chunk_by(|a, b| a.0.file == b.0.file);
        let versions = by_file.flat_map_iter(|functions| {
            let file = &program.files[functions[0].0.file as usize];
            let (lines, path) = (Lines::new(&file.text), xxh3_64(file.path.as_bytes()));
            let mut namesakes = FxHashMap::<&str, u64>::default();
            functions.iter().map(move |(function, ids)| {
                let earlier_namesakes = namesakes.entry(&function.name).or_default();
                *earlier_namesakes += 1;
                let digest_of = |&id: &BlockId| digest(&lines, &program.block(id).spans);
                let version = FunctionVersion {
                    name: xxh3_64_with_seed(function.name.as_bytes(), path ^ *earlier_namesakes),
                    location: hash_location(&file.path, &function.name),
                    text: digest(&lines, &[function.span]),
                    blocks: ids.iter().map(digest_of).collect(),
                };
                (version, ids.clone())
            })
        });
        Self(versions.collect())
    }
}

/// Identifies a function by its file and the last segment of its name, which the source text gives
/// without a build.
fn hash_location(path: &str, function_name: &str) -> u64 {
    let short_name = function_name.rsplit("::").next().unwrap_or_default();
    xxh3_64_with_seed(short_name.as_bytes(), xxh3_64(path.as_bytes()))
}

fn digest(lines: &Lines<'_>, spans: &[Span]) -> u64 {
    let tokens = spans.iter().flat_map(|&span| tokens(lines.text(span)));
    tokens.fold(0, |hash, token| {
        xxh3_64_with_seed(token.text.as_bytes(), hash)
    })
}

impl KnownCode {
    fn block_count(&self) -> usize {
        self.versions.iter().map(|known| known.blocks.len()).sum()
    }

    /// Returns the known blocks of `functions`, each of which is a path and a name.
    pub fn find_blocks(&self, functions: &[(&str, String)]) -> FixedBitSet {
        let locations: FxHashSet<_> = functions
            .iter()
            .map(|(path, name)| hash_location(path, name))
            .collect();
        let mut blocks = FixedBitSet::with_capacity(self.block_count());
        let mut start = 0;
        for version in &self.versions {
            let end = start + version.blocks.len();
            if locations.contains(&version.location) {
                blocks.insert_range(start..end);
            }
            start = end;
        }
        blocks
    }

    /// A function that the program lacks is not outdated. It may only be in a target that was not
    /// built, and if it was removed, its callers have changed.
    pub fn compare(&self, current: &CurrentCode) -> Correspondence {
        let by_name = FxHashMap::from_iter(current.0.iter().map(|own| (own.0.name, own)));
        let mut successors = Vec::new();
        let mut outdated = FixedBitSet::with_capacity(self.block_count());
        for known in &self.versions {
            let start = successors.len();
            match by_name.get(&known.name) {
                None => successors.resize(start + known.blocks.len(), None),
                Some((now, ids)) if now == known => {
                    successors.extend(ids.iter().copied().map(Some))
                }
                Some((now, ids)) => {
                    let steps =
                        similar::capture_diff_slices(Algorithm::Myers, &known.blocks, &now.blocks);
                    for step in steps {
                        let replacements = &ids[step.new_range()];
                        let successor = |offset| replacements.get(offset).copied();
                        successors.extend((0..step.old_range().len()).map(successor));
                    }
                    outdated.insert_range(start..successors.len());
                }
            }
        }
        Correspondence {
            successors,
            outdated,
        }
    }

    /// Adds what is new, and returns the known id of each of the program's blocks.
    pub fn absorb(&mut self, current: &CurrentCode) -> Vec<BlockId> {
        let (mut starts, mut next) = (FxHashMap::default(), 0);
        for known in &self.versions {
            starts.insert(known, next);
            next += known.blocks.len() as BlockId;
        }
        let mut known_ids = vec![0; current.0.iter().map(|(_, ids)| ids.len()).sum()];
        let mut added = Vec::new();
        for (version, ids) in &current.0 {
            let start = starts.get(version).copied().unwrap_or_else(|| {
                added.push(version.clone());
                next += ids.len() as BlockId;
                next - ids.len() as BlockId
            });
            for (known, &id) in (start..).zip(ids) {
                known_ids[id as usize] = known;
            }
        }
        self.versions.extend(added);
        known_ids
    }

    /// Drops the versions that are neither among the `current` blocks nor in any of `rows`, and
    /// numbers the rows anew. That takes a pass over all coverage, so it waits until the known code
    /// has grown by a quarter.
    pub fn prune(&mut self, current: &[BlockId], mut rows: Vec<&mut Hits>) {
        let block_count = self.block_count();
        if 4 * block_count <= 5 * self.blocks_after_pruning.max(current.len()) {
            return;
        }
        let mut is_used = FixedBitSet::with_capacity(block_count);
        let used = rows.iter().flat_map(|row| row.blocks());
        is_used.extend(used.chain(current.iter().copied()).map(|id| id as usize));
        let (mut new_ids, mut next) = (Vec::new(), 0);
        self.versions.retain(|known| {
            let length = known.blocks.len();
            let is_kept = is_used.contains_any_in_range(new_ids.len()..new_ids.len() + length);
            new_ids.extend((next..).take(length));
            next += if is_kept { length as BlockId } else { 0 };
            is_kept
        });
        self.blocks_after_pruning = next as usize;
        (rows.par_iter_mut()).for_each(|row| **row = row.renumbered(&new_ids));
    }
}

impl Correspondence {
    /// Whether a test with these known hits ran a function that has changed since.
    pub fn is_outdated(&self, known: &Hits) -> bool {
        !self.outdated.is_clear() && known.blocks().any(|id| self.outdated.contains(id as usize))
    }

    /// The same hits in the program.
    pub fn carry(&self, known: &Hits) -> Hits {
        known.mapped(|id| self.successors[id as usize].into_iter())
    }
}
