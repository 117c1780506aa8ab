//! Feature selectors: how well "the test ran this block" tells failing tests from passing ones.

use super::{Contingency, ratio};

pub(super) struct Selector {
    pub name: &'static str,
    pub constrained_name: &'static str,
    pub definition: &'static str,
    /// `None` for Relief, which is no function of the counts.
    pub score: Option<fn(Contingency) -> f64>,
}

pub(super) static SELECTORS: [Selector; 6] = [
    Selector {
        name: "cs",
        constrained_name: "cfs-cs",
        definition: "chi-squared",
        score: Some(chi_squared),
    },
    Selector {
        name: "fs",
        constrained_name: "cfs-fs",
        definition: "Fisher score",
        score: Some(fisher_score),
    },
    Selector {
        name: "gr",
        constrained_name: "cfs-gr",
        definition: "gain ratio",
        score: Some(gain_ratio),
    },
    Selector {
        name: "ig",
        constrained_name: "cfs-ig",
        definition: "information gain",
        score: Some(information_gain),
    },
    Selector {
        name: "rf",
        constrained_name: "cfs-rf",
        definition: "ReliefF",
        score: None,
    },
    Selector {
        name: "su",
        constrained_name: "cfs-su",
        definition: "symmetrical uncertainty",
        score: Some(symmetrical_uncertainty),
    },
];

fn chi_squared(counts: Contingency) -> f64 {
    let Contingency { ef, ep, nf, np } = counts;
    let margins = (ef + ep) * (nf + np) * (counts.failing() * counts.passing());
    ratio(counts.all() * (ef * np - ep * nf).powi(2), margins)
}

/// The variance between the two classes over the variance within them.
fn fisher_score(counts: Contingency) -> f64 {
    let Contingency { ef, ep, nf, np } = counts;
    let (failing, passing) = (counts.failing(), counts.passing());
    let between = ratio(failing * passing, counts.all()) * counts.lean_to_failing().powi(2);
    ratio(between, ratio(ef * nf, failing) + ratio(ep * np, passing))
}

/// Mutual information, in bits.
fn information_gain(counts: Contingency) -> f64 {
    let Contingency { ef, ep, nf, np } = counts;
    let cell = |tests: f64, side: f64, class: f64| {
        if tests == 0.0 {
            return 0.0;
        }
        tests / counts.all() * libm::log2(tests * counts.all() / (side * class))
    };
    let mut terms = [
        cell(ef, ef + ep, counts.failing()),
        cell(ep, ef + ep, counts.passing()),
        cell(nf, nf + np, counts.failing()),
        cell(np, nf + np, counts.passing()),
    ];
    // The terms nearly cancel. A fixed order gives mirrored tables the same rounding error.
    terms.sort_unstable_by(f64::total_cmp);
    terms.iter().sum::<f64>().max(0.0)
}

fn gain_ratio(counts: Contingency) -> f64 {
    ratio(information_gain(counts), coverage_entropy(counts))
}

fn symmetrical_uncertainty(counts: Contingency) -> f64 {
    let entropies = coverage_entropy(counts) + entropy(counts.failing(), counts.passing());
    ratio(2.0 * information_gain(counts), entropies)
}

fn coverage_entropy(Contingency { ef, ep, nf, np }: Contingency) -> f64 {
    entropy(ef + ep, nf + np)
}

fn entropy(some: f64, others: f64) -> f64 {
    if some == 0.0 || others == 0.0 {
        return 0.0;
    }
    let term = |tests: f64| tests / (some + others) * libm::log2((some + others) / tests);
    term(some) + term(others)
}
