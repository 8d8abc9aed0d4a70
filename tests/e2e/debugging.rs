//! Dry runs, and recording and replaying failures.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

fn puppet(cluster: &Cluster, controller: Value) -> Value {
    json!({"namespace": cluster.namespace(), "controllers": [controller]})
}

fn recordings(folder: &Path, plugin: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with(&format!("{plugin}@"))).collect()
}

async fn first_recording(folder: &Path, plugin: &str) -> PathBuf {
    eventually(&format!("a failure of {plugin} is recorded"), async || {
        recordings(folder, plugin).pop().context("not yet")
    })
    .await
}

/// Whether it behaved as recorded, and the report.
async fn replay(recording: &Path, crate_name: &str) -> (bool, String) {
    let output = tokio::process::Command::from(bulkhead())
        .arg("replay")
        .arg(recording)
        .arg(component(crate_name))
        .output()
        .await
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn a_dry_run_shows_diffs_with_no_secret_data_and_stores_nothing() {
    let cluster = Cluster::shared().await;
    let secret = cluster
        .apply(&cluster.object("v1", "Secret", "login", json!({"stringData": {"password": "old-canary"}})))
        .await
        .unwrap();
    let doomed =
        cluster.apply(&cluster.object("v1", "ConfigMap", "doomed", json!({"data": {"last": "words"}}))).await.unwrap();
    let write = |method, object| json!({"write": {"method": method, "object": object}});
    let steps = json!([
        write(
            "patch",
            json!({"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "new-canary"}})
        ),
        write("apply", json!({"metadata": {"name": "fresh"}, "data": {"greeting": "hello"}})),
        write("delete", json!({"metadata": {"name": "doomed"}})),
    ]);
    let config = puppet(&cluster, json!({"keys": ["k"], "steps": steps}));

    for by_flag in [true, false] {
        let mut host = Host::new(&cluster);
        host.install("puppet").settings("puppet", json!({"config": config, "dryRun": !by_flag}));
        host.args(["--leader-elect", "--leader-elect-namespace", cluster.namespace()])
            .args(by_flag.then_some("--dry-run"));
        host.start().await;
        host.expect_log(&["ran {", r#""error":null"#]).await;
        let log = host.log();
        for part in ["+  password: '*** (after)'", "+  greeting: hello", "-  last: words", "would delete configmaps"] {
            assert!(log.replace('"', "'").contains(part), "{part} is missing");
        }
        assert!(!log.contains("canary") && !log.contains("b2xkLWNhbmFyeQ") && !log.contains("bmV3LWNhbmFyeQ"));
        if by_flag {
            assert_eq!(cluster.requests().count("*", "leases"), 0);
        }
        host.stop().await;
    }
    assert_eq!(
        (cluster.get(&secret).await.unwrap(), cluster.get(&doomed).await.unwrap()),
        (Some(secret), Some(doomed))
    );
    for absent in
        [cluster.named("v1", "ConfigMap", "fresh"), cluster.named("coordination.k8s.io/v1", "Lease", "bulkhead-puppet")]
    {
        assert_eq!(cluster.get(&absent).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_replay_shows_the_first_step_at_which_a_changed_plugin_differs() {
    let cluster = Cluster::shared().await;
    let folder = Scratch::new("recordings").unwrap();
    let steps = json!([{"get": {"metadata": {"name": "first"}}}, {"fail": "$name at $now, $random"}]);
    let mut host = Host::new(&cluster);
    host.install("puppet").configure("puppet", puppet(&cluster, json!({"keys": ["k"], "quiet": true, "steps": steps})));
    host.args(["--record-keep", "2", "--record"]).args([folder.path()]).start().await;
    eventually("several failures are recorded", async || {
        (host.log().matches("recorded the failure").count() > 3).then_some(()).context("not yet")
    })
    .await;
    host.stop().await;
    let kept = recordings(folder.path(), "puppet");
    assert_eq!(kept.len(), 2);
    let (same, report) = replay(&kept[0], "puppet").await;
    assert!(same && report.contains("client.get ConfigMap") && report.contains("same result: k at 20"), "{report}");

    // This plugin's settings are its program.
    let changed = std::fs::read_to_string(&kept[0]).unwrap().replacen(r#""name": "first""#, r#""name": "second""#, 1);
    let (same, report) = replay(&folder.write("changed.json", changed).unwrap(), "puppet").await;
    assert!(
        !same && report.contains("/first\n  now:      client.get ConfigMap") && report.contains("/second"),
        "{report}"
    );
}

/// A new option of a call must be left out of recordings while it has its default.
#[tokio::test]
async fn a_recording_of_the_first_format_replays() {
    let recording = in_repository("tests/e2e/recordings/format-1.json");
    let (same, report) = replay(&recording, "puppet").await;
    assert!(same && report.contains("The same calls and the same result"), "{report}");
}

#[test]
fn a_replay_confirms_a_fix_and_shows_how_the_writes_differ() -> Result<()> {
    let folder = Scratch::new("recordings")?;
    let original = std::fs::read(in_repository("tests/e2e/recordings/format-1.json"))?;
    // This plugin's settings are its program.
    let is_fixed = |change: &dyn Fn(&mut Vec<Value>)| -> Result<(bool, String)> {
        let mut recording: Value = serde_json::from_slice(&original)?;
        change(recording["config"]["controllers"][0]["steps"].as_array_mut().context("no steps")?);
        let file = folder.write("changed.json", recording.to_string())?;
        let output = bulkhead().args(["replay", "--fixed"]).arg(file).arg(component("puppet")).output()?;
        Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
    };
    let apply = |object| json!({"write": {"method": "apply", "object": object}});
    let valid = apply(json!({"metadata": {"name": "b"}, "data": {"a-b": ""}}));

    let (fixed, report) = is_fixed(&|steps| drop(steps.splice(4.., [valid.clone()])))?;
    assert!(fixed, "{report}");
    for part in [
        "changed: client.write apply ConfigMap default/b",
        "-    a b: \"\"\n    +    a-b: \"\"",
        "dropped: client.write delete ConfigMap default/a",
        "now:      it succeeded",
    ] {
        assert!(report.contains(part), "{part} is not in {report}");
    }

    let (fixed, report) = is_fixed(&|steps| steps[5] = valid.clone())?;
    assert!(!fixed && report.contains("the reconcile still fails"), "{report}");
    let (fixed, report) = is_fixed(&|steps| steps[6] = json!({"get": {"metadata": {"name": "unrecorded"}}}))?;
    assert!(!fixed && report.contains("unrecorded -> not recorded") && report.contains("cannot tell"), "{report}");

    let secret = apply(json!({"kind": "Secret", "metadata": {"name": "c"}, "stringData": {"key": "canary"}}));
    let (fixed, report) = is_fixed(&|steps| steps[6] = secret.clone())?;
    assert!(fixed && report.contains("added: client.write apply Secret") && !report.contains("canary"), "{report}");
    Ok(())
}

#[tokio::test]
async fn secret_data_is_recorded_only_on_request_and_only_for_its_owner() {
    let cluster = Cluster::shared().await;
    let folder = Scratch::new("recordings").unwrap();
    cluster
        .apply(&cluster.object("v1", "Secret", "login", json!({"stringData": {"password": "canary"}})))
        .await
        .unwrap();
    let steps = json!([{"get": {"kind": "Secret", "metadata": {"name": "login"}}}, {"giveUp": "no"}]);
    let mut host = Host::new(&cluster);
    host.install("puppet").configure("puppet", puppet(&cluster, json!({"keys": ["k"], "steps": steps})));
    host.args(["--record"]).args([folder.path()]).start().await;
    host.expect_log(&["not recorded", "--record-secrets"]).await;
    host.stop().await;
    assert!(recordings(folder.path(), "puppet").is_empty());

    host.args(["--record-secrets"]).start().await;
    let recording = first_recording(folder.path(), "puppet").await;
    assert_eq!(recording.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (same, report) = replay(&recording, "puppet").await;
    assert!(same && !report.contains("Y2FuYXJ5"), "{report}");
}

#[tokio::test]
async fn a_failure_of_each_shipped_plugin_replays_to_the_same_calls_and_result() {
    let cluster = Cluster::own().await;
    let registry = Registry::start().await;
    let folder = Scratch::new("recordings").unwrap();
    let proxy = Proxy::start(&cluster).await;
    let mut host = Host::new(&cluster);
    let plugins = ["addon-watcher", "bundle", "cvo-config", "installer", "user-data"];
    plugins.iter().for_each(|plugin| _ = host.install(plugin));
    // The installer reports its problems and succeeds, so only a limit makes it fail.
    host.settings("installer", json!({"limits": {"timeoutSeconds": 5}}));
    let crds = bulkhead().args(["crds", "--plugins"]).arg(host.plugins()).output().unwrap().stdout;
    let demo = in_repository("demo");
    let karpenter = std::fs::read_to_string(demo.join("user-data/cluster.yaml")).unwrap();
    let karpenter =
        folder.write("cluster.yaml", karpenter.replace("REGISTRY", &registry.address().to_string())).unwrap();
    let samples =
        ["crds", "addon-watcher", "bundle", "cvo-config", "installer/cluster.yaml"].map(|path| demo.join(path));
    let inputs = [&[folder.write("crds.yaml", crds).unwrap()][..], &samples, &[karpenter]].concat();
    cluster.apply_manifests(&bulkhead_control_plane::read_manifests(&inputs).unwrap()).await.unwrap();

    proxy.inject(|request| request.is_write() && request.user_agent.ends_with("/installer"), Fault::Stall);
    proxy.inject(Request::is_write, Fault::refuse(403, "Forbidden"));
    host.through(&proxy).args(["--record-secrets", "--record"]).args([folder.path()]).start().await;

    let mut recorded = Vec::new();
    for plugin in plugins {
        recorded.push((
            plugin,
            folder.write(plugin, std::fs::read(first_recording(folder.path(), plugin).await).unwrap()).unwrap(),
        ));
    }
    host.kill();
    drop((cluster, registry));
    for (plugin, recording) in recorded {
        let (same, report) = replay(&recording, plugin).await;
        assert!(same && report.contains("   1  ") && report.contains("The same calls and the same result"), "{report}");
    }
}
