//! Plugins whose settings have a `source`. They are all paused, so they can share a control plane.

use std::fmt::Display;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

use crate::support::*;

async fn push(crate_name: &str, registry: impl Display, tag: &str) -> Result<String> {
    let place = format!("oci://{registry}/team/plugin:{tag}");
    Ok(output_of(bulkhead().arg("push").arg(component(crate_name)).arg(place)).await?.trim().into())
}

fn from(source: impl Display) -> Value {
    json!({"source": source.to_string(), "paused": true, "required": true})
}

fn digest(crate_name: &str) -> Result<String> {
    Ok(format!("sha256:{}", hex::encode(Sha256::digest(fs::read(component(crate_name))?))))
}

async fn expect_loaded(host: &Host, crate_name: &str) -> Result<()> {
    host.expect_log(&["plugin loaded", &digest(crate_name)?]).await;
    Ok(())
}

/// A proxy that lets only `me` with the password `sesame` through, and that login as Docker stores it.
pub async fn private(registry: &Registry) -> (Proxy, String) {
    let proxy = Proxy::to_registry(registry).await;
    let login = BASE64_STANDARD.encode("me:sesame");
    let header = format!("Basic {login}");
    let is_stranger = move |request: &Request| request.headers.get("authorization").is_none_or(|it| *it != header);
    proxy.inject(is_stranger, Fault::Answer(Answer::new(401, "").header("www-authenticate", "Basic realm=\"test\"")));
    let config = json!({"auths": {proxy.address().to_string(): {"auth": login}}});
    (proxy, config.to_string())
}

