//! Where an apply is not enough.

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_default_in_the_way_is_removed_in_place() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let mut wanted = deployment(&stage, "web", json!({}));
    let before = write(&stage, &wanted).await?;
    wanted["spec"]["strategy"] = json!({"type": "Recreate"});
    let after = write(&stage, &wanted).await?;
    assert_eq!(after["spec"]["strategy"], wanted["spec"]["strategy"]);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(keep(&stage, json!({"object": wanted})).await?, false);
    Ok(())
}

#[tokio::test]
async fn an_edit_in_the_way_is_undone_and_the_rest_of_it_stays() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let ours = json!({"name": "REGION", "value": "north"});
    let theirs = json!({"name": "HASH", "value": "5e1f"});
    let wanted = deployment(&stage, "web", json!({"env": [ours]}));
    write(&stage, &wanted).await?;
    let in_the_way = json!({"name": "REGION", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    stage.cluster.patch(&deployment(&stage, "web", json!({"env": [theirs, in_the_way]}))).await?;
    eventually("the variable is back", async || {
        let live = live(&stage, &wanted).await?;
        ensure!(container(&live)["env"] == json!([theirs, ours]), "{}", container(&live));
        Ok(())
    })
    .await;

    let service = |ports| stage.cluster.object("v1", "Service", "web", json!({"spec": {"ports": ports}}));
    write(&stage, &service(json!([{"name": "http", "port": 80}]))).await?;
    stage.cluster.patch(&service(json!([{"name": "metrics", "port": 9090}, {"name": "http", "port": 8080}]))).await?;
    stage.cluster.expect(&service(json!([{"name": "metrics", "port": 9090}, {"name": "http", "port": 80}]))).await;
    Ok(())
}

#[tokio::test]
async fn an_immutable_field_is_named_and_only_a_valid_object_replaces_another() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let mut wanted = deployment(&stage, "web", json!({}));
    let before = write(&stage, &wanted).await?;
    wanted["spec"]["selector"]["matchLabels"]["tier"] = "front".into();
    let invalid = wanted.clone();
    wanted["spec"]["template"]["metadata"]["labels"]["tier"] = "front".into();

    let refusal = keep(&stage, json!({"object": wanted})).await?;
    assert!(
        refusal["kind"] == "Invalid" && refusal["message"].as_str().unwrap().contains("spec.selector"),
        "{refusal}"
    );
    assert_eq!(keep(&stage, json!({"object": invalid, "replace": true})).await?["kind"], "Invalid");
    assert_eq!(live(&stage, &wanted).await?, before);

    assert_eq!(keep(&stage, json!({"object": wanted, "replace": true})).await?, true);
    let after = stage.cluster.expect(&wanted).await;
    assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_changes_nothing_whatever_step_is_due() -> Result<()> {
    let mut stage = start(Cluster::shared().await).await;
    let wanted = deployment(&stage, "web", json!({}));
    let before = write(&stage, &wanted).await?;
    stage.host.stop().await;
    stage.host.args(["--dry-run"]);
    stage.start().await;

    let mut blocked = wanted.clone();
    blocked["spec"]["strategy"] = json!({"type": "Recreate"});
    let mut immutable = wanted.clone();
    immutable["spec"]["selector"]["matchLabels"] = json!({"app": "other"});
    immutable["spec"]["template"]["metadata"]["labels"] = json!({"app": "other"});
    for object in [deployment(&stage, "new", json!({})), blocked, immutable] {
        assert_eq!(keep(&stage, json!({"object": object, "replace": true})).await?, true);
    }
    assert_eq!(stage.cluster.list(&wanted).await?.len(), 1);
    assert_eq!(live(&stage, &wanted).await?, before);
    Ok(())
}

#[tokio::test]
async fn nothing_is_replaced_to_get_rid_of_what_others_have_in_it() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let secret = |data| stage.cluster.object("v1", "Secret", "large", json!({"stringData": data}));
    write(&stage, &secret(json!({"ours": "x"}))).await?;
    stage.cluster.patch(&secret(json!({"theirs": "x".repeat(1_040_000)}))).await?;

    let without_volume = deployment(&stage, "web", json!({}));
    let mut with_volume = without_volume.clone();
    with_volume["spec"]["template"]["spec"]["volumes"] = json!([{"name": "logs", "emptyDir": {}}]);
    write(&stage, &with_volume).await?;
    let sidecar = json!({"name": "shipper", "image": "a", "volumeMounts": [{"name": "logs", "mountPath": "/logs"}]});
    let pod = json!({"spec": {"template": {"spec": {"containers": [sidecar]}}}});
    stage.cluster.apply(&stage.cluster.object("apps/v1", "Deployment", "web", pod)).await?;

    for object in [secret(json!({"ours": "x".repeat(20_000)})), without_volume] {
        let before = live(&stage, &object).await?;
        assert_eq!(keep(&stage, json!({"object": object, "replace": true})).await?["kind"], "Invalid");
        assert_eq!(live(&stage, &object).await?, before);
    }
    Ok(())
}

#[tokio::test]
async fn an_object_that_admission_changes_for_good_takes_one_write() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let mut class = named("node.k8s.io/v1", "RuntimeClass", "", stage.cluster.namespace());
    class["handler"] = "sandbox".into();
    class["scheduling"] = json!({"nodeSelector": {"sandbox": "true"}});
    stage.cluster.apply(&class).await?;
    let spec = json!({
        "serviceAccountName": "bulkhead",
        "runtimeClassName": stage.cluster.namespace(),
        "nodeSelector": {"zone": "a"},
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "containers": [{"name": "app", "image": "shop:1"}],
    });
    let pod = stage.cluster.object("v1", "Pod", "once", json!({"spec": spec}));
    assert_eq!(write(&stage, &pod).await?["spec"]["nodeSelector"], json!({"zone": "a", "sandbox": "true"}));
    assert_eq!(keep(&stage, json!({"object": pod})).await?, false);
    Ok(())
}
