//! Turns the movements of a process's counters into the blocks that ran between its stops.
//!
//! Many blocks have no counter, but a sum of others: the code after a loop may count as the
//! function's entries less its early returns. While a call is under way such a sum can rise too
//! soon and then fall again. So a fall takes back the latest rise.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::FunctionKey;
use super::index::Index;
use crate::spectrum::{BlockId, Hits};

/// By how much the counters of some function instances have risen.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CounterChanges {
    /// Each with its number of counters.
    functions: Vec<(FunctionKey, u32)>,
    gains: Vec<u64>,
}

impl CounterChanges {
    pub fn push(&mut self, key: FunctionKey, gains: impl ExactSizeIterator<Item = u64>) {
        self.functions.push((key, gains.len() as u32));
        self.gains.extend(gains);
    }

    pub fn functions(&self) -> usize {
        self.functions.len()
    }

    fn iter(&self) -> impl Iterator<Item = (FunctionKey, &[u64])> {
        let mut rest = &self.gains[..];
        (self.functions.iter())
            .map_while(move |&(key, count)| Some((key, rest.split_off(..count as usize)?)))
    }
}

/// The hits of each stretch, given its process and its changes. Only blocks in `whole`, the repaired
/// hits of the whole test, can have run.
pub(super) fn hits<'a>(
    index: &Index,
    stretches: impl Iterator<Item = (u32, &'a CounterChanges)>,
    whole: &Hits,
) -> Vec<Hits> {
    let mut ledgers: FxHashMap<BlockId, Ledger> =
        FxHashMap::from_iter(whole.blocks().map(|block| (block, Ledger::default())));
    let mut last_activity = FxHashMap::default();
    let mut count = 0;
    for (process, changes) in stretches {
        for (key, gains) in changes.iter() {
            let Some(&Some(shape)) = index.instances.get(&key) else {
                continue;
            };
            let shape = &index.shapes[shape];
            last_activity.insert(shape.body, count);
            for sums in shape.counts.chunk_by(|a, b| a.0 == b.0) {
                if let Some(ledger) = ledgers.get_mut(&sums[0].0) {
                    ledger.add(process, count, sums[0].1.evaluate(gains));
                }
            }
        }
        count += 1;
    }
    // The counters of a call that never returned can hide a block altogether.
    for (&body, &stretch) in &last_activity {
        for block in &index.bodies[body].blocks {
            let hidden = ledgers.get_mut(&block.id);
            if let Some(ledger) = hidden.filter(|ledger| ledger.rises.is_empty()) {
                ledger.rises.push((0, stretch, 1));
            }
        }
    }
    let mut hits = vec![Vec::new(); count];
    for (block, ledger) in ledgers {
        for (_, stretch, rise) in ledger.rises {
            hits[stretch].push((block, rise));
        }
    }
    hits.into_iter().map(Hits::new).collect()
}

/// The history of one block's count.
#[derive(Default)]
struct Ledger {
    /// The process, the stretch and the amount, in order.
    rises: Vec<(u32, usize, u64)>,
    /// By process, a fall that came before the rise which it belongs to.
    debts: FxHashMap<u32, u64>,
}

impl Ledger {
    fn add(&mut self, process: u32, stretch: usize, change: i64) {
        let mut amount = change.unsigned_abs();
        if change > 0 {
            if let Some(debt) = self.debts.get_mut(&process) {
                (*debt, amount) = (debt.saturating_sub(amount), amount.saturating_sub(*debt));
            }
            self.rises
                .extend((amount > 0).then_some((process, stretch, amount)));
            return;
        }
        while amount > 0 {
            let Some(latest) = self.rises.iter().rposition(|rise| rise.0 == process) else {
                *self.debts.entry(process).or_default() += amount;
                return;
            };
            let rise = &mut self.rises[latest].2;
            (*rise, amount) = (rise.saturating_sub(amount), amount.saturating_sub(*rise));
            if *rise == 0 {
                self.rises.remove(latest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fall_takes_back_the_latest_rise_of_its_own_process() {
        let mut ledger = Ledger::default();
        let changes = [(0, 2), (0, 1), (1, 1), (0, -2), (2, -1), (2, 3)];
        for (stretch, (process, change)) in changes.into_iter().enumerate() {
            ledger.add(process, stretch, change);
        }
        assert_eq!(ledger.rises, [(0, 0, 1), (1, 2, 1), (2, 5, 2)]);
    }
}
