//! Whose an object is.

use super::setup::*;
use crate::faults::stage::{PUPPETS, child, owner_reference};
use crate::support::*;

#[tokio::test]
async fn an_object_of_someone_else_is_left_alone_unless_it_is_to_be_adopted() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let site = json!({"apiVersion": "example.com/v1", "kind": "Site", "name": "shop", "uid": "1", "controller": true});
    let owner = owner_reference(&stage.set("main", json!({})).await?);
    // The watch of Secrets does not show theirs, so only the server can tell that the name is taken.
    for (kind, name, owners) in [("ConfigMap", "handmade", json!([])), ("Secret", "controlled", json!([site]))] {
        let object = |metadata, value| {
            stage.cluster.object("v1", kind, name, json!({"metadata": metadata, "data": {"a": value}}))
        };
        let theirs = create_as(&stage, "them", &object(json!({"ownerReferences": owners}), "eA==")).await?;
        let ours = object(json!({"ownerReferences": [owner], "labels": {"watched": "true"}}), "eQ==");

        let refusal = keep(&stage, json!({"object": ours})).await?;
        assert_eq!(refusal["kind"], "AlreadyExists");
        assert!(refusal["message"].as_str().unwrap().contains(name), "{refusal}");
        assert_eq!(live(&stage, &ours).await?, theirs);

        assert_eq!(keep(&stage, json!({"object": ours, "adopt": true})).await?, true);
        let adopted = live(&stage, &ours).await?;
        matches(&adopted, &ours)?;
        assert_eq!(adopted["metadata"]["ownerReferences"].as_array().unwrap().len(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn two_owners_do_not_fight_over_one_child() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let steps = json!([{"try": [{"ensure": {"metadata": {"name": "shared"}, "data": {"of": "$name"}}}]}]);
    assert_eq!(stage.perform("first", steps.clone()).await?["results"], json!([true]));
    matches(&stage.perform("second", steps.clone()).await?, &json!({"results": [{"kind": "AlreadyExists"}]}))?;

    stage.cluster.delete(&stage.puppet("first", json!({}))).await?;
    stage.perform("second", steps).await?;
    stage.cluster.expect(&stage.map("shared", json!({"data": {"of": "second"}}))).await;
    Ok(())
}

#[tokio::test]
async fn neither_adopting_nor_a_plain_reference_starts_a_fight() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    for controller in [true, false] {
        let steps = |name: &str| {
            let mut owner = json!({"apiVersion": PUPPETS, "kind": "Puppet", "name": "$name", "uid": "$uid"});
            owner["controller"] = controller.into();
            let object = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
            json!([{"try": [{"keep": {"object": object, "adopt": controller}}]}])
        };
        let name = format!("shared-{controller}");
        assert_eq!(stage.perform("first", steps(&name)).await?["results"], json!([true]));
        matches(&stage.perform("second", steps(&name)).await?, &json!({"results": [{"kind": "AlreadyExists"}]}))?;
    }
    Ok(())
}

#[tokio::test]
async fn an_object_that_the_plugin_has_only_edited_is_not_its_own() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    create_as(&stage, "them", &stage.map("theirs", json!({"data": {"a": "precious"}}))).await?;
    let label = stage.map("theirs", json!({"metadata": {"labels": {"seen": "true"}}}));
    stage.perform("main", json!([{"write": {"method": "patch", "object": label}}])).await?;
    let ours = stage.map("theirs", json!({"data": {"a": "ours"}}));
    assert_eq!(keep(&stage, json!({"object": ours})).await?["kind"], "AlreadyExists");
    Ok(())
}

