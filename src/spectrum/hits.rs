//! One test's row of the spectrum.

use super::BlockId;

/// The blocks that one test ran, and how often.
///
/// Held as LEB128 pairs of (gap from the previous block, count). That takes about two bytes for
/// each hit, which keeps the matrix of a large workspace in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Hits(#[serde(with = "serde_bytes")] Vec<u8>);

impl Hits {
    /// Takes pairs in any order. Counts of one block add up, and zero counts are dropped.
    pub fn new(mut counts: Vec<(BlockId, u64)>) -> Self {
        counts.retain(|&(_, count)| count > 0);
        counts.sort_by_key(|&(block, _)| block);
        let mut bytes = Vec::with_capacity(counts.len() * 2);
        let mut previous = 0;
        for same_block in counts.chunk_by(|a, b| a.0 == b.0) {
            let block = same_block[0].0;
            let count = same_block
                .iter()
                .fold(0u64, |sum, hit| sum.saturating_add(hit.1));
            push_number(&mut bytes, (block - previous).into());
            push_number(&mut bytes, count);
            previous = block;
        }
        bytes.shrink_to_fit();
        Self(bytes)
    }

    /// Adds hits of blocks that all come after its own.
    pub fn append(&mut self, later: &Self) {
        if later.is_empty() {
            return;
        }
        let mut previous = self.blocks().last().unwrap_or(0);
        self.0.reserve_exact(later.0.len());
        for (block, count) in later.iter() {
            push_number(&mut self.0, (block - previous).into());
            push_number(&mut self.0, count);
            previous = block;
        }
    }

    /// The pairs as they are held, which is also how a saved run holds them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each block with its count, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (BlockId, u64)> + '_ {
        let mut bytes = self.0.iter();
        let mut block: BlockId = 0;
        std::iter::from_fn(move || {
            block = block.saturating_add(next_number(&mut bytes)? as BlockId);
            Some((block, next_number(&mut bytes)?))
        })
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + '_ {
        self.iter().map(|(block, _)| block)
    }

    /// How often `block` ran. This scans the row: use [`Hits::iter`] to ask about many blocks.
    pub fn count(&self, block: BlockId) -> u64 {
        let first_not_before = self.iter().find(|hit| hit.0 >= block);
        first_not_before
            .filter(|hit| hit.0 == block)
            .map_or(0, |hit| hit.1)
    }

    /// The same hits in a program where block `b` has the id `new_ids[b]`.
    pub fn renumbered(&self, new_ids: &[BlockId]) -> Self {
        self.mapped(|block| std::iter::once(new_ids[block as usize]))
    }

    /// With the count of each block `b` given to each of the blocks `new_ids(b)`.
    pub fn mapped<Ids: Iterator<Item = BlockId>>(&self, new_ids: impl Fn(BlockId) -> Ids) -> Self {
        let moved = |(block, count)| new_ids(block).map(move |new| (new, count));
        Self::new(self.iter().flat_map(moved).collect())
    }
}

fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
fn next_number(bytes: &mut std::slice::Iter<'_, u8>) -> Option<u64> {
    let mut number = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.next()?;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_sorted_summed_and_free_of_zeros() {
        let hits = Hits::new(vec![
            (300_000, u64::MAX),
            (7, 2),
            (0, 1),
            (9, 0),
            (7, 200),
            (300_000, 1),
        ]);
        let expected = [(0, 1), (7, 202), (300_000, u64::MAX)];
        assert_eq!(hits.iter().collect::<Vec<_>>(), expected);
        assert_eq!([hits.count(7), hits.count(8), hits.count(9)], [202, 0, 0]);
    }
}
