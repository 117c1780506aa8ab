//! Tells which of a test's steps failed.
//!
//! Most tests end with the step that failed. A harness that goes on, and fails at the end, has
//! treated the bad cases unlike the others on its way, and names them in its output.

use rustc_hash::{FxHashMap, FxHashSet};

use super::checks::Site;
use super::cutting::{LEAST_CASES, Step, Steps};
use crate::spectrum::{Event, Moment, Trace};

/// A shorter line of output may be in a report by chance.
const SHORTEST_TELLING_LINE: usize = 8;

/// How a test ended.
pub(super) struct Ending<'a> {
    /// What it printed.
    pub output: &'a str,
    /// The function and the line of each frame of test code in its last panic.
    pub frames: Vec<(usize, u32)>,
}

/// Whether each step failed. None if that can't be told.
pub(super) fn failing_steps(
    moments: &[Moment],
    sites: &[Site],
    cut: &Steps,
    ending: &Ending<'_>,
) -> Option<Vec<bool>> {
    let blame = Blame {
        moments,
        sites,
        steps: &cut.steps,
        output: ending.output,
    };
    let count = cut.steps.len();
    let last = || Vec::from_iter((1..=count).map(|number| number == count));
    if count < LEAST_CASES || cut.is_last_unchecked || blame.is_within_loop(&ending.frames) {
        return Some(last());
    }
    // While a property test shrinks its input, most of its runs may fail.
    if ending.output.contains("minimal failing input") {
        return Some(blame.panicked()).filter(|failed| failed.contains(&true));
    }
    let signs: [&dyn Fn() -> Vec<bool>; 5] = [
        &|| blame.named_most(),
        &|| blame.panicked(),
        &|| blame.noted_failure(),
        &|| blame.printed_most(),
        &|| blame.quoted(),
    ];
    let singles_out = |marked: &Vec<bool>| {
        (1..=count.div_ceil(2)).contains(&marked.iter().filter(|&&is_marked| is_marked).count())
    };
    (signs.iter().map(|sign| sign()).find(singles_out)).or_else(|| cut.are_checked.then(last))
}

struct Blame<'a> {
    moments: &'a [Moment],
    sites: &'a [Site],
    steps: &'a [Step],
    output: &'a str,
}

