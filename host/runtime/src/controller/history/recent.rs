//! A controller's most recent runs, whichever key they were for.

use std::collections::VecDeque;

const MOST_RUNS: usize = 100;
const MOST_BYTES: usize = 64 << 10;

/// The records lie end to end, the oldest first, so that adding one allocates nothing.
#[derive(Default)]
pub(super) struct Recent {
    bytes: VecDeque<u8>,
    lengths: VecDeque<usize>,
}

impl Recent {
    pub fn push(&mut self, record: &[u8]) {
        while (self.lengths.len() >= MOST_RUNS || self.bytes.len() + record.len() > MOST_BYTES)
            && let Some(oldest) = self.lengths.pop_front()
        {
            self.bytes.drain(..oldest);
        }
        // Doubling could take it past its bound.
        let needed = self.bytes.len() + record.len();
        if !(needed..=4 * needed).contains(&self.bytes.capacity()) {
            let capacity = needed.max(MOST_BYTES.min(needed + needed / 4));
            self.bytes.shrink_to(capacity);
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend(record);
        self.lengths.push_back(record.len());
    }

    /// The newest first.
    pub fn records(&self) -> impl Iterator<Item = Vec<u8>> {
        self.lengths.iter().rev().scan(self.bytes.len(), |end, length| {
            *end -= length;
            Some(self.bytes.range(*end..*end + length).copied().collect())
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_records_that_fit_are_kept_and_large_ones_leave_no_trace() {
        let mut recent = Recent::default();
        (0..=255).for_each(|number| recent.push(&[number; 20 << 10]));
        assert_eq!(Vec::from_iter(recent.records()), [255, 254, 253].map(|number| vec![number; 20 << 10]));
        assert!(recent.bytes() <= MOST_BYTES);

        let small = |number: u8| vec![number; usize::from(number % 7)];
        (0..=255).for_each(|number| recent.push(&small(number)));
        assert!(recent.records().eq((156..=255).rev().map(small)));
        assert!(recent.bytes() < 2 << 10, "{}", recent.bytes());
    }
}
