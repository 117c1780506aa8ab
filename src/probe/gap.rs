//! What is wrong in a failed comparison, in a form that can be set against another failure. No I/O.
//!
//! A change may put the wrong part of a long output right and spoil another, or mend one case of
//! several. The test fails as before, and only the two compared values show the gain.

use rustc_hash::FxHashMap;

use crate::failure::Comparison;
use crate::spectrum::GapChange;

/// Long enough to notice order and white space, and short enough to fit a small number.
const FRAGMENT_BYTES: usize = 3;

/// For each short run of bytes, how much more often one side has it than the other. None is zero.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Gap(FxHashMap<[u8; FRAGMENT_BYTES], i32>);

impl Gap {
    pub fn new(Comparison { sides }: &Comparison) -> Self {
        let mut surplus = FxHashMap::default();
        for (side, sign) in sides.iter().zip([1, -1]) {
            // The padding gives a side's first and last bytes as many fragments as the others.
            let padding = &[b'\n'; FRAGMENT_BYTES - 1][..];
            let padded = [padding, side.trim_end().as_bytes(), padding].concat();
            for &fragment in padded.array_windows() {
                *surplus.entry(fragment).or_insert(0) += sign;
            }
        }
        surplus.retain(|_, count| *count != 0);
        Self(surplus)
    }

    pub fn change_to(&self, later: &Self) -> GapChange {
        let kept_of = |(fragment, &count): (_, &i32)| {
            let other = later.0.get(fragment).copied().unwrap_or(0);
            u64::from(other.clamp(count.min(0), count.max(0)).unsigned_abs())
        };
        let kept: u64 = self.0.iter().map(kept_of).sum();
        let size = self.size();
        if size == 0 {
            return GapChange::default();
        }
        // Rounded up, so that zero means that nothing is new.
        let opened = (100 * (later.size() - kept)).div_ceil(size);
        GapChange {
            closed: (100 * (size - kept) / size) as u32,
            opened: opened.try_into().unwrap_or(u32::MAX),
        }
    }

    fn size(&self) -> u64 {
        let counts = self.0.values();
        counts.map(|count| u64::from(count.unsigned_abs())).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test expects `expected`, and got first `before` and then `after`.
    fn change(expected: &str, before: &str, after: &str) -> (u32, u32) {
        let [before, after] = [before, after].map(|actual| {
            Gap::new(&Comparison {
                sides: [actual.into(), expected.into()],
            })
        });
        let GapChange { closed, opened } = before.change_to(&after);
        (closed, opened)
    }

    #[test]
    fn mending_the_wrong_part_is_told_from_spoiling_a_right_one() {
        let (expected, wrong) = ("one, two, three", "onE, two, thrEe");
        assert_eq!(change(expected, wrong, wrong), (0, 0));
        assert_eq!(change(expected, wrong, "one, two, thrEe"), (50, 0));
        assert_eq!(change(expected, wrong, "onE, tWo, thrEe"), (0, 50));
        assert_eq!(change(expected, wrong, "one, tWo, three"), (100, 50));
        assert_eq!(change("1", "2", "3"), (50, 50));
        assert_eq!(change("same", "same", "other"), (0, 0));
    }
}
