//! Sets the host's log level from OpenShift's ClusterVersionOperator object, and reports there that it did.

mod decide;
mod level;
mod objects;
mod settings;

use std::time::Duration;

use bulkhead_sdk::host;
use bulkhead_sdk::log::Level;
use bulkhead_sdk::prelude::*;
use serde_json::json;

use decide::Cluster;
use level::{host_level, name};
use objects::{ClusterVersion, ClusterVersionOperator, FeatureGate};
use settings::Settings;

/// The name of the ClusterVersionOperator, of the FeatureGate and of the controller's only key.
const CLUSTER: &str = "cluster";
/// The name of the ClusterVersion.
const VERSION: &str = "version";

bulkhead_sdk::plugin!(describe);

fn describe(settings: Settings) -> Result<Plugin> {
    settings.check()?;
    let hypershift = settings.hypershift;
    let asks_for_release = settings.asks_for_release();
    let mut controller =
        Controller::new("log-level", move |cx| reconcile(cx, &settings)).key(Key::named(CLUSTER)).on_every_replica();
    if !hypershift {
        controller = controller
            .watch(Watch::of::<ClusterVersionOperator>().only(CLUSTER).optional())
            .watch(Watch::of::<FeatureGate>().only(CLUSTER).optional())
            .rule(Rule::on::<ClusterVersionOperator>(&[Verb::Patch]).subresource("status").names([CLUSTER]));
        if asks_for_release {
            controller = controller.watch(Watch::of::<ClusterVersion>().only(VERSION).optional());
        }
    }
    Ok(Plugin::new().controller(controller).may_set_verbosity())
}

fn reconcile(cx: &Context, settings: &Settings) -> Result<Action> {
    let cluster = if settings.hypershift { Cluster::default() } else { read(cx, settings)? };
    let wanted = cluster.wanted(settings);
    // In this order, so that the status never reports a level that is not in force.
    apply(wanted.level).context("setting the log level")?;
    if let Some(operator) = wanted.source {
        acknowledge(cx, operator).context("updating the status")?;
    }
    log::debug!("configuration synced");
    Ok(Action::RequeueAfter(Duration::from_secs(settings.resync_seconds.unsigned_abs())))
}

fn read(cx: &Context, settings: &Settings) -> Result<Cluster> {
    Ok(Cluster {
        operator: cx.cache().get(&Key::named(CLUSTER))?,
        gate: cx.cache().get(&Key::named(CLUSTER))?,
        version: if settings.asks_for_release() { cx.cache().get(&Key::named(VERSION))? } else { None },
    })
}

fn apply(level: &str) -> Result<()> {
    let known = host_level(level);
    let old = host::verbosity()?;
    let new = known.unwrap_or(Level::Info);
    if old != new {
        host::set_verbosity(new)?;
        log::info!("log level changed from {} to {}", name(old), name(new));
    }
    if known.is_none() {
        log::warn!("operatorLogLevel {level:?} is not known, so the log level is info");
    }
    Ok(())
}

fn acknowledge(cx: &Context, operator: &ClusterVersionOperator) -> Result<(), ApiError> {
    let Some(generation) = operator.unobserved_generation() else { return Ok(()) };
    let status =
        cx.api::<ClusterVersionOperator>().subresource("status").if_version(&operator.metadata.resource_version);
    let Err(error) = status.merge_patch(&operator.key(), &json!({"status": {"observedGeneration": generation}})) else {
        return Ok(());
    };
    match error.kind {
        // The object has changed or gone, and that runs the key again.
        ErrorKind::Conflict | ErrorKind::NotFound | ErrorKind::KindNotServed => Ok(()),
        // Every replica sets its own level; the leader speaks for them.
        ErrorKind::NotLeader => Ok(()),
        _ => Err(error),
    }
}