#[tokio::test]
async fn a_plugin_named_by_digest_starts_again_while_the_registry_is_down() -> Result<()> {
    let cluster = Cluster::shared().await;
    let registry = Registry::start().await;
    let pinned = push("greeter", registry.address(), "1").await?;
    assert!(pinned.contains("/team/plugin:1@sha256:"), "{pinned}");
    let mut host = Host::new(&cluster);
    host.settings("pulled", from(pinned)).start().await;
    expect_loaded(&host, "greeter").await?;

    host.stop().await;
    drop(registry);
    host.start().await;
    assert_eq!(host.metrics().await?.sum("bulkhead_plugin_up", &[("plugin", "pulled")])?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_failed_pull_is_retried_while_the_old_version_runs_on() -> Result<()> {
    let cluster = Cluster::shared().await;
    let registry = Registry::start().await;
    let mut host = Host::new(&cluster);
    host.settings("pulled", from(push("greeter", registry.address(), "1").await?)).start().await;

    host.settings("pulled", from(format!("oci://{}/team/plugin:2", registry.address())));
    host.expect_log(&["its old version runs on", "pulled.yaml: source", "team/plugin:2"]).await;
    eventually("the pull is tried again", async || {
        let metrics = host.metrics().await?;
        assert_eq!(metrics.sum("bulkhead_plugin_up", &[("plugin", "pulled")])?, 1.0);
        ensure!(metrics.sum("bulkhead_plugin_load_errors_total", &[("plugin", "pulled")])? >= 2.0, "it was not");
        Ok(())
    })
    .await;
    push("cvo-config", registry.address(), "2").await?;
    expect_loaded(&host, "cvo-config").await
}

/// One test for both, since each must wait until the host asks about the tag again.
#[tokio::test]
async fn a_tag_is_followed_when_it_moves_and_kept_while_its_registry_is_down() -> Result<()> {
    let cluster = Cluster::shared().await;
    let registry = Registry::start().await;
    push("greeter", registry.address(), "stable").await?;
    let proxy = Proxy::to_registry(&registry).await;
    let stable = |address| from(format!("oci://{address}/team/plugin:stable"));
    let mut host = Host::new(&cluster);
    let mut cut_off = stable(proxy.address());
    host.settings("moved", stable(registry.address())).settings("cut-off", cut_off.clone()).start().await;

    proxy.inject(|_| true, Fault::Disconnect);
    push("cvo-config", registry.address(), "stable").await?;
    host.expect_log(&["plugin loaded", "moved", &digest("cvo-config")?]).await;
    host.expect_log(&["cannot look for a new version", &proxy.address().to_string()]).await;

    cut_off["logLevel"] = "debug".into();
    host.settings("cut-off", cut_off);
    let greeter = digest("greeter")?;
    eventually("the new settings are loaded with the cached component", async || {
        let loads = host.log().lines().filter(|line| line.contains("cut-off") && line.contains(&greeter)).count();
        ensure!(loads == 2, "it was loaded {loads} times");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_replaced_file_outside_the_folder_is_noticed() -> Result<()> {
    let cluster = Cluster::shared().await;
    let volume = Scratch::new("volume")?;
    let file = volume.write("plugin.wasm", fs::read(component("greeter"))?)?;
    let mut host = Host::new(&cluster);
    host.settings("mounted", from(format!("file://{}", file.display()))).start().await;
    expect_loaded(&host, "greeter").await?;
    fs::rename(volume.write("next", fs::read(component("cvo-config"))?)?, file)?;
    expect_loaded(&host, "cvo-config").await
}

#[tokio::test]
async fn a_private_plugin_loads_with_its_pull_secret_and_with_nothing_else() -> Result<()> {
    let cluster = Cluster::shared().await;
    let registry = Registry::start().await;
    let docker = Scratch::new("docker")?;
    let (proxy, config) = private(&registry).await;
    docker.write("config.json", &config)?;
    let mut command = bulkhead();
    command.arg("push").arg(component("greeter")).arg(format!("oci://{}/private:1", proxy.address()));
    let mut settings = from(output_of(command.env("DOCKER_CONFIG", docker.path())).await?.trim());
    let source = json!({"source": settings["source"], "paused": true});
    settings["pullSecret"] = format!("{}/login", cluster.namespace()).into();

    let mut host = Host::new(&cluster);
    host.env("DOCKER_CONFIG", docker.path()).settings("member", settings).spawn();
    host.expect_log(&["plugin refused", "/login does not exist"]).await;
    let data = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}});
    cluster.apply(&cluster.object("v1", "Secret", "login", data)).await?;
    host.wait_until_ready().await;
    expect_loaded(&host, "greeter").await?;

    host.settings("stranger", source);
    host.expect_log(&["plugin refused", "stranger.yaml", "401"]).await;
    assert!(!host.log().contains("sesame") && !host.log().contains(&BASE64_STANDARD.encode("me:sesame")));
    Ok(())
}

#[tokio::test]
async fn a_component_that_does_not_match_its_digest_is_refused() -> Result<()> {
    let registry = Registry::start().await;
    let folder = Scratch::new("plugins")?;
    let proxy = Proxy::to_registry(&registry).await;
    folder.write("pulled.yaml", from(push("greeter", proxy.address(), "1").await?).to_string())?;
    let reverse = |answer: &mut Answer| answer.body = answer.body.iter().rev().copied().collect();
    proxy.inject(|request| request.uri.contains("/blobs/"), Fault::rewrite(reverse));
    let mut check = bulkhead();
    check.args(["check", "--plugins"]).arg(folder.path()).env("BULKHEAD_CACHE_DIR", folder.path().join("cache"));
    let (report, _) = failure_of(&mut check).await?;
    assert!(report.contains(&format!("does not match its digest {}", digest("greeter")?)), "{report}");
    Ok(())
}

#[tokio::test]
async fn a_plugin_can_be_inspected_in_its_registry() -> Result<()> {
    let registry = Registry::start().await;
    let pinned = push("greeter", registry.address(), "1").await?;
    let shown = output_of(bulkhead().args(["inspect", "--output", "json", &pinned])).await?;
    matches(&serde_json::from_str(&shown)?, &json!({"name": "plugin", "digest": digest("greeter")?}))
}

#[tokio::test]
async fn what_is_no_plugin_is_not_pushed() -> Result<()> {
    let registry = Registry::start().await;
    let folder = Scratch::new("plugins")?;
    let proxy = Proxy::to_registry(&registry).await;
    let empty_component = folder.write("empty.wasm", b"\0asm\x0d\0\x01\0")?;
    let place = format!("oci://{}/empty:1", proxy.address());
    let (_, error) = failure_of(bulkhead().arg("push").arg(empty_component).arg(place)).await?;
    assert!(error.contains("empty.wasm: it is not a Bulkhead plugin"), "{error}");
    assert!(proxy.requests().is_empty(), "{}", proxy.requests());
    Ok(())
}
