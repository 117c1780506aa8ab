//! Grouping failing tests by likely cause.
//!
//! A group is explained by the block that all of its tests ran and the fewest passing tests did.
//! If `f` failing and `p` passing tests ran that block, saying which ones failed takes
//! ln C(f + p, f) nats. Each cause has a fixed price on top, and the cheapest grouping wins. So
//! failures stay together unless the only code that they share is code that many passing tests
//! run too.

use fixedbitset::FixedBitSet;

use crate::spectrum::{BlockId, Spectrum, Test};

/// In nats. `bench/pairs.py` measures what it gains.
const PRICE_OF_A_CAUSE: f64 = 5.0;
/// Each group costs a ranking and a share of the screen.
const MOST_GROUPS: usize = 5;
/// Bounds the search, which is cubic in the clusters that it starts from.
const MOST_CLUSTERS: usize = 48;

/// Splits the failing tests of `spectrum`, largest group first. Tests that ran none of
/// `candidates` come last, as a group of their own.
pub fn by_cause<'run>(spectrum: &Spectrum<'run>, candidates: &[BlockId]) -> Vec<Vec<&'run Test>> {
    let costs = Costs::new(spectrum, candidates);
    let (mut singles, unexplained): (Vec<_>, Vec<_>) = (0..spectrum.failing.len())
        .map(|test| costs.single(test, spectrum.failing[test]))
        .partition(|single| single.rarest().is_some());
    singles.sort_by_key(Cluster::rarest);

    let mut groups = cheapest_grouping(first_clusters(singles, &costs), &costs);
    groups.iter_mut().for_each(|tests| tests.sort_unstable());
    groups.sort_by_key(|tests| (std::cmp::Reverse(tests.len()), tests[0]));
    if !unexplained.is_empty() {
        groups.push(unexplained.iter().map(|single| single.tests[0]).collect());
    }
    let tests = |group: Vec<usize>| group.iter().map(|&test| spectrum.failing[test]).collect();
    groups.into_iter().map(tests).collect()
}

/// Joins tests whose rarest block is the same. Once there are enough clusters, each further test
/// joins the one that suits it best.
fn first_clusters(singles: Vec<Cluster>, costs: &Costs) -> Vec<Cluster> {
    let mut clusters: Vec<Cluster> = Vec::new();
    for single in singles {
        let host = if clusters.len() == MOST_CLUSTERS {
            let extra = |cluster: &Cluster| costs.of_joining(cluster, &single);
            (clusters.iter_mut()).min_by(|a, b| extra(a).total_cmp(&extra(b)))
        } else {
            (clusters.last_mut()).filter(|last| last.rarest() == single.rarest())
        };
        match host {
            Some(host) => host.absorb(single),
            None => clusters.push(single),
        }
    }
    clusters
}

/// Joins the best pair until one cluster is left, and returns the cheapest stage on the way.
fn cheapest_grouping(mut clusters: Vec<Cluster>, costs: &Costs) -> Vec<Vec<usize>> {
    let mut cheapest = (f64::INFINITY, Vec::new());
    loop {
        let cost: f64 = clusters.iter().map(|cluster| costs.of(cluster)).sum();
        if clusters.len() <= MOST_GROUPS && cost <= cheapest.0 {
            cheapest = (cost, clusters.iter().map(|c| c.tests.clone()).collect());
        }
        let best_pair = (0..clusters.len())
            .flat_map(|later| (0..later).map(move |earlier| (earlier, later)))
            .map(|(a, b)| (costs.of_joining(&clusters[a], &clusters[b]), a, b))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, earlier, later)) = best_pair else {
            return cheapest.1;
        };
        let joined = clusters.remove(later);
        clusters[earlier].absorb(joined);
    }
}

struct Cluster {
    /// Indices into the failing tests.
    tests: Vec<usize>,
    /// The candidates that all of them ran, numbered from the one that fewest passing tests ran.
    shared: FixedBitSet,
}

impl Cluster {
    fn rarest(&self) -> Option<usize> {
        self.shared.minimum()
    }

    fn absorb(&mut self, other: Self) {
        self.tests.extend(other.tests);
        self.shared.intersect_with(&other.shared);
    }
}

struct Costs {
    /// Each block's number in [`Cluster::shared`].
    numbers: Vec<Option<u32>>,
    /// How many passing tests ran the candidate of each number.
    passing_ran: Vec<u32>,
    passing: usize,
}

