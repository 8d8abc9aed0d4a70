//! The status page in a real browser. Its screenshots are left in the target folder.

use bulkhead_control_plane::Port;

use super::*;
use crate::clusters::fleet::{Member, in_cluster};
use crate::http::server::Server;
use crate::webhooks::stage::{create, doorman, expect_validators, serve_webhooks, thing};

const MARKUP: &str = r#""><img src=x onerror=alert(1)>{{}}"#;
const ESCAPED: &str = "&gt;&lt;img src=x onerror=alert(1)&gt;{{}}";

/// Returns the document as the browser has understood it.
async fn browse(url: &str, screenshot: &str) -> Result<String> {
    let profile = Scratch::new("chromium")?;
    let mut chromium = Command::new(find_program("chromium")?);
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic"]);
    // A screenshot is blank once the page has scrolled, so one with a fragment gets a window for all of it.
    chromium.arg(format!("--window-size=1280,{}", if url.contains('#') { 10_000 } else { 1400 }));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.arg(format!("--screenshot={}", in_target(&format!("tmp/{screenshot}.png")).display()));
    let document = output_of(chromium.args(["--dump-dom", url])).await?;
    // The search box holds its text as an attribute, in which a browser may write `<` as it is.
    let (header, main) = document.split_once("<main>").with_context(|| format!("it shows {document}"))?;
    ensure!(!main.contains("<img") && !header.contains(r#"""><img"#), "markup has become an element: {document}");
    Ok(main.into())
}

/// Installs `caller`, `doorman` and `traveller`. Each has one origin, webhook or cluster that works and one that fails.
async fn install_connected_plugins(stage: &mut Stage, servers: &[Server; 2], member: &Member) -> Result<()> {
    let here = stage.cluster.namespace().to_owned();
    let anything = json!([rule("*", "*", &["*"])]);
    let calls = [servers[0].url("/"), servers[1].url("/status/503")].map(|url| json!({"http": {"url": url}}));
    let mut caller = stage.settings([json!({"quiet": true, "keys": ["call"], "steps": calls})]);
    caller["config"]["http"] = true.into();
    let token = json!({"name": "token", "secret": format!("{here}/absent"), "key": "token", "header": "X-Token"});
    let origins = json!([
        {"origin": servers[0].origin},
        {"origin": servers[1].origin},
        {"origin": "https://vault.test", "credentials": [token]},
    ]);
    caller["allow"] = json!({"rules": anything, "http": origins});
    stage.host.settings("caller", caller).install_as("caller", "puppet");

    for (name, kubeconfig) in [("east", member.kubeconfig()), ("west", MARKUP.into())] {
        stage
            .cluster
            .apply(&stage.cluster.object("v1", "Secret", name, json!({"stringData": {"value": kubeconfig}})))
            .await?;
    }
    let steps = json!([{"try": [{"check": "west"}]}, in_cluster("east", json!([]))]);
    let script = json!({"quiet": true, "keys": ["tour"], "steps": steps, "remoteWatches": [{"kind": "ConfigMap"}]});
    let mut traveller = stage.settings([script]);
    traveller["config"]["remote"] = json!({"namespace": member.cluster.namespace(), "resources": ["configmaps"]});
    let clusters = json!([{"namespace": here, "origins": [member.proxy.url()], "rules": anything}]);
    traveller["allow"] = json!({"rules": anything, "clusters": clusters});
    stage.host.settings("traveller", traveller).install_as("traveller", "puppet");

    let webhooks = json!([{"name": "fill", "mutates": true}, {"name": "check"}]);
    stage.host.settings("doorman", doorman(&stage.cluster, webhooks)).install("doorman");
    let things = crate::webhooks::stage::group(&stage.cluster);
    stage.cluster.apply(&crate::faults::stage::crd(&things, "Thing", "things", "Namespaced", &["v1"])).await.map(drop)
}

#[tokio::test]
#[ignore = "needs Chromium; CI runs it"]
async fn a_browser_shows_a_hundred_plugins_with_trouble_first_and_markup_as_text() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.cluster.namespace().to_owned();
    for number in 0..93 {
        let settings = stage.settings([json!({"quiet": true, "keys": ["sweep"]})]);
        stage.host.settings(&format!("calm-{number:02}"), settings).install_as(&format!("calm-{number:02}"), "puppet");
    }
    let keys: Vec<_> = (0..27).map(|number| format!("key-{number:02}")).chain([MARKUP.into()]).collect();
    let failing = stage.settings([json!({"quiet": true, "keys": keys, "steps": [{"giveUp": MARKUP}]})]);
    let waiting = stage.settings([json!({"watches": [{"apiVersion": "absent.example/v1", "kind": "Missing"}]})]);
    stage.host.settings("zero", failing).install_as("zero", "puppet").write("junk.wasm", MARKUP);
    stage.host.settings("waiter", waiting).install_as("waiter", "puppet");
    stage.set("hello", json!({"value": "ours", "steps": [{"ensure": child()}]})).await?;
    let servers = [Server::plain(), Server::plain()];
    let member = Member::shared().await;
    install_connected_plugins(&mut stage, &servers, &member).await?;
    let port = Port::reserve()?;
    serve_webhooks(&mut stage.host, &stage.cluster, port.address(), port.address());
    stage.start().await;
    expect_validators(&stage.cluster, &["check"]).await;
    eventually("a review fails", async || {
        let name = format!("thing-{}", fastrand::u32(..));
        let reply = create(&stage.cluster, &thing(&stage.cluster, &name, "fail"), "").await?;
        ensure!(reply.body.to_string().contains("it cannot tell"), "{}", reply.body);
        Ok(())
    })
    .await;
    stage.expect_metric("bulkhead_cluster_up", &[], 1).await;
    stage.expect_metric("bulkhead_failing_keys", &[], 28).await;
    beside_rival(&stage, MARKUP, "hello", stage.expect_metric("bulkhead_fights", &[], 1)).await?;

    let page = browse(&stage.host.url("/"), "status").await?;
    let (plugins, _) = page.split_once("</table>").context("there is no table")?;
    let rows: Vec<_> =
        plugins.split(r##"<a href="#plugin-"##).skip(1).filter_map(|row| row.split('"').next()).collect();
    let first = ["junk", "zero", "caller", "doorman", "puppet", "traveller", "waiter", "calm-00"];
    assert_eq!((rows.len(), &rows[..first.len()]), (100, &first[..]));
    let text = output_of(bulkhead().args(["status", &stage.host.url("")])).await?;
    for part in [
        "100 plugins, 7 in trouble",
        "Webhooks (2)",
        "webhook check: its last review failed",
        "HTTP origins (3)",
        "its last request failed: it answered with status 503",
        "its credential token cannot be used",
        "Other clusters (2)",
        &format!("cluster {here}/west: "),
        &member.proxy.url(),
        "memory budget",
        "Failing keys (28)",
        "key-26",
        ".data.value",
        "configmaps in",
    ] {
        assert!(page.contains(part), "{part:?} is missing from {page}");
        assert!(text.contains(part), "{part:?} is missing from {text}");
    }
    assert!(page.contains(&format!("<td>\"{ESCAPED}</td>")) && page.contains(&format!("{ESCAPED}</a>")), "{page}");
    assert!(browse(&stage.host.url("/#plugin-zero"), "plugin").await?.contains(r#"<details class="plugin" open="">"#));

    let search =
        |text: &str| reqwest::Url::parse_with_params(&stage.host.url("/find"), [("q", text)]).map(String::from);
    let found = browse(&search("hell")?, "find").await?;
    assert!(["Puppet", "ConfigMap"].iter().all(|kind| found.contains(&format!(">{kind} {here}/hello</a>"))), "{found}");
    assert!(browse(&search("cm/hello")?, "explain").await?.contains(&format!("{ESCAPED} keep undoing each other")));
    assert!(browse(&search(MARKUP)?, "key").await?.contains(&format!("It has failed: \"{ESCAPED}")));
    assert!(browse(&search(&format!("{MARKUP}!"))?, "nothing").await?.contains("No cached object and no key matches"));
    Ok(())
}
