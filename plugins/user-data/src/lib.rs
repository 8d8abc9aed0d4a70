//! Keeps the two Secrets that Karpenter's nodes boot from, for each HyperShift cluster that uses Karpenter on AWS.
//!
//! There is one pair for each [`pool`]. [`generate`] works out what its nodes boot with, [`secrets`] how that is stored
//! and [`retire`] what becomes of older Secrets; none of them calls the host. [`live`] reads, [`store`] writes, and
//! [`reconcile`] puts them in order.

mod cluster;
mod failure;
#[cfg(test)]
mod fixture;
mod generate;
mod live;
mod names;
mod pool;
mod reconcile;
mod retire;
mod secrets;
mod settings;
mod store;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;

use crate::cluster::HostedCluster;
use crate::settings::Settings;

bulkhead_sdk::plugin!(describe);

fn describe(settings: Settings) -> Result<Plugin> {
    let controller = Controller::new("karpenter", move |cx| reconcile::run(cx, &settings))
        .watch(Watch::of::<HostedCluster>().keep(cluster::FIELDS).key_by_object())
        .watch(store::watch())
        // Only metadata is cached. The few that matter are read live, and these watches tell when to read again.
        .watch(Watch::of::<Secret>().metadata_only())
        .watch(Watch::of::<ConfigMap>().metadata_only())
        .may::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch, Verb::Delete])
        .may::<ConfigMap>(&[Verb::Get])
        .may_emit_events();
    Ok(Plugin::new().controller(controller).may_pull_images(&["*"]))
}