impl Costs {
    fn new(spectrum: &Spectrum, candidates: &[BlockId]) -> Self {
        let mut by_rarity: Vec<_> = (candidates.iter())
            .map(|&block| (spectrum.tally(block), block))
            .collect();
        by_rarity.sort_by_key(|&(tally, block)| {
            (
                tally.passing_ran,
                std::cmp::Reverse(tally.failing_ran),
                block,
            )
        });
        let mut numbers = vec![None; spectrum.block_count()];
        for (number, &(_, block)) in (0..).zip(&by_rarity) {
            numbers[block as usize] = Some(number);
        }
        Self {
            numbers,
            passing_ran: by_rarity
                .iter()
                .map(|(tally, _)| tally.passing_ran)
                .collect(),
            passing: spectrum.passing.len(),
        }
    }

    fn single(&self, index: usize, test: &Test) -> Cluster {
        let mut shared = FixedBitSet::with_capacity(self.passing_ran.len());
        let ran = test.hits.blocks().filter_map(|b| self.numbers[b as usize]);
        shared.extend(ran.map(|number| number as usize));
        Cluster {
            tests: vec![index],
            shared,
        }
    }

    fn of(&self, cluster: &Cluster) -> f64 {
        self.of_group(cluster.tests.len(), cluster.rarest())
    }

    /// Negative when the two are cheaper as one.
    fn of_joining(&self, a: &Cluster, b: &Cluster) -> f64 {
        let mut words = (a.shared.as_slice().iter().zip(b.shared.as_slice())).enumerate();
        let rarest = words.find_map(|(index, (a, b))| {
            let both = a & b;
            (both != 0).then(|| index * usize::BITS as usize + both.trailing_zeros() as usize)
        });
        self.of_group(a.tests.len() + b.tests.len(), rarest) - self.of(a) - self.of(b)
    }

    fn of_group(&self, failing: usize, rarest: Option<usize>) -> f64 {
        let failing = failing as f64;
        let Some(rarest) = rarest else {
            // Tests that share no code cost more than they would with a cause each.
            return failing * (PRICE_OF_A_CAUSE + libm::log(self.passing as f64 + 2.0));
        };
        let passing = f64::from(self.passing_ran[rarest]);
        let ln_factorial = |n: f64| libm::lgamma(n + 1.0);
        PRICE_OF_A_CAUSE + ln_factorial(failing + passing)
            - ln_factorial(failing)
            - ln_factorial(passing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::Outcome;
    use crate::spectrum::sample;

    /// The sizes of the groups, given how many tests ran each set of blocks.
    fn sizes(failing: &[(usize, &[BlockId])], passing: &[(usize, &[BlockId])]) -> Vec<usize> {
        let mut tests = Vec::new();
        for (outcome, kinds) in [(Outcome::Failed, failing), (Outcome::Passed, passing)] {
            for &(count, blocks) in kinds {
                tests.extend(vec![sample::test("t", outcome, blocks); count]);
            }
        }
        let spectrum = Spectrum::new(1000, &tests);
        let candidates: Vec<_> = spectrum.suspects().collect();
        by_cause(&spectrum, &candidates)
            .iter()
            .map(Vec::len)
            .collect()
    }

    #[test]
    fn forty_failures_do_not_absorb_an_unrelated_one() {
        assert_eq!(
            sizes(&[(1, &[0, 2]), (40, &[0, 1])], &[(20, &[0])]),
            [40, 1]
        );
    }

    #[test]
    fn failures_that_share_rare_code_stay_together() {
        let failing: &[(usize, &[BlockId])] = &[(2, &[0, 1, 2]), (1, &[0, 1, 3]), (1, &[0, 1, 4])];
        assert_eq!(sizes(failing, &[(500, &[0]), (3, &[0, 1])]), [4]);
    }

    #[test]
    fn failures_that_share_no_code_are_apart_even_with_no_passing_test() {
        assert_eq!(sizes(&[(2, &[]), (1, &[1]), (1, &[2])], &[]), [1, 1, 2]);
    }

    #[test]
    fn many_unrelated_failures_make_few_groups_and_none_is_lost() {
        let blocks: Vec<[BlockId; 1]> = (0..200).map(|block| [block]).collect();
        let failing: Vec<_> = blocks.iter().map(|block| (1, &block[..])).collect();
        let sizes = sizes(&failing, &[]);
        assert_eq!((sizes.len(), sizes.iter().sum()), (MOST_GROUPS, 200));
    }
}
