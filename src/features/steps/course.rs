//! One traced test, as the steps that passed and those that failed.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::blame::{self, Ending};
use super::checks::{Site, read_sites};
use super::cutting::{LEAST_CASES, Step, cut};
use crate::failure::Diagnosis;
use crate::features::context::FeatureContext;
use crate::spectrum::{BlockId, Event, Hits, Moment, Outcome, Program, Test, Trace};

pub(in crate::features) struct Course<'run> {
    pub(super) test: &'run Test,
    /// See [`super::cutting::Steps::are_checked`].
    pub(super) are_checked: bool,
    /// The moments of the steps that failed, in order.
    pub failing: Vec<&'run Moment>,
    /// The hits of each step that failed, and of each that passed.
    pub failed: Vec<Hits>,
    pub passed: Vec<Hits>,
    /// The files of the cases that failed, with what the test's output says where it names them.
    pub case_names: String,
    pub(super) moments: &'run [Moment],
    pub(super) sites: Vec<Site>,
    /// Each step in order, and whether it failed. Empty if the test was left whole.
    pub(super) steps: Vec<(Step, bool)>,
}

/// `context` must hold the test code that the failing tests ran.
pub(in crate::features) fn read_courses<'run>(context: &FeatureContext<'run>) -> Vec<Course<'run>> {
    let tests = context.spectrum.failing.iter();
    Vec::from_iter(tests.filter_map(|test| Course::read(context, test)))
}

impl<'run> Course<'run> {
    fn read(context: &FeatureContext<'run>, test: &'run Test) -> Option<Self> {
        let trace = test.trace.as_ref()?;
        let is_panic = |moment: &Moment| {
            moment.process == Trace::TEST_PROCESS && moment.event == Event::Panicked
        };
        // The last panic is the test's own verdict. It marks no step, and what it unwinds comes too late.
        let last_panic = trace.moments.iter().rposition(is_panic);
        let moments = last_panic.map_or(&trace.moments[..], |last| &trace.moments[..=last]);
        let sites = read_sites(context, trace);
        let mut cut = cut(moments, &sites);
        for step in &mut cut.steps {
            step.events.retain(|&index| Some(index) != last_panic);
        }
        let output = anstream::adapter::strip_str(&test.failure.as_ref()?.output).to_string();
        let ending = Ending {
            output: &output,
            frames: last_frames(context, test),
        };
        let mut course = Self {
            test,
            are_checked: cut.are_checked,
            failing: Vec::new(),
            failed: Vec::new(),
            passed: Vec::new(),
            case_names: String::new(),
            moments,
            sites,
            steps: Vec::new(),
        };
        let Some(verdicts) = blame::failing_steps(moments, &course.sites, &cut, &ending) else {
            course.add(moments.iter(), true);
            return Some(course);
        };
        let steps = Vec::from_iter(cut.steps.into_iter().zip(verdicts));
        if steps.len() >= LEAST_CASES {
            let failed = steps.iter().filter(|step| step.1).map(|step| &step.0);
            course.case_names = case_names(moments, failed, &output);
        }
        // A file of several cases is blamed as a whole, so neighbours that failed are one step.
        for neighbours in steps.chunk_by(|a, b| a.1 && b.1) {
            let stretches = neighbours.iter().flat_map(|step| &step.0.stretches);
            course.add(stretches.map(|&index| &moments[index]), neighbours[0].1);
        }
        course.steps = steps;
        Some(course)
    }

    fn add(&mut self, step: impl Iterator<Item = &'run Moment> + Clone, has_failed: bool) {
        let hits = Hits::new(step.clone().flat_map(|moment| moment.hits.iter()).collect());
        if has_failed {
            self.failing.extend(step);
            self.failed.push(hits);
        } else {
            self.passed.push(hits);
        }
    }

    pub fn ran_only_in_failing_steps(&self, block: BlockId) -> bool {
        let any_ran = |steps: &[Hits]| steps.iter().any(|hits| hits.count(block) > 0);
        any_ran(&self.failed) && !any_ran(&self.passed)
    }

    /// Whether the steps of `test` are cases that can stand in for it, as tests of their own.
    ///
    /// The checks of one test often share what its earlier steps have set up, so that the fault lies
    /// in a step that passed. The rounds of a harness seldom do.
    pub fn replaces(&self, test: &Test) -> bool {
        std::ptr::eq(self.test, test) && !self.are_checked && !self.passed.is_empty()
    }

    /// A test for the cases that failed, and one for each that passed. None unless they replace the whole.
    pub fn as_tests(&self, program: &Program) -> Vec<Test> {
        if !self.replaces(self.test) {
            return Vec::new();
        }
        let case = |outcome, hits| Test {
            suite: self.test.suite.clone(),
            name: String::new(),
            outcome,
            milliseconds: 0,
            hits,
            assumed: Hits::default(),
            failure: None,
            trace: None,
            past: Default::default(),
        };
        let hits = self.with_untraced(&self.failed, program);
        let failing = Test {
            name: self.test.name.clone(),
            failure: self.test.failure.clone(),
            ..case(Outcome::Failed, hits)
        };
        let passed = self
            .passed
            .iter()
            .map(|hits| case(Outcome::Passed, hits.clone()));
        passed.chain([failing]).collect()
    }

    /// The hits of `steps`. A trace has neither test code nor declarations, so those come from the
    /// whole test.
    pub(super) fn with_untraced(&self, steps: &[Hits], program: &Program) -> Hits {
        let traced = FxHashSet::from_iter(steps.iter().flat_map(Hits::blocks));
        let is_test_code = |block: BlockId| program.function_of(block).is_test_code;
        let untraced = self.test.hits.iter().filter(|&(block, _)| {
            let mut users = program
                .declaration(block)
                .into_iter()
                .flat_map(|own| &own.users);
            is_test_code(block) || users.any(|user| traced.contains(user) || is_test_code(*user))
        });
        Hits::new(steps.iter().flat_map(Hits::iter).chain(untraced).collect())
    }
}

/// See [`Ending::frames`].
fn last_frames(context: &FeatureContext<'_>, test: &Test) -> Vec<(usize, u32)> {
    let frames = (Diagnosis::of(test).into_iter()).flat_map(|diagnosis| &diagnosis.last.frames);
    let locations = frames.filter_map(|frame| frame.location.as_ref());
    Vec::from_iter(locations.filter_map(|at| Some((context.locate(at)?.0, at.line))))
}

fn case_names<'a>(
    moments: &[Moment],
    failed: impl Iterator<Item = &'a Step>,
    output: &str,
) -> String {
    const MOST_WORDS: usize = 40;
    let files = BTreeSet::from_iter(blame::files(moments, failed).into_iter().flatten());
    let lines = output
        .lines()
        .filter(|line| files.iter().any(|name| line.contains(name)));
    // The folders in a path are the same for every case.
    let words = lines
        .flat_map(|line| line.split(' '))
        .filter_map(|word| word.rsplit('/').next());
    Vec::from_iter(words.take(MOST_WORDS).chain(files.iter().copied())).join(" ")
}
