//! `bulkhead inspect`: what a plugin declares, before it is trusted with a cluster.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::flags::LoadFlags;
use crate::{Output, print};
use bulkhead_capability::http::HttpRequest;
use bulkhead_capability::webhook::WebhookSpecs;
use bulkhead_runtime::controller::{ControllerSpec, KeySource, ShapeSpec, WatchSpec};
use bulkhead_supervisor::{Files, Loaded};
use bulkhead_telemetry::logging::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// The plugin: a file, or oci://REGISTRY/REPOSITORY:TAG
    #[arg(value_name = "FILE.wasm")]
    component: PathBuf,

    /// Its settings file, on which its watches and permissions may depend [default: the one beside it]
    #[arg(long, env = "BULKHEAD_SETTINGS", value_name = "FILE")]
    settings: Option<PathBuf>,

    /// For people, or for programs
    #[arg(long, short, env = "BULKHEAD_OUTPUT", value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    load: LoadFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let loader = args.load.only_describing().loader()?;
    let settings = args.settings.as_deref();
    let plugin = match args.component.to_str().filter(|it| it.contains("://")) {
        Some(source) => loader.load_source(&source.parse()?, settings).await?,
        None => loader.load(&Files::of_component(&args.component, settings)).await?,
    };
    print(&match args.output {
        Output::Text => as_text(&plugin)?.iter().map(|line| format!("{}\n", one_line(line))).collect(),
        Output::Json => format!("{:#}\n", as_json(&plugin)?),
    })
}

fn as_json(plugin: &Loaded) -> Result<Value> {
    let manifest = &plugin.manifest;
    Ok(json!({
        "name": plugin.name,
        "version": manifest.version,
        "description": manifest.description,
        "digest": plugin.program.digest,
        "source": source(plugin),
        "controllers": plugin.controllers,
        "resident": manifest.resident,
        "webhooks": manifest.webhooks.admission,
        "converters": Vec::from_iter(manifest.webhooks.converters.iter().map(|converter| &converter.crd)),
        "requests": manifest.request()?,
        "http": manifest.http_request()?,
        "crds": plugin.crd_names,
        "metrics": manifest.metrics,
        "settings": manifest.settings_schema()?,
    }))
}

fn as_text(plugin: &Loaded) -> Result<Vec<String>> {
    let manifest = &plugin.manifest;
    let request = plugin.manifest.request()?;
    let mut lines = vec![
        format!("{} {}", plugin.name, manifest.version),
        manifest.description.clone(),
        plugin.program.digest.clone(),
        source(plugin).unwrap_or_default(),
    ];
    lines.retain(|line| !line.is_empty());
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), title.into()].into_iter().chain(body.iter().map(|line| format!("  {line}"))));
        }
    };
    let title = if manifest.resident { "Controllers, in one resident instance:" } else { "Controllers:" };
    section(title, plugin.controllers.iter().flat_map(controller_lines).collect());
    section("Webhooks:", webhook_lines(&manifest.webhooks));

    let mut allow = vec!["allow:".to_owned()];
    allow.extend((!request.rules.is_empty()).then(|| "  rules:".into()));
    allow.extend(request.rules.iter().map(|rule| format!("    - {rule}")));
    allow.extend((!request.oci.is_empty()).then(|| format!("  oci: {:?}", request.oci)));
    allow.extend(manifest.http_request()?.iter().flat_map(HttpRequest::template).map(|line| format!("  {line}")));
    allow.extend(request.verbosity.then(|| "  verbosity: true".into()));
    allow.extend((!request.clusters.is_empty()).then(|| "  clusters:".into()));
    allow.extend(request.clusters.iter().map(|entry| format!("    - {}", entry.template())));
    allow.extend((!request.webhooks.is_empty()).then(|| "  webhooks:".into()));
    allow.extend(request.webhooks.iter().map(|grant| format!("    - {grant}")));
    section("Permissions, as its settings file would allow them:", allow);

    section("CRDs:", plugin.crd_names.clone());
    section("Metrics:", manifest.metrics.iter().map(|metric| format!("{}: {}", metric.name, metric.help)).collect());
    section("Settings, under `config`:", setting_lines(&manifest.settings_schema()?.unwrap_or_default()));
    Ok(lines)
}

