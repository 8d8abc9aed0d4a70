//! Follows the installed objects, with one watch for each kind.

use bulkhead_sdk::prelude::*;
use serde::de::DeserializeOwned;

use crate::manifest::{MANAGED_BY, Manifest, Role};

/// Starts the watch of the manifest's kind, or keeps it alive. It holds only what the installer reads.
pub fn add(cx: &Context, manifest: &Manifest) -> Result<(), ApiError> {
    let watch = Watch::dynamic(name(manifest), manifest.entry.kind()).labels(Selector::new().has(MANAGED_BY));
    let watch = match manifest.role() {
        Role::Crd => watch.keep(["metadata", "spec.versions.name", "status.conditions"]),
        Role::Deployment => watch.keep(["metadata", "spec.replicas", "status"]),
        _ => watch.metadata_only(),
    };
    cx.add_watch(&watch).map(drop)
}

/// The manifest's object, with the pass's own writes. The watch lacks it until it is filled and the object is labelled.
pub fn read<T: DeserializeOwned>(cx: &Context, manifest: &Manifest) -> Result<Option<T>, ApiError> {
    let key = manifest.entry.key();
    match cx.watch(&name(manifest)).get(&key) {
        Ok(Some(object)) => Ok(Some(object)),
        _ => cx.dynamic(manifest.entry.kind()).get(&key),
    }
}

fn name(manifest: &Manifest) -> String {
    let Kind { api_version, kind } = manifest.entry.kind();
    format!("{api_version} {kind}")
}