#[tokio::test]
async fn a_field_of_an_earlier_writer_goes_once_it_is_dropped() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let owners = json!([owner_reference(&stage.set("main", json!({})).await?)]);
    let owned = |name, fields| {
        let mut object = deployment(&stage, name, fields);
        object["metadata"]["ownerReferences"] = owners.clone();
        object
    };
    let probe = json!({"httpGet": {"port": 80}});
    let env = json!([{"name": "DEBUG", "value": "1"}]);
    for name in ["created", "applied"] {
        let at_first = owned(name, json!({"env": env, "readinessProbe": probe, "securityContext": {"runAsUser": 1}}));
        let before = match name {
            "created" => create_as(&stage, "operator", &at_first).await?,
            _ => stage.cluster.apply(&at_first).await?,
        };
        assert_eq!(write(&stage, &at_first).await?["spec"], before["spec"]);

        let later = write(&stage, &owned(name, json!({}))).await?;
        let left = ["env", "readinessProbe", "securityContext"].map(|field| &container(&later)[field]);
        assert_eq!(left, [&Value::Null; 3], "{name}");
        assert_eq!(later["metadata"]["uid"], before["metadata"]["uid"]);
    }
    Ok(())
}

#[tokio::test]
async fn an_object_with_the_first_form_of_the_mark_is_taken_over_with_no_rollout() -> Result<()> {
    const OLD_MARK: &str = "applied.bulkhead.dev/b9ca520d0c5d1af5";
    let stage = start(Cluster::shared().await).await;
    for name in ["applied", "restored"] {
        let wanted = deployment(&stage, name, json!({"args": ["--fast"]}));
        let mut old = wanted.clone();
        old["metadata"]["annotations"] = json!({OLD_MARK: ""});
        match name {
            "applied" => _ = stage.perform("main", json!([{"write": {"method": "apply", "object": old}}])).await?,
            _ => _ = create_as(&stage, "backup", &old).await?,
        }
        let mut note = stage.cluster.named("apps/v1", "Deployment", name);
        note["metadata"]["annotations"] = json!({"note": "theirs"});
        stage.set("main", json!({})).await?;
        let before = stage.cluster.patch(&note).await?;

        let after = write(&stage, &wanted).await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(after["metadata"]["annotations"]["note"], "theirs");
        assert_eq!(keep(&stage, json!({"object": wanted})).await?, false);
    }
    Ok(())
}

#[tokio::test]
async fn an_orphaned_child_stays_orphaned_even_if_the_owners_watch_lags() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    stage.perform("main", json!([{"ensure": child()}])).await?;
    let child = live(&stage, &stage.map("main", json!({}))).await?;
    matches(&child, &json!({"metadata": {"ownerReferences": [{"blockOwnerDeletion": true}]}}))?;

    // What the garbage collector does for `--cascade=orphan`.
    let _stalled = stage.proxy.inject(|request| request.is("watch", "puppets"), Fault::Stall);
    let owner = stage.cluster.path(&stage.puppet("main", json!({}))).await?;
    stage
        .cluster
        .request(http::Method::DELETE, &owner, Some(&json!({"propagationPolicy": "Orphan"})))
        .await?
        .success()?;
    let runs = stage.runs("main").len();
    let orphan = stage.cluster.patch(&stage.map("main", json!({"metadata": {"ownerReferences": null}}))).await?;

    assert_eq!(stage.expect_runs("main", runs + 1).await[runs]["results"], json!([false]));
    assert_eq!(live(&stage, &child).await?, orphan);
    Ok(())
}

#[tokio::test]
async fn an_owner_that_is_being_deleted_or_out_of_reach_gets_no_child() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let held =
        stage.cluster.apply(&stage.map("held", json!({"metadata": {"finalizers": ["example.com/hold"]}}))).await?;
    stage.cluster.delete(&held).await?;
    stage.catch_up().await?;
    let child = |owner| stage.map("child", json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(keep(&stage, json!({"object": child(owner_reference(&held))})).await?, false);

    let elsewhere = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "elsewhere", "uid": "1"});
    assert_eq!(keep(&stage, json!({"object": child(elsewhere)})).await?["kind"], "NotFound");
    assert_eq!(stage.cluster.get(&stage.map("child", json!({}))).await?, None);
    Ok(())
}