/// With the digest that `bulkhead push` printed.
fn source(plugin: &Loaded) -> Option<String> {
    plugin.artifact.as_ref().map(|artifact| format!("oci://{}", artifact.reference))
}

fn controller_lines(controller: &ControllerSpec) -> Vec<String> {
    let place = if controller.every_replica { ", on every replica" } else { "" };
    let mut lines = vec![format!("{} ({} at once{place})", controller.name, controller.concurrency)];
    lines.extend(controller.explicit_triggers.then(|| "  its reads are no triggers".into()));
    lines.extend(controller.receives_events.then(|| "  it receives events".into()));
    lines.extend(controller.keys.iter().map(|key| format!("  key {key}")));
    lines.extend(controller.watches.iter().map(|watch| format!("  watch {}: {}", watch.name, watch_summary(watch))));
    for watch in &controller.remote_watches {
        lines.push(format!("  watch {} in each other cluster: {}", watch.name, watch_summary(watch)));
    }
    lines
}

fn webhook_lines(webhooks: &WebhookSpecs) -> Vec<String> {
    let mut lines = Vec::new();
    for webhook in &webhooks.admission {
        let verb = if webhook.mutates() { "mutates" } else { "validates" };
        lines.push(format!("{} (within {} s)", webhook.name, webhook.timeout_seconds));
        lines.extend(webhook.rules.iter().map(|rule| format!("  {verb} {rule}")));
        let selectors = [("in namespaces", &webhook.namespace_labels), ("of objects", &webhook.object_labels)];
        let selectors = selectors.into_iter().filter(|(_, selector)| !selector.is_empty());
        lines.extend(selectors.map(|(what, selector)| format!("  only {what} with {selector}")));
        lines.extend(webhook.match_conditions.iter().map(|(_, expression)| format!("  only if {expression}")));
        lines.extend(webhook.watches.iter().map(|watch| format!("  watch {}: {}", watch.name, watch_summary(watch))));
    }
    for converter in &webhooks.converters {
        let versions: Vec<_> = converter.versions.iter().map(|(name, _)| name.as_str()).collect();
        lines.extend([converter.crd.clone(), format!("  converts among {}", versions.join(", "))]);
    }
    lines
}

fn watch_summary(watch: &WatchSpec) -> String {
    let mut parts = vec![watch.kind.to_string()];
    parts.extend((!watch.namespaces.is_empty()).then(|| format!("in {}", watch.namespaces.join(", "))));
    parts.extend([watch.labels.to_string(), watch.fields.to_string()].into_iter().filter(|it| !it.is_empty()));
    parts.push(match &watch.shape {
        ShapeSpec::Whole => "whole objects".into(),
        ShapeSpec::Metadata => "metadata only".into(),
        ShapeSpec::Fields(paths) => {
            format!("only {}", paths.iter().map(|path| path_text(path)).collect::<Vec<_>>().join(", "))
        }
    });
    parts.extend(watch.optional.then(|| "optional".into()));
    parts.extend(watch.indexes.iter().map(|(name, path)| format!("index {name} on {}", path_text(path))));
    parts.extend(watch.computed_indexes.iter().map(|name| format!("computed index {name}")));
    parts.extend(watch.key_sources.iter().map(|source| match source {
        KeySource::Object => "each is a key".into(),
        KeySource::Owner { owner, .. } => format!("names its owning {}", owner.kind),
        KeySource::Annotation(annotation) => format!("names the key in annotation {annotation}"),
        KeySource::Label { label, .. } => format!("names the key in label {label}"),
    }));
    parts.join("; ")
}

/// As the SDK spells it: `metadata.labels[example.com/tier]`.
fn path_text(path: &[String]) -> String {
    let keys = path.iter().map(|key| if key.contains('.') { format!("[{key}]") } else { format!(".{key}") });
    keys.collect::<String>().trim_start_matches('.').into()
}

fn setting_lines(schema: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, setting) in schema["properties"].as_object().into_iter().flatten() {
        lines.push(setting.get("default").map_or(key.clone(), |default| format!("{key}: {default}")));
        lines
            .extend(setting["description"].as_str().into_iter().flat_map(str::lines).map(|line| format!("    {line}")));
    }
    lines
}
