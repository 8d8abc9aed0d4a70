//! When an add-on is written, and with what.

use super::hub::*;
use crate::support::*;

#[tokio::test]
async fn a_deleted_sticky_config_map_requests_no_render_until_it_is_back() -> Result<()> {
    let hub = Hub::shared().await?;
    let remembers = |line: &str| hub.annotated("a", json!({LAST_SEEN: line.strip_prefix("ConfigMap/")}));
    hub.apply(&hub.addon("a")).await?;
    hub.apply(&hub.work("a", "agent", &[named("v1", "ConfigMap", "agent", "sticky")])).await?;
    let sticky = hub.set_config_map("sticky", "same").await?;
    let mut host = Host::run(&hub, PLUGIN, hub.config()).await;
    let before = hub.expect(&remembers(&sticky)).await;
    hub.expect_inputs("a", &[]).await;

    let reconciles = settled(&host, 1).await;
    hub.delete(&hub.named("v1", "ConfigMap", "sticky")).await?;
    settled(&host, reconciles + 1).await;
    host.stop().await;
    host.start().await;
    settled(&host, 1).await;
    assert_eq!(hub.get(&before).await?, Some(before));

    hub.expect(&remembers(&hub.set_config_map("sticky", "same").await?)).await;
    Ok(())
}

#[tokio::test]
async fn an_altered_digest_is_put_back_by_a_minimal_patch_that_is_retried() -> Result<()> {
    let hub = Hub::shared().await?;
    let proxy = Proxy::start(&hub).await;
    hub.apply(&hub.annotated("a", json!({"example.com/note": "kept"}))).await?;
    hub.set_config_map("sticky", "1").await?;
    let mut host = Host::new(&hub);
    host.through(&proxy).configure(PLUGIN, hub.config()).install(PLUGIN).start().await;
    host.expect_log(&[&format!("render requested for {}", hub.namespace_of("a"))]).await;

    let earlier = proxy.requests();
    proxy.inject_times(2, |request| request.is("patch", "managedclusteraddons"), Fault::refuse(403, "Forbidden"));
    hub.patch(&hub.annotated("a", json!({INPUTS: "altered"}))).await?;
    hub.expect_inputs("a", &[]).await;
    let addon = hub.expect(&hub.annotated("a", json!({"example.com/note": "kept"}))).await;

    let writes = proxy.requests().since(&earlier).writes();
    assert_eq!((writes.len(), writes.count("patch", "managedclusteraddons")), (3, 3), "{writes}");
    let metadata = &addon["metadata"];
    assert_eq!(writes[2].json()["metadata"]["annotations"], json!({INPUTS: metadata["annotations"][INPUTS]}));
    assert_eq!(writes[2].json()["metadata"]["uid"], metadata["uid"]);
    Ok(())
}

#[tokio::test]
async fn an_add_on_that_is_being_deleted_or_has_another_name_is_left_alone() -> Result<()> {
    let hub = Hub::shared().await?;
    let mut leaving = hub.addon("leaving");
    let mut stranger = hub.addon("a");
    leaving["metadata"]["finalizers"] = json!(["example.com/hold"]);
    stranger["metadata"]["name"] = "stranger".into();
    for addon in [&leaving, &stranger, &hub.addon("a")] {
        hub.apply(addon).await?;
    }
    hub.delete(&leaving).await?;

    let host = Host::run(&hub, PLUGIN, hub.config()).await;
    hub.expect_inputs("a", &[]).await;
    settled(&host, 2).await;
    for addon in [leaving, stranger] {
        matches(&hub.get(&addon).await?.context("it is gone")?, &json!({"metadata": {"annotations": null}}))?;
    }
    Ok(())
}
