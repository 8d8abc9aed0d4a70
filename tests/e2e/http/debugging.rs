//! Nothing that could change anything is sent in a dry run, on a standby or in a replay, and recordings keep no secret.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::server::Server;
use super::setup::*;
use crate::faults::stage::{Stage, controller};
use crate::support::*;

async fn read_and_write(stage: &Stage, server: &Server) -> Result<Value> {
    let write = json!({"method": "POST", "url": server.url("/things?key=canary"), "body": r#"{"key": "canary"}"#});
    let [read, written] = send(stage, [json!({"url": server.url("/read")}), write]).await?;
    assert_eq!(read["status"], 200);
    assert_eq!(server.seen().len(), 1);
    Ok(written)
}

#[tokio::test]
async fn a_dry_run_shows_a_write_and_does_not_send_it() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    stage.host.args(["--dry-run"]);
    start(&mut stage, json!([{"origin": server.origin}]), &[]).await;
    matches(&read_and_write(&stage, &server).await?, &json!({"kind": "Other", "reason": "DryRun"}))?;
    let log = stage.host.log();
    assert!(log.contains(&format!("> POST {}?key=***", server.url("/things"))) && !log.contains("canary"));

    let read = json!({"verb": "send", "kind": format!("GET to {}", server.origin), "number": 200});
    let write = json!({"kind": format!("POST to {}", server.origin), "result": "failed"});
    stage.expect_explained("main", json!({"runs": [{"calls": [{"verb": "read"}, read, write]}]})).await;
    Ok(())
}

#[tokio::test]
async fn a_standby_reads_and_does_not_write() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    let held = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    stage.cluster.apply(&stage.cluster.object("coordination.k8s.io/v1", "Lease", "bulkhead-puppet", held)).await?;
    let settings = settings(&stage, controller(json!({"everyReplica": true})), json!([{"origin": server.origin}]));
    stage.host.args(["--leader-elect", "--leader-elect-namespace", stage.cluster.namespace()]);
    stage.host.settings("puppet", settings).start().await;
    assert_fails(&read_and_write(&stage, &server).await?, "NotLeader", "Lease");
    Ok(())
}

/// A recording with the bodies of its replies decoded.
fn legible(recording: &str) -> Result<String> {
    let calls = serde_json::from_str::<Value>(recording)?["calls"].take();
    let replies = calls.as_array().into_iter().flatten().map(|call| &call["answer"]["reply"]);
    let decoded = replies.filter_map(|reply| BASE64_STANDARD.decode(reply["body"].as_str().or(reply.as_str())?).ok());
    Ok(format!("{recording}{}", String::from_utf8_lossy(&decoded.flatten().collect::<Vec<_>>())))
}

#[tokio::test]
async fn a_recording_has_replies_only_if_asked_and_credentials_never_and_replays_with_no_request() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    let data = json!({"token": "credential-canary", "hook": server.url("/quote/credential-canary")});
    set_secret(&stage, "login", data).await?;
    let hook = json!({"name": "hook", "secret": own(&stage, "login"), "key": "hook", "url": true});
    let refused = json!({"http": {"method": "POST", "url": server.origin, "credentials": ["hook", "token"]}});
    let login = json!({"remember": {"key": "a", "milliseconds": 3_600_000, "login": {"url": server.url("/login")}}});
    let script =
        |name, step: &Value| json!({"name": name, "keys": ["k"], "quiet": true, "steps": [step, {"giveUp": "no"}]});
    let http = json!([{"origin": server.origin, "credentials": [token(&stage), hook]}]);
    let mut settings = settings(&stage, json!({}), http);
    // Of the last two, one gets the session from the server and the other from the store.
    settings["config"]["controllers"] =
        json!([script("refused", &refused), script("one", &login), script("two", &login)]);
    stage.host.settings("puppet", settings);

    for with_secrets in [false, true] {
        let folder = Scratch::new("recordings")?;
        stage.host.env("BULKHEAD_RECORD", folder.path()).args(with_secrets.then_some("--record-secrets"));
        let earlier = stage.host.log().len();
        stage.host.start().await;
        eventually("the failures are dealt with", async || {
            let log = stage.host.log().split_off(earlier);
            let count = log.matches("recorded the failure").count() + log.matches("takes --record-secrets").count();
            (count == 3).then_some(()).context("not yet")
        })
        .await;
        stage.host.stop().await;

        let sent = server.seen().len();
        let mut all = String::new();
        for file in fs::read_dir(folder.path())? {
            let file = file?.path();
            all += &legible(&fs::read_to_string(&file)?)?;
            output_of(bulkhead().arg("replay").arg(&file).arg(component("puppet"))).await?;
        }
        assert_eq!(server.seen().len(), sent);
        assert_eq!(fs::read_dir(folder.path())?.count(), if with_secrets { 3 } else { 1 });
        assert_eq!([all.contains("session-canary"), all.contains("x-token: ***")], [with_secrets; 2]);
        assert!(all.contains(r#""status": 500"#) && !all.contains("credential-canary"), "{all}");
    }
    Ok(())
}
