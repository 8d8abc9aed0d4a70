//! The last run of each key, within a number of bytes.
//!
//! A map would take more for each entry than the record does. So keys are hashed into buckets, each of which holds its
//! records end to end, the oldest first. A key that runs all the time replaces only its own.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::bytes::{push_framed, take_framed};
use super::record::key_bytes;

/// Roughly what a bucket takes besides its records.
const BUCKET_BYTES: usize = 56;

#[derive(Default)]
pub(super) struct LastRuns {
    buckets: BTreeMap<u8, Vec<u8>>,
    hasher: RandomState,
    bytes: usize,
}

impl LastRuns {
    /// Past `most_bytes`, the oldest records in its bucket make room for it, and it is dropped if that is too little.
    pub fn insert(&mut self, record: &[u8], most_bytes: usize) {
        let key = key_bytes(record);
        let bucket = self.buckets.entry(self.hasher.hash_one(key) as u8).or_default();
        let elsewhere = self.bytes - bucket.len();
        let earlier = records(bucket).find_map(|(range, it)| it.starts_with(key).then_some(range));
        if let Some(earlier) = earlier {
            bucket.drain(earlier);
        }
        bucket.reserve_exact(record.len() + size_of::<u32>());
        push_framed(bucket, record);
        let excess = (elsewhere + bucket.len()).saturating_sub(most_bytes);
        let kept = records(bucket).map(|(range, _)| range.start).find(|start| *start >= excess);
        bucket.drain(..kept.unwrap_or(bucket.len()));
        if bucket.capacity() > bucket.len() + bucket.len() / 8 {
            bucket.shrink_to_fit();
        }
        self.bytes = elsewhere + bucket.len();
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let bucket = self.buckets.get(&(self.hasher.hash_one(key) as u8))?;
        records(bucket).map(|(_, record)| record).find(|record| record.starts_with(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.buckets.values().flat_map(|bucket| records(bucket)).map(|(_, record)| record)
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.buckets.len() * BUCKET_BYTES
    }
}

/// Each with the place that it takes in the bucket.
pub(super) fn records(bucket: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    let mut rest = bucket;
    std::iter::from_fn(move || {
        let start = bucket.len() - rest.len();
        let record = take_framed(&mut rest)?;
        Some((start..bucket.len() - rest.len(), record))
    })
}
