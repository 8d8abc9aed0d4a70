//! What the status page says of the plugins and the caches.

use crate::Refusal;
use crate::running::Running;
use bulkhead_capability::clusters::{ClusterGrant, Clusters};
use bulkhead_leader::Elector;
use bulkhead_runtime::cluster::{Availability, Caches, Content};
use bulkhead_telemetry::status::{CacheStatus, ClusterStatus, PluginStatus};

pub(crate) fn plugin(
    name: &str,
    running: Option<&Running>,
    refusal: Option<&Refusal>,
    elector: Option<&Elector>,
) -> PluginStatus {
    let state = if refusal.is_some() { "refused" } else { "loading" }.into();
    let unloaded =
        PluginStatus { name: name.into(), state, refusal: refusal.map(ToString::to_string), ..PluginStatus::default() };
    let Some(Running { version, digest, settings, environment, account, loaded, .. }) = running else {
        return unloaded;
    };
    let lease_holder = elector.and_then(|elector| elector.holder(name));
    let state = match elector {
        _ if settings.paused => "paused",
        _ if environment.authorizer.dry_run => "dry run",
        Some(_) if !environment.authorizer.writes.is_open() => "standby",
        _ => "running",
    };
    let grant = &environment.authorizer.grant;
    let capabilities =
        grant.oci.iter().map(|registry| format!("oci: {registry}")).chain(grant.verbosity.then(|| "verbosity".into()));
    let capabilities = capabilities.chain(grant.clusters.iter().flat_map(ClusterGrant::lines));
    let capabilities = capabilities.chain(grant.webhooks.iter().map(|grant| format!("webhooks: {grant}")));
    PluginStatus {
        state: state.into(),
        version: version.clone(),
        digest: digest.clone(),
        source: settings.source.as_ref().map(ToString::to_string),
        source_digest: loaded.artifact.as_ref().map(|artifact| artifact.digest().into()),
        namespaces: settings.namespaces.clone().unwrap_or_default(),
        lease_holder,
        service_account: settings.service_account.clone(),
        grant: grant.rules.iter().map(ToString::to_string).chain(capabilities).chain(grant.http.lines()).collect(),
        cpu_seconds: account.usage.cpu().as_secs_f64(),
        memory_bytes: account.usage.memory_bytes(),
        budget: account.status(),
        requests: account.usage.requests(),
        http: environment.http.status(),
        controllers: environment.controllers.iter().map(|controller| controller.status()).collect(),
        clusters: clusters(&environment.clusters),
        ..unloaded
    }
}

pub(crate) fn clusters(clusters: &Clusters) -> Vec<ClusterStatus> {
    let mut all = Vec::new();
    for (name, opened) in clusters.all() {
        let (state, problem) = match opened.as_ref().map(|opened| opened.availability()) {
            Ok(Availability::Connecting | Availability::Closed) => ("connecting", None),
            Ok(Availability::Up | Availability::Slow) => ("up", None),
            Ok(Availability::Down(cause)) => ("down", Some(cause.message)),
            Err(refusal) => ("refused", Some(refusal.message.clone())),
        };
        let mut status = ClusterStatus { name, state: state.into(), problem, ..ClusterStatus::default() };
        if let Ok(opened) = opened {
            status.server = Some(opened.server.to_string());
            status.requests = opened.authorizer.sent();
            status.caches = caches(&opened.authorizer.cluster.caches);
        }
        all.push(status);
    }
    all
}

pub(crate) fn caches(caches: &Caches) -> Vec<CacheStatus> {
    let describe = |store: std::sync::Arc<bulkhead_runtime::cluster::Store>| {
        let shape = match store.spec.shape.content {
            Content::Whole => "whole",
            Content::Metadata => "metadata",
            Content::Fields(_) => "named fields",
        };
        let (objects, bytes) = store.size();
        let filled = store.health().borrow().listed.is_some();
        let problem = store.health().borrow().problem.as_ref().map(ToString::to_string);
        CacheStatus { watch: store.spec.to_string(), shape: shape.into(), objects, bytes, filled, problem }
    };
    let mut all: Vec<_> = caches.all().into_iter().map(describe).collect();
    all.sort_by(|one, other| (&one.watch, &one.shape).cmp(&(&other.watch, &other.shape)));
    all
}
