//! Kinds that are not served yet, not for now, or no longer.

use super::stage::*;
use crate::support::*;

const READY: &str = "bulkhead_controller_ready";
const OF_HERD: &[(&str, &str)] = &[("controller", "herd/herd")];

/// A kind in an API group of this test's own, with a plural that no rule would guess.
struct Geese {
    group: String,
}

impl Geese {
    fn of(stage: &Stage) -> Self {
        Self { group: format!("{}.geese.bulkhead.dev", stage.cluster.namespace()) }
    }

    fn crd(&self, scope: &str) -> Value {
        crd(&self.group, "Goose", "geese", scope, &["v1", "v2"])
    }

    fn goose(&self, namespace: &str, name: &str) -> Value {
        let mut goose = named(&format!("{}/v1", self.group), "Goose", namespace, name);
        goose["spec"] = json!({"value": name});
        goose
    }

    fn controller(&self, name: &str, version: &str) -> Value {
        let watch = json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Goose", "keyBy": "object"});
        json!({"name": name, "watches": [watch]})
    }

    /// Adds a plugin that is not confined to a namespace.
    fn herd(&self, stage: &mut Stage, controllers: Value) {
        stage.host.configure("herd", json!({"controllers": controllers})).install_as("herd", "puppet");
    }
}

fn seen(value: &str) -> Value {
    json!({"object": {"value": value}})
}

#[tokio::test]
async fn a_group_with_no_backend_is_unavailable_rather_than_removed_and_affects_no_other() -> Result<()> {
    // It would upset the discovery of other tests' `kubectl`.
    let mut stage = Stage::on(Cluster::own_with(Options::default()).await).await;
    let geese = Geese::of(&stage);
    let mut service = named("apiregistration.k8s.io/v1", "APIService", "", &format!("v1.{}", geese.group));
    service["spec"] = json!({
        "group": geese.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "absent"},
    });
    stage.cluster.apply(&service).await?;
    service["status"] = json!({"conditions": [{"type": "Available", "status": "False"}]});
    stage.cluster.expect(&service).await;
    eventually("the group answers 503", async || {
        let reply = stage.cluster.request(http::Method::GET, &format!("/apis/{}/v1", geese.group), None).await?;
        (reply.status == 503).then_some(()).context("it does not")
    })
    .await;

    // An optional watch of a removed kind would be empty, and the key would run.
    let mut herd = geese.controller("herd", "v1");
    (herd["watches"][0]["optional"], herd["keys"]) = (true.into(), json!(["census"]));
    geese.herd(&mut stage, json!([herd]));
    stage.start().await;
    let run = stage.perform("a", json!([{"get": geese.goose("", "a")}])).await?;
    matches(&run["results"][0], &json!({"kind": "Unavailable", "code": 503}))?;
    stage.check_metric(READY, OF_HERD, 0).await?;
    assert!(stage.runs("census").is_empty());

    stage.cluster.delete(&service).await?;
    stage.expect_runs("census", 1).await;
    Ok(())
}

#[tokio::test]
async fn only_the_controller_of_a_missing_kind_waits_and_it_starts_once_the_kind_is_served() -> Result<()> {
    let mut stage = Stage::new().await;
    let geese = Geese::of(&stage);
    stage.script([controller(json!({})), geese.controller("herd", "v1")]);
    stage.start().await;
    stage.host.expect_log(&[&format!("does not serve {}/v1 Goose", geese.group), "CRD"]).await;
    stage.perform("a", json!([])).await?;

    stage.cluster.apply(&geese.crd("Namespaced")).await?;
    stage.cluster.apply(&geese.goose(stage.cluster.namespace(), "first")).await?;
    stage.expect_run("first", seen("first")).await;
    Ok(())
}

