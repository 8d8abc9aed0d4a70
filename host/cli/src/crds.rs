//! `bulkhead crds`: the CRDs that a folder's plugins carry, and that of the `Plugin` resource.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::flags::{EndpointFlags, LoadFlags, OriginFlags};
use crate::print_objects;
use bulkhead_supervisor::objects::definition;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    origins: OriginFlags,

    #[command(flatten)]
    webhooks: EndpointFlags,

    #[command(flatten)]
    load: LoadFlags,
}

/// Prints nothing unless every plugin loads, since a partial list applied with pruning would delete data.
pub async fn execute(args: Args) -> Result<()> {
    let endpoint = args.webhooks.endpoint().unwrap_or_default();
    let mut all = BTreeMap::new();
    for plugin in args.load.only_describing().load_all(args.origins.plugins.as_deref()).await? {
        let plugin = plugin?;
        for crd in plugin.crds(&endpoint)? {
            let name = crd["metadata"]["name"].to_string();
            let (first, same_name) = all.entry(name.clone()).or_insert_with(|| (plugin.name.clone(), crd.clone()));
            ensure!(*same_name == crd, "the plugins {first} and {} carry different CRDs named {name}", plugin.name);
        }
    }
    let of_host = args.origins.plugin_namespace.map(|_| definition());
    print_objects(of_host.into_iter().chain(all.into_values().map(|(_, crd)| crd)))
}
