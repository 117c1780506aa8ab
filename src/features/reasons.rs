//! Why a block is suspect, in a few words. Each reason is a fact about the run, whatever ranked it.
//!
//! A reason does not repeat how many tests ran the block, which every report says anyway. One that
//! is about failing tests must hold for at least half of those that were read.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::change::Touch;
use super::context::{BlockFacts, FeatureContext, name_and_holder};
use super::failure_facts::{self, Bearing, FailureFacts, SourceSite};
use super::steps::{self, Course};
use super::{experiments, literals, words};
use crate::failure::Diagnosis;
use crate::git::History;
use crate::source::syntax::Usage;
use crate::spectrum::{BlockId, Declaration, DeclarationKind, Run, Spectrum};

pub const MOST_REASONS: usize = 3;

/// For each of `ids`, up to three reasons, the strongest first.
/// Of `histories`, the first that touches a block speaks for it.
pub fn reasons(
    run: &Run,
    spectrum: &Spectrum<'_>,
    histories: &[&History],
    ids: &[BlockId],
) -> Vec<Vec<String>> {
    let program = &run.program;
    let test_code = (spectrum.suspects()).filter(|&id| program.function_of(id).is_test_code);
    let context = FeatureContext::new(run, spectrum, test_code.chain(ids.iter().copied()));
    let failures = failure_facts::read_failures(&context);
    let facts = ReasonFinder::new(&context, &failures, histories);
    let of_block = |&id| {
        let block = context
            .facts_of(id)
            .filter(|block| block.tally.failing_ran > 0);
        block.map_or_else(Vec::new, |block| facts.reasons(block))
    };
    let cures = experiments::reasons(run, spectrum, ids);
    (cures.into_iter().zip(ids.iter().map(of_block)))
        .map(|(cure, others)| cure.into_iter().chain(others).take(MOST_REASONS).collect())
        .collect()
}

struct ReasonFinder<'a> {
    context: &'a FeatureContext<'a>,
    failures: &'a [FailureFacts<'a>],
    histories: &'a [&'a History],
    courses: Vec<Course<'a>>,
    /// The functions that tests call by a name which no other suspect function has.
    calls: FxHashMap<&'a str, Bearing>,
    /// The words of the failing tests' names.
    words: FxHashSet<String>,
}

