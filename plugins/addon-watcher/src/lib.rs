//! Keeps a digest of each cluster's inputs on its ManagedClusterAddOn, so that the add-on's manager renders the cluster
//! again when one of them changes.

mod annotations;
mod inputs;
mod key;
mod kinds;
mod reference;
mod settings;

use bulkhead_sdk::prelude::*;
use serde_json::json;

use annotations::{INPUTS, LAST_SEEN};
use kinds::AddOn;
use settings::Settings;

bulkhead_sdk::plugin!(describe);

fn describe(settings: Settings) -> Result<Plugin> {
    settings.check()?;
    // Agents update an add-on's status all the time. With only these fields kept, that runs nothing.
    let annotations = [INPUTS, LAST_SEEN].map(|name| format!("metadata.annotations[{name}]"));
    let fields = annotations.iter().map(String::as_str).chain(["metadata.deletionTimestamp"]);
    let addons = Watch::of::<AddOn>().only(&settings.addon_name).keep(fields).optional();
    let may_annotate = Rule::on::<AddOn>(&[Verb::Patch]).names([&settings.addon_name]);
    let watches = inputs::watches(&settings);
    let controller = Controller::of_watch("inputs", addons, move |cx, addon| reconcile(cx, &settings, &addon));
    Ok(Plugin::new().controller(watches.fold(controller.rule(may_annotate), Controller::watch)))
}

fn reconcile(cx: &Context, settings: &Settings, AddOn { metadata: addon }: &AddOn) -> Result<Action> {
    if addon.is_deleting() {
        return Ok(Action::Done);
    }
    let cluster = addon.namespace.as_deref().unwrap_or_default();
    let changes = inputs::read(cx, settings, cluster)?.changes(addon, &settings.sticky_config_maps);
    if changes.is_empty() {
        return Ok(Action::Done);
    }
    // The UID keeps what this add-on remembers of sticky ConfigMaps from landing on a successor.
    let addons = cx.api::<AddOn>().if_uid(&addon.uid);
    match addons.merge_patch(&addon.key(), &json!({"metadata": {"annotations": changes}})) {
        Ok(_) => log::info!("render requested for {cluster}"),
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::KindNotServed) => {}
        Err(error) => return Err(error).context("annotating the add-on"),
    }
    Ok(Action::Done)
}
