//! A failing test as it ran: the steps that passed, the one that failed, and the order within that.
//!
//! A test of many cases runs far more code than its failure needs. A step that passed is as good as
//! a passing test, and speaks for the code that it ran.

mod blame;
mod checks;
mod course;
mod cutting;
mod outline;

pub(super) use course::{Course, read_courses};
pub use outline::{Landmark, StepOutline, outline_steps};

use super::context::FeatureContext;
use super::{ColumnSet, greatest, log, share};
use crate::spectrum::Hits;

/// A block with this share of the best score is one that little but the failure runs.
const UNUSUAL: f32 = 0.95;

/// What one course says of one block.
#[derive(Clone, Default)]
struct Standing {
    /// The shares of the failing and of the passed steps that ran it.
    failed: f32,
    passed: f32,
    passed_count: f32,
    /// Whether the passed step that is most like the failing ones ran it, and whether as often.
    is_in_nearest: bool,
    is_alike_in_nearest: bool,
    /// Ochiai's score, if only the failing steps are what the failing tests ran, as a share of the best.
    suspicion: f32,
    /// Within the failing steps, how many other blocks ran for the first time before it did.
    first_run: Option<usize>,
    /// How many stretches with [`UNUSUAL`] code came before its first.
    unusual_before: Option<usize>,
    /// How many stretches lie between one that ran it and the first with such code.
    before_unusual: Option<usize>,
}

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    courses: &[Course<'_>],
) {
    let standings = Vec::from_iter(courses.iter().map(|course| standings(context, course)));
    let mut add = |name: &str, value: &dyn Fn(&Standing, &Course<'_>) -> f32| {
        columns.add(name, |block| {
            let each = courses.iter().zip(&standings);
            let values = each.map(|(course, all)| value(&all[block.index], course));
            share(values.sum(), courses.len() as f32)
        });
    };
    let has_steps = |course: &Course<'_>| f32::from(!course.passed.is_empty());
    let nearness =
        |distance: Option<usize>| distance.map_or(0.0, |distance| 1.0 / (1.0 + distance as f32));
    add("steps.only-passed:down", &|own, _| {
        f32::from(own.failed == 0.0 && own.passed > 0.0)
    });
    add("steps.failing-share:up", &|own, course| {
        has_steps(course) * own.failed
    });
    add("steps.only-failing:up", &|own, course| {
        has_steps(course) * own.failed * f32::from(own.passed == 0.0)
    });
    add("steps.passed:down", &|own, _| log(own.passed_count));
    add("steps.passed-share:down", &|own, _| own.passed);
    add("steps.in-nearest:down", &|own, _| own.is_in_nearest.into());
    add("steps.alike-in-nearest:down", &|own, _| {
        own.is_alike_in_nearest.into()
    });
    add("steps.suspicion:up", &|own, course| {
        has_steps(course) * own.suspicion
    });
    add("order.first-run:up", &|own, _| {
        own.first_run.map_or(0.0, |before| log(before as f32))
    });
    add("order.first-unusual:up", &|own, _| {
        nearness(own.unusual_before)
    });
    add("order.before-unusual:up", &|own, _| {
        nearness(own.before_unusual)
    });
}

fn standings(context: &FeatureContext<'_>, course: &Course<'_>) -> Vec<Standing> {
    let mut all = vec![Standing::default(); context.blocks.len()];
    let known = |hits: &'_ Hits| {
        Vec::from_iter(
            hits.iter()
                .filter_map(|(id, count)| Some((context.facts_of(id)?.index, count))),
        )
    };
    let mut failing_counts = vec![0; all.len()];
    for (block, count) in course.failed.iter().flat_map(known) {
        all[block].failed += 1.0 / course.failed.len() as f32;
        failing_counts[block] = count;
    }
    let failing_size: f32 = all.iter().map(|own| own.failed).sum();
    let mut nearest = (0.0, Vec::new());
    for hits in course.passed.iter().map(known) {
        let mut shared = 0.0;
        for &(block, _) in &hits {
            all[block].passed += 1.0 / course.passed.len() as f32;
            all[block].passed_count += 1.0;
            shared += all[block].failed;
        }
        let likeness = share(shared, failing_size + hits.len() as f32 - shared);
        if likeness >= nearest.0 {
            nearest = (likeness, hits);
        }
    }
    for (block, count) in nearest.1 {
        all[block].is_in_nearest = true;
        all[block].is_alike_in_nearest = count == failing_counts[block];
    }
    for block in context.suspects() {
        let (own, tally) = (&mut all[block.index], block.tally);
        let failing_ran = own.failed * tally.failing_ran as f32;
        let ran = failing_ran + tally.passing_ran as f32;
        own.suspicion = share(failing_ran, ran.sqrt());
    }
    let best = greatest(all.iter().map(|own| own.suspicion));
    all.iter_mut()
        .for_each(|own| own.suspicion = share(own.suspicion, best));

    let stretches = Vec::from_iter(course.failing.iter().map(|moment| known(&moment.hits)));
    add_order(&mut all, &stretches);
    all
}

/// `stretches` has the blocks of each of the course's failing moments.
fn add_order(all: &mut [Standing], stretches: &[Vec<(usize, u64)>]) {
    let (mut seen, mut unusual_seen, mut first_unusual) = (0, 0, None);
    for (place, stretch) in stretches.iter().enumerate() {
        let (before, mut has_unusual) = (seen, false);
        for &(block, _) in stretch {
            let own = &mut all[block];
            if own.first_run.is_none() {
                own.first_run = Some(before);
                seen += 1;
                if own.suspicion >= UNUSUAL {
                    (own.unusual_before, has_unusual) = (Some(unusual_seen), true);
                    first_unusual.get_or_insert(place);
                }
            }
        }
        unusual_seen += usize::from(has_unusual);
    }
    let leading = stretches[..first_unusual.map_or(0, |place| place + 1)]
        .iter()
        .rev();
    for (distance, stretch) in leading.filter(|stretch| !stretch.is_empty()).enumerate() {
        for &(block, _) in stretch {
            all[block].before_unusual.get_or_insert(distance);
        }
    }
}
