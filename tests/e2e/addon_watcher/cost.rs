//! What the plugin costs in watches, reconciles, memory and compiling.

use std::time::Instant;

use base64::prelude::*;
use bulkhead_control_plane::read_manifests;
use futures::{StreamExt, TryStreamExt, stream};

use super::hub::*;
use crate::support::*;

const BOTH: [&str; 2] = [PLUGIN, "cvo-config"];
const MEGABYTE: f64 = 1e6;

#[tokio::test]
async fn two_plugins_that_watch_one_kind_cause_one_watch() -> Result<()> {
    let first = Hub::shared().await?;
    let second = Hub::shared().await?;
    let mut host = Host::new(&first);
    for (plugin, hub) in [("first", &first), ("second", &second)] {
        hub.apply(&hub.addon("a")).await?;
        hub.apply(&hub.work("a", "agent", &[hub.copy_of("login")])).await?;
        host.configure(plugin, hub.config()).install_as(plugin, PLUGIN);
    }
    host.start().await;
    for hub in [&first, &second] {
        let login = hub.set_secret("login", "1").await?;
        let global = hub.set_config_map("global", "1").await?;
        hub.expect_inputs("a", &[&login, &global]).await;
    }

    let watches = first.requests().matching(|request| request.is("watch", "*"));
    assert_eq!([watches.count("*", "secrets"), watches.count("*", "configmaps")], [1, 1], "{watches}");
    Ok(())
}

#[tokio::test]
async fn a_secret_reconciles_only_the_add_ons_that_use_it() -> Result<()> {
    rotate_among(&Hub::shared().await?, 20).await
}

#[tokio::test]
#[ignore = "a measurement that takes minutes; see the plugin's README"]
async fn measure_a_hub_with_2000_add_ons() -> Result<()> {
    rotate_among(&Hub::own().await?, 2000).await
}

/// Each cluster's work has copies of a Secret of its own and of one that all share; three also use a rare one.
async fn rotate_among(hub: &Hub, addons: usize) -> Result<()> {
    const USERS: usize = 3;
    let populate = async |index: usize| {
        let cluster = index.to_string();
        let own = format!("own-{index}");
        let used = [own.as_str(), "common"].into_iter().chain((index < USERS).then_some("rare"));
        let mut copies: Vec<_> = used.map(|secret| hub.copy_of(secret)).collect();
        copies.iter_mut().for_each(|copy| copy["data"]["value"] = "Y29w".repeat(1000).into());
        hub.apply(&hub.addon(&cluster)).await?;
        hub.apply(&hub.work(&cluster, "agent", &copies)).await?;
        hub.set_secret(&own, "1").await
    };
    let own: Vec<_> = stream::iter(0..addons).map(populate).buffered(8).try_collect().await?;
    let common = hub.set_secret("common", "1").await?;

    let mut host = Host::new(hub);
    host.configure(PLUGIN, hub.config()).install(PLUGIN);
    let began = Instant::now();
    host.start().await;
    settled(&host, addons).await;
    report(&host, "first start", began, 0.0).await?;
    for index in [0, addons - 1] {
        hub.expect_inputs(&index.to_string(), &[&own[index], &common]).await;
    }

    // After a restart, no event of the first round's writes can still be on its way.
    host.stop().await;
    let earlier = hub.requests();
    let began = Instant::now();
    host.start().await;
    let before = settled(&host, addons).await;
    let cpu = report(&host, "restart", began, 0.0).await?;

    // One watch brings both events in order, so the first has had its effect when the second has.
    hub.set_secret("unused", "1").await?;
    let began = Instant::now();
    let rare = hub.set_secret("rare", "1").await?;
    for (index, own) in own.iter().enumerate().take(USERS) {
        hub.expect_inputs(&index.to_string(), &[own, &common, &rare]).await;
    }
    assert_eq!(settled(&host, before + USERS).await - before, USERS);
    report(&host, "rotation", began, cpu).await?;
    let requests = hub.requests().since(&earlier);
    assert_eq!((requests.writes().len(), requests.count("get", "secrets")), (USERS, 0), "{requests}");
    Ok(())
}

/// Prints what a step took, and returns the host's CPU seconds so far. It does nothing where there is no `/proc`.
async fn report(host: &Host, step: &str, began: Instant, cpu_before: f64) -> Result<f64> {
    let wall = began.elapsed();
    let Ok(stat) = std::fs::read_to_string(format!("/proc/{}/stat", host.id())) else { return Ok(0.0) };
    // User and system time, in hundredths of a second.
    let cpu = stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0;
    let caches = host.metrics().await?.sum("bulkhead_cache_bytes", &[])? / MEGABYTE;
    let spent = cpu - cpu_before;
    let resident = host.resident_memory() as f64 / MEGABYTE;
    println!("{step}: {wall:.2?}, {spent:.2} s of CPU, {resident:.1} MB resident, {caches:.1} MB in caches");
    Ok(cpu)
}

