//! `bulkhead test`, `dev`, `reload`, `new` and `wit`. `scripts/check-examples.sh` builds the projects that `new` makes.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use bulkhead_control_plane::Process;
use futures::{StreamExt as _, TryStreamExt as _};
use kube::api::{WatchEvent, WatchParams};

use crate::contract::relic_crd;
use crate::support::*;

fn test(plugin: &str, scenarios: &Path, patience: &str) -> Command {
    let mut command = bulkhead();
    command.args(["test", "--step-timeout", patience, "--plugin"]).arg(component(plugin)).arg(scenarios);
    command
}

/// Whether it succeeded, and all that it printed.
fn outcome(command: &mut Command) -> (bool, String) {
    let Output { status, stdout, stderr } = command.output().expect("it starts");
    (status.success(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
}

fn assert_passes(plugin: &str, scenarios: &str) {
    let (passed, output) = outcome(&mut test(plugin, &in_repository(scenarios), "90"));
    assert!(passed && output.starts_with("ok "), "{output}");
}

#[test]
fn addon_watcher_passes_its_scenarios() {
    assert_passes("addon-watcher", "plugins/addon-watcher/tests");
}

#[test]
fn bundle_passes_its_scenarios() {
    assert_passes("bundle", "plugins/bundle/tests");
}

#[test]
fn cvo_config_passes_its_scenarios() {
    assert_passes("cvo-config", "plugins/cvo-config/tests");
}

#[test]
fn installer_passes_its_scenarios() {
    assert_passes("installer", "plugins/installer/tests");
}

#[test]
fn replicator_passes_its_scenarios_in_a_second_cluster() {
    assert_passes("replicator", "examples/replicator/tests");
}

#[test]
fn secret_sync_passes_its_scenarios_against_a_mock_server() {
    assert_passes("secret-sync", "examples/secret-sync/tests");
}

#[test]
fn user_data_passes_its_scenarios() {
    assert_passes("user-data", "plugins/user-data/tests");
}

#[test]
fn webapp_passes_its_scenarios_with_its_webhooks_served() {
    assert_passes("webapp", "examples/webapp/tests");
}

#[test]
fn the_rust_example_passes_its_scenarios() {
    assert_passes("greeter", "examples/tests");
}

#[test]
fn a_failure_shows_wanted_against_actual_and_the_log() -> Result<()> {
    let folder = Scratch::new("scenario")?;
    let map =
        |tea| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "menu"}, "data": {"tea": tea}});
    let steps = json!({"steps": [{"apply": map("green")}, {"expect": map("black")}]});
    let (passed, output) = outcome(&mut test("greeter", &folder.write("menu.yaml", steps.to_string())?, "0"));
    assert!(!passed, "{output}");
    for part in ["menu.yaml: step 2", "ConfigMap menu", "-   tea: black\n+   tea: green\n", "plugin loaded", "1 of 1"] {
        assert!(output.contains(part), "{part} is not in {output}");
    }
    Ok(())
}

#[test]
fn without_a_control_plane_the_error_says_how_to_get_one() -> Result<()> {
    let empty = Scratch::new("empty")?;
    let mut command = test("greeter", &in_repository("examples/tests"), "0");
    command.current_dir(empty.path()).env("PATH", "").env_remove("K8S_BIN").env_remove("KUBEBUILDER_ASSETS");
    let (passed, output) = outcome(&mut command);
    assert!(!passed && output.contains("etcd is not in") && output.contains("micromamba create"), "{output}");
    Ok(())
}

#[tokio::test]
async fn dev_installs_a_changed_crd_with_the_plugin_that_carries_it() -> Result<()> {
    let folder = Scratch::new("dev")?;
    let configure = |properties| {
        let crd = relic_crd(json!({"type": "object", "properties": properties}));
        folder.write("frozen.yaml", json!({"config": {"crd": crd}}).to_string())
    };
    configure(json!({}))?;
    fs::copy(component("frozen"), folder.path().join("frozen.wasm"))?;
    let mut command = bulkhead();
    let log = folder.path().join("log");
    command.args(["dev", "--plugins"]).arg(folder.path());
    let mut dev = Process::spawn(command, &log)?;
    let kubeconfig = || Ok(fs::read_to_string(&log)?.split("KUBECONFIG='").nth(1).context("not ready")?.to_owned());
    dev.wait_until(|| async { kubeconfig().map(drop) }).await?;
    let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig()?.split('\'').next().unwrap_or_default())?;
    let admin = Admin::new(kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?.try_into()?);

    let properties = json!({"status": {"type": "object", "properties": {"markedBy": {"type": "string"}}}});
    configure(properties.clone())?;
    let wanted = relic_crd(json!({"properties": properties}));
    eventually("the CRD changes", async || matches(&admin.get(&wanted).await?.unwrap_or_default(), &wanted)).await;

    let relic = |name| json!({"apiVersion": "frozen.bulkhead.dev/v1", "kind": "Relic", "metadata": {"name": name}});
    admin.apply(&relic("old")).await?;
    let relics = admin.api(&relic("old")).await?;
    let mut old_watch = eventually("a watch is open", async || {
        let mut events = relics.watch(&WatchParams::default().disable_bookmarks(), "0").await?.boxed();
        anyhow::ensure!(matches!(events.try_next().await?, Some(WatchEvent::Added(_))), "it has not begun");
        Ok(events)
    })
    .await;

    // `reload` returns only once a change is in force, and says why one is not.
    let reload = || outcome(bulkhead().args(["reload", "--plugins"]).arg(folder.path()));
    let properties = json!({"spec": {"type": "object"}});
    configure(properties.clone())?;
    let (reloaded, output) = reload();
    assert!(reloaded, "{output}");
    admin.apply(&relic("new")).await?;
    while let Ok(Some(event)) = old_watch.try_next().await {
        assert!(!matches!(event, WatchEvent::Added(_)), "a watch has pruned a new object by the old schema");
    }
    matches(&admin.get(&wanted).await?.unwrap_or_default(), &relic_crd(json!({"properties": properties})))?;
    folder.write("frozen.wasm", "no component")?;
    let (reloaded, output) = reload();
    assert!(!reloaded && output.contains("frozen.wasm: it is not a WebAssembly component"), "{output}");

    dev.terminate().await?;
    assert!(!folder.path().join(".dev.sock").exists());
    assert!(reload().1.contains("no `bulkhead dev` is running"));
    Ok(())
}

#[test]
fn new_and_wit_overwrite_nothing_of_the_users() -> Result<()> {
    let folder = Scratch::new("project")?;
    let run = |args: &[&str]| outcome(bulkhead().current_dir(folder.path()).args(args));
    assert!(run(&["new", "mine", "--lang", "python"]).0);
    let (created, output) = run(&["new", "mine"]);
    assert!(!created && output.contains("mine exists and is not empty"), "{output}");

    let world = folder.path().join("mine/wit/world.wit");
    fs::write(&world, "package bulkhead:controller@0.0.1;")?;
    assert!(run(&["wit", "mine/wit"]).0);
    assert_eq!(fs::read(&world)?, fs::read(in_repository("wit/world.wit"))?);
    fs::write(&world, "package my:own;")?;
    assert!(!run(&["wit", "mine/wit"]).0);
    assert_eq!(fs::read_to_string(&world)?, "package my:own;");
    Ok(())
}

#[test]
fn completions_have_the_commands_and_their_flags_but_not_the_hidden_one() {
    let (printed, script) = outcome(bulkhead().args(["completions", "bash"]));
    assert!(printed && script.contains("--step-timeout") && !script.contains("compile-component"), "{script}");
}
