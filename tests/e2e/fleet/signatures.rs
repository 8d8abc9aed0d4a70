//! `--trusted-keys`, against signatures that the real `cosign` makes.

use std::fs;
use std::path::Path;

use openssl::ec::{EcGroup, EcKey};
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;

use super::cosign::Cosign;
use super::stage::{digest_of, manifest_of, push, seen_by};
use crate::support::*;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// Why `bulkhead inspect` refuses the source; nothing, if it does not.
async fn refusal(source: &str, keys: &Path) -> Result<String> {
    let mut inspect = tokio::process::Command::from(bulkhead());
    let output = inspect.args(["inspect", source, "--trusted-keys"]).arg(keys).output().await?;
    ensure!(output.status.success() != output.stdout.is_empty(), "it describes what it refuses");
    Ok(if output.status.success() { String::new() } else { String::from_utf8(output.stderr)? })
}

async fn assert_refused(source: &str, keys: &Path, words: &str) -> Result<()> {
    let refusal = refusal(source, keys).await?;
    ensure!(refusal.contains(words), "{source} gave {refusal:?}");
    Ok(())
}

fn referrers_tag(source: &str) -> String {
    digest_of(source).replace(':', "-")
}

#[tokio::test]
async fn a_signature_is_found_in_each_place_with_the_images_login_and_a_failure_is_no_verdict() -> Result<()> {
    let registry = Registry::start().await;
    let cosign = Cosign::new().await?;
    let key = cosign.public_key();
    let old = push(&component("greeter"), registry.address(), "old:1").await?;
    assert_refused(&old, &key, "it is not signed").await?;
    cosign.sign_the_old_way(&old).await?;
    assert_eq!(refusal(&old, &key).await?, "");

    let new = push(&component("greeter"), registry.address(), "new:1").await?;
    cosign.sign(&new).await?;
    assert_eq!(refusal(&new, &key).await?, "");
    let index = manifest_of(&registry, "new", &referrers_tag(&new)).await?;
    let empty = json!({"schemaVersion": 2, "manifests": []});
    let answer = |body: &Value| Fault::Answer(Answer::new(200, body.to_string()));
    let is_api = |request: &Request| request.uri.contains("/referrers/");
    let is_tag = |request: &Request| request.uri.contains("/manifests/sha256-");
    // Each proxy is another registry to the cache.
    let behind = |proxy: &Proxy| new.replace(&registry.address().to_string(), &proxy.address().to_string());

    let empty_api = Proxy::to_registry(&registry).await;
    empty_api.inject(is_api, answer(&empty));
    assert_eq!(refusal(&behind(&empty_api), &key).await?, "");

    let paged_api = Proxy::to_registry(&registry).await;
    paged_api.inject(|request| request.uri.ends_with("?page=2"), answer(&index));
    let link = format!(r#"</v2/new/referrers/{}?page=2>; rel="next""#, digest_of(&new));
    paged_api.inject(is_api, Fault::Answer(Answer::new(200, empty.to_string()).header("link", &link)));
    paged_api.inject(is_tag, Fault::Answer(Answer::new(404, "")));
    assert_eq!(refusal(&behind(&paged_api), &key).await?, "");

    let failing = Proxy::to_registry(&registry).await;
    failing.inject(is_tag, Fault::Answer(Answer::new(500, "")));
    assert_refused(&behind(&failing), &key, "the search failed: 127.0.0.1").await?;

    let (private, login) = crate::registry_plugins::private(&registry).await;
    let docker = Scratch::new("docker")?;
    docker.write("config.json", login)?;
    let mut inspect = bulkhead();
    inspect.args(["inspect", &behind(&private), "--trusted-keys"]).arg(&key).env("DOCKER_CONFIG", docker.path());
    output_of(&mut inspect).await.map(drop)
}

#[tokio::test]
async fn only_a_signature_of_the_digest_that_is_loaded_counts() -> Result<()> {
    let registry = Registry::start().await;
    let cosign = Cosign::new().await?;
    let key = cosign.public_key();
    let signed = push(&component("greeter"), registry.address(), "plugin:signed").await?;
    cosign.sign(&signed).await?;
    cosign.sign_the_old_way(&signed).await?;

    let mut manifest = manifest_of(&registry, "plugin", "signed").await?;
    manifest["annotations"] = json!({"edition": "other"});
    let mut entry = registry.push_manifest("plugin", "other", &manifest).await;
    let source = |descriptor: &Value| {
        format!("oci://{}/plugin@{}", registry.address(), descriptor["digest"].as_str().unwrap_or_default())
    };
    let other = source(&entry);
    for suffix in ["", ".sig"] {
        let attached = manifest_of(&registry, "plugin", &(referrers_tag(&signed) + suffix)).await?;
        registry.push_manifest("plugin", &(referrers_tag(&other) + suffix), &attached).await;
    }
    cosign.attest_sbom(&other).await?;
    assert_refused(&other, &key, "it is not signed").await?;

    entry["platform"] = json!({"os": "wasip2", "architecture": "wasm"});
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]});
    let index = source(&registry.push_manifest("plugin", "index", &index).await);
    cosign.sign(&index).await?;
    assert_eq!(refusal(&index, &key).await?, "");

    let proxy = Proxy::to_registry(&registry).await;
    assert_eq!(refusal(&format!("oci://{}/plugin:signed", proxy.address()), &key).await?, "");
    assert_eq!(proxy.requests().matching(|request| request.uri.ends_with("/manifests/signed")).len(), 1);
    Ok(())
}

