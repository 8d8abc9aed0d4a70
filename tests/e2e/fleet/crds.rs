//! The CRDs that a `Plugin` carries, and the CRD of the resource itself. They are cluster-wide, so this is one test.

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_crd_must_be_installed_as_the_plugin_needs_it_and_belongs_to_one_plugin() -> Result<()> {
    let cluster = &Cluster::own().await;
    let registry = Registry::start().await;
    let mut host = host(cluster);
    let idle = json!({"namespace": cluster.namespace(), "controllers": [{"keys": ["once"]}]});
    host.configure("puppet", idle).install("puppet").start().await;
    host.expect_log(&["cannot watch the Plugin objects", "their CRD is not installed"]).await;
    host.expect_log(&["ran ", "once"]).await;
    install_definition(cluster).await?;

    let first = push(&component("greeter"), registry.address(), "greeter:1").await?;
    let objects = manifests(cluster, &first, "one", &json!({})).await?;
    let crd = &objects[0];
    apply_all(cluster, &objects[1..]).await?;
    expect_ready(cluster, "one", "CRDsOutdated", &["greetings.example.bulkhead.dev is not installed"]).await;
    cluster.apply(crd).await?;
    expect_ready(cluster, "one", "Running", &[]).await;

    // Another repository gives the same component another digest.
    let second = push(&component("greeter"), registry.address(), "upgrade:2").await?;
    let mut without_field = crd.clone();
    without_field["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object"});
    let mut unserved = crd.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    cluster.apply(&without_field).await?;
    patch_spec(cluster, "one", json!({"source": second})).await?;
    for (installed, lacking) in [(without_field, "v1 .status.message"), (unserved, "the version v1")] {
        cluster.apply(&installed).await?;
        let status = expect_ready(cluster, "one", "Refused", &["is installed without", lacking]).await;
        matches(&status, &json!({"digest": digest_of(&first)}))?;
    }
    cluster.apply(crd).await?;
    matches(&expect_ready(cluster, "one", "Running", &[]).await, &json!({"digest": digest_of(&second)}))?;

    let of_one = format!("belongs to the Plugin {}/one", cluster.namespace());
    let rival = manifests(cluster, &first, "two", &json!({})).await?;
    apply_all(cluster, &rival[1..]).await?;
    matches(&expect_ready(cluster, "two", "Refused", &[&of_one]).await, &json!({"digest": null}))?;
    cluster.apply(&rival[0]).await?;
    expect_ready(cluster, "two", "Running", &[]).await;
    matches(&expect_ready(cluster, "one", "Refused", &["/two: remove one"]).await, &json!({"digest": null}))?;

    patch_spec(cluster, "two", json!({"namespaces": ["default"]})).await?;
    expect_ready(cluster, "two", "Running", &[]).await;
    patch_spec(cluster, "one", json!({"namespaces": [cluster.namespace()]})).await?;
    expect_ready(cluster, "one", "Running", &[]).await;

    host.install("greeter");
    for name in ["one", "two"] {
        expect_ready(cluster, name, "Refused", &["belongs to the plugin greeter in the host's folder"]).await;
    }
    assert_eq!(cluster.requests().writes().count("*", "customresourcedefinitions"), 0);
    Ok(())
}
