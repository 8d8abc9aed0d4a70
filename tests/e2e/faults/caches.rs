//! What a cache holds, who may read it, and how it follows its readers' own writes.

use std::time::Duration;

use http::Method;

use super::stage::*;
use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn labelled(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"watched": "yes"}}})
}

/// Narrows the watch of Puppets (0) or of ConfigMaps (1) to those that are [`labelled`].
fn selecting(watch: usize, settings: Value) -> Value {
    let mut script = controller(settings);
    script["watches"][watch]["labels"] = json!({"watched": "yes"});
    script
}

fn unlabelled(mut object: Value) -> Value {
    object["metadata"]["labels"] = json!({"watched": null});
    object
}

#[tokio::test]
async fn an_unreadable_object_is_named_and_holds_up_no_other_even_after_a_restart() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let deep = (0..200).fold(json!("hunter2"), |inner, _| json!({"in": inner}));
    let collection = format!("/apis/{PUPPETS}/namespaces/{}/puppets", stage.cluster.namespace());
    for bad in [stage.puppet("deep", deep), stage.puppet("mistyped", json!({"steps": "hunter2"}))] {
        stage.cluster.request(Method::POST, &collection, Some(&bad)).await?.success()?;
    }
    let good = ["a", "good", "z"];
    stage.apply_all(good.map(|name| stage.puppet(name, json!({})))).await?;

    for starts in 1..=2 {
        for name in good {
            stage.expect_runs(name, starts).await;
        }
        for name in ["deep", "mistyped"] {
            stage.host.expect_log(&[&format!("cannot read Puppet {}/{name}", stage.cluster.namespace())]).await;
            assert!(stage.runs(name).is_empty(), "{name} was taken for deleted");
        }
        stage.check_metric("bulkhead_cache_objects", OF_PUPPETS, 5).await?;
        if starts == 1 {
            stage.host.kill();
            stage.host.start().await;
        }
    }
    assert!(!stage.host.log().contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn a_child_that_leaves_the_selector_is_repaired_in_place() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([selecting(1, json!({}))]);
    stage.start().await;
    stage.perform("a", json!([{"ensure": labelled("child")}])).await?;

    let mut child = stage.cluster.patch(&unlabelled(stage.map("child", json!({})))).await?;
    let mut repaired = stage.map("child", labelled("child"));
    repaired["metadata"]["uid"] = child["metadata"]["uid"].take();
    stage.cluster.expect(&repaired).await;
    stage.catch_up_with(stage.map("", labelled(""))).await?;
    stage.expect_idle().await;
    assert_eq!(stage.proxy.requests().accepted_writes().len(), 2, "{}", stage.proxy.requests());
    Ok(())
}

#[tokio::test]
async fn a_primary_that_leaves_the_selector_runs_once_more_and_can_let_go_of_its_finalizer() -> Result<()> {
    let mut stage = Stage::new().await;
    let steps = json!([{"finalizer": {"name": "test.bulkhead.dev/a", "apply": [{"ensure": child()}], "cleanup": []}}]);
    let when_gone = json!([
        {"get": {"apiVersion": PUPPETS, "kind": "Puppet", "metadata": {"name": "$name"}}},
        {"ifAbsent": [{"read": map("$name")}, "deleteFound"]},
        {"releaseFound": "test.bulkhead.dev/a"},
    ]);
    stage.script([selecting(0, json!({"steps": steps, "whenGone": when_gone}))]);
    stage.start().await;
    stage.cluster.apply(&stage.cluster.object(PUPPETS, "Puppet", "a", labelled("a"))).await?;
    let child = stage.cluster.expect(&stage.map("a", json!({}))).await;

    let left = stage.cluster.patch(&unlabelled(stage.puppet("a", json!({})))).await?;
    assert_eq!(left["metadata"]["finalizers"], json!(["test.bulkhead.dev/a"]));
    stage.expect_run("a", json!({"object": null, "results": [left["metadata"]["uid"]], "error": null})).await;
    matches(&json!(stage.cluster.get(&left).await?), &json!({"metadata": {"finalizers": null}}))?;
    assert!(stage.cluster.get(&child).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn the_next_run_sees_its_own_writes_though_their_events_are_late() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    stage.proxy.inject(|request| request.is("watch", "puppets"), Fault::Delay(Duration::from_millis(500)));
    stage.proxy.inject(|request| request.is("watch", "configmaps"), Fault::Delay(Duration::from_secs(2)));
    let create = json!({"write": {"method": "create", "object": {"metadata": {"generateName": "child-"}}}});
    let steps =
        json!([{"list": {"watch": "ConfigMap"}}, {"ifAbsent": [create]}, {"status": {"made": true}}, {"requeue": 20}]);
    stage.perform("a", steps).await?;

    let second = &stage.expect_runs("a", 2).await[1];
    let children = stage.cluster.list(&stage.map("", json!({}))).await?;
    assert_eq!(children.len(), 1);
    assert_eq!(second["results"], json!([[children[0]["metadata"]["name"]], false]));
    Ok(())
}

#[tokio::test]
async fn a_read_waits_only_for_writes_that_bring_an_event_and_not_for_ever() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([selecting(1, json!({}))]);
    stage.cluster.apply(&stage.map("inside", labelled("inside"))).await?;
    stage.start().await;
    stage.proxy.inject(|request| request.is("watch", "configmaps"), Fault::Stall);
    let write_and_list =
        |method, object| json!([{"write": {"method": method, "object": object}}, {"list": {"watch": "ConfigMap"}}]);

    for (name, method, object) in [("no-op", "patch", labelled("inside")), ("unselected", "create", map("outside"))] {
        assert_eq!(stage.perform(name, write_and_list(method, object)).await?["results"][1], json!(["inside"]));
    }
    let run = stage.perform("selected", write_and_list("create", labelled("late"))).await?;
    matches(&run["results"][1], &json!({"kind": "NotSynced"}))
}

