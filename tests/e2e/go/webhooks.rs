//! The operator of `tests/go/webhooks`, whose webhooks, metrics and HTTP requests go through the host.

use super::operator::built;
use crate::http::server::Server;
use crate::support::*;
use crate::webhooks::stage::{Replica, create, refusal};

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn webhooks_metrics_and_net_http_go_through_the_host() -> Result<()> {
    let cluster = Cluster::shared().await;
    let server = Server::plain();
    let mut replica = Replica::new(&cluster, None);
    let rule = json!({"apiGroups": ["webhooks.bulkhead.dev"], "resources": ["gadgets"], "verbs": ["*"]});
    let settings = json!({"allow": {"rules": [rule], "http": [{"origin": server.origin}]}});
    replica.host.settings("gadgets", settings).write("gadgets.wasm", built("webhooks.wasm")?);
    let mut crds = bulkhead();
    crds.args(["crds", "--compiler", "winch", "--webhook-url", &replica.url(), "--plugins"]);
    cluster.apply(&bulkhead_yaml::document(&output_of(crds.arg(replica.host.plugins())).await?)?).await?;
    replica.host.args(["--compiler", "winch"]).start().await;
    let gadget = |version: &str, name: &str, spec: Value| {
        cluster.object(&format!("webhooks.bulkhead.dev/{version}"), "Gadget", name, json!({"spec": spec}))
    };

    eventually("both webhooks are called", async || {
        let reply = create(&cluster, &gadget("v1", "dry", json!({})), "?dryRun=All").await?;
        matches(&reply.success()?, &json!({"spec": {"metres": 7}}))?;
        let mut kubectl = cluster.kubectl();
        let file = Scratch::new("go")?;
        let manifest = file.write("dry.json", gadget("v1", "dry", json!({})).to_string())?;
        let (_, errors) =
            failure_of(kubectl.args(["create", "--dry-run=server", "--warnings-as-errors", "-f"]).arg(manifest))
                .await?;
        ensure!(errors.contains("gadgets are for tests"), "{errors}");
        Ok(())
    })
    .await;

    cluster.apply(&gadget("v2", "first", json!({"centimetres": 300, "url": server.url("/notify")}))).await?;
    let mut converted = gadget("v1", "first", json!({"metres": 3}));
    converted["metadata"]["annotations"] = json!({"reply": "200 ok"});
    cluster.expect(&converted).await;
    cluster.expect(&gadget("v2", "first", json!({"centimetres": 300}))).await;
    assert_eq!(server.seen()[0].body, "first");

    // The validator finds the first one through an index.
    let duplicate = create(&cluster, &gadget("v1", "second", json!({"metres": 3})), "").await?;
    assert!(refusal(&duplicate, 422).contains("Duplicate value: 3"));
    matches(&duplicate.body["details"], &json!({"causes": [{"field": "spec.metres"}]}))?;
    let changed = cluster.patch(&gadget("v1", "first", json!({"metres": 4}))).await;
    assert!(format!("{:#}", changed.unwrap_err()).contains("it stays at 3 metres"));

    eventually("the operator's metrics are the host's", async || {
        let metrics = replica.host.metrics().await?;
        let found = [
            metrics.sum("gadget_denials_total", &[("reason", "duplicate"), ("plugin", "gadgets")])?,
            metrics.sum("gadget_fetched_bytes", &[])?,
            metrics.sum("gadget_metres_bucket", &[("le", "10")])?,
            metrics.sum("gadget_metres_count", &[])?,
            metrics.sum("gadget_metres_sum", &[])?,
        ];
        ensure!(found[..4] == [1.0, 2.0, 2.0, 3.0] && (found[4] - 43.5).abs() < 1e-9, "they are {found:?}");
        Ok(())
    })
    .await;
    Ok(())
}
