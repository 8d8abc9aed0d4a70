//! Which objects are the installer's to write and to delete.

use super::*;

#[tokio::test]
async fn someone_elses_object_stops_its_component_until_it_is_gone() -> Result<()> {
    let site = Site::start().await?;
    let theirs = site.config_map("taken", json!({"by": "them"}));
    let ours = site.config_map("taken", json!({"by": "us"}));
    let beside = site.marker("beside");
    site.cluster.apply(&theirs).await?;
    site.list(json!({"a": site.provider("name: a", &[&beside, &ours]).await})).await?;
    site.expect_outcome("NonRetryableError", &["a/default: ConfigMap taken belongs to someone else"]).await;
    site.cluster.expect(&theirs).await;
    assert!(!site.exists(&beside).await?);

    site.cluster.delete(&theirs).await?;
    site.cluster.expect(&labelled(&ours, "a")).await;
    Ok(())
}

#[tokio::test]
async fn pruning_spares_what_has_moved_changed_hands_or_holds_data() -> Result<()> {
    let site = Site::start().await?;
    let cluster = &site.cluster;
    let name = format!("{}-installed", site.cluster.namespace());
    let [moved, disowned, dropped] = ["moved", "disowned", "dropped"].map(|name| site.marker(name));
    let namespace = named("v1", "Namespace", "", &name);
    // One object by two identities, since a cluster-scoped kind ignores the namespace.
    let [stray_role, role] = ["stray", ""].map(|ns| named("rbac.authorization.k8s.io/v1", "ClusterRole", ns, &name));

    let old = site.provider("name: old", &[&moved, &disowned, &dropped, &namespace, &stray_role]).await;
    site.list(json!({"old": old})).await?;
    site.expect_outcome("AsExpected", &[]).await;
    let moved_uid = cluster.expect(&moved).await;
    let role_uid = cluster.expect(&role).await;

    // An empty list neither repairs nor prunes.
    site.list(json!({})).await?;
    eventually("the gauge is gone", async || site.ready_gauge("old/default").await.err().context("it is there")).await;
    cluster.patch(&labelled(&disowned, Value::Null)).await?;
    assert!(site.exists(&dropped).await?);

    site.list(json!({"new": site.provider("name: new", &[&moved, &role]).await})).await?;
    eventually("the old record is gone", async || matches(&site.records().await?, &json!({"old/default": null}))).await;
    let deleted = site.proxy.requests().matching(|request| request.verb == "delete");
    assert_eq!(Vec::from_iter(deleted.iter().map(|request| &request.name)), ["dropped"]);
    for (object, before) in [(moved, moved_uid), (role, role_uid)] {
        assert_eq!(cluster.expect(&labelled(&object, "new")).await["metadata"]["uid"], before["metadata"]["uid"]);
    }
    Ok(())
}

#[tokio::test]
async fn an_object_is_recorded_from_before_its_creation_until_after_its_deletion() -> Result<()> {
    let site = Site::start().await?;
    let leaky = site.marker("leaky");
    let refuse =
        |verb| site.proxy.inject(move |request| request.is(verb, "configmaps"), Fault::refuse(403, "Forbidden"));

    let no_inventory = refuse("create");
    site.list(json!({"a": site.provider("name: a", &[&leaky]).await})).await?;
    site.expect_outcome("EphemeralError", &["a/default: cannot write the inventory"]).await;
    assert!(!site.exists(&leaky).await?);
    no_inventory.clear();
    site.run_a_pass().await?;
    assert!(site.exists(&leaky).await?);

    let no_deletes = refuse("delete");
    site.list(json!({"b": site.provider("name: b", &[]).await})).await?;
    site.expect_outcome("EphemeralError", &["a/default: cannot delete ConfigMap leaky"]).await;
    matches(&site.records().await?, &json!({"a/default": {"objects": [{"name": "leaky"}]}}))?;
    no_deletes.clear();
    site.run_a_pass().await?;
    assert!(!site.exists(&leaky).await?);
    matches(&site.records().await?, &json!({"a/default": null}))
}

#[tokio::test]
async fn an_unreadable_inventory_is_overwritten_only_once_it_has_been_copied() -> Result<()> {
    let site = Site::start().await?;
    let cluster = &site.cluster;
    let damaged = json!({"inventory.json": r#"{"components": {"old/default": {"objects": [{"name": "#});
    let inventory = cluster.apply(&site.config_map("installer-inventory", damaged.clone())).await?;
    let no_copy = site.proxy.inject(|it| it.name.starts_with("installer-inventory-"), Fault::refuse(403, "Forbidden"));
    site.list(json!({"a": site.provider("name: a", &[&site.marker("new")]).await})).await?;
    site.expect_outcome("EphemeralError", &["cannot copy the unreadable inventory"]).await;
    assert_eq!(cluster.get(&inventory).await?, Some(inventory));

    no_copy.clear();
    site.run_a_pass().await?;
    matches(&site.records().await?, &json!({"a/default": {"objects": [{"name": "new"}]}}))?;
    let maps = cluster.list(&cluster.named("v1", "ConfigMap", "")).await?;
    let copy = maps.iter().find(|map| map["data"] == damaged).context("there is no copy")?;
    let name = copy["metadata"]["name"].as_str().unwrap_or_default();
    eventually("a warning names the copy", async || {
        let events = cluster.list(&cluster.named("v1", "Event", "")).await?;
        let names_copy = |it: &Value| it["type"] == "Warning" && it["message"].to_string().contains(name);
        events.iter().any(names_copy).then_some(()).context("none does")
    })
    .await;
    Ok(())
}
