//! Reconciles that die, and what WASI gives a plugin.

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_reconcile_that_dies_says_why_and_its_key_runs_again() -> Result<()> {
    let stage = Stage::start(json!({"limits": {"memory": "32Mi", "concurrency": 1}})).await;
    stage.expect_working("rogue").await;
    let before = stage.host.peak_memory();
    for (order, deed, cause) in [
        ("panic", json!("panic"), "as ordered"),
        ("stack", json!("recurse"), "it overflowed its stack"),
        ("exit", json!({"wasi": "exit"}), "it exited with status 1"),
        ("memory", json!({"allocate": 1000}), "it needs more than 32.0 MiB of memory (limits.memory)"),
        ("random", json!({"random": u32::MAX}), "random bytes, and the limit is 65536"),
        ("handles", json!({"hoard": 0}), "it holds more than 10000 handles"),
        ("handle-bytes", json!({"hoard": MIB}), "its handles hold more than 8 MiB"),
    ] {
        stage.order("rogue", order, &deed).await;
        stage.expect_failure(order, cause).await;
        stage.order("rogue", order, &json!({"say": "recovered"})).await;
        stage.expect_answer(order, json!({"result": "recovered"})).await;
    }

    let grown = stage.host.peak_memory() - before;
    assert!(grown < 96 * MIB, "the host grew by {grown} bytes");
    let metrics = stage.host.metrics().await?;
    for cause in ["trap", "memory"] {
        assert!(metrics.sum("bulkhead_plugin_aborts_total", &[("cause", cause)])? >= 1.0);
    }
    stage.expect_metric("bulkhead_plugin_memory_bytes", "rogue", 0.0).await;
    Ok(())
}

#[tokio::test]
async fn a_key_that_keeps_trapping_is_retried_while_other_keys_run() {
    let stage = Stage::start(json!({})).await;
    stage.order("rogue", "doomed", &json!("panic")).await;
    stage.host.expect_log(&["reconcile failed", "/doomed", r#"trigger="retry""#]).await;
    stage.expect_working("rogue").await;
}

#[tokio::test]
async fn wasi_gives_no_files_variables_or_sockets_and_prints_to_the_log() {
    let stage = Stage::start(json!({})).await;
    let given = stage.ask("rogue", json!({"wasi": "lookAround"})).await;
    assert_eq!(given, "0 folders, 0 variables, tcp: access-denied, udp: access-denied");
    stage.ask("rogue", json!({"wasi": "print"})).await;
    stage.host.expect_log(&["INFO to standard output", r#"plugin="rogue""#]).await;
    stage.host.expect_log(&["WARN unfinished, to standard error", r#"plugin="rogue""#]).await;
}

#[tokio::test]
async fn a_plugins_log_line_is_one_line_of_bounded_length() {
    let stage = Stage::start(json!({})).await;
    stage.ask("rogue", json!("forge")).await;
    stage.host.expect_log(&[r"one\nERROR forged\u{1b}[2J", r#"a\nb="c\nd""#]).await;
    stage.ask("rogue", json!({"shout": 7})).await;
    assert!(stage.host.expect_log(&["xxxxxxxx"]).await.len() < 9000);
}
