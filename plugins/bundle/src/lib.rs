//! Mirrors HostedClusters and NodePools to an Open Cluster Management hub.
//!
//! A user creates an [`owner`]. It gets one read-only [`work`] in its management cluster's namespace, where the work
//! agent reports on the remote object, the [`target`]. That [`feedback`] is stored as the owner's [`content`].
//!
//! [`plan`] decides an owner's next step and [`reconcile`] takes it. The [`sweep`] deletes works that no owner names.

mod content;
mod feedback;
#[cfg(test)]
mod fixtures;
mod managed_cluster;
mod owner;
mod plan;
mod reconcile;
mod settings;
mod sweep;
mod target;
mod work;

use bulkhead_sdk::Verb::{Create, Delete, Get, List, Patch, Update};
use bulkhead_sdk::prelude::*;

use crate::content::Content;
use crate::owner::{Cluster, ClusterSpec, NodePool, NodePoolSpec, Owner, Scope};
use crate::settings::{Policy, Settings};
use crate::work::{SCOPE_LABEL, Work};

bulkhead_sdk::plugin!(describe);

fn describe(settings: Settings) -> Result<Plugin> {
    let clusters = mirror::<ClusterSpec>(settings.cluster_policy()?);
    let node_pools = mirror::<NodePoolSpec>(settings.node_pool_policy()?).watch(Watch::of::<Cluster>());
    // With no watch of its own, nothing but its timer runs the sweep.
    let sweep = Controller::new("sweep", move |cx| sweep::run(cx, &settings))
        .key(Key::named("orphans"))
        .may::<Work>(&[Get, List, Delete])
        .may::<Cluster>(&[List])
        .may::<NodePool>(&[List]);
    Ok(Plugin::new()
        .controller(clusters)
        .controller(node_pools)
        .controller(sweep)
        .crd(Cluster::crd())
        .crd(NodePool::crd())
        .crd(Content::crd())
        .metric(sweep::ORPHANS_DELETED)
        .metric(reconcile::STALE_DELETES))
}

/// The controller of one kind of owner. An owner reads its work and its content by name, so their changes wake it.
fn mirror<S: Scope>(policy: Policy) -> Controller {
    Controller::new(S::NAME, move |cx| reconcile::run::<S>(cx, &policy))
        .watch(Watch::of::<Owner<S>>().key_by_object())
        .watch(Watch::of::<Work>().labels(Selector::new().is(SCOPE_LABEL, S::NAME)))
        .watch(Watch::of::<Content>())
        .watch(managed_cluster::watch())
        .may::<Owner<S>>(&[Get, Patch])
        .may_set_status::<Owner<S>>()
        .may::<Work>(&[Get, Create, Patch, Delete])
        .may::<Content>(&[Get, Create, Patch, Delete])
        .rule(Rule::on::<Content>(&[Update]).subresource("status"))
        .may_emit_events()
}