impl<'a> ReasonFinder<'a> {
    fn new(
        context: &'a FeatureContext<'a>,
        failures: &'a [FailureFacts<'a>],
        histories: &'a [&'a History],
    ) -> Self {
        let calls_of = |failure: &FailureFacts<'a>| {
            let mut calls = FxHashMap::default();
            for statement in &failure.statements {
                let lexemes = statement.lexemes.iter();
                for at in lexemes.filter(|at| matches!(at.usage, Usage::Call { .. })) {
                    let closest = calls.entry(at.text).or_insert(statement.bearing);
                    *closest = statement.bearing.max(*closest);
                }
            }
            calls
        };
        let mut calls = shared_by_most(&Vec::from_iter(failures.iter().map(calls_of)));
        let program = &context.run.program;
        let suspects = context.spectrum.suspects();
        let functions: FxHashSet<_> = suspects.map(|id| program.block(id).function).collect();
        let mut names = FxHashSet::default();
        for function in functions {
            let (name, _) = name_and_holder(&program.functions[function as usize]);
            if !names.insert(name) {
                calls.remove(name);
            }
        }
        let words_of = |failure| {
            let words = words::own_name(failure).split('_');
            let words = words.filter(|&word| word.len() >= 4 && word != "test");
            FxHashMap::from_iter(words.map(|word| (word.to_lowercase(), ())))
        };
        let words = shared_by_most(&Vec::from_iter(failures.iter().map(words_of)));
        Self {
            context,
            failures,
            histories,
            courses: steps::read_courses(context),
            calls,
            words: words.into_keys().collect(),
        }
    }

    fn reasons(&self, block: &BlockFacts) -> Vec<String> {
        let reasons = [
            self.stack(block).map(String::from),
            self.change(block),
            self.declaration(block),
            self.steps(block),
            self.passing(block).map(String::from),
            self.message(block).map(String::from),
            self.call(block),
            self.word(block),
        ];
        reasons.into_iter().flatten().take(MOST_REASONS).collect()
    }

    fn stack(&self, block: &BlockFacts) -> Option<&'static str> {
        let body = &self.context.bodies[block.body];
        let strength = |failure: &FailureFacts<'_>, site: &SourceSite| {
            let panic = &Diagnosis::of(failure.test)?.cause.site;
            let is_site =
                panic.file == body.path && panic.line == body.code.lexemes[site.lexeme].line;
            let is_here = body.nearest_owner(site.lexeme) == Some(block.index);
            Some(usize::from(is_here) + usize::from(is_here && is_site))
        };
        let strengths = self.failures.iter().map(|failure| {
            let sites = failure.stack.iter().filter(|site| site.body == block.body);
            sites.filter_map(|site| strength(failure, site)).max()
        });
        let phrases = [
            "in a function on the panic's stack",
            "on the panic's stack",
            "where the panic happened",
        ];
        Some(phrases[for_most(strengths)??])
    }

    fn change(&self, block: &BlockFacts) -> Option<String> {
        let touch = |&history| Some((history, Touch::of(self.context, history, block)?));
        let (history, touch) = self.histories.iter().find_map(touch)?;
        let what = match touch.lines {
            0 => "next to code deleted",
            _ => "changed",
        };
        Some(format!("{what} {}", history.when()))
    }

    fn declaration(&self, block: &BlockFacts) -> Option<String> {
        let program = &self.context.run.program;
        let Declaration { kind, users } = program.declaration(block.id)?;
        let tally = |user: &&BlockId| self.context.spectrum.tally(**user);
        let user = (users.iter())
            .max_by_key(|user| (tally(user).failing_ran, Reverse(tally(user).passing_ran)))?;
        let (user, _) = name_and_holder(program.function_of(*user));
        Some(match kind {
            DeclarationKind::Constant => format!("a constant that `{user}` uses"),
            DeclarationKind::Macro => format!("a macro that `{user}` uses"),
            DeclarationKind::Attribute => format!("an attribute of something that `{user}` uses"),
            DeclarationKind::Pattern => {
                "a pattern that a failing test was matched against".to_owned()
            }
        })
    }

    fn steps(&self, block: &BlockFacts) -> Option<String> {
        let passed = |course: &Course<'_>| match course.ran_only_in_failing_steps(block.id) {
            true => course.passed.len(),
            false => 0,
        };
        Some(match for_most(self.courses.iter().map(passed))? {
            0 => return None,
            1 => "run by the test's step that failed, and not by the one that passed".to_owned(),
            passed => format!(
                "run by the test's step that failed, and by none of the {passed} that passed"
            ),
        })
    }

    fn passing(&self, block: &BlockFacts) -> Option<&'static str> {
        let mut others = self.context.suspects_in(&self.context.bodies[block.body]);
        let is_failures_own = |other: &BlockFacts| {
            other.tally.passing_ran == 0 && 2 * other.tally.failing_ran >= other.tally.failing
        };
        let leads_there =
            others.any(|other| other.guard == Some(block.index) && is_failures_own(other));
        (leads_there && block.tally.passing_ran > 0)
            .then_some("leads to a branch that no passing test took")
    }

    fn message(&self, block: &BlockFacts) -> Option<&'static str> {
        const SHORTEST: usize = 6;
        let is_quoted = |text| {
            for_most(
                self.failures
                    .iter()
                    .map(|failure| failure.message.contains(text)),
            ) == Some(true)
        };
        (self.context.own_code(block).filter_map(literals::literal))
            .any(|text| text.len() >= SHORTEST && is_quoted(text))
            .then_some("holds text from the failure's message")
    }

    fn call(&self, block: &BlockFacts) -> Option<String> {
        let (name, _) = self.context.bodies[block.body].name_and_holder();
        Some(match self.calls.get(name)? {
            Bearing::Fails => format!("the statement that failed calls `{name}`"),
            _ => format!("a failing test calls `{name}`"),
        })
    }

    fn word(&self, block: &BlockFacts) -> Option<String> {
        let (function, _) = self.context.bodies[block.body].name_and_holder();
        let names = self
            .context
            .own_code(block)
            .filter(|at| at.is_name())
            .map(|at| at.text);
        let words = std::iter::once(function)
            .chain(names)
            .flat_map(|name| name.split('_'));
        let word = words
            .map(str::to_lowercase)
            .find(|word| self.words.contains(word))?;
        Some(format!("shares `{word}` with a failing test's name"))
    }
}

/// The strongest of `findings`, one for each test that was read, that holds for at least half of them.
fn for_most<T: Ord>(findings: impl Iterator<Item = T>) -> Option<T> {
    let mut findings = Vec::from_iter(findings);
    findings.sort_unstable();
    let middle = findings.len() / 2;
    findings.into_iter().nth(middle)
}

/// The keys that at least half of the tests have, each with its value [`for_most`].
fn shared_by_most<K: Hash + Eq + Clone, V: Ord + Copy>(
    of_tests: &[FxHashMap<K, V>],
) -> FxHashMap<K, V> {
    let keys = FxHashSet::from_iter(of_tests.iter().flat_map(FxHashMap::keys));
    let value = |key: &K| for_most(of_tests.iter().map(|own| own.get(key).copied()))?;
    (keys
        .into_iter()
        .filter_map(|key| Some((key.clone(), value(key)?))))
    .collect()
}
