//! Finds the least value of a smooth function.

use std::collections::VecDeque;

use nalgebra::DVector;

/// L-BFGS from the origin. `objective` gives the value and the gradient at a point.
pub(super) fn minimise(
    dimensions: usize,
    objective: impl Fn(&DVector<f64>) -> (f64, DVector<f64>),
) -> DVector<f64> {
    const MOST_STEPS: usize = 100;
    const MEMORY: usize = 12;
    let mut point = DVector::zeros(dimensions);
    let (mut value, mut gradient) = objective(&point);
    let mut history = VecDeque::new();
    for _ in 0..MOST_STEPS {
        let direction = descent_direction(&gradient, &history);
        let slope = direction.dot(&gradient);
        let mut lengths = (0..20).map(|halvings| 0.5f64.powi(halvings));
        let Some((step, (next_value, next_gradient))) = lengths.find_map(|length| {
            let step = &direction * length;
            let next = objective(&(&point + &step));
            (next.0 < value + 1e-4 * length * slope).then_some((step, next))
        }) else {
            break;
        };
        point += &step;
        if value - next_value < 1e-6 * value {
            break;
        }
        let change = &next_gradient - &gradient;
        // The listwise loss is not convex, and negative curvature would turn the search uphill.
        if step.dot(&change) > 0.0 {
            history.truncate(MEMORY - 1);
            history.push_front((step, change));
        }
        (value, gradient) = (next_value, next_gradient);
    }
    point
}

/// The two-loop recursion over (step, change of gradient) pairs, newest first.
fn descent_direction(
    gradient: &DVector<f64>,
    history: &VecDeque<(DVector<f64>, DVector<f64>)>,
) -> DVector<f64> {
    let mut direction = -gradient;
    let mut shares = Vec::new();
    for (step, change) in history {
        let share = step.dot(&direction) / step.dot(change);
        direction -= change * share;
        shares.push(share);
    }
    direction *= match history.front() {
        Some((step, change)) => step.dot(change) / change.norm_squared(),
        None => 1.0 / gradient.norm().max(1.0),
    };
    for ((step, change), share) in history.iter().zip(shares).rev() {
        direction += step * (share - change.dot(&direction) / step.dot(change));
    }
    direction
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minimiser_follows_rosenbrocks_valley() {
        let found = minimise(2, |point| {
            let (x, y) = (point[0], point[1]);
            let gradient = [
                2.0 * (x - 1.0) - 400.0 * x * (y - x * x),
                200.0 * (y - x * x),
            ];
            (
                (1.0 - x).powi(2) + 100.0 * (y - x * x).powi(2),
                DVector::from_row_slice(&gradient),
            )
        });
        assert!(
            found.iter().all(|value| (value - 1.0).abs() < 1e-3),
            "{found}"
        );
    }
}
