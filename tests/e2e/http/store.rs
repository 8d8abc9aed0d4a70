//! The store: one login for many keys, and a token that lasts no longer than it should.

use std::collections::BTreeSet;

use super::server::Server;
use super::setup::*;
use crate::faults::stage::Stage;
use crate::support::*;

const KEYS: usize = 100;

fn remember(server: &Server, key: &str, milliseconds: u64) -> Value {
    let login = json!({"method": "POST", "url": server.url("/login"), "credentials": ["token"]});
    json!({"remember": {"key": key, "milliseconds": milliseconds, "login": login}})
}

/// Waits until there have been so many runs for each key, and gives the sessions that they have got.
async fn sessions_after(rounds: usize, stage: &Stage) -> BTreeSet<String> {
    eventually("all keys have run", async || {
        let runs = stage.all_runs();
        ensure!(runs.len() >= rounds * KEYS, "there are {} runs", runs.len());
        Ok(runs.iter().map(|run| run["results"][0].to_string()).collect())
    })
    .await
}

#[tokio::test]
async fn many_keys_cause_one_login_until_the_credential_changes_or_the_plugin_reloads() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    set_secret(&stage, "login", json!({"token": "first"})).await?;
    let keys = Vec::from_iter((0..KEYS).map(|number| format!("key-{number}")));
    let script = json!({"keys": keys, "concurrency": 8, "steps": [remember(&server, "session", 3_600_000)]});
    let mut settings = settings(&stage, script, json!([{"origin": server.origin, "credentials": [token(&stage)]}]));
    stage.host.settings("puppet", settings.clone()).start().await;
    assert_eq!(sessions_after(1, &stage).await.len(), 1);

    // All but one key have used the credential only through the store.
    set_secret(&stage, "login", json!({"token": "second"})).await?;
    assert_eq!(sessions_after(2, &stage).await.len(), 2);
    assert_eq!(server.seen()[1].header("x-token"), Some("second"));

    stage.host.settings("neighbour", settings.clone()).install_as("neighbour", "puppet");
    assert_eq!(sessions_after(3, &stage).await.len(), 3);
    settings["config"]["revision"] = 1.into();
    stage.host.settings("puppet", settings);
    assert_eq!(sessions_after(4, &stage).await.len(), 4);
    assert_eq!(server.count("/login"), 4);
    Ok(())
}

#[tokio::test]
async fn a_value_that_expires_or_gives_way_is_a_miss_and_a_failed_login_holds_up_no_one() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    set_secret(&stage, "login", json!({"token": "first"})).await?;
    let http = json!([{"origin": server.origin, "credentials": [token(&stage)]}]);
    start(&mut stage, http, &[("storeBytes", json!("500B")), ("httpTimeoutSeconds", json!(300))]).await;

    let mut failing = remember(&server, "a", 3_600_000);
    failing["remember"]["login"]["url"] = server.url("/close").into();
    stage.perform("failing", json!([{"try": [failing]}])).await?;
    let steps = [("a", 0), ("a", 3_600_000), ("a", 3_600_000), ("b", 3_600_000), ("a", 3_600_000)];
    let run =
        stage.perform("main", steps.iter().map(|(key, lifetime)| remember(&server, key, *lifetime)).collect()).await?;
    assert_eq!(run["results"], json!([2, 3, 3, 4, 5].map(|number| format!("session-canary-{number}"))));
    Ok(())
}
