//! Finding the replica that holds a plugin.

use super::*;

/// A pod is taken to be in the namespace of its kubeconfig.
const POD_NAMESPACE: &str = "default";

#[tokio::test]
async fn the_kubeconfig_leads_to_the_holder_whether_that_is_a_pod_or_runs_here() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.cluster.namespace().to_owned();
    kubelet::start(&stage.cluster).await?;
    let mut pod = named("v1", "Pod", POD_NAMESPACE, &here);
    pod["spec"] = json!({"nodeName": here, "containers": [{"name": "bulkhead", "image": "bulkhead"}]});
    stage.cluster.apply(&pod).await?;
    stage.set("a", json!({"steps": [{"giveUp": "not today"}]})).await?;
    let election = ["--leader-elect", "--leader-elect-namespace", &here];
    stage.host.args(election).env("HOSTNAME", &here).env("KUBERNETES_SERVICE_HOST", "127.0.0.1").start().await;
    stage.expect_runs("a", 1).await;
    let mut standby = Host::new(&stage.cluster);
    standby.args(election).env("HOSTNAME", "laptop").install("puppet");
    standby.settings("puppet", stage.settings([controller(json!({}))])).start().await;

    eventually("both replicas have said where they listen", async || {
        let leases = stage.cluster.list(&stage.cluster.named("coordination.k8s.io/v1", "Lease", "")).await?;
        let members = leases.iter().filter(|it| it["metadata"]["annotations"]["bulkhead.dev/listen"].is_string());
        (members.count() == 2).then_some(()).context("they have not")
    })
    .await;

    let user = User::new(&stage.cluster).await?;
    let ask = |verb: &str| {
        let mut command = bulkhead();
        command.args([verb, "puppet", "a", "-n", &here, "--host-namespace", &here]);
        user.running(command)
    };
    let expect = async |verb: &str, part: &str| {
        eventually("the command says so", async || {
            let output = tokio::process::Command::from(ask(verb)).output().await?;
            let text = String::from_utf8([output.stdout, output.stderr].concat())?;
            if text.contains(part) { Ok(text) } else { bail!("{part:?} is missing from {text}") }
        })
        .await
    };
    expect("explain", "cannot list the replicas' Leases").await;
    user.allow(&here, rule("coordination.k8s.io", "leases", &["list"])).await?;
    let text = expect("explain", &format!("stands by for its plugin. It runs on {here}_")).await;
    assert!(text.contains(r#"cannot get resource "pods/portforward""#) && !text.contains("not today"), "{text}");

    user.allow(POD_NAMESPACE, rule("", "pods/portforward", &["get", "create"])).await?;
    let text = expect("explain", "It has failed: not today").await;
    assert!(text.contains("concerns 1 key") && !text.contains("standby") && !text.contains("warning"), "{text}");
    user.allow(&here, rule("", "events", &["create"])).await?;
    expect("retry", "/a: gave up: not today").await;
    assert_eq!(stage.runs("a").len(), 2);

    stage.host.signal(Signal::TERM);
    let text = expect("explain", "It is not retried, and waits for a change. It runs on laptop_").await;
    assert!(text.contains("not today"), "{text}");
    Ok(())
}