impl Blame<'_> {
    fn events(&self, step: &Step) -> impl Iterator<Item = &Moment> + Clone {
        step.events.iter().map(|&index| &self.moments[index])
    }

    fn visits(&self, step: &Step) -> impl Iterator<Item = Site> + Clone {
        self.events(step).filter_map(|moment| match moment.event {
            Event::Reached(site) => Some(self.sites[site as usize]),
            _ => None,
        })
    }

    /// Whether the test panicked among the lines that its cases run, and not in what comes after them
    /// or in a harness that calls them.
    fn is_within_loop(&self, frames: &[(usize, u32)]) -> bool {
        // The first step has the set-up, and the last the final report.
        let between = &self.steps[1..self.steps.len() - 1];
        frames.iter().any(|&(function, line)| {
            let visits = between.iter().flat_map(|step| self.visits(step));
            let lines = visits
                .filter(|site| site.function == function)
                .map(|site| site.line);
            lines.clone().any(|other| other <= line) && lines.clone().any(|other| other >= line)
        })
    }

    fn panicked(&self) -> Vec<bool> {
        let has_panic = |step| {
            self.events(step)
                .any(|moment| moment.event == Event::Panicked)
        };
        self.steps.iter().map(has_panic).collect()
    }

    /// Ran the rarest line that speaks of failure, and that is neither set-up nor the final report.
    fn noted_failure(&self) -> Vec<bool> {
        let mut steps_by_line = FxHashMap::<_, FxHashSet<usize>>::default();
        for (index, step) in self.steps.iter().enumerate() {
            for site in self
                .visits(step)
                .filter(|site| site.notes_failure && site.check.is_none())
            {
                let steps = steps_by_line.entry((site.function, site.line)).or_default();
                steps.insert(index);
            }
        }
        let last = self.steps.len() - 1;
        // The tracer stops watching a line that many steps run, so one from the start may only seem rare.
        let rare = (steps_by_line.iter()).filter(|(_, steps)| {
            !steps.contains(&0) && !steps.contains(&1) && steps.iter().any(|&step| step < last)
        });
        let rarest = rare.min_by_key(|&(line, steps)| (steps.len(), line));
        Vec::from_iter(
            (0..=last).map(|index| rarest.is_some_and(|(_, steps)| steps.contains(&index))),
        )
    }

    /// The output names its file more often than those of most steps.
    fn named_most(&self) -> Vec<bool> {
        let is_in_name = |character: char| character.is_alphanumeric() || "_-".contains(character);
        let is_whole = |&(start, _): &(usize, &str)| !self.output[..start].ends_with(is_in_name);
        let mut counts = FxHashMap::default();
        let mut mentions = |name| {
            let count = || self.output.match_indices(name).filter(is_whole).count();
            *counts.entry(name).or_insert_with(count)
        };
        let files = files(self.moments, self.steps.iter()).into_iter();
        above_usual(files.map(|name| name.map_or(0, &mut mentions)), |usual| {
            usual
        })
    }

    /// The harness printed much more for it than for most.
    fn printed_most(&self) -> Vec<bool> {
        const BYTES_OF_A_REPORT: usize = 100;
        let printed = |step| {
            let own = self
                .events(step)
                .filter(|moment| moment.process == Trace::TEST_PROCESS);
            own.filter_map(|moment| moment.event.written())
                .map(str::len)
                .sum()
        };
        // The last one is followed by the final report.
        let earlier = self.steps[..self.steps.len() - 1].iter().map(printed);
        above_usual(earlier.chain([0]), |usual| 2 * usual + BYTES_OF_A_REPORT)
    }

    /// The output quotes a line that only its program printed.
    fn quoted(&self) -> Vec<bool> {
        let mut printers = FxHashMap::<&str, Option<usize>>::default();
        for (index, step) in self.steps.iter().enumerate() {
            let texts = self
                .events(step)
                .filter(|moment| moment.process != Trace::TEST_PROCESS);
            for line in texts
                .filter_map(|moment| moment.event.written())
                .flat_map(str::lines)
            {
                let printer = printers.entry(line.trim()).or_insert(Some(index));
                *printer = printer.filter(|&other| other == index);
            }
        }
        let mut marked = vec![false; self.steps.len()];
        for (line, printer) in printers {
            if let Some(index) = printer.filter(|_| line.len() >= SHORTEST_TELLING_LINE) {
                marked[index] = marked[index] || self.output.contains(line);
            }
        }
        marked
    }
}

/// For each step, the name of the last file that the test opened before it ran any code.
pub(super) fn files<'a, 'step>(
    moments: &'a [Moment],
    steps: impl Iterator<Item = &'step Step>,
) -> Vec<Option<&'a str>> {
    let opened = (moments.iter().enumerate()).filter_map(|(index, moment)| match &moment.event {
        Event::Opened(path) if moment.process == Trace::TEST_PROCESS => {
            Some((index, path.rsplit('/').next()?))
        }
        _ => None,
    });
    let opened = Vec::from_iter(opened);
    let file = |step: &Step| {
        let first_run = *(step.stretches.iter()).find(|&&index| !moments[index].hits.is_empty())?;
        Some(
            opened[..opened.partition_point(|open| open.0 < first_run)]
                .last()?
                .1,
        )
    };
    steps.map(file).collect()
}

/// Whether each value is above the `bar` that follows from their median.
fn above_usual(values: impl Iterator<Item = usize>, bar: impl Fn(usize) -> usize) -> Vec<bool> {
    let values = Vec::from_iter(values);
    let mut sorted = values.clone();
    sorted.sort_unstable();
    let bar = bar(sorted[sorted.len() / 2]);
    values.iter().map(|&value| value > bar).collect()
}
