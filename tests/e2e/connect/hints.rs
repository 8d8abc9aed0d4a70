//! Discovery's verbs, `Warning` headers, and answers that are no stored object.

use crate::faults::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_kind_that_cannot_be_watched_holds_up_its_controller() {
    let mut stage = Stage::new().await;
    let controllers = json!([{"watches": [{"kind": "ComponentStatus", "keyBy": "object"}]}]);
    stage.host.configure("puppet", json!({"controllers": controllers})).spawn();
    stage.host.expect_log(&["the API server cannot watch v1 ComponentStatus"]).await;
    stage.expect_metric("bulkhead_controller_ready", &[], 0).await;
}

#[tokio::test]
async fn a_warning_is_logged_once_for_each_plugin_that_it_concerns() -> Result<()> {
    let mut stage = Stage::new().await;
    let write = json!({"write": {"method": "create", "object": {"metadata": {"generateName": "a"}, "misspelt": 1}}});
    let watching = json!({"keys": ["a"], "watches": [{"kind": "Endpoints"}]});
    let mut writing = watching.clone();
    writing["steps"] = json!([write, write]);
    stage.script([writing]);
    stage.host.start().await;
    stage.expect_runs("a", 1).await;
    // It joins a cache that is already filled.
    let settings = stage.settings([watching]);
    stage.host.settings("late", settings).install_as("late", "puppet");
    stage.expect_runs("a", 2).await;

    let log = stage.host.log();
    let count = |plugin: &str, words: &str| {
        log.lines().filter(|line| line.contains(&format!(r#""plugin":"{plugin}""#)) && line.contains(words)).count()
    };
    assert_eq!([count("puppet", "Endpoints is deprecated"), count("late", "Endpoints is deprecated")], [1, 1]);
    assert_eq!([count("puppet", "unknown field"), count("late", "unknown field")], [1, 0]);
    Ok(())
}

#[tokio::test]
async fn a_review_needs_no_name_and_a_dry_run_does_not_show_its_token() {
    let mut stage = Stage::new().await;
    let create = |api_version: &str, kind: &str, spec: Value| json!({"write": {"method": "create", "object": {"apiVersion": api_version, "kind": kind, "spec": spec}}});
    let access = json!({"user": "ann", "nonResourceAttributes": {"path": "/", "verb": "get"}});
    let steps = [
        create("authorization.k8s.io/v1", "SubjectAccessReview", access),
        create("authentication.k8s.io/v1", "TokenReview", json!({"token": "hunter2"})),
    ];
    for dry_run in [false, true] {
        let key = format!("dry-run-{dry_run}");
        let config = json!({"controllers": [{"keys": [key], "steps": steps}]});
        stage.host.settings(&key, json!({"config": config, "dryRun": dry_run})).install_as(&key, "puppet");
    }
    stage.host.start().await;
    for key in ["dry-run-false", "dry-run-true"] {
        assert_eq!(stage.expect_runs(key, 1).await[0]["error"], Value::Null);
    }
    assert!(!stage.host.log().contains("hunter2"));
}

#[tokio::test]
async fn an_apply_with_a_wrongly_typed_field_is_invalid() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    for (kind, value) in [("ConfigMap", json!(1)), ("Secret", json!("not base64"))] {
        let object = json!({"kind": kind, "metadata": {"name": "a"}, "data": {"a": value}});
        let run = stage.perform("a", json!([{"try": [{"write": {"method": "apply", "object": object}}]}])).await?;
        assert!(run["results"][0]["kind"].as_str().is_some_and(|kind| kind.ends_with("Invalid")), "{run}");
    }
    Ok(())
}

#[tokio::test]
async fn a_collector_that_takes_no_traces_is_reported_once() {
    let mut stage = Stage::new().await;
    let collector = Proxy::start(&stage.cluster).await;
    let refusal = collector.inject(|_| true, Fault::refuse(404, "NotFound"));
    stage.host.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()).env("OTEL_BSP_SCHEDULE_DELAY", "20");
    stage.script([json!({"keys": ["a"], "steps": [{"requeue": 100}]})]);
    stage.host.start().await;
    eventually("three batches are refused", async || (refusal.hits() >= 3).then_some(()).context("too few")).await;
    assert_eq!(stage.host.log().matches("cannot deliver traces").count(), 1);
}
