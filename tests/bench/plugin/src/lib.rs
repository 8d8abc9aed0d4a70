//! The benchmark's controllers, as a plugin. Its settings say which one it is.

use std::sync::OnceLock;

use bench_logic::{Spec, Status, child_name, derive, greet, group, reads_sources};
use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;

static API_VERSION: OnceLock<String> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Widget {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}
resource!(Widget, API_VERSION.get().map_or("", String::as_str), "Widget", "widgets");

#[derive(Deserialize, JsonSchema)]
struct Settings {
    controller: String,
}

bulkhead_sdk::plugin!(describe);

fn describe(Settings { controller: name }: Settings) -> Result<Plugin> {
    if name == "census" {
        let census = Controller::new(&name, |_| Ok(Action::Done)).watch(Watch::of::<ConfigMap>().metadata_only());
        return Ok(Plugin::new().controller(census));
    }
    if let Some(shard) = name.strip_prefix("all-but-") {
        let others = Watch::of::<ConfigMap>().labels(Selector::new().none_of("shard", [shard]));
        return Ok(Plugin::new().controller(Controller::new("selector", |_| Ok(Action::Done)).watch(others)));
    }
    if name == "clusters" {
        let clusters = Controller::of_watch(&name, Watch::clusters("fleet"), read_cluster);
        return Ok(Plugin::new().controller(clusters.watch_remote(Watch::of::<ConfigMap>().namespaces(["team-00"]))));
    }
    API_VERSION.get_or_init(|| format!("{}/v1", group(&name)));
    if name == "copies" {
        return Ok(Plugin::new().controller(Controller::of(&name, copy).owns::<ConfigMap>()));
    }
    let secrets = reads_sources(&name).then(Watch::of::<Secret>);
    let widgets = Controller::of("widgets", move |cx, widget| reconcile(cx, &name, widget));
    let widgets = widgets.owns::<ConfigMap>().may_set_status::<Widget>();
    Ok(Plugin::new().controller(secrets.into_iter().fold(widgets, Controller::watch)))
}

fn reconcile(cx: &Context, controller: &str, mut widget: Widget) -> Result<Action> {
    let data = if reads_sources(controller) {
        let source = widget.key().sibling(&widget.spec.source);
        let (Some(config), Some(secret)) = (cx.cache::<ConfigMap>().get(&source)?, cx.cache::<Secret>().get(&source)?)
        else {
            return Err(Error::msg("its source is missing"));
        };
        derive(controller, &widget.spec.text, &config.data, secret.data.values().map(|value| &value.0))
    } else {
        greet(&widget.spec.text)
    };
    let status = Status::of(widget.metadata.generation, &data);
    let metadata = widget.child_meta(child_name(controller, &widget.metadata.name));
    cx.api().ensure(&ConfigMap { metadata, data, ..Default::default() })?;
    cx.api().edit_status(&mut widget, |widget| widget.status = Some(status))?;
    Ok(Action::Done)
}

/// The Widget's text says how many copies of its source it wants.
fn copy(cx: &Context, widget: Widget) -> Result<Action> {
    let source = cx.cache::<ConfigMap>().get(&widget.key().sibling(&widget.spec.source))?;
    let mut child = source.ok_or_else(|| Error::msg("its source is missing"))?;
    for number in 0..widget.spec.text.parse::<usize>()? {
        child.metadata = widget.child_meta(child_name("copies", &number.to_string()));
        cx.api().ensure(&child)?;
    }
    Ok(Action::Done)
}

fn read_cluster(cx: &Context, secret: Metadata<Secret>) -> Result<Action> {
    if let Some(cluster) = cx.open_cluster(&secret.key())? {
        cluster.cache::<ConfigMap>().all()?;
    }
    Ok(Action::Done)
}
