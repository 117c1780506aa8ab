//! Whether one sample tends to be greater than another.

use serde::Serialize;

use super::places;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// Of the two-sided Wilcoxon rank-sum test, by the normal approximation with corrections for
    /// ties and continuity.
    pub p_value: f64,
    /// From -1, where the first sample is always the lesser, to 1.
    pub cliffs_d: f64,
    /// Vargha and Delaney's chance that a draw from the first sample is greater, a tie being half.
    pub a12: f64,
}

impl Comparison {
    /// Neither sample may be empty.
    pub fn new(first: &[f64], second: &[f64]) -> Self {
        let (m, n) = (first.len() as f64, second.len() as f64);
        let places = places(&[first, second].concat());
        // Places count from the greatest, so the second sample's give the first one's wins.
        let wins = places[first.len()..]
            .iter()
            .map(|place| place.middle())
            .sum::<f64>()
            - n * (n + 1.0) / 2.0;
        let ties: f64 = places
            .iter()
            .map(|place| f64::from(place.tied).powi(2) - 1.0)
            .sum();
        let variance = m * n / 12.0 * (m + n + 1.0 - ties / ((m + n) * (m + n - 1.0)));
        let excess = (wins - m * n / 2.0).abs() - 0.5;
        let a12 = wins / (m * n);
        Self {
            p_value: if excess > 0.0 {
                libm::erfc(excess / (2.0 * variance).sqrt())
            } else {
                1.0
            },
            cliffs_d: 2.0 * a12 - 1.0,
            a12,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected U and p are from `scipy.stats.mannwhitneyu(method="asymptotic")`.
    #[test]
    fn comparisons_agree_with_scipy() {
        let cases: [(&[u8], &[u8], f64, f64); 3] = [
            (
                &[1, 2, 2, 3, 5, 8, 8, 9, 13],
                &[0, 0, 1, 2, 2, 3, 4],
                51.0,
                0.042_133_231_410,
            ),
            (
                &[1, 2, 3, 4, 5],
                &[6, 7, 8, 9, 10, 11],
                0.0,
                0.008_113_117_266,
            ),
            (&[4, 4], &[4, 4, 4], 3.0, 1.0),
        ];
        for (first, second, u, p_value) in cases {
            let [first, second] = [first, second]
                .map(|sample| sample.iter().copied().map(f64::from).collect::<Vec<_>>());
            let found = Comparison::new(&first, &second);
            let pairs = (first.len() * second.len()) as f64;
            let signs = first
                .iter()
                .flat_map(|a| second.iter().map(move |b| a.total_cmp(b) as i32));
            assert!((found.p_value - p_value).abs() < 1e-11, "{found:?}");
            assert!((found.a12 - u / pairs).abs() < 1e-12);
            assert!((found.cliffs_d - f64::from(signs.sum::<i32>()) / pairs).abs() < 1e-12);
        }
    }
}
