//! The `user-data` plugin. It acts on every namespace, so each test has a control plane of its own.

mod consumers;
mod fleet;
mod scale;
mod upgrade;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use self::fleet::{EXPIRY, Fleet, PLUGIN, data, hosted_cluster};
use crate::support::*;

#[tokio::test]
async fn a_cluster_deleted_while_the_host_was_down_has_its_secrets_retired() -> Result<()> {
    let fleet = Fleet::start().await?;
    fleet.add("gone").await?;
    fleet.add("kept").await?;
    let mut host = Host::run(&fleet, PLUGIN, json!({"outdatedTokenSeconds": 1})).await;
    let gone = fleet.expect_secrets("gone").await;
    let kept = fleet.expect_secrets("kept").await;

    host.kill();
    fleet.delete(&hosted_cluster("gone", json!({}))).await?;
    host.start().await;
    fleet.expect_absent(&gone.user_data).await;
    fleet.expect_absent(&gone.token).await;
    host.expect_log(&["retired a token", "fleet-gone/"]).await;
    assert_eq!(fleet.expect_secrets("kept").await, kept);
    Ok(())
}

#[tokio::test]
async fn a_failing_cluster_keeps_usable_secrets_and_holds_up_no_other() -> Result<()> {
    let fleet = Fleet::start().await?;
    fleet.add("shop").await?;
    let mut host = Host::new(&fleet);
    host.settings(PLUGIN, json!({"logLevel": "trace"})).install(PLUGIN).start().await;
    let good = fleet.expect_secrets("shop").await;

    let injected = json!({"spec": {"networking": {"apiServer": {"advertiseAddress": "10.0.0.1; reboot"}}}});
    let broken = fleet.patch(&hosted_cluster("shop", injected)).await?;
    fleet.expect_event("shop", "InvalidConfig", "advertiseAddress").await;
    fleet.add("other").await?;
    fleet.expect_secrets("other").await;

    fleet.rotate(&good.token, "a-rotated-token").await?;
    let followed = fleet.expect_secrets("shop").await;
    assert_eq!(data(&followed.token, "token")?, b"a-rotated-token");
    let name = &good.token["metadata"]["name"];
    matches(&followed.token, &json!({"metadata": {"name": name, "annotations": {EXPIRY: null}}}))?;
    assert_eq!(fleet.get(&broken).await?, Some(broken), "the HostedCluster is never written");

    let told = format!("{}{:?}", host.log(), fleet.list(&named("v1", "Event", "", "")).await?);
    for token in [data(&good.token, "token")?, data(&followed.token, "token")?] {
        assert!(!told.contains(&BASE64_STANDARD.encode(&token)) && !told.contains(str::from_utf8(&token)?));
    }
    Ok(())
}

#[tokio::test]
async fn a_refused_write_is_reported_and_a_stale_one_never_undoes_a_rotation() -> Result<()> {
    let fleet = Fleet::start().await?;
    fleet.add("shop").await?;
    let proxy = Proxy::start(&fleet).await;
    let refusal = proxy.inject(|request| request.is("create", "secrets"), Fault::refuse(403, "Forbidden"));
    let mut host = Host::new(&fleet);
    host.through(&proxy).configure(PLUGIN, json!({"retrySeconds": 1})).install(PLUGIN).start().await;
    fleet.expect_event("shop", "WriteFailed", "fleet-shop/token-karpenter-").await;
    refusal.clear();
    let first = fleet.expect_secrets("shop").await;

    // The plugin sets out to replace an empty token, and the ignition server gets there first.
    let stall = proxy.inject(|request| request.is("patch", "secrets"), Fault::Stall);
    fleet.rotate(&first.token, "").await?;
    stall.expect_hits(1).await;
    fleet.rotate(&first.token, "the-servers-token").await?;
    stall.clear();
    assert_eq!(data(&fleet.expect_secrets("shop").await.token, "token")?, b"the-servers-token");
    let events = fleet.list(&named("v1", "Event", "fleet", "")).await?;
    assert!(events.iter().all(|event| event["message"].to_string().contains("cannot create")), "{events:?}");

    let bulk = proxy
        .requests()
        .matching(|request| ["secrets", "configmaps"].contains(&&*request.resource) && request.namespace.is_empty());
    let is_metadata = |request: &Request| format!("{:?}", request.headers["accept"]).contains("PartialObjectMetadata");
    assert!(!bulk.is_empty() && bulk.iter().all(is_metadata), "only metadata is listed and watched: {bulk}");
    Ok(())
}
