//! Reads what the runtime wrote down. No I/O.

use rustc_hash::FxHashMap;

use super::expected::LastVisit;
use crate::probe::runtime::values::{FIRST_VISITS, VISITS_AROUND_THE_LAST};

/// For each watch, what one test saw there.
pub(super) struct ValueLog(Vec<Vec<Sighting>>);

pub(super) struct Sighting {
    /// From 1, and counting on through the processes of the test.
    pub visit: u64,
    /// Its place in the log, which orders it among those of other watches.
    pub time: usize,
    /// Whether the next visit, if there was one, was written down too.
    pub is_followed: bool,
    pub value: String,
}

impl ValueLog {
    /// Leaves out what came after the failing step.
    pub fn read(bytes: &[u8], expected: &[LastVisit]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        // For each watch: its processes, in the order in which they came there.
        let mut by_process = Vec::from_iter(expected.iter().map(|_| Vec::<Vec<Sighting>>::new()));
        let mut places = FxHashMap::default();
        for (time, line) in text.lines().enumerate() {
            let Some((process, watch, visit, value)) =
                fields(line).filter(|own| own.1 < expected.len())
            else {
                continue;
            };
            let processes = &mut by_process[watch];
            let place = *places.entry((process, watch)).or_insert_with(|| {
                processes.push(Vec::new());
                processes.len() - 1
            });
            let is_near_the_last =
                visit.saturating_add(1).abs_diff(expected[watch].visit) <= VISITS_AROUND_THE_LAST;
            processes[place].push(Sighting {
                visit,
                time,
                is_followed: visit < FIRST_VISITS || is_near_the_last,
                value: value.to_owned(),
            });
        }
        let in_order = |(processes, last): (Vec<Vec<Sighting>>, &LastVisit)| {
            let mut sightings = Vec::<Sighting>::new();
            for mut own in processes {
                let before = sightings.last().map_or(0, |last| last.visit);
                // Threads can write their lines out of turn.
                own.sort_by_key(|one| one.visit);
                own.iter_mut()
                    .for_each(|one| one.visit = one.visit.saturating_add(before));
                sightings.extend(own);
            }
            sightings.retain(|one| !last.goes_on || one.visit <= last.visit);
            sightings
        };
        Self(by_process.into_iter().zip(expected).map(in_order).collect())
    }

    /// In the order of their visits.
    pub fn at(&self, watch: usize) -> &[Sighting] {
        &self.0[watch]
    }
}

/// The process, the watch, the visit and the value.
fn fields(line: &str) -> Option<(&str, usize, u64, &str)> {
    let mut fields = line.splitn(4, ' ');
    let (process, watch, visit) = (fields.next()?, fields.next()?, fields.next()?);
    Some((
        process,
        watch.parse().ok()?,
        visit.parse().ok()?,
        fields.next()?,
    ))
}
