//! A failing test's steps as a reader can tell them apart. No ranking depends on this.

use super::blame;
use super::course::{Course, read_courses};
use super::cutting::Step;
use crate::features::context::FeatureContext;
use crate::spectrum::{Event, Hits, Location, Run, Spectrum, Test, Trace};

pub struct StepOutline {
    pub has_failed: bool,
    pub hits: Hits,
    pub landmark: Option<Landmark>,
}

/// What a step is best known by.
pub enum Landmark {
    /// The arguments of the program that it is.
    Program(Vec<String>),
    /// The name of its case's file.
    File(String),
    /// A line of test code.
    Line(Location),
}

/// Each failing test that was cut into more than one step, with those steps in order.
pub fn outline_steps<'run>(
    run: &'run Run,
    spectrum: &'run Spectrum<'run>,
) -> Vec<(&'run Test, Vec<StepOutline>)> {
    let program = &run.program;
    let test_code = (spectrum.suspects()).filter(|&id| program.function_of(id).is_test_code);
    let mut courses = read_courses(&FeatureContext::new(run, spectrum, test_code));
    courses.retain(|course| course.steps.len() > 1);
    let outline = |course: &Course<'run>| {
        let files = blame::files(course.moments, course.steps.iter().map(|(step, _)| step));
        // A file that was opened once, before all the steps, tells none of them apart.
        let are_files_cases = files.iter().flatten().any(|&file| Some(file) != files[0]);
        let steps = course.steps.iter().zip(&files);
        let steps = steps.map(|((step, has_failed), file)| {
            let moments = step.stretches.iter().map(|&index| &course.moments[index]);
            let hits = Hits::new(moments.flat_map(|moment| moment.hits.iter()).collect());
            let file = file.filter(|_| are_files_cases);
            let case =
                || started_program(course, step).or(file.map(|name| Landmark::File(name.into())));
            // Between checks, a test opens files and starts programs that are no case of its own.
            let case = (!course.are_checked).then(case).flatten();
            StepOutline {
                has_failed: *has_failed,
                hits: course.with_untraced(&[hits], program),
                landmark: case.or_else(|| telling_line(course, step, *has_failed)),
            }
        });
        (course.test, steps.collect())
    };
    courses.iter().map(outline).collect()
}

fn started_program(course: &Course<'_>, step: &Step) -> Option<Landmark> {
    let mut events = step.events.iter().map(|&index| &course.moments[index]);
    events.find_map(|moment| match &moment.event {
        Event::Started { arguments } if moment.process != Trace::TEST_PROCESS => {
            Some(Landmark::Program(arguments.clone()))
        }
        _ => None,
    })
}

/// A helper's lines are the same in every step, so those of the test's own function come first.
fn telling_line(course: &Course<'_>, step: &Step, has_failed: bool) -> Option<Landmark> {
    let site_at = |index: usize| match course.moments[index].event {
        Event::Reached(site) => Some(site as usize),
        _ => None,
    };
    let outermost = course.sites[(0..course.moments.len()).find_map(site_at)?].function;
    let mut visits = Vec::from_iter(step.events.iter().filter_map(|&index| site_at(index)));
    let is_own = |&site: &usize| course.sites[site].function == outermost;
    if visits.iter().any(is_own) {
        visits.retain(is_own);
    }
    let first_check = visits
        .iter()
        .find(|&&site| course.sites[site].check.is_some());
    let site = match (course.are_checked, has_failed) {
        (false, _) => visits.first(),
        (true, false) => first_check.or(visits.last()),
        (true, true) => visits.last(),
    };
    let mut location = course.test.trace.as_ref()?.sites[*site?].clone();
    location.line = course.sites[*site?].check.unwrap_or(location.line);
    Some(Landmark::Line(location))
}
