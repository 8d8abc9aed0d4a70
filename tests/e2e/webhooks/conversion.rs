//! The example `webapp` from its first install to its removal, as a host with the least rights runs it.

use http::Method;
use kube::api::{Patch, PatchParams};

use super::balancer::Balancer;
use super::stage::*;
use crate::guests::stage::assert_has;
use crate::support::*;

const CRD: &str = "webapps.examples.bulkhead.dev";

async fn apply_as(cluster: &Cluster, manager: &str, object: &Value) -> Result<Value> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    Ok(json!(cluster.api(object).await?.patch(name, &PatchParams::apply(manager), &Patch::Apply(object)).await?))
}

/// Leaves the cluster's hosts only what `bulkhead rbac` prints for the plugins of this one.
async fn grant_the_least(cluster: &Cluster, replica: &Replica, url: &str) -> Result<()> {
    let account = format!("{}/bulkhead", cluster.namespace());
    let flags = ["rbac", "--leader-elect", "--webhook-url", url, "--service-account", &account, "--plugins"];
    for object in bulkhead_yaml::documents(&output_of(bulkhead().args(flags).arg(replica.host.plugins())).await?)? {
        cluster.apply(&object).await?;
    }
    cluster.grant(&[]).await;
    Ok(())
}

#[tokio::test]
async fn a_kind_with_two_versions_is_converted_from_its_first_install_to_its_removal() -> Result<()> {
    let cluster = Cluster::own().await;
    let mut balancer = Balancer::start().await?;
    let mut replica = balancer.add(&cluster);
    replica.host.install("webapp");
    grant_the_least(&cluster, &replica, &balancer.url()).await?;
    let crd = replica.apply_crds(&cluster, &balancer.url()).await?.remove(0);
    matches(
        &crd["spec"]["conversion"],
        &json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": null}}}),
    )?;
    let old = |name, spec| web_app(&cluster, "v1alpha1", name, spec);
    let new = |name, spec| web_app(&cluster, "v1", name, spec);

    // With no host, a write that needs conversion fails, and is not stored unconverted.
    refusal(&create(&cluster, &old("early", json!({"image": "shop:1"})), "").await?, 500);

    // An earlier release has stored an object in the old version, so the plugin's watch needs its own converter.
    let mut earlier = crd.clone();
    earlier["spec"]["versions"][0]["storage"] = false.into();
    earlier["spec"]["versions"][1]["storage"] = true.into();
    cluster.apply(&earlier).await?;
    let stored = old("stored", json!({"image": "registry.example:5000/shop:1", "replicas": 2}));
    eventually("the old version is stored", async || create(&cluster, &stored, "").await?.success()).await;
    let path = cluster.path(&crd).await?;
    cluster.request(Method::PATCH, &path, Some(&json!({"spec": crd["spec"]}))).await?.success()?;
    replica.host.start().await;
    let pod = json!({"spec": {"containers": [{"image": "registry.example:5000/shop:1"}]}});
    cluster
        .expect(&cluster.object("apps/v1", "Deployment", "stored", json!({"spec": {"replicas": 2, "template": pod}})))
        .await;
    cluster.expect(&cluster.named("v1", "Service", "stored")).await;
    expect_validators(&cluster, &["image"]).await;

    // Applying the CRD again takes nothing away.
    let bundle = |crd: Option<Value>| {
        crd.unwrap_or_default()["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"].take()
    };
    let before = bundle(cluster.get(&crd).await?);
    replica.apply_crds(&cluster, &balancer.url()).await?;
    assert_eq!(bundle(cluster.get(&crd).await?), before);

    // Two managers in two versions have the API server convert objects that lack required fields.
    let mut shared = old("shared", json!({"image": "shop:1", "port": 80}));
    shared["metadata"]["labels"] = json!({"team": "a"});
    apply_as(&cluster, "one", &shared).await?;
    apply_as(&cluster, "other", &new("shared", json!({"replicas": 3}))).await?;
    shared["spec"] = json!({"image": "shop:2"});
    let applied = apply_as(&cluster, "one", &shared).await?;
    assert_eq!(applied["spec"], json!({"image": "shop:2", "replicas": 3}));
    assert_eq!(applied["metadata"]["labels"], json!({"team": "a"}));
    assert_has(refusal(&create(&cluster, &old("bare", json!({})), "").await?, 422), &["image"]);
    assert_has(
        refusal(&create(&cluster, &old("loose", json!({"image": "shop:latest"})), "").await?, 422),
        &["spec.image.tag"],
    );

    assert_has(refusal(&create(&cluster, &old("a.b", json!({"image": "shop:1"})), "").await?, 422), &["its Service"]);

    // The limit of 7 MiB is for each object, and not for the review.
    let large = |number: usize, version, image| {
        let mut object = web_app(&cluster, version, &number.to_string(), json!({"image": image}));
        object["metadata"]["annotations"] = json!({"text": "x".repeat(100 << 10)});
        object
    };
    let objects = Value::from_iter((0..100).map(|number| large(number, "v1alpha1", json!("shop:1"))));
    let review = json!({"request": {"uid": "u", "desiredAPIVersion": "examples.bulkhead.dev/v1", "objects": objects}});
    let converted = replica.post(&format!("/webapp/convert/{CRD}"), review.to_string()).await?.success()?;
    let right = Value::from_iter((0..100).map(|number| large(number, "v1", json!({"repository": "shop", "tag": "1"}))));
    ensure!(converted["response"]["convertedObjects"] == right, "{}", converted["response"]["result"]);
    ensure!(!replica.host.log().contains("lacks a right"));

    // Its objects stay readable after its removal, and the operator is warned.
    std::fs::remove_file(replica.host.plugins().join("webapp.wasm"))?;
    expect_validators(&cluster, &[]).await;
    replica.host.expect_log(&["WARN", &format!("the converter of {CRD} has been removed")]).await;
    create(&cluster, &old("late", json!({"image": "shop:1"})), "").await?.success().map(drop)
}
