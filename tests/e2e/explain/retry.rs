//! Who may run a key.

use super::*;

/// The kubeconfig of a test's host names no other.
const HOST_NAMESPACE: &str = "default";

#[tokio::test]
async fn a_retry_takes_a_caller_whom_the_api_server_authorises_also_on_localhost() -> Result<()> {
    let mut stage = Stage::new().await;
    // As after an upgrade with the old roles.
    stage.cluster.grant(&puppet_rules()).await;
    stage.set("a", json!({"steps": [{"giveUp": "not today"}]})).await?;
    stage.start().await;
    stage.expect_runs("a", 1).await;
    let user = User::new(&stage.cluster).await?;
    let retry = || user.running(command("retry", &stage, "puppet/a"));
    let (_, error) = failure_of(&mut retry()).await?;
    assert!(error.contains("needs the right to create events in the host's namespace, default"), "{error}");

    user.allow(HOST_NAMESPACE, rule("", "events", &["create"])).await?;
    eventually("the host says what it lacks itself", async || {
        let (_, error) = failure_of(&mut retry()).await?;
        error.contains("must be allowed to get events in default").then_some(()).context(error)
    })
    .await;
    stage.host.expect_log(&["cannot record a Warning event", "forbidden"]).await;
    stage.cluster.grant(&[puppet_rules(), vec![rule("", "events", &["get"])]].concat()).await;

    let keys = json!([{"plugin": "puppet", "controller": "main", "key": format!("{}/a", stage.cluster.namespace())}]);
    let challenge: Value = http_client().post(stage.host.url("/retry")).json(&keys).send().await?.json().await?;
    let redeem = stage.host.url(&format!("/retry/{}", challenge["name"].as_str().context("no name")?));
    for code in [403, 404] {
        assert_eq!(http_client().post(&redeem).send().await?.status(), code);
    }
    assert_eq!(stage.runs("a").len(), 1);

    let relay = Proxy::to_plain_http(stage.host.address()).await;
    let mut through_relay = bulkhead();
    through_relay.args(["retry", "--key", "a", "-n", stage.cluster.namespace(), "--address", &relay.url()]);
    let output = output_of(&mut user.running(through_relay)).await?;
    assert_eq!(output, format!("puppet/main {}/a: gave up: not today\n", stage.cluster.namespace()));
    assert_eq!(stage.runs("a").len(), 2);
    let sent = relay.requests();
    assert!(sent.len() >= 3 && sent.iter().all(|request| !format!("{request:?}").contains(&user.token)));
    expect_explained(&stage, "puppet/a", &["because of `bulkhead retry`"]).await;
    Ok(())
}
