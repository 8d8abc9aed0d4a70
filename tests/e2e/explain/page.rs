//! The status page in a real browser. Its screenshots are left in the target folder.

use super::*;

const MARKUP: &str = r#""><img src=x onerror=alert(1)>{{}}"#;
const ESCAPED: &str = "&gt;&lt;img src=x onerror=alert(1)&gt;{{}}";

/// Returns the document as the browser has understood it.
async fn browse(url: &str, screenshot: &str) -> Result<String> {
    let profile = Scratch::new("chromium")?;
    let mut chromium = Command::new(find_program("chromium")?);
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--window-size=1280,1400"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.arg(format!("--screenshot={}", in_target(&format!("tmp/{screenshot}.png")).display()));
    let document = output_of(chromium.args(["--dump-dom", url])).await?;
    // The search box holds its text as an attribute, in which a browser may write `<` as it is.
    let (header, main) = document.split_once("<main>").with_context(|| format!("it shows {document}"))?;
    ensure!(!main.contains("<img") && !header.contains(r#"""><img"#), "markup has become an element: {document}");
    Ok(main.into())
}

#[tokio::test]
#[ignore = "needs Chromium; CI runs it"]
async fn a_browser_shows_a_hundred_plugins_with_trouble_first_and_markup_as_text() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.cluster.namespace().to_owned();
    for number in 0..96 {
        let settings = stage.settings([json!({"quiet": true, "keys": ["sweep"]})]);
        stage.host.settings(&format!("calm-{number:02}"), settings).install_as(&format!("calm-{number:02}"), "puppet");
    }
    let keys: Vec<_> = (0..27).map(|number| format!("key-{number:02}")).chain([MARKUP.into()]).collect();
    let failing = stage.settings([json!({"quiet": true, "keys": keys, "steps": [{"giveUp": MARKUP}]})]);
    let waiting = stage.settings([json!({"watches": [{"apiVersion": "absent.example/v1", "kind": "Missing"}]})]);
    stage.host.settings("zero", failing).install_as("zero", "puppet").write("junk.wasm", MARKUP);
    stage.host.settings("waiter", waiting).install_as("waiter", "puppet");
    stage.set("hello", json!({"value": "ours", "steps": [{"ensure": child()}]})).await?;
    stage.start().await;
    stage.expect_metric("bulkhead_failing_keys", &[], 28).await;
    beside_rival(&stage, MARKUP, "hello", stage.expect_metric("bulkhead_fights", &[], 1)).await?;

    let page = browse(&stage.host.url("/"), "status").await?;
    let rows: Vec<_> = page.split(r##"<a href="#plugin-"##).skip(1).filter_map(|row| row.split('"').next()).collect();
    assert_eq!((rows.len(), &rows[..5]), (100, &["junk", "zero", "puppet", "waiter", "calm-00"][..]));
    for part in [
        "100 plugins, 4 in trouble",
        "memory budget",
        "Failing keys (28)",
        ">key-26</a>",
        ".data.value",
        "configmaps in",
    ] {
        assert!(page.contains(part), "{part:?} is missing from {page}");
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
