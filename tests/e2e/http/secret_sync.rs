//! The example `secret-sync`, set up as its page says.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;

use super::setup::{grant_what_rbac_prints, shown};
use super::vault::Vault;
use crate::support::*;

const REMOTE_SECRETS: &str = "examples.bulkhead.dev/v1";
/// Long, so that a part of it outlasts what an allocator writes into freed memory.
const PASSWORD: &str = "a long password, which only Vault and the Secret may have: password-canary, and so on";

/// The first YAML block of the manual's page that begins so.
fn from_the_page(beginning: &str) -> Result<String> {
    let page = fs::read_to_string(in_repository("docs/secret-sync.md"))?;
    let mut blocks = page.split("```yaml\n").filter_map(|rest| rest.split("```").next());
    Ok(blocks.find(|block| block.starts_with(beginning)).context("the page has no such block")?.into())
}

fn command(name: &str, folder: &Path) -> std::process::Command {
    let mut command = bulkhead();
    command.args([name, "--plugins"]).arg(folder);
    command
}

#[tokio::test]
async fn it_mirrors_a_real_vault_under_the_printed_rights_and_never_has_the_token() -> Result<()> {
    let (cluster, vault) = tokio::join!(Cluster::shared(), Vault::start());
    let vault = vault?;
    let namespace = cluster.namespace();
    let recordings = Scratch::new("recordings")?;
    let mut host = Host::new(&cluster);
    let settings = from_the_page("serviceAccount:")?.replace("https://vault.example:8200", &vault.origin);
    let settings = settings.replace("ops/", &format!("{namespace}/")).replace("bulkhead/", &format!("{namespace}/"));
    host.write("secret-sync.yaml", settings).install("secret-sync");
    host.args(["--log-level", "trace", "--record"]).args([recordings.path()]);
    cluster.apply(&bulkhead_yaml::documents(&output_of(&mut command("crds", &host.plugins())).await?)?[0]).await?;
    let rights = grant_what_rbac_prints(&cluster, &host).await?;
    let by_name = json!({"resources": ["secrets"], "resourceNames": ["vault"]});
    let is_for_token = |role: &&Value| matches(role, &json!({"rules": [by_name]})).is_ok();
    assert!(
        rights
            .iter()
            .filter(is_for_token)
            .all(|role| role["metadata"]["name"] == format!("bulkhead:{namespace}:bulkhead"))
    );

    let set_token = async |token: &str| {
        cluster.apply(&cluster.object("v1", "Secret", "vault", json!({"stringData": {"token": token}}))).await
    };
    let set_remote = async |name, entry, seconds: u32| {
        let spec = json!({"spec": {"url": vault.url_of(entry), "refreshSeconds": seconds}});
        cluster.apply(&cluster.object(REMOTE_SECRETS, "RemoteSecret", name, spec)).await
    };
    let expect_ready = async |name, status: &str, reason: &str| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": status, "reason": reason}]}});
        cluster.expect(&cluster.object(REMOTE_SECRETS, "RemoteSecret", name, status)).await
    };
    let expect_data = async |name, data: &[(&str, &str)]| {
        let data = Value::from_iter(data.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))));
        let secret = cluster.expect(&cluster.object("v1", "Secret", name, json!({"data": data}))).await;
        assert_eq!(secret["data"], data);
    };

    let first_token = vault.new_token().await?;
    set_token(&first_token).await?;
    vault.put("shop", json!({"password": "old", "port": 5432, "tls": {"on": true}})).await?;
    set_remote("shop", "shop", 1).await?;
    host.start().await;
    expect_data("shop", &[("password", "old"), ("port", "5432"), ("tls", r#"{"on":true}"#)]).await;
    expect_ready("shop", "True", "Synced").await;
    vault.put("shop", json!({"password": PASSWORD})).await?;
    expect_data("shop", &[("password", PASSWORD)]).await;
    #[cfg(target_os = "linux")]
    {
        let has = |memory: &[u8], text: &str| memchr::memmem::find(memory, text.as_bytes()).is_some();
        let memory = eventually("the plugin's memory is found, with what it has fetched", async || {
            Some(memory_of_plugins(host.id())?).filter(|memory| has(memory, "password-canary")).context("it is not")
        });
        assert!(!has(&memory.await, &first_token[first_token.len() - 12..]));
    }

    // It fails after it has fetched the values, since the Secret is someone else's.
    cluster.apply(&cluster.object("v1", "Secret", "taken", json!({}))).await?;
    set_remote("taken", "shop", 3600).await?;
    set_remote("missing", "missing", 3600).await?;
    let mut objects = vec![expect_ready("taken", "False", "NotWritten").await];
    objects.push(expect_ready("missing", "False", "NotFound").await);
    host.expect_log(&["/taken", "takes --record-secrets"]).await;
    host.expect_log(&["/missing", "recorded the failure"]).await;

    // The Secret keeps its values while the token is refused. The key with the long refresh is woken by the new one.
    set_remote("hourly", "shop", 3600).await?;
    expect_ready("hourly", "True", "Synced").await;
    vault.call(Method::POST, "auth/token/revoke", json!({"token": first_token})).await?;
    objects.push(expect_ready("shop", "False", "Forbidden").await);
    vault.put("shop", json!({"password": "newest"})).await?;
    expect_data("shop", &[("password", PASSWORD)]).await;
    let second_token = vault.new_token().await?;
    set_token(&second_token).await?;
    expect_data("hourly", &[("password", "newest")]).await;
    expect_ready("shop", "True", "Synced").await;

    let mut everything = shown(&host).await? + &json!(objects).to_string();
    host.stop().await;
    for file in fs::read_dir(recordings.path())? {
        everything += &fs::read_to_string(file?.path())?;
    }
    assert!(!everything.contains("lacks a right") && !everything.contains("cannot follow"));
    for secret in [&*first_token, &second_token, PASSWORD] {
        assert!(!everything.contains(secret) && !everything.contains(&BASE64_STANDARD.encode(secret)));
    }
    Ok(())
}

/// The linear memories in a host. Each is followed by gigabytes that are mapped with no access.
#[cfg(target_os = "linux")]
fn memory_of_plugins(process: u32) -> Result<Vec<u8>> {
    use std::os::unix::fs::FileExt;

    let file = fs::File::open(format!("/proc/{process}/mem"))?;
    let mut memory = Vec::new();
    let mut writable = 0..0;
    for line in fs::read_to_string(format!("/proc/{process}/maps"))?.lines() {
        let (start, rest) = line.split_once('-').context("a line has no range")?;
        let (end, rights) = rest.split_once(' ').context("a line has no rights")?;
        let range = u64::from_str_radix(start, 16)?..u64::from_str_radix(end, 16)?;
        if rights.starts_with("rw") {
            writable = if range.start == writable.end { writable.start..range.end } else { range };
        } else if range.start == writable.end && range.end - range.start > 1 << 30 {
            let mut bytes = vec![0; (writable.end - writable.start) as usize];
            file.read_exact_at(&mut bytes, writable.start)?;
            memory.extend(bytes);
        }
    }
    Ok(memory)
}

#[tokio::test]
async fn inspect_shows_what_to_allow_and_check_refuses_it_until_that_is_there() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    let plugin = folder.write("secret-sync.wasm", fs::read(component("secret-sync"))?)?;
    let shown = output_of(bulkhead().arg("inspect").arg(&plugin)).await?;
    let allow = shown.lines().skip_while(|line| *line != "  allow:").take_while(|line| !line.is_empty());
    let template: String = allow.map(|line| format!("{line}\n")).collect();
    let filled = template.replace("HOST:PORT", "vault.example:8200").replace("NAMESPACE/NAME", "ops/vault");

    for (settings, cause) in [
        ("{}", "`allow.http` must name its origins"),
        (&template.replace("NAMESPACE/NAME", "ops/vault"), "allow.http[0].origin: write an origin"),
        (&filled.replace("vault-token", "vault_token"), r#"needs a credential named "vault-token""#),
    ] {
        folder.write("secret-sync.yaml", settings)?;
        let (report, _) = failure_of(&mut command("check", folder.path())).await?;
        assert!(report.contains("secret-sync.yaml") && report.contains(cause), "{report}");
    }
    folder.write("secret-sync.yaml", filled)?;
    output_of(&mut command("check", folder.path())).await.map(drop)
}
