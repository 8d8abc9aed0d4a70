//! Secrets that an earlier release wrote. A new name for them would replace every Karpenter node.

use super::fleet::{EXPIRY, Fleet, PLUGIN};
use crate::support::*;

#[tokio::test]
async fn the_secrets_of_the_first_release_stay_until_what_they_were_rendered_from_changes() -> Result<()> {
    let fleet = Fleet::start().await?;
    fleet.add("shop").await?;
    let written = include_str!("secrets-0.1.0.yaml").replace("REGISTRY", &fleet.pulls.address().to_string());
    for secret in bulkhead_yaml::documents(&written)? {
        fleet.apply(&secret).await?;
    }
    let old = fleet.expect_secrets("shop").await;

    let host = Host::run(&fleet, PLUGIN, json!({})).await;
    eventually("the cluster is reconciled", async || {
        let runs = host.metrics().await?.sum("controller_runtime_reconcile_total", &[("result", "requeue_after")])?;
        ensure!(runs >= 1.0, "it is not");
        Ok(())
    })
    .await;
    assert_eq!(fleet.expect_secrets("shop").await, old);

    // The ignition server has rendered the old pull secret into the old pair, and will not render that pair again.
    let mut pull_secret = named("v1", "Secret", "fleet", "shop-pull-secret");
    pull_secret["stringData"] = json!({".dockerconfigjson": r#"{"auths": {"registry.example": {"auth": "dTpw"}}}"#});
    fleet.patch(&pull_secret).await?;
    fleet.expect_absent(&old.user_data).await;
    let new = fleet.expect_secrets("shop").await;
    for key in ["token", "pull-secret-hash"] {
        assert_ne!(new.token["data"][key], old.token["data"][key], "{key}");
    }
    let retired = eventually("the old token is retired", async || {
        let secret = fleet.get(&old.token).await?.context("it is gone")?;
        ensure!(secret["metadata"]["annotations"][EXPIRY].is_string(), "it has no expiry");
        Ok(secret)
    })
    .await;
    assert_eq!(retired["data"], old.token["data"]);

    // Going back to the first name, once it is free, would replace the nodes once more.
    fleet.delete(&old.token).await?;
    fleet.rotate(&new.token, "rotated").await?;
    assert_eq!(fleet.expect_secrets("shop").await.token["metadata"]["uid"], new.token["metadata"]["uid"]);
    assert_eq!(fleet.get(&old.token).await?, None);
    Ok(())
}
