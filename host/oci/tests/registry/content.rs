//! Choosing from indexes and artifacts, checking what arrives, and limits.

use axum::response::IntoResponse;
use oci_spec::image::Arch;
use serde_json::{Value, json};

use crate::{mock::*, *};

/// Stores a manifest with these layers, and returns its entry for an index.
fn entry(registry: &Registry, platform: &str, layers: &[(&str, &[u8])]) -> Value {
    let layers = Vec::from_iter(layers.iter().map(|(media_type, bytes)| registry.store("app", media_type, bytes)));
    let mut entry = registry.store("app", MANIFEST, registry.manifest("app", &layers).to_string().as_bytes());
    let parts: Vec<_> = platform.split('/').collect();
    entry["platform"] = json!({"os": parts[0], "architecture": parts[1], "variant": parts.get(2)});
    entry
}

fn index(entries: &[Value]) -> Value {
    json!({"schemaVersion": 2, "manifests": entries})
}

#[tokio::test]
async fn an_index_is_read_by_platform_and_an_artifact_by_media_type() {
    let registry = Registry::start().await;
    let host = Host::new();
    let linux = format!("linux/{}", Arch::default());
    for (os, media_type) in [
        ("wasip1", "application/vnd.wasm.content.layer.v1+wasm"),
        ("wasip2", "application/wasm"),
        ("wasi", "application/wasm"),
    ] {
        let inner = index(&[
            entry(&registry, "unknown/unknown", &[("application/vnd.in-toto+json", b"{}")]),
            entry(&registry, "linux/mips", &[(LAYER, &layer("foreign"))]),
            entry(&registry, &format!("{linux}/v9"), &[(LAYER, &layer("tuned"))]),
            entry(&registry, &format!("{os}/wasm"), &[("text/markdown", b"# Hello"), (media_type, COMPONENT)]),
            entry(&registry, &linux, &[(LAYER, &layer("ours")), ("text/markdown", b"# Hello")]),
        ]);
        let nested = registry.store("app", "application/vnd.oci.image.index.v1+json", inner.to_string().as_bytes());
        for document in [index(&[nested]), inner] {
            let image = registry.publish("app", &document);
            assert_eq!(host.file(&image).await.unwrap(), "ours");
            assert_eq!(host.open(&image).await.unwrap().digest(), digest(document.to_string().as_bytes()));
            assert_eq!(host.images.pull_wasm(&image, Credentials::anonymous(), 8).await.unwrap(), COMPONENT);
        }
    }
}

#[tokio::test]
async fn an_ambiguous_or_missing_choice_is_an_error() {
    let registry = Registry::start().await;
    let host = Host::new();
    let wasm = |platform, bytes| entry(&registry, platform, &[("application/wasm", bytes)]);
    let pull = async |entries: &[Value]| {
        host.images.pull_wasm(&registry.publish("app", &index(entries)), Credentials::anonymous(), 100).await
    };
    let twice = entry(&registry, "wasip2/wasm", &[("application/wasm", b"1"), ("application/wasm", b"2")]);
    assert_fails(pull(&[twice]).await, ErrorKind::Invalid, "several WebAssembly layers");
    assert_fails(pull(&[wasm("wasip1/wasm", b"1"), wasm("wasip2/wasm", b"2")]).await, ErrorKind::Invalid, "several");
    assert_fails(pull(&[wasm("linux/mips", b"1")]).await, ErrorKind::NotFound, "linux/mips");
    assert_fails(pull(&[wasm("wasip2/wasm", &[0; 101])]).await, ErrorKind::TooLarge, "100 B");

    let artifact = registry.publish("app", &registry.manifest("app", &[describe("application/wasm", COMPONENT)]));
    assert_fails(host.open(&artifact).await, ErrorKind::Invalid, "no image");
}