#[tokio::test]
async fn a_deleted_crd_empties_its_cache_and_may_come_back_with_another_scope() -> Result<()> {
    let mut stage = Stage::new().await;
    let geese = Geese::of(&stage);
    geese.herd(&mut stage, json!([geese.controller("herd", "v1")]));
    stage.cluster.apply(&geese.crd("Namespaced")).await?;
    let old = geese.goose(stage.cluster.namespace(), "old");
    stage.cluster.apply(&old).await?;
    stage.start().await;
    stage.expect_run("old", seen("old")).await;
    let absent = json!([{"try": [{"get": geese.goose("", "absent")}]}]);
    assert_eq!(stage.perform("reader", absent.clone()).await?["results"], json!([null]));

    stage.cluster.delete(&geese.crd("Namespaced")).await?;
    stage.expect_metric(READY, OF_HERD, 0).await;
    stage.expect_metric("bulkhead_caches", &[], 2).await;
    matches(&stage.perform("reader", absent).await?["results"][0], &json!({"kind": "KindNotServed"}))?;

    stage.cluster.expect_absent(&geese.crd("Namespaced")).await;
    stage.cluster.apply(&geese.crd("Cluster")).await?;
    stage.cluster.apply(&geese.goose("", "new")).await?;
    stage.expect_run("new", seen("new")).await;
    stage.expect_run("old", json!({"object": null})).await;
    Ok(())
}

#[tokio::test]
async fn a_change_of_scope_is_noticed_even_if_the_kind_was_never_seen_missing() -> Result<()> {
    let mut stage = Stage::new().await;
    let geese = Geese::of(&stage);
    geese.herd(&mut stage, json!([geese.controller("herd", "v1")]));
    stage.cluster.apply(&geese.crd("Cluster")).await?;
    stage.start().await;
    stage.proxy.expect_watch("geese").await;

    let stall = stage.proxy.inject(|request| request.resource == "geese", Fault::Stall);
    stage.cluster.delete(&geese.crd("Cluster")).await?;
    stage.cluster.expect_absent(&geese.crd("Cluster")).await;
    stage.cluster.apply(&geese.crd("Namespaced")).await?;
    stage.cluster.apply(&geese.goose(stage.cluster.namespace(), "new")).await?;
    stall.clear();
    stage.expect_run("new", seen("new")).await;
    assert!(stage.runs("new").iter().all(|run| !run["object"].is_null()), "it was taken for deleted");
    Ok(())
}

#[tokio::test]
async fn a_withdrawn_version_stops_its_controller_with_no_false_deletes_and_others_go_on() -> Result<()> {
    let mut stage = Stage::new().await;
    let geese = Geese::of(&stage);
    let mut crd = geese.crd("Cluster");
    let mut herd = geese.controller("herd", "v2");
    herd["watches"][0]["optional"] = true.into();
    geese.herd(&mut stage, json!([herd, geese.controller("other", "v1")]));
    stage.cluster.apply(&crd).await?;
    stage.cluster.apply(&geese.goose("", "old")).await?;
    stage.start().await;
    stage.expect_run("old", json!({"controller": "herd"})).await;

    crd["spec"]["versions"][1]["served"] = false.into();
    stage.cluster.apply(&crd).await?;
    stage.host.expect_log(&["herd/herd", "/v2 Goose is no longer served", "still exist"]).await;
    stage.cluster.apply(&geese.goose("", "new")).await?;
    stage.expect_run("new", json!({"controller": "other"})).await;
    stage.expect_metric(READY, OF_HERD, 0).await;

    stage.cluster.apply(&geese.crd("Cluster")).await?;
    stage.expect_run("new", json!({"controller": "herd"})).await;
    stage.expect_idle().await;
    assert!(stage.all_runs().iter().all(|run| !run["object"].is_null()), "{}", json!(stage.all_runs()));
    Ok(())
}

#[tokio::test]
async fn an_edit_of_the_schema_closes_the_watch_which_goes_on_and_wakes_nothing() -> Result<()> {
    let mut stage = Stage::new().await;
    let geese = Geese::of(&stage);
    let mut crd = geese.crd("Cluster");
    geese.herd(&mut stage, json!([geese.controller("herd", "v1")]));
    stage.cluster.apply(&crd).await?;
    stage.start().await;
    stage.proxy.expect_watch("geese").await;
    stage.cluster.apply(&geese.goose("", "old")).await?;
    stage.expect_runs("old", 1).await;

    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Edited.".into();
    stage.cluster.apply(&crd).await?;
    let reopened = async || (stage.proxy.requests().count("watch", "geese") > 1).then_some(()).context("it is not");
    eventually("the watch is opened again", reopened).await;
    stage.cluster.apply(&geese.goose("", "new")).await?;
    stage.expect_run("new", seen("new")).await;
    stage.expect_idle().await;
    assert_eq!(stage.runs("old").len(), 1);
    Ok(())
}
