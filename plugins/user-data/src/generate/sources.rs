//! What generation reads, behind a trait so that it can be tested without a cluster.

use std::collections::BTreeMap;

use bulkhead_sdk::Key;
use bulkhead_sdk::types::{ConfigMap, Secret};

use crate::failure::{Failure, Reason, Result};

/// Everything outside the `HostedCluster` that generation reads.
pub trait Sources {
    fn secret(&self, key: &Key) -> Result<Option<Secret>>;
    fn config_map(&self, key: &Key) -> Result<Option<ConfigMap>>;
    fn config_maps(&self, namespace: &str, labels: &[(&str, &str)]) -> Result<Vec<ConfigMap>>;
    fn image_files<const N: usize>(&self, image: &str, paths: [&str; N]) -> Result<[Option<Vec<u8>>; N]>;
    fn image_labels(&self, image: &str) -> Result<BTreeMap<String, String>>;
}

pub fn secret_value(sources: &impl Sources, key: &Key, field: &str) -> Result<Vec<u8>> {
    let data = sources.secret(key)?.map(|secret| secret.data);
    required("Secret", key, data, field).map(|bytes| bytes.0)
}

pub fn config_value(sources: &impl Sources, key: &Key, field: &str) -> Result<String> {
    required("ConfigMap", key, sources.config_map(key)?.map(|config| config.data), field)
}

fn required<T>(kind: &str, key: &Key, data: Option<BTreeMap<String, T>>, field: &str) -> Result<T> {
    let missing = |problem: &str| -> Failure { Reason::InputMissing.because(format!("{kind} {key} {problem}")) };
    data.ok_or_else(|| missing("does not exist"))?.remove(field).ok_or_else(|| missing(&format!("has no key {field}")))
}