/// Three plugins that watch this many ConfigMaps of 20 KiB, and have just listed them for the second time.
async fn relist_for_three_plugins(stage: &mut Stage, objects: usize) -> Result<u64> {
    // Random hexadecimal digits, which can be kept in half their length and no less.
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..20 << 10).map(|_| random.digit(16)).collect();
    let large = |number| stage.map(&format!("map-{number}"), json!({"data": {"text": text}}));
    stage.apply_all((0..objects).map(large)).await?;
    for plugin in ["second", "third"] {
        let settings = stage.settings([controller(json!({}))]);
        stage.host.settings(plugin, settings).install_as(plugin, "puppet");
    }
    stage.start().await;
    let before = stage.host.resident_memory();
    stage.proxy.expire_watches(|watch| watch.resource == "configmaps");
    stage.expect_watches().await;
    stage.check_metric("bulkhead_watch_lists_total", OF_MAPS, 2).await?;
    Ok(before)
}

#[tokio::test]
async fn plugins_share_one_compact_copy_that_comes_in_consistent_pages() -> Result<()> {
    let mut stage = Stage::new().await;
    relist_for_three_plugins(&mut stage, 120).await?;
    stage.check_metric("bulkhead_caches", OF_MAPS, 1).await?;
    assert_eq!(stage.proxy.open_watches().count("watch", "configmaps"), 1);

    let lists = stage.proxy.requests().matching(|request| request.is("list", "configmaps"));
    assert!(lists.len() >= 4, "{lists}");
    assert!(
        lists.iter().all(|list| list.query("limit").is_some() && list.query("resourceVersion").is_none()),
        "{lists}"
    );
    // Its name, namespace, UID and age fit into the rest; its managed fields would not.
    let bytes = stage.host.metrics().await?.sum("bulkhead_cache_bytes", OF_MAPS)?;
    assert!((0.0..400.0).contains(&(bytes / 120.0 - 10240.0)), "{bytes}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a measurement that stores 400 MB in etcd"]
async fn a_relist_of_twenty_thousand_large_objects_does_not_double_the_memory() -> Result<()> {
    let mut stage = Stage::on(Cluster::own_with(Options::default()).await).await;
    let before = relist_for_three_plugins(&mut stage, 20_000).await?;
    let cached = stage.host.metrics().await?.sum("bulkhead_cache_bytes", OF_MAPS)?;
    let peak = stage.host.peak_memory();
    println!(
        "cached {} MiB; resident {} MiB before the relist, at most {} MiB",
        cached as u64 >> 20,
        before >> 20,
        peak >> 20
    );
    assert!((peak as f64) < 1.25 * cached);
    Ok(())
}

#[tokio::test]
async fn a_plugin_whose_account_loses_a_shared_kind_stops_alone() -> Result<()> {
    let mut stage = Stage::new().await;
    let mut role = stage.cluster.named(RBAC, "Role", "tenant");
    role["rules"] = json!([{"apiGroups": ["*"], "resources": ["puppets", "configmaps"], "verbs": ["list", "watch"]}]);
    let mut binding = stage.cluster.named(RBAC, "RoleBinding", "tenant");
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "tenant"}]);
    stage.apply_all([role.clone(), binding]).await?;
    let mut settings = stage.settings([controller(json!({"name": "tenant"}))]);
    settings["serviceAccount"] = format!("{}/tenant", stage.cluster.namespace()).into();
    stage.host.args(["--watch-timeout", "2"]).settings("tenant", settings).install_as("tenant", "puppet");
    stage.start().await;
    stage.set("before", json!({})).await?;
    stage.expect_run("before", json!({"controller": "tenant"})).await;

    role["rules"][0]["resources"] = json!(["puppets"]);
    stage.cluster.apply(&role).await?;
    stage.expect_metric("bulkhead_controller_ready", &[("controller", "tenant/tenant")], 0).await;
    stage.host.expect_log(&["tenant may not", "configmaps"]).await;
    stage.perform("after", json!([])).await?;
    stage.catch_up().await?;
    assert!(stage.runs("after").iter().all(|run| run["controller"] == "main"));
    stage.check_metric("bulkhead_watch_lists_total", OF_MAPS, 1).await
}
