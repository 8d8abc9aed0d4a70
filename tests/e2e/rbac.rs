//! `bulkhead rbac`, `bulkhead check`, and what the host says of rights and CRDs when a plugin loads.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const CHECKED: &str = "rights and CRDs checked";

fn command(name: &str, folder: &Path) -> Command {
    let mut command = bulkhead();
    command.args([name, "--plugins"]).arg(folder);
    command
}

async fn objects(command: &mut Command) -> Result<Vec<Value>> {
    Ok(bulkhead_yaml::documents(&output_of(command).await?)?)
}

/// A folder with the example plugin under each of these names, and its settings.
fn greeters(settings: &[(&str, &str)]) -> Result<Scratch> {
    let folder = Scratch::new("plugins")?;
    for (name, text) in settings {
        fs::copy(component("greeter"), folder.path().join(format!("{name}.wasm")))?;
        folder.write(&format!("{name}.yaml"), text)?;
    }
    Ok(folder)
}

#[tokio::test]
async fn what_is_missing_is_reported_and_what_the_commands_print_supplies_it() -> Result<()> {
    let cluster = Cluster::own().await;
    let mut host = Host::new(&cluster);
    host.args(["--log-level", "debug", "--leader-elect", "--leader-elect-namespace", cluster.namespace()]);
    host.install("greeter");
    host.settings("greeter", json!({"serviceAccount": format!("{}/greeter", cluster.namespace())}));
    let crd = objects(&mut command("crds", &host.plugins())).await?.remove(0);
    let mut outdated = crd.clone();
    outdated["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({"type": "object"});
    cluster.apply(&outdated).await?;
    let impersonate = json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]});
    cluster.grant(&[impersonate, json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]})]).await;

    host.start().await;
    host.expect_log(&["the host's account lacks", r#"resources: ["configmaps"], verbs: ["watch"]}"#]).await;
    host.expect_log(&["the host's account lacks", r#"["leases"], verbs: ["create", "delete", "update"]"#]).await;
    host.expect_log(&["the plugin's account lacks", r#"resources: ["greetings/status"], verbs: ["patch"]}"#]).await;
    host.expect_log(&["CRD lacks", "greetings.example.bulkhead.dev", "v1 .status.message"]).await;

    cluster.apply(&crd).await?;
    let account = format!("{}/bulkhead", cluster.namespace());
    for object in
        objects(command("rbac", &host.plugins()).args(["--leader-elect", "--service-account", &account])).await?
    {
        cluster.apply(&object).await?;
    }
    cluster.grant(&[]).await;
    let spec = json!({"spec": {"name": "you"}});
    cluster.apply(&cluster.object("example.bulkhead.dev/v1", "Greeting", "hello", spec)).await?;
    cluster.expect(&cluster.object("v1", "ConfigMap", "hello", json!({"data": {"message": "Hello, you!"}}))).await;

    host.stop().await;
    let earlier = host.log().len();
    host.start().await;
    let log = eventually("the second start has checked", async || {
        Some(host.log().split_off(earlier)).filter(|log| log.contains(CHECKED)).context("it has not")
    });
    let log = log.await;
    assert!(!log.contains("lacks"), "{log}");
    Ok(())
}

#[tokio::test]
async fn the_host_gets_a_plugins_writes_only_if_that_has_no_account() -> Result<()> {
    for (settings, verbs) in [
        ("{}", json!(["create", "delete", "list", "patch", "watch"])),
        ("serviceAccount: team/greeter", json!(["list", "watch"])),
    ] {
        let printed = objects(&mut command("rbac", greeters(&[("greeter", settings)])?.path())).await?;
        let is_hosts =
            |it: &&Value| it["kind"] == "ClusterRole" && it["metadata"]["name"] == "bulkhead:bulkhead:bulkhead";
        let rules = &printed.iter().find(is_hosts).context("the host has no role")?["rules"];
        assert_eq!(rules[0], json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}));
    }
    Ok(())
}

#[tokio::test]
async fn no_rules_are_printed_if_a_plugin_is_refused() -> Result<()> {
    let folder = greeters(&[("good", "{}"), ("greedy", "allow: {}")])?;
    let (printed, error) = failure_of(&mut command("rbac", folder.path())).await?;
    assert!(printed.is_empty() && error.contains("greedy.yaml"), "{printed}{error}");
    Ok(())
}

#[tokio::test]
async fn check_names_every_refusal_and_then_fails() -> Result<()> {
    let folder = greeters(&[("good", "{}"), ("greedy", "allow: {}"), ("twice", "source: file:///other.wasm")])?;
    let (report, error) = failure_of(&mut command("check", folder.path())).await?;
    let lines: Vec<_> = report.lines().collect();
    assert!(lines[0].starts_with("ok       good "), "{report}");
    assert!(lines[1].starts_with("refused") && lines[1].contains("greedy.yaml: the plugin requests more"), "{report}");
    assert!(lines[2].contains("twice.yaml: it has a `source`"), "{report}");
    assert!(error.contains("2 of 3"), "{error}");
    Ok(())
}

#[tokio::test]
async fn check_passes_a_good_folder_and_not_an_empty_one() -> Result<()> {
    output_of(&mut command("check", greeters(&[("good", "{}")])?.path())).await?;
    let (_, error) = failure_of(&mut command("check", greeters(&[])?.path())).await?;
    assert!(error.contains("holds no .wasm file"), "{error}");
    Ok(())
}
