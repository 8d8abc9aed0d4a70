//! A management cluster with a release in a registry, and hosted clusters like the demo's.

use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::support::*;

pub const PLUGIN: &str = "user-data";
pub const EXPIRY: &str = "hypershift.openshift.io/ignition-token-expiration-timestamp";

pub struct Fleet {
    cluster: Cluster,
    _registry: Registry,
    /// Sees every request for an image.
    pub pulls: Proxy,
}

/// A cluster's current Secrets.
#[derive(Debug, PartialEq)]
pub struct Secrets {
    pub token: Value,
    pub user_data: Value,
}

impl Fleet {
    pub async fn start() -> Result<Self> {
        let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
        cluster.apply(&bulkhead_yaml::document(include_str!("../../../demo/crds/hostedclusters.yaml"))?).await?;
        let pulls = Proxy::to_registry(&registry).await;
        let operator = Image::new([Layer::default().file("operator", "")])
            .label("io.openshift.hypershift.control-plane-operator-skips-haproxy", "");
        registry.push("openshift/hypershift", "4.20.1", operator).await;
        registry.push("openshift/release", "4.20.1", release(&pulls.address().to_string())).await;
        Ok(Self { cluster, _registry: registry, pulls })
    }

    /// Adds the hosted cluster `fleet/<name>` with all its inputs.
    pub async fn add(&self, name: &str) -> Result<()> {
        self.add_with(name, &[]).await
    }

    /// Like [`Self::add`], after replacing parts of the demo's text.
    pub async fn add_with(&self, name: &str, edits: &[(&str, &str)]) -> Result<()> {
        let demo = include_str!("../../../demo/user-data/cluster.yaml").to_owned();
        let text = edits.iter().fold(demo, |text, (old, new)| {
            assert!(text.contains(old), "the demo has no {old}");
            text.replace(old, new)
        });
        let text = text.replace("shop", name).replace("REGISTRY", &self.pulls.address().to_string());
        for object in bulkhead_yaml::documents(&text)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// Waits until the cluster has one user-data Secret, which presents the token of its token Secret.
    pub async fn expect_secrets(&self, name: &str) -> Secrets {
        let namespace = format!("fleet-{name}");
        let mut selector = named("v1", "Secret", &namespace, "");
        selector["metadata"]["labels"] = json!({"hypershift.openshift.io/nodePool": format!("{name}-karpenter")});
        eventually("the user-data has its token", async || {
            let [user_data] = &self.list(&selector).await?[..] else { bail!("there is not exactly one") };
            let token_name = user_data["metadata"]["name"].as_str().context("a name")?.replace("user-data", "token");
            let token = self.get(&named("v1", "Secret", &namespace, &token_name)).await?.context("no token Secret")?;
            let bearer = format!("Bearer {}", BASE64_STANDARD.encode(data(&token, "token")?));
            let merge = json!([{"httpHeaders": [{"name": "Authorization", "value": bearer}]}]);
            let config = serde_json::from_slice(&data(user_data, "value")?)?;
            matches(&config, &json!({"ignition": {"config": {"merge": merge}}}))?;
            Ok(Secrets { token, user_data: user_data.clone() })
        })
        .await
    }

    pub async fn expect_event(&self, name: &str, reason: &str, part_of_message: &str) {
        let pattern = json!({"involvedObject": {"name": name}, "type": "Warning", "reason": reason});
        eventually("the event is recorded", async || {
            let events = self.list(&named("v1", "Event", "fleet", "")).await?;
            let mut alike = events.iter().filter(|event| matches(event, &pattern).is_ok());
            ensure!(alike.any(|event| event["message"].to_string().contains(part_of_message)), "there are {events:?}");
            Ok(())
        })
        .await;
    }

    /// Does what the ignition server does every few hours.
    pub async fn rotate(&self, secret: &Value, token: &str) -> Result<()> {
        let metadata = json!({"namespace": secret["metadata"]["namespace"], "name": secret["metadata"]["name"]});
        let data = json!({"token": BASE64_STANDARD.encode(token), "old_token": secret["data"]["token"]});
        self.patch(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})).await.map(drop)
    }
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub fn hosted_cluster(name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = "hypershift.openshift.io/v1beta1".into();
    fields["kind"] = "HostedCluster".into();
    fields["metadata"] = json!({"namespace": "fleet", "name": name});
    fields
}

pub fn data(secret: &Value, key: &str) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.decode(secret["data"][key].as_str().with_context(|| format!("there is no key {key}"))?)?)
}

/// Its two files are padded to about the size of a real release's.
fn release(registry: &str) -> Image {
    let components =
        ["hypershift".into(), "haproxy-router".into()].into_iter().chain((0..200).map(|n| format!("c{n}")));
    let tags = components.map(|name: String| {
        // Only this one is pulled. The others have no port in their names, so that a cluster's hash is always the same.
        let registry = if name == "hypershift" { registry } else { "registry.example" };
        let from = json!({"name": format!("{registry}/openshift/{name}:4.20.1")});
        json!({"name": name, "from": from, "annotations": {"source": "s".repeat(300)}})
    });
    let references = json!({"metadata": {"name": "4.20.1"}, "spec": {"tags": Value::from_iter(tags)}});
    let regions = (0..300).map(|n| format!("region-{n}")).chain(["eu-north-1".into()]);
    let regions = Value::from_iter(regions.map(|region| (region, json!({"release": "9.6", "image": "ami-086"}))));
    let stream = json!({"architectures": {"x86_64": {"images": {"aws": {"regions": regions}}}}});
    let boot_images = bulkhead_yaml::to_string(&json!({"data": {"stream": format!("{stream:#}")}}));
    Image::new([Layer::default()
        .file("release-manifests/image-references", format!("{references:#}"))
        .file("release-manifests/0000_50_installer_coreos-bootimages.yaml", boot_images)])
}