#[tokio::test]
async fn one_good_signature_among_bad_ones_is_enough_and_their_number_is_capped() -> Result<()> {
    const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let registry = Registry::start().await;
    let (trusted, stranger) = tokio::try_join!(Cosign::new(), Cosign::new())?;
    let key = trusted.public_key();
    let source = push(&component("greeter"), registry.address(), "plugin:1").await?;
    let tag = referrers_tag(&source);
    stranger.sign(&source).await?;
    let mut index = manifest_of(&registry, "plugin", &tag).await?;
    let referrer =
        manifest_of(&registry, "plugin", index["manifests"][0]["digest"].as_str().unwrap_or_default()).await?;
    let url = format!(
        "http://{}/v2/plugin/blobs/{}",
        registry.address(),
        referrer["layers"][0]["digest"].as_str().unwrap_or_default()
    );
    let bundle: Value = http_client().get(url).send().await?.json().await?;
    let bringing =
        |material: Value| json!({"verificationMaterial": material, "dsseEnvelope": bundle["dsseEnvelope"]}).to_string();
    let own_key: String =
        fs::read_to_string(stranger.public_key())?.lines().filter(|line| !line.starts_with('-')).collect();
    for content in [
        "{not json".to_owned(),
        bringing(json!({"certificate": {"rawBytes": own_key}})),
        bringing(json!({"publicKey": {"rawBytes": own_key}})),
        "x".repeat(1 << 20),
    ] {
        let mut referrer = referrer.clone();
        referrer["layers"] = json!([registry.push_blob("plugin", BUNDLE, content).await]);
        let referrer = registry.push_manifest("plugin", "referrer", &referrer).await;
        index["manifests"].as_array_mut().context("no referrers")?.push(referrer);
    }
    registry.push_manifest("plugin", &tag, &index).await;
    assert_refused(&source, &key, "it is signed, but by none of the trusted keys").await?;

    for (count, words) in [(1000, "more than 32 referrers"), (10_000, "larger than the limit")] {
        let proxy = Proxy::to_registry(&registry).await;
        let referrer = |number| json!({"mediaType": INDEX, "size": 9, "digest": format!("sha256:{number:064}")});
        let flood = json!({"manifests": Vec::from_iter((0..count).map(referrer))});
        proxy.inject(|request| request.uri.contains("/referrers/"), Fault::Answer(Answer::new(200, flood.to_string())));
        assert_refused(&format!("oci://{}/plugin:1", proxy.address()), &key, words).await?;
        assert!(proxy.requests().len() < 60, "{}", proxy.requests());
    }

    trusted.sign(&source).await?;
    assert_eq!(refusal(&source, &key).await?, "");
    Ok(())
}

