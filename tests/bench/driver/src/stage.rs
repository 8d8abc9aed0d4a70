//! A control plane with the workloads' objects, and the check of their end state.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_logic::{Spec, Status, child_name, derive, greet, group, reads_sources};
use bulkhead_control_plane::{Admin, ControlPlane, Options, named};
use bulkhead_test_support::RawRequests;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::core::{Object, ObjectList};
use kube::{Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const PATIENCE: Duration = Duration::from_secs(600);
const NAMESPACES: usize = 50;

type Widget = Object<Spec, Status>;

pub struct Stage {
    pub plane: ControlPlane,
    pub client: Client,
    pub admin: Admin,
}

/// Of the object with this number, whatever its kind.
pub fn namespace(number: usize) -> String {
    format!("team-{:02}", number % NAMESPACES)
}

pub fn widget_name(number: usize) -> String {
    format!("widget-{number}")
}

pub fn source_name(number: usize) -> String {
    format!("service-{number}-settings")
}

impl Stage {
    /// Serves each controller's Widgets, and has none yet.
    pub async fn start(controllers: &[String]) -> Result<Self> {
        Self::start_with(Options::default(), controllers).await
    }

    pub async fn start_with(options: Options, controllers: &[String]) -> Result<Self> {
        let plane = ControlPlane::start(options).await?;
        let kubeconfig = Kubeconfig::read_from(plane.admin_kubeconfig())?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let client = Client::try_from(config)?;
        let stage = Self { plane, admin: Admin::new(client.clone()), client };
        stage.create((0..NAMESPACES).map(|number| named("v1", "Namespace", "", &namespace(number)))).await?;
        for controller in controllers {
            stage.admin.apply(&crd(controller)).await?;
        }
        Ok(stage)
    }

    pub async fn create(&self, objects: impl Iterator<Item = Value>) -> Result<()> {
        let create = async |object: Value| {
            let path = self.admin.path(&object).await?;
            let collection = path.rsplit_once('/').map_or("", |(collection, _)| collection);
            self.admin.request(Method::POST, collection, Some(&object)).await?.success().map(drop)
        };
        stream::iter(objects).map(Ok).try_for_each_concurrent(16, create).await
    }

    /// Each names the source of its own number, if its controller reads any.
    pub async fn create_widgets(&self, controller: &str, count: usize) -> Result<()> {
        self.create((0..count).map(|number| {
            let mut widget =
                named(&format!("{}/v1", group(controller)), "Widget", &namespace(number), &widget_name(number));
            let source = if reads_sources(controller) { source_name(number) } else { String::new() };
            widget["spec"] = json!(Spec { text: number.to_string(), source });
            widget
        }))
        .await
    }

    pub async fn set_text(&self, controller: &str, number: usize, text: &str) -> Result<()> {
        let group = group(controller);
        let namespace = namespace(number);
        let name = widget_name(number);
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/widgets/{name}");
        self.admin.request(Method::PATCH, &path, Some(&json!({"spec": {"text": text}}))).await?.success().map(drop)
    }

    /// Restarts the API server, which then resumes no watch from before its last write.
    pub async fn expire_watches(&mut self, controllers: &[String]) -> Result<()> {
        self.create([named("v1", "Namespace", "", "last-write")].into_iter()).await?;
        self.plane.restart_api_server().await?;
        // It fills its own cache of a custom resource only when first asked.
        for controller in controllers {
            self.get(&format!("/apis/{}/v1/widgets?resourceVersion=0", group(controller))).await?;
        }
        Ok(())
    }

    /// Fails unless each controller has `count` Widgets, each with the right child and status.
    pub async fn check(&self, controllers: &[String], count: usize) -> Result<()> {
        let config_maps = by_name(self.list::<ConfigMap>("/api/v1/configmaps").await?);
        let secrets = by_name(self.list::<Secret>("/api/v1/secrets").await?);
        for controller in controllers {
            let widgets = self.list::<Widget>(&format!("/apis/{}/v1/widgets", group(controller))).await?;
            ensure!(widgets.len() == count, "{controller} has {} Widgets", widgets.len());
            for Widget { metadata, spec, status, .. } in widgets {
                let name = child_name(controller, metadata.name.as_deref().unwrap_or_default());
                let wanted = if reads_sources(controller) {
                    let source = (metadata.namespace.clone(), spec.source);
                    let config = config_maps.get(&source).and_then(|it| it.data.as_ref()).context("no ConfigMap")?;
                    let secret = secrets.get(&source).and_then(|it| it.data.as_ref()).context("no Secret")?;
                    derive(controller, &spec.text, config, secret.values().map(|value| &value.0))
                } else {
                    greet(&spec.text)
                };
                ensure!(status == Some(Status::of(metadata.generation, &wanted)), "the owner of {name} has {status:?}");
                let child = config_maps
                    .get(&(metadata.namespace, name.clone()))
                    .with_context(|| format!("{name} is missing"))?;
                ensure!(child.data == Some(wanted), "{name} has the wrong data");
                let owner = child.owner_references().iter().find(|owner| owner.controller == Some(true));
                ensure!(owner.map(|owner| &owner.uid) == metadata.uid.as_ref(), "{name} has the wrong owner");
            }
        }
        Ok(())
    }

    /// The API server's count of attempts to write a Widget or a ConfigMap, since it started.
    pub async fn writes(&self) -> Result<f64> {
        let has = |series: &str, label, values: &[&str]| {
            values.iter().any(|it| series.contains(&format!(",{label}=\"{it}\"")))
        };
        let is_write = |series: &str| {
            has(series, "resource", &["widgets", "configmaps"])
                && has(series, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
        };
        sum_of_series(&self.get("/metrics").await?, "apiserver_request_total", is_write)
    }

    /// Contenders that share a cluster could keep undoing each other's writes, and then none would be idle.
    pub async fn check_is_at_rest(&self) -> Result<()> {
        let before = self.writes().await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        ensure!(self.writes().await? == before, "the contenders keep writing");
        Ok(())
    }

    /// The CPU time that the API server has used since it started, in seconds.
    pub async fn server_cpu(&self) -> Result<f64> {
        sum_of_series(&self.get("/metrics").await?, "process_cpu_seconds_total", |_| true)
    }

    /// How often the API server has collected its garbage, which slows all that it does meanwhile.
    pub async fn collections(&self) -> Result<f64> {
        sum_of_series(&self.get("/metrics").await?, "go_gc_duration_seconds_count", |_| true)
    }

    pub async fn list<T: DeserializeOwned + Clone>(&self, path: &str) -> Result<Vec<T>> {
        Ok(serde_json::from_str::<ObjectList<T>>(&self.get(path).await?)?.items)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(http::Request::get(path).body(Vec::new())?).await?)
    }
}

fn by_name<T: ResourceExt>(objects: Vec<T>) -> HashMap<(Option<String>, String), T> {
    objects.into_iter().map(|object| ((object.namespace(), object.name_any()), object)).collect()
}

/// Fails if there is no such metric.
pub fn sum_of_series(metrics: &str, name: &str, wanted: impl Fn(&str) -> bool) -> Result<f64> {
    let series = metrics.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with(['{', ' ']));
    ensure!(series.clone().next().is_some(), "there is no metric {name}");
    series.filter(|rest| wanted(rest)).map(|rest| Ok(rest.rsplit(' ').next().unwrap_or(rest).parse::<f64>()?)).sum()
}

fn crd(controller: &str) -> Value {
    let object = |fields: [&str; 2], type_| json!({"type": "object", "properties": BTreeMap::from(fields.map(|it| (it, json!({"type": type_}))))});
    let properties = json!({"spec": object(["text", "source"], "string"), "status": object(["observedGeneration", "bytes"], "integer")});
    let mut crd =
        named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("widgets.{}", group(controller)));
    crd["spec"] = json!({
        "group": group(controller),
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{
            "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
        }],
    });
    crd
}
