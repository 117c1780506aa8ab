/// Splits `cents` into shares that differ by at most one.
pub fn split(cents: u32, people: usize) -> Vec<u32> {
    let mut shares = vec![cents / people as u32; people];
    let left_over = cents as usize % people;
    for person in 0..left_over {
        shares[people - person] += 1; // FAULT
    }
    shares
}

#[cfg(feature = "tips")]
pub fn with_tip(cents: u32) -> u32 {
    cents + cents / 10
}

#[cfg(test)]
mod tests {
    #[test]
    fn splits_evenly() {
        assert_eq!(super::split(900, 3), [300, 300, 300]);
    }

    #[test]
    #[cfg(feature = "tips")]
    fn adds_a_tenth() {
        assert_eq!(super::with_tip(1000), 1100);
    }
}
