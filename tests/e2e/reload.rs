//! Changes to the plugin folder of a running host.

use std::fs;
use std::os::unix::fs::symlink;

use crate::guests::handmade::Handmade;
use crate::guests::stage::*;
use crate::support::*;

const LOAD_ERRORS: &str = "bulkhead_plugin_load_errors_total";

/// The `rogue` component as another build of it, whose answers say `rogue-build-b`.
fn second_build() -> Result<Vec<u8>> {
    let mut component = fs::read(component("rogue"))?;
    let mark = b"rogue-build-a";
    let position = memchr::memmem::find(&component, mark).context("the component has no mark")?;
    component[position + mark.len() - 1] = b'b';
    Ok(component)
}

fn edition(edition: &str) -> Value {
    json!({"config": {"edition": edition}})
}

async fn expect_open_watches(proxy: &Proxy, resource: &str, wanted: usize) {
    eventually("the watches are as expected", async || {
        let open = proxy.open_watches();
        ensure!(open.count("watch", resource) == wanted, "these are open: {open}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_plugin_comes_changes_and_goes_and_its_neighbour_does_not_notice() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let here = stage.namespace();
    stage.install("neighbour", json!({})).host.through(&proxy).start().await;
    stage.expect_working("neighbour").await;
    let orders = ["a", "b", "c"];
    for order in orders {
        stage.order("rogue", order, &json!({"say": order})).await;
    }
    let expect_all = async |stage: &Stage, answer: Value| {
        for order in orders {
            stage.expect_answer(order, answer.clone()).await;
        }
    };

    let with_secrets =
        json!({"edition": "1", "secretsIn": [here], "rules": [rule(&here, "secrets", &["list", "watch"])]});
    stage.install("rogue", json!({"config": with_secrets}));
    expect_all(&stage, json!({"edition": "1", "build": "rogue-build-a"})).await;
    expect_open_watches(&proxy, "secrets", 1).await;

    stage.host.write("rogue.wasm", second_build()?);
    expect_all(&stage, json!({"edition": "1", "build": "rogue-build-b"})).await;
    stage.configure("rogue", edition("2"));
    expect_all(&stage, json!({"edition": "2", "build": "rogue-build-b"})).await;
    expect_open_watches(&proxy, "secrets", 0).await;

    fs::remove_file(stage.host.plugins().join("rogue.wasm"))?;
    fs::remove_file(stage.host.plugins().join("rogue.yaml"))?;
    stage.host.expect_log(&["plugin removed", r#"plugin="rogue""#]).await;
    expect_open_watches(&proxy, "configmaps", 1).await;

    let metrics = stage.host.metrics().await?;
    let requests = proxy.requests();
    assert!(!metrics.0.contains("\"rogue"), "{}", metrics.0);
    assert_eq!(metrics.sum("controller_runtime_reconcile_total", &[("controller", "neighbour/main")])?, 1.0);
    assert_eq!((requests.count("list", "configmaps"), requests.count("list", "secrets")), (2, 1), "{requests}");
    stage.expect_working("neighbour").await;
    Ok(())
}

#[tokio::test]
async fn removing_the_component_alone_stops_the_plugin_until_it_is_back() -> Result<()> {
    let mut stage = Stage::start(json!({})).await;
    stage.expect_working("rogue").await;
    fs::remove_file(stage.host.plugins().join("rogue.wasm"))?;
    stage.expect_metric("bulkhead_plugin_up", "rogue", 0.0).await;
    stage.host.expect_log(&["rogue.yaml", "these settings have no plugin"]).await;

    stage.order("rogue", "later", &json!({"say": "back"})).await;
    stage.host.write("rogue.wasm", second_build()?);
    stage.expect_answer("later", json!({"build": "rogue-build-b"})).await;
    let answers = stage.cluster.requests().matching(|request| request.is_write() && request.name == "later");
    assert_eq!(answers.len(), 1, "{answers}");
    Ok(())
}

#[tokio::test]
async fn a_settings_file_that_comes_takes_effect_and_one_that_goes_does_not() -> Result<()> {
    let mut stage = Stage::new().await;
    // This plugin needs no settings. With no rights, it leaves other tests' objects alone.
    stage.cluster.grant(&[]).await;
    stage.host.install("greeter").start().await;
    stage.host.settings("greeter", json!({"paused": true}));
    stage.host.expect_log(&["plugin loaded", "paused=true"]).await;
    fs::remove_file(stage.host.plugins().join("greeter.yaml"))?;
    stage.host.expect_log(&["its old version runs on", "greeter.yaml: its settings are gone"]).await;
    stage.expect_metric("bulkhead_plugin_refused", "greeter", 1.0).await;
    matches(&serde_json::from_str(&stage.host.get("/status").await?.1)?, &json!({"plugins": [{"state": "paused"}]}))
}

#[tokio::test]
async fn bounds_apply_to_the_old_version_while_a_new_one_is_refused() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    let maps = rule(&here, "configmaps", &["*"]);
    let secrets = rule(&here, "secrets", &["get"]);
    let settings = |allowed: &[&Value], paused: bool| json!({"config": {"rules": [secrets]}, "allow": {"rules": allowed}, "paused": paused});
    stage.install("rogue", settings(&[&maps, &secrets], false)).host.start().await;
    stage.host.write("rogue.wasm", "damaged");

    stage.configure("rogue", settings(&[&maps], false));
    stage.host.expect_log(&["plugin stopped", "the plugin requests more than `allow` gives"]).await;
    stage.expect_metric("bulkhead_plugin_up", "rogue", 0.0).await;

    stage.configure("rogue", settings(&[&maps, &secrets], true));
    eventually("it is paused, and waits for no watch", async || {
        let ready = stage.host.metrics().await?.sum("bulkhead_controller_ready", &[])?;
        ensure!(ready == 1.0 && stage.host.log().contains("paused=true"), "it is not");
        Ok(())
    })
    .await;
    stage.configure("rogue", settings(&[&maps, &secrets], false));
    stage.host.install("rogue");
    stage.expect_working("rogue").await;
    Ok(())
}

#[tokio::test]
async fn the_old_version_has_left_a_key_before_the_new_one_takes_it() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let here = stage.namespace();
    let stall = proxy.inject_times(1, |request| request.is("get", "secrets"), Fault::Stall);
    let settings = |edition| json!({"config": {"edition": edition, "rules": [rule(&here, "secrets", &["get"])]}});
    stage.install("rogue", settings("old")).host.through(&proxy).start().await;
    stage.order("rogue", "held", &on_secret("get", &here, "any")).await;
    stall.expect_hits(1).await;

    stage.configure("rogue", settings("new"));
    stage.expect_answer("held", json!({"edition": "new"})).await;
    let log = stage.host.log();
    let old_ended = log.find("the plugin was stopped").context("the old run never ended")?;
    assert!(old_ended < log.find(r#"edition="new""#).context("the new run is not in the log")?);
    Ok(())
}

#[tokio::test]
async fn a_bad_replacement_says_why_and_leaves_the_old_version_running() -> Result<()> {
    let mut stage = Stage::start(edition("old")).await;
    let whole = fs::read(component("rogue"))?;
    let here = stage.namespace();
    let allow = json!({"rules": [rule(&here, "configmaps", &["*"])]});
    let greedy = json!({"config": {"rules": [rule(&here, "secrets", &["get"])]}, "allow": allow});
    let dying = json!({"config": {"atLoad": "recurse"}});
    let [greedy, dying] = [greedy, dying].map(|settings| stage.complete("rogue", settings).to_string().into_bytes());
    let unknown_import = Handmade { import: Some("launch"), ..Handmade::default() }.component();
    let replacements: [(_, &[u8], _); 6] = [
        ("rogue.wasm", &whole[..whole.len() / 2], "it is not a whole and valid component"),
        ("rogue.wasm", &unknown_import, "it imports something that this host does not offer"),
        ("rogue.yaml", b"limits: {memroy: 1Gi}", "did you mean"),
        ("rogue.yaml", b"config: [", "line 1"),
        ("rogue.yaml", &dying, "describe failed: it overflowed its stack"),
        ("rogue.yaml", &greedy, "the plugin requests more than `allow` gives"),
    ];
    for (count, (file, content, cause)) in (1..).zip(replacements) {
        let before = fs::read(stage.host.plugins().join(file))?;
        stage.host.write(file, content);
        stage.host.expect_log(&["its old version runs on", cause]).await;
        assert!(stage.metric(LOAD_ERRORS, "rogue").await? >= f64::from(count));
        stage.order("rogue", "still", &json!({"say": cause})).await;
        stage.expect_answer("still", json!({"result": cause, "edition": "old"})).await;
        stage.host.write(file, before);
    }
    assert_eq!(stage.metric("bulkhead_plugin_up", "rogue").await?, 1.0);
    assert!(stage.host.get("/readyz").await?.0.is_success());

    // The last file's `allow` is in force though that file was refused, and cannot be taken away.
    stage.configure("rogue", json!({"config": {"edition": "new"}, "allow": allow}));
    stage.expect_answer("still", json!({"edition": "new"})).await;
    Ok(())
}

/// As the kubelet updates a volume: the files are links through `..data`, which is swapped for a link to a new folder.
fn project(stage: &Stage, revision: &str, files: &[(&str, Vec<u8>)]) -> Result<()> {
    let volume = stage.host.plugins();
    let data = volume.join(revision);
    let previous = fs::read_link(volume.join("..data"));
    fs::create_dir(&data)?;
    files.iter().try_for_each(|(name, content)| fs::write(data.join(name), content))?;
    symlink(revision, volume.join("..data_tmp"))?;
    fs::rename(volume.join("..data_tmp"), volume.join("..data"))?;
    for (name, _) in files.iter().filter(|(name, _)| !volume.join(name).is_symlink()) {
        symlink(format!("..data/{name}"), volume.join(name))?;
    }
    for entry in fs::read_dir(&volume)?.flatten().filter(|entry| !entry.path().exists()) {
        fs::remove_file(entry.path())?;
    }
    Ok(previous.map_or(Ok(()), |previous| fs::remove_dir_all(volume.join(previous)))?)
}

#[tokio::test]
async fn a_config_map_volumes_swap_reloads_only_what_it_changes() -> Result<()> {
    let mut stage = Stage::new().await;
    let settings = |plugin, it| stage.complete(plugin, edition(it)).to_string().into_bytes();
    let first = fs::read(component("rogue"))?;
    let steady = [("steady.wasm", first.clone()), ("steady.yaml", settings("steady", "1"))];
    let one = [("rogue.wasm", first), ("rogue.yaml", settings("rogue", "1"))];
    let two = [("rogue.wasm", second_build()?), ("rogue.yaml", settings("rogue", "2"))];
    project(&stage, "..2030_01", &[&steady[..], &one].concat())?;
    stage.host.start().await;
    stage.order("rogue", "a", &json!({"say": "a"})).await;
    stage.expect_answer("a", json!({"edition": "1", "build": "rogue-build-a"})).await;

    project(&stage, "..2030_02", &[&steady[..], &two].concat())?;
    stage.expect_answer("a", json!({"edition": "2", "build": "rogue-build-b"})).await;
    project(&stage, "..2030_03", &steady)?;
    stage.host.expect_log(&["plugin removed", r#"plugin="rogue""#]).await;
    stage.expect_working("steady").await;
    assert_eq!(stage.host.log().matches(r#"plugin loaded plugin="steady""#).count(), 1);
    Ok(())
}
