//! `bulkhead crds`: the CRDs that a folder's plugins carry.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::flags::FolderFlags;
use crate::print;

/// Prints nothing unless every plugin loads, since a partial list applied with pruning would delete data.
pub async fn execute(args: FolderFlags) -> Result<()> {
    let mut all = BTreeMap::new();
    for plugin in args.load.load_all(&args.plugins).await? {
        let plugin = plugin?;
        for crd in plugin.manifest.crds()? {
            let name = crd["metadata"]["name"].to_string();
            let (first, same_name) = all.entry(name.clone()).or_insert_with(|| (plugin.name.clone(), crd.clone()));
            ensure!(*same_name == crd, "the plugins {first} and {} carry different CRDs named {name}", plugin.name);
        }
    }
    print(&all.values().map(|(_, crd)| format!("---\n{}", bulkhead_yaml::to_string(crd))).collect::<String>())
}