#[tokio::test]
async fn each_type_of_key_verifies_or_is_refused_by_name() -> Result<()> {
    let registry = Registry::start().await;
    let on_curve = |curve| PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(curve)?)?);
    let keys = [on_curve(Nid::SECP384R1)?, on_curve(Nid::SECP521R1)?, PKey::from_rsa(Rsa::generate(2048)?)?];
    let folder = Scratch::new("keys")?;
    let source = push(&component("greeter"), registry.address(), "plugin:1").await?;
    let mut rsa = String::new();
    for key in keys {
        let cosign = Cosign::importing(&key).await?;
        cosign.sign(&source).await?;
        assert_eq!(refusal(&source, &cosign.public_key()).await?, "");
        rsa = fs::read_to_string(cosign.public_key())?;
    }

    let ed25519 = String::from_utf8(PKey::generate_ed25519()?.public_key_to_pem()?)?;
    let windows = format!("\u{feff}# Release keys\n{ed25519}{rsa}").replace('\n', "\r\n");
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.into_bytes(), utf16] {
        assert_eq!(refusal(&source, &folder.write("key.pub", saved)?).await?, "");
    }
    for (content, words) in [
        (ed25519.into_bytes(), "key.pub: a key of the type Ed25519 is not supported"),
        (on_curve(Nid::SECP256K1)?.public_key_to_pem()?, "a key of the type secp256k1 is not supported"),
        (on_curve(Nid::SECP384R1)?.private_key_to_pem_pkcs8()?, "it is a private key"),
        (rsa.as_bytes()[..100].into(), "a key in it is cut short"),
    ] {
        assert_refused(&source, &folder.write("key.pub", content)?, words).await?;
    }
    assert_refused(&source, &folder.path().join("typo"), "cannot read --trusted-keys").await
}

#[tokio::test]
async fn a_cached_plugin_is_judged_by_the_keys_of_the_moment_with_the_registry_down_too() -> Result<()> {
    let cluster = Cluster::shared().await;
    let registry = Registry::start().await;
    let (old, new) = tokio::try_join!(Cosign::new(), Cosign::new())?;
    let keys = Scratch::new("keys")?;
    let trust = |name: &str, cosign: &Cosign| fs::copy(cosign.public_key(), keys.path().join(name));
    let source = push(&component("greeter"), registry.address(), "cached:1").await?;
    output_of(bulkhead().args(["inspect", &source])).await?;
    let expect_state = async |host: &Host, state: &str, words: &str| {
        eventually("the plugin is in a state", async || {
            let seen = seen_by(host, "pulled").await?;
            ensure!(seen["state"] == state && seen["refusal"].to_string().contains(words), "it is {seen}");
            Ok(())
        })
        .await;
    };

    trust("old.pub", &old)?;
    let mut host = Host::new(&cluster);
    host.args(["--trusted-keys"]).args([keys.path()]).settings("pulled", json!({"source": source, "paused": true}));
    host.start().await;
    expect_state(&host, "refused", "it is not signed").await;
    let mut check = bulkhead();
    check.arg("check").arg("--plugins").arg(host.plugins()).arg("--trusted-keys").arg(keys.path());
    assert!(failure_of(&mut check).await?.0.contains("it is not signed"));
    new.sign(&source).await?;
    old.sign(&source).await?;
    expect_state(&host, "paused", "null").await;

    host.stop().await;
    drop(registry);
    host.start().await;
    expect_state(&host, "paused", "null").await;
    fs::remove_file(keys.path().join("old.pub"))?;
    expect_state(&host, "refused", "there are no trusted keys").await;
    trust("new.pub", &new)?;
    expect_state(&host, "paused", "null").await;
    Ok(())
}