#[tokio::test]
async fn wrong_bytes_are_refused_and_neither_they_nor_the_failure_are_kept() {
    let registry = Registry::start().await;
    let good = files(&[("file", "good")]);
    let manifest = registry.manifest("app", &[registry.store("app", LAYER, &good)]);
    let image = registry.publish("app", &manifest);
    let config = manifest["config"]["digest"].as_str().unwrap();
    for (part, bytes, kind) in [
        ("/manifests/", b"{}".to_vec(), ErrorKind::Invalid),
        (config, b"{}".to_vec(), ErrorKind::Invalid),
        (&digest(&good), files(&[("file", "evil")]), ErrorKind::Invalid),
        (&digest(&good), good[..good.len() - 512].to_vec(), ErrorKind::Invalid),
        (&digest(&good), [&good[..], b"more"].concat(), ErrorKind::TooLarge),
        ("/manifests/", vec![b' '; 5 << 20], ErrorKind::TooLarge),
    ] {
        let host = Host::new();
        let part = part.to_owned();
        registry.intercept(move |seen| seen.uri.contains(&part).then(|| eventually(std::future::ready(bytes.clone()))));
        assert_fails(host.file(&image).await, kind, &image.to_string());
        registry.behave();
        assert_eq!(host.file(&image).await.unwrap(), "good");
        assert!(!host.cached_files().iter().any(|file| file.to_str().unwrap().contains("draft")));
    }
}

#[tokio::test]
async fn a_tag_is_checked_against_the_digest_that_the_registry_claims() {
    let registry = Registry::start().await;
    registry.intercept(|_| Some(([("docker-content-digest", digest(b"other"))], "{}").into_response()));
    assert_fails(Host::new().open(&registry.reference("app")).await, ErrorKind::Invalid, "does not match");
}

#[tokio::test]
async fn a_stalled_download_ends_and_holds_up_no_other() {
    let registry = Registry::start().await;
    let host = Host::new();
    let stalled = registry.image("a", &[layer("stalled")]);
    let other = registry.image("b", &[layer("other")]);
    let (stalling, mut has_stalled) = tokio::sync::mpsc::unbounded_channel();
    registry.intercept(move |seen| {
        seen.uri.ends_with(&digest(&layer("stalled"))).then(|| {
            stalling.send(()).unwrap();
            eventually(std::future::pending())
        })
    });
    let mut pull = std::pin::pin!(host.file(&stalled));
    tokio::select! {
        outcome = &mut pull => panic!("ended before the other: {outcome:?}"),
        other = async { has_stalled.recv().await; host.file(&other).await } => assert_eq!(other.unwrap(), "other"),
    }
    assert_fails(pull.await, ErrorKind::Unavailable, "stalled");
}

#[tokio::test]
async fn an_opened_image_stays_the_same_when_its_tag_moves() {
    let registry = Registry::start().await;
    let mut host = Host::new();
    let old = registry.image("app", &[layer("old")]);
    let opened = host.open(&registry.reference("app")).await.unwrap();
    registry.image("app", &[layer("new")]);
    assert_eq!(opened.read("file", 3).await.unwrap().unwrap(), b"old");
    assert!(old.to_string().ends_with(opened.digest()));
    host.restart();
    assert_eq!(host.file(&registry.reference("app")).await.unwrap(), "new");
}

#[tokio::test]
async fn what_is_past_a_limit_is_refused() {
    let registry = Registry::start().await;
    let host = Host::new();
    let mut huge = describe(LAYER, b"never sent");
    huge["size"] = json!(9u64 << 30);
    let mut bomb = tar::Header::new_gnu();
    bomb.set_size(17 << 30);
    bomb.set_cksum();
    let stored = |archive: &[u8]| vec![registry.store("app", LAYER, &gzip(archive))];
    for (layers, words) in [
        (vec![huge], "8.0 GiB"),
        (vec![describe(LAYER, b""); 257], "256 layers"),
        (stored(bomb.as_bytes()), "the unpacked layer"),
        (stored(&files(&[(&"n".repeat(2 << 20), "")])), "header"),
        (stored(&files(&[(&"n".repeat(5000), "")])), "a path"),
    ] {
        let image = registry.publish("app", &registry.manifest("app", &layers));
        assert_fails(host.file(&image).await, ErrorKind::TooLarge, words);
    }
    let image = host.open(&registry.image("app", &[layer("hello")])).await.unwrap();
    assert_fails(image.read("file", 4).await, ErrorKind::TooLarge, "file is larger");
}

#[tokio::test]
async fn a_layer_that_is_no_archive_does_not_pass_for_empty() {
    let registry = Registry::start().await;
    let host = Host::new();
    for bytes in [vec![7; 2000], gzip(b"short"), files(&[("file", &"x".repeat(2000))])[..2000].to_vec()] {
        assert_fails(host.file(&registry.image("app", &[bytes])).await, ErrorKind::Invalid, "not a tar archive");
    }
}
