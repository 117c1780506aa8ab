//! The spectrum-based formulas.

use super::{Contingency, ratio};

pub(super) struct Formula {
    pub name: &'static str,
    pub definition: &'static str,
    pub score: fn(Contingency) -> f64,
}

const fn formula(
    name: &'static str,
    definition: &'static str,
    score: fn(Contingency) -> f64,
) -> Formula {
    Formula {
        name,
        definition,
        score,
    }
}

/// Ochiai comes first, for [`super::Scorer::OCHIAI`].
#[rustfmt::skip]
pub(super) static FORMULAS: [Formula; 34] = [
    formula("ochiai", "ef / sqrt((ef + nf)(ef + ep))",
        |c| ratio(c.ef, (c.failing() * (c.ef + c.ep)).sqrt())),
    formula("tarantula", "f / (f + p), where f = ef / (ef + nf) and p = ep / (ep + np)",
        tarantula),
    formula("dstar", "ef^2 / (ep + nf)",
        |c| ratio(c.ef * c.ef, c.ep + c.nf)),
    formula("er1a", "np if nf = 0, otherwise -1",
        |c| if c.nf == 0.0 { c.np } else { -1.0 }),
    formula("er1b", "ef - ep / (ep + np + 1)",
        |c| c.ef - c.ep / (c.passing() + 1.0)),
    formula("er5a", "ef",
        |c| c.ef),
    formula("er5b", "ef / n",
        |c| ratio(c.ef, c.all())),
    formula("er5c", "1 if nf = 0, otherwise 0",
        |c| f64::from(c.nf == 0.0)),
    formula("ample", "abs(ef / (ef + nf) - ep / (ep + np))",
        |c| c.lean_to_failing().abs()),
    formula("anderberg", "ef / (ef + 2(nf + ep))",
        |c| ratio(c.ef, c.ef + 2.0 * (c.nf + c.ep))),
    formula("dice", "2ef / (ef + nf + ep)",
        |c| ratio(2.0 * c.ef, c.ef + c.nf + c.ep)),
    formula("euclid", "sqrt(ef + np)",
        |c| (c.ef + c.np).sqrt()),
    formula("goodman", "(2ef - nf - ep) / (2ef + nf + ep)",
        |c| ratio(2.0 * c.ef - c.nf - c.ep, 2.0 * c.ef + c.nf + c.ep)),
    formula("gp02", "2(ef + sqrt(np)) + sqrt(ep)",
        |c| 2.0 * (c.ef + c.np.sqrt()) + c.ep.sqrt()),
    formula("gp03", "sqrt(abs(ef^2 - sqrt(ep)))",
        |c| (c.ef * c.ef - c.ep.sqrt()).abs().sqrt()),
    formula("gp13", "ef (1 + 1 / (2ep + ef))",
        |c| c.ef + ratio(c.ef, 2.0 * c.ep + c.ef)),
    formula("gp19", "ef sqrt(abs(ep - ef + nf - np))",
        |c| c.ef * (c.ep - c.ef + c.nf - c.np).abs().sqrt()),
    formula("hamann", "(ef + np - nf - ep) / n",
        |c| ratio(c.ef + c.np - c.nf - c.ep, c.all())),
    formula("hamming", "ef + np",
        |c| c.ef + c.np),
    formula("jaccard", "ef / (ef + nf + ep)",
        |c| ratio(c.ef, c.ef + c.nf + c.ep)),
    formula("kulczynski1", "ef / (nf + ep)",
        |c| ratio(c.ef, c.nf + c.ep)),
    formula("kulczynski2", "(ef / (ef + nf) + ef / (ef + ep)) / 2",
        |c| (ratio(c.ef, c.failing()) + ratio(c.ef, c.ef + c.ep)) / 2.0),
    formula("m1", "(ef + np) / (nf + ep)",
        |c| ratio(c.ef + c.np, c.nf + c.ep)),
    formula("m2", "ef / (ef + np + 2(nf + ep))",
        |c| ratio(c.ef, c.ef + c.np + 2.0 * (c.nf + c.ep))),
    formula("ochiai2", "ef np / sqrt((ef + ep)(nf + np)(ef + nf)(ep + np))",
        |c| ratio(c.ef * c.np, ((c.ef + c.ep) * (c.nf + c.np) * c.failing() * c.passing()).sqrt())),
    formula("rogers-tanimoto", "(ef + np) / (ef + np + 2(nf + ep))",
        |c| ratio(c.ef + c.np, c.ef + c.np + 2.0 * (c.nf + c.ep))),
    formula("russell-rao", "ef / n",
        |c| ratio(c.ef, c.all())),
    formula("simple-matching", "(ef + np) / n",
        |c| ratio(c.ef + c.np, c.all())),
    formula("sokal", "2(ef + np) / (2(ef + np) + nf + ep)",
        |c| ratio(2.0 * (c.ef + c.np), 2.0 * (c.ef + c.np) + c.nf + c.ep)),
    formula("sorensen-dice", "2ef / (2ef + nf + ep)",
        |c| ratio(2.0 * c.ef, 2.0 * c.ef + c.nf + c.ep)),
    formula("wong1", "ef",
        |c| c.ef),
    formula("wong2", "ef - ep",
        |c| c.ef - c.ep),
    formula("wong3", "ef - ep, where passing tests weigh 0.1 after the 2nd and 0.001 after the 10th",
        wong3),
    formula("zoltar", "ef / (ef + nf + ep + 10000 nf ep / ef)",
        |c| ratio(c.ef, c.ef + c.nf + c.ep + ratio(10_000.0 * c.nf * c.ep, c.ef))),
];

fn tarantula(counts: Contingency) -> f64 {
    let failing_share = counts.ef * counts.passing().max(1.0);
    ratio(failing_share, failing_share + counts.ep * counts.failing())
}

/// Summed in thousandths, which are exact.
fn wong3(Contingency { ef, ep, .. }: Contingency) -> f64 {
    let passing = 1000.0 * ep.min(2.0) + 100.0 * (ep - 2.0).clamp(0.0, 8.0) + (ep - 10.0).max(0.0);
    (1000.0 * ef - passing) / 1000.0
}
