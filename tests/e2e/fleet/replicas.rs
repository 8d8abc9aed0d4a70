//! Replicas that share `Plugin` objects.

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_tag_is_resolved_once_the_replica_that_fails_is_named_and_then_nothing_is_written() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let no_keys = Scratch::new("keys")?;
    let mut replicas = [host(cluster), host(cluster), host(cluster)];
    for (replica, pod) in replicas.iter_mut().zip(["first", "second", "strict"]) {
        replica.args(["--leader-elect", "--leader-elect-namespace", cluster.namespace()]).env("HOSTNAME", pod);
    }
    let [first, second, strict] = &mut replicas;
    first.start().await;
    stage.install("shared", "a").await?;
    patch_spec(cluster, "shared", json!({"source": stage.tagged("1")})).await?;
    expect_ready(cluster, "shared", "Running", &[]).await;

    stage.republish("1", "moved").await?;
    second.start().await;
    strict.args(["--trusted-keys"]).args([no_keys.path()]).start().await;
    let digest = digest_of(&stage.source);
    let well = json!({"state": "Running", "digest": digest});
    let status = json!({"status": {"replicas": [well, well, {"state": "Refused", "digest": null}]}});
    cluster.expect(&cluster.object(API_VERSION, "Plugin", "shared", status)).await;
    expect_ready(cluster, "shared", "Refused", &["on strict_", "no trusted keys"]).await;

    strict.stop().await;
    let status = json!({"status": {"digest": digest, "replicas": [well, well]}});
    cluster.expect(&cluster.object(API_VERSION, "Plugin", "shared", status)).await;
    expect_ready(cluster, "shared", "Running", &[]).await;
    let before = cluster.requests();
    let loads = |replica: &Host| replica.log().matches("plugin loaded").count();
    let loads_before = [loads(first), loads(second)];
    // Each list of the Leases takes a replica a second, in which the writer has looked at every status.
    eventually("the replicas have gone on for a while", async || {
        ensure!(cluster.requests().since(&before).count("list", "leases") >= 10, "they have not");
        Ok(())
    })
    .await;
    assert_eq!(cluster.requests().since(&before).count("*", "plugins/status"), 0);
    assert_eq!([loads(first), loads(second)], loads_before);

    first.stop().await;
    patch_spec(cluster, "shared", json!({"paused": true})).await?;
    matches(&expect_ready(cluster, "shared", "Paused", &[]).await, &json!({"digest": digest}))
}
