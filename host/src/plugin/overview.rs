//! What the status page says of the plugins and the caches.

use super::Refusal;
use super::running::Running;
use crate::cluster::lease::Elector;
use crate::cluster::{Caches, Content};
use crate::observe::metrics::METRICS;
use crate::observe::status::{CacheStatus, PluginStatus};

pub(super) fn plugin(
    name: &str,
    running: Option<&Running>,
    refusal: Option<&Refusal>,
    elector: Option<&Elector>,
) -> PluginStatus {
    let state = if refusal.is_some() { "refused" } else { "loading" }.into();
    let unloaded =
        PluginStatus { name: name.into(), state, refusal: refusal.map(ToString::to_string), ..PluginStatus::default() };
    let Some(Running { version, digest, settings, environment, .. }) = running else { return unloaded };
    let lease_holder = elector.and_then(|elector| elector.holder(name));
    let state = match elector {
        _ if settings.paused => "paused",
        _ if environment.permit.dry_run => "dry run",
        Some(_) if !environment.permit.writes.is_open() => "standby",
        _ => "running",
    };
    let grant = &environment.permit.grant;
    let capabilities =
        grant.oci.iter().map(|registry| format!("oci: {registry}")).chain(grant.verbosity.then(|| "verbosity".into()));
    PluginStatus {
        state: state.into(),
        version: version.clone(),
        digest: digest.clone(),
        lease_holder,
        service_account: settings.service_account.clone(),
        grant: grant.rules.iter().map(ToString::to_string).chain(capabilities).collect(),
        cpu_seconds: METRICS.cpu.with_label_values(&[name]).get(),
        memory_bytes: METRICS.instance_memory.with_label_values(&[name]).get().unsigned_abs(),
        requests: METRICS.requests_of(name),
        controllers: environment.controllers.iter().map(|controller| controller.status()).collect(),
        ..unloaded
    }
}

pub(super) fn caches(caches: &Caches) -> Vec<CacheStatus> {
    let describe = |store: std::sync::Arc<crate::cluster::Store>| {
        let shape = match store.source.shape.content {
            Content::Whole => "whole",
            Content::Metadata => "metadata",
            Content::Fields(_) => "named fields",
        };
        let ((objects, bytes), problem) =
            (store.size(), store.health().borrow().problem.as_ref().map(ToString::to_string));
        CacheStatus { watch: store.source.to_string(), shape: shape.into(), objects, bytes, problem }
    };
    let mut all: Vec<_> = caches.all().into_iter().map(describe).collect();
    all.sort_by(|one, other| (&one.watch, &one.shape).cmp(&(&other.watch, &other.shape)));
    all
}
