//! One reconcile: read the inputs, plan, apply, prune and report.

use std::time::Duration;

use bulkhead_sdk::prelude::*;
use serde_json::Value;

use crate::component::Renderer;
use crate::inventory::Store;
use crate::operator::{self, COMPONENT_READY};
use crate::report::{Report, Severity};
use crate::settings::{ImageList, Settings};
use crate::tls::{API_SERVER, ApiServer, Tls};
use crate::variables::Variables;
use crate::{apply, plan, profiles, prune, transport};

/// The name of the one Infrastructure object.
pub const INFRASTRUCTURE: &str = "cluster";
/// The name of the watch of the images ConfigMap.
pub const IMAGE_LIST: &str = "image-list";

#[derive(Deserialize)]
pub struct Infrastructure {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}
resource!(Infrastructure, "config.openshift.io/v1", "Infrastructure", "infrastructures");

/// Never fails: problems go to the ClusterOperator, and are retried at a fixed pace instead of with backoff.
pub fn run(cx: &Context, settings: &Settings) -> Action {
    let mut report = Report::default();
    if let Err(error) = install(cx, settings, &mut report) {
        report.note(Severity::Transient, "reading the cluster", error);
    }
    let published = operator::publish(cx, settings, &report);
    // Whoever won a race has thereby queued another pass.
    if let Some(error) = published.as_ref().err().filter(|error| !error.is_race()) {
        log::warn!(error = error, unreported = report.message(); "the ClusterOperator was not updated");
    }
    let seconds =
        if report.is_settled() && published.is_ok() { settings.resync_seconds } else { settings.retry_seconds };
    let delay = Duration::from_secs(seconds.into());
    Action::RequeueAfter(report.next_step.map_or(delay, |next_step| next_step.min(delay)))
}

fn install(cx: &Context, settings: &Settings, report: &mut Report) -> Result<(), ApiError> {
    let platform = platform(cx, report)?;
    let images = image_list(cx, settings, report)?;
    let Some((platform, images)) = platform.zip(images) else { return Ok(()) };
    let tls = cx.cache::<ApiServer>().get(&Key::named(API_SERVER))?.as_ref().map_or(Ok(Tls::default()), Tls::of);
    let renderer = Renderer::new(Variables { given: settings.variables.clone(), tls });

    let profiles = profiles::read(cx, settings, &renderer, &images, &platform, report);
    let maps = cx.cache::<ConfigMap>().all()?;
    let legacy = transport::components(&maps, &platform, &images, &renderer);
    let mut store = Store::find(&maps, &settings.namespace);
    let recorded: Vec<String> = store.inventory().component_ids().cloned().collect();

    let components = plan::plan(profiles, legacy, store.inventory(), report);
    apply::all(cx, settings, &components, &mut store, report);
    // An empty list is more likely a mistake than a wish to uninstall everything.
    if settings.prune && report.is_settled() && !components.is_empty() {
        prune::run(cx, &components, &mut store, report);
    }

    // A recorded component that the pass did not meet has left the list, unless its image may be the broken one.
    for id in recorded {
        if report.has_problems() {
            report.readiness.entry(id).or_insert(false);
        } else if !report.readiness.contains_key(&id) {
            COMPONENT_READY.forget(&[&id]);
        }
    }
    Ok(())
}

fn platform(cx: &Context, report: &mut Report) -> Result<Option<String>, ApiError> {
    let infrastructure = cx.cache::<Infrastructure>().get(&Key::named(INFRASTRUCTURE))?;
    let cause = match infrastructure.as_ref().map(|it| it.status["platformStatus"]["type"].as_str()) {
        None => "it does not exist",
        Some(None | Some("")) => "it has no `status.platformStatus.type`",
        Some(Some(platform)) => return Ok(Some(platform.into())),
    };
    report.note(Severity::MissingInput, &format!("Infrastructure {INFRASTRUCTURE}"), cause);
    Ok(None)
}

fn image_list(cx: &Context, settings: &Settings, report: &mut Report) -> Result<Option<ImageList>, ApiError> {
    if settings.images.is_some() {
        return Ok(settings.images.clone());
    }
    let key = Key::new(&settings.images_config_map.namespace, &settings.images_config_map.name);
    let map = cx.watch::<ConfigMap>(IMAGE_LIST).get(&key)?;
    if map.is_none() {
        report.note(
            Severity::MissingInput,
            &format!("ConfigMap {key}"),
            "it does not exist; create it, or set `images`",
        );
    }
    Ok(map.map(|map| map.data))
}