#[tokio::test]
async fn no_cache_retains_secret_data() -> Result<()> {
    const CANARY: &str = "canary-12";
    let hub = Hub::own().await?;
    // Random, or a cache could hold it in a few bytes.
    let mut random = fastrand::Rng::with_seed(1);
    let data: String = CANARY.chars().chain((0..90_000).map(|_| random.alphanumeric())).collect();
    let with_last_applied = |mut object: Value| {
        object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = data.clone().into();
        object
    };
    let with_data = |mut secret: Value| {
        secret["data"]["value"] = BASE64_STANDARD.encode(&data).into();
        with_last_applied(secret)
    };
    let add = async |name: &str| {
        hub.apply(&with_last_applied(hub.work("a", name, &[with_data(hub.copy_of(name))]))).await?;
        anyhow::Ok(line(&hub.apply(&with_data(hub.named("v1", "Secret", name))).await?))
    };
    hub.apply(&hub.addon("a")).await?;
    let listed = add("listed").await?;
    let mut host = Host::new(&hub);
    host.env("BULKHEAD_LOG_LEVEL", "trace").configure(PLUGIN, hub.config()).install(PLUGIN).start().await;
    hub.expect_inputs("a", &[&listed]).await;
    let watched = add("watched").await?;
    hub.expect_inputs("a", &[&listed, &watched]).await;

    let metrics = host.metrics().await?;
    let cached = metrics.sum("bulkhead_cache_bytes", &[])?;
    assert!(cached < data.len() as f64 / 4.0, "the caches hold {cached} bytes");
    for output in [host.log(), metrics.0, host.get("/").await?.1] {
        assert!(!output.contains(CANARY) && !output.contains(&BASE64_STANDARD.encode(CANARY)));
    }

    // The gauge would have shown it: an annotation of the same size that is kept does.
    let kept = json!({"metadata": {"annotations": {"example.com/note": "n".repeat(data.len())}}});
    hub.apply(&hub.object("v1", "ConfigMap", "large", kept)).await?;
    eventually("the gauge rises", async || {
        let cached = host.metrics().await?.sum("bulkhead_cache_bytes", &[])?;
        ensure!(cached > data.len() as f64, "it is {cached}");
        Ok(())
    })
    .await;
    Ok(())
}

/// Starts a host that has both small plugins, and returns how many it compiled.
async fn start_both(host: &mut Host) -> Result<f64> {
    host.start().await;
    let metrics = host.metrics().await?;
    for plugin in BOTH {
        ensure!(metrics.sum("bulkhead_plugin_up", &[("plugin", plugin)])? == 1.0, "{plugin} is not running");
    }
    metrics.sum("bulkhead_compilations_total", &[])
}

#[tokio::test]
async fn a_second_start_compiles_nothing() -> Result<()> {
    let hub = Hub::shared().await?;
    let mut host = Host::new(&hub);
    host.configure(PLUGIN, hub.config()).configure("cvo-config", json!({"hypershift": true}));
    host.install(PLUGIN).install("cvo-config").own_cache();
    assert_eq!(start_both(&mut host).await?, 2.0);
    host.stop().await;
    assert_eq!(start_both(&mut host).await?, 0.0);
    Ok(())
}

#[tokio::test]
#[ignore = "a measurement that needs an optimised host on Linux; see the plugin's README"]
async fn measure_an_idle_host_with_both_small_plugins() -> Result<()> {
    let cluster = Cluster::own().await;
    cluster.apply_manifests(&read_manifests(&["crds", PLUGIN, "cvo-config"].map(|it| format!("{DEMO}/{it}")))?).await?;
    let mut operator = named("operator.openshift.io/v1alpha1", "ClusterVersionOperator", "", "cluster");
    operator["status"]["observedGeneration"] = 1.into();
    let mut host = Host::new(&cluster);
    host.install(PLUGIN).install("cvo-config").own_cache();

    for step in ["first start", "second start"] {
        let began = Instant::now();
        let compiled = start_both(&mut host).await?;
        settled(&host, 2).await;
        cluster.expect(&operator).await;
        report(&host, &format!("{step}, {compiled} compiled"), began, 0.0).await?;
        assert!((host.resident_memory() as f64) < 30.0 * MEGABYTE);
        host.stop().await;
    }
    Ok(())
}
