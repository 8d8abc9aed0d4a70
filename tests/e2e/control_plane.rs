//! The throwaway control plane and its client.

use bulkhead_control_plane::Manifest;
use http::StatusCode;

use crate::support::*;

fn lighthouse_crd() -> Value {
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "lighthouses.plane.example.com");
    crd["spec"] = json!({
        "group": "plane.example.com",
        "scope": "Namespaced",
        "names": {"kind": "Lighthouse", "plural": "lighthouses"},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": free_form},
        }],
    });
    crd
}

#[tokio::test]
async fn manifests_apply_in_any_order_with_their_namespace_and_status() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut lighthouse =
        named("plane.example.com/v1", "Lighthouse", &format!("{}-coast", cluster.namespace()), "north");
    lighthouse["spec"] = json!({"height": 30});
    lighthouse["status"] = json!({"lit": true});
    let manifests = [lighthouse.clone(), lighthouse_crd()].map(|object| Manifest { file: "all.yaml".into(), object });
    cluster.apply_manifests(&manifests).await?;
    matches(&cluster.get(&lighthouse).await?.context("not stored")?, &lighthouse)?;

    lighthouse["spec"]["height"] = 40.into();
    lighthouse["status"]["lit"] = false.into();
    matches(&cluster.patch(&lighthouse).await?, &json!({"spec": {"height": 40}, "status": {"lit": true}}))?;
    matches(&cluster.patch_status(&lighthouse).await?, &lighthouse)?;
    cluster.delete(&lighthouse).await?;
    assert_eq!(cluster.get(&lighthouse).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_list_selects_by_namespace_and_labels() -> Result<()> {
    let cluster = Cluster::shared().await;
    let neighbour = Cluster::shared().await;
    let labelled = json!({"metadata": {"labels": {"example.com/colour": "red"}}});
    let wanted = cluster.object("v1", "ConfigMap", "red", labelled.clone());
    for object in
        [&wanted, &cluster.named("v1", "ConfigMap", "plain"), &neighbour.object("v1", "ConfigMap", "red", labelled)]
    {
        cluster.apply(object).await?;
    }
    let found = cluster.list(&wanted).await?;
    assert_eq!(found.len(), 1);
    matches(&found[0], &wanted)
}

#[tokio::test]
async fn a_refused_manifest_is_named_with_its_file_and_cause() {
    let cluster = Cluster::shared().await;
    let object = cluster.object("v1", "ConfigMap", "bad", json!({"data": {"no spaces": ""}}));
    let error = cluster.apply_manifests(&[Manifest { file: "bad.yaml".into(), object }]).await.unwrap_err();
    let text = format!("{error:#}");
    let start = format!("bad.yaml: cannot apply ConfigMap {}/bad: ", cluster.namespace());
    assert!(text.starts_with(&start) && text.contains("no spaces"), "{text}");
    assert_eq!(error.downcast_ref::<Refusal>().map(|refusal| refusal.status), Some(StatusCode::UNPROCESSABLE_ENTITY));
}

#[tokio::test]
async fn data_survives_restarts_and_a_restore_goes_back_to_the_backup() -> Result<()> {
    let mut cluster = Cluster::own().await;
    let before = cluster.named("v1", "ConfigMap", "before");
    let after = cluster.named("v1", "ConfigMap", "after");
    let stored = cluster.apply(&before).await?;
    cluster.plane_mut().back_up_etcd().await?;
    cluster.apply(&after).await?;

    cluster.plane_mut().restart_etcd().await?;
    assert!(cluster.get(&after).await?.is_some());
    cluster.plane_mut().restore_etcd().await?;
    assert_eq!(cluster.get(&before).await?, Some(stored));
    assert_eq!(cluster.get(&after).await?, None);
    Ok(())
}

#[tokio::test]
async fn garbage_is_collected_and_nothing_is_left_after_a_drop() -> Result<()> {
    let cluster = Cluster::own_with(Options { garbage_collector: true, ..Options::default() }).await;
    let owner = cluster.apply(&cluster.named("v1", "ConfigMap", "owner")).await?;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    let child = cluster.object("v1", "Secret", "child", json!({"metadata": {"ownerReferences": [reference]}}));
    cluster.apply(&child).await?;
    cluster.delete(&owner).await?;
    cluster.expect_absent(&child).await;

    let folder = cluster.plane().folder().to_owned();
    let admin = cluster.plane().admin()?;
    drop(cluster);
    assert!(!folder.exists());
    assert!(admin.get(&owner).await.is_err());
    Ok(())
}
