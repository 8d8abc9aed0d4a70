//! Reads a cluster's inputs from the API server and from registries.

use std::collections::BTreeMap;

use bulkhead_sdk::oci::Image;
use bulkhead_sdk::types::{ConfigMap, Secret};
use bulkhead_sdk::{ApiError, Context, ErrorKind, Key, Resource, Selector};
use serde::de::DeserializeOwned;

use crate::cluster::HostedCluster;
use crate::failure::{Failure, Reason, Result};
use crate::generate::Sources;

pub struct Live<'a> {
    cx: &'a Context,
    pull_secret: Key,
}

impl<'a> Live<'a> {
    pub fn new(cx: &'a Context, cluster: &HostedCluster) -> Self {
        Self { cx, pull_secret: cluster.key().sibling(&cluster.spec.pull_secret.name) }
    }

    fn get<T: Resource + DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        match self.cx.api().get(key) {
            // The name comes from the cluster's spec, and may be one that no object can have.
            Err(error) if error.kind == ErrorKind::BadRequest => Ok(None),
            object => Ok(object?),
        }
    }

    fn open(&self, image: &str) -> Result<Image> {
        Image::open(self.cx, image, Some(&self.pull_secret)).map_err(|error| unavailable(image, &error))
    }
}

impl Sources for Live<'_> {
    fn secret(&self, key: &Key) -> Result<Option<Secret>> {
        self.get(key)
    }

    fn config_map(&self, key: &Key) -> Result<Option<ConfigMap>> {
        self.get(key)
    }

    /// One list shows one moment. Names from the cache could miss a config, and so give a hash that replaces nodes.
    fn config_maps(&self, namespace: &str, labels: &[(&str, &str)]) -> Result<Vec<ConfigMap>> {
        let selector = labels.iter().fold(Selector::new(), |selector, (label, value)| selector.is(label, value));
        Ok(self.cx.api().namespace(namespace).labels(selector).list()?)
    }

    fn image_files<const N: usize>(&self, image: &str, paths: [&str; N]) -> Result<[Option<Vec<u8>>; N]> {
        let opened = self.open(image)?;
        let mut files = [const { None }; N];
        for (file, path) in files.iter_mut().zip(paths) {
            *file = opened.read(path).map_err(|error| unavailable(image, &error))?;
        }
        Ok(files)
    }

    fn image_labels(&self, image: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.open(image)?.labels())
    }
}

fn unavailable(image: &str, error: &ApiError) -> Failure {
    Reason::ImageUnavailable.because(format!("cannot read image {image}: {error}"))
}
