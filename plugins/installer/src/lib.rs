//! Installs Cluster API providers from their container images and keeps them installed.
//!
//! One [`pass`] does everything. [`profiles`] and [`transport`] turn the inputs into [`component`]s, [`plan`] orders
//! them, [`apply`], [`migrate`] and [`prune`] write to the cluster, and [`operator`] publishes the [`report`] that all
//! of them fill.

mod apply;
mod component;
mod decompress;
mod documents;
mod entry;
mod expand;
mod inventory;
mod list_keys;
mod manifest;
mod migrate;
mod operator;
mod pass;
mod plan;
mod profiles;
mod prune;
mod readiness;
mod report;
mod settings;
mod tls;
mod transport;
mod variables;
mod watches;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;

use crate::operator::ClusterOperator;
use crate::pass::Infrastructure;
use crate::settings::Settings;
use crate::tls::ApiServer;

bulkhead_sdk::plugin!(describe);

fn describe(settings: Settings) -> Result<Plugin> {
    use Verb::{Bind, Create, Delete, Escalate, Get, List, Patch, Update};

    settings.check()?;
    let list = &settings.images_config_map;
    let image_list = Watch::of::<ConfigMap>().named(pass::IMAGE_LIST).namespaces([&list.namespace]).only(&list.name);
    let watches = [
        Some(Watch::of::<Infrastructure>().only(pass::INFRASTRUCTURE).optional()),
        Some(Watch::of::<ApiServer>().only(tls::API_SERVER).optional()),
        Some(Watch::of::<ClusterOperator>().only(&settings.cluster_operator)),
        Some(Watch::of::<ConfigMap>().namespaces([&settings.namespace])),
        settings.images.is_none().then_some(image_list),
    ];
    let secret = &settings.pull_secret;
    let rules = [
        Rule::on::<Secret>(&[Get]).namespaces([&secret.namespace]).names([&secret.name]),
        Rule::on::<ConfigMap>(&[Update]).namespaces([&settings.namespace]).names([inventory::CONFIG_MAP]),
        Rule::on::<ClusterOperator>(&[Patch]).subresource("status").names([&settings.cluster_operator]),
        // Which kinds the images hold is known only once they are pulled.
        Rule::new("*", ["*"], &[Get, List, Verb::Watch, Create, Patch, Delete]),
        Rule::new(manifest::RBAC, ["roles", "clusterroles"], &[Bind, Escalate]),
    ];

    let controller = Controller::new("providers", move |cx| Ok(pass::run(cx, &settings))).key(Key::named("cluster"));
    let controller = watches.into_iter().flatten().fold(controller, Controller::watch);
    let controller = rules.into_iter().fold(controller, Controller::rule).may_emit_events();
    Ok(Plugin::new().controller(controller).metric(operator::COMPONENT_READY).may_pull_images(&["*"]))
}
