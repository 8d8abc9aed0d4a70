//! Challenges, and where credentials and private content may go.

use axum::{Json, response::IntoResponse};
use http::StatusCode;
use serde_json::json;

use crate::{mock::*, *};

/// Makes the registry demand tokens, which it hands out for the password. Each serves `uses` requests.
fn demand_tokens(registry: &Registry, uses: usize, expired: StatusCode) {
    let offer = format!(r#"Basic realm="x", Bearer realm="http://{}/token",service="mock""#, registry.address);
    let mut serial = 0;
    let mut left = 0;
    registry.intercept(move |seen| {
        if seen.uri.starts_with("/token") {
            assert_eq!(seen.uri, "/token?service=mock&scope=repository%3Aapp%3Apull");
            if !seen.has_password("hunter2") {
                let message = format!("account locked for {:?}", seen.authorization);
                return Some(
                    (StatusCode::UNAUTHORIZED, Json(json!({"errors": [{"message": message}]}))).into_response(),
                );
            }
            (serial, left) = (serial + 1, uses);
            return Some(Json(json!({"access_token": format!("opaque-{serial}")})).into_response());
        }
        match &seen.authorization {
            None => Some(challenge(&offer)),
            Some(token) if *token == format!("Bearer opaque-{serial}") && left > 0 => {
                left -= 1;
                None
            }
            Some(_) => Some(expired.into_response()),
        }
    });
}

#[tokio::test]
async fn a_challenge_is_answered_wherever_it_comes() {
    for part in ["/v2/", "/manifests/", "/blobs/"] {
        let registry = Registry::start().await;
        let image = registry.image("app", &[layer("hello")]);
        registry.protect(part, "hunter2");
        assert_eq!(Host::new().file_as(&image, login(&registry.address, "hunter2")).await.unwrap(), "hello");
    }
}

#[tokio::test]
async fn a_token_is_reused_until_it_expires_and_then_renewed() {
    for expired in [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN] {
        let registry = Registry::start().await;
        let image = registry.image("app", &[layer("hello")]);
        demand_tokens(&registry, 2, expired);
        assert_eq!(Host::new().file_as(&image, login(&registry.address, "hunter2")).await.unwrap(), "hello");
        assert_eq!(registry.gets("/token"), 2);
    }
}

#[tokio::test]
async fn a_refused_token_is_not_renewed_forever() {
    let registry = Registry::start().await;
    let image = registry.image("app", &[layer("hello")]);
    demand_tokens(&registry, 0, StatusCode::FORBIDDEN);
    assert_fails(Host::new().file_as(&image, login(&registry.address, "hunter2")).await, ErrorKind::Denied, "403");
    assert_eq!(registry.gets("/token"), 1);
}

#[tokio::test]
async fn a_token_serves_no_other_login_and_the_refusal_gives_the_cause_but_no_secret() {
    let registry = Registry::start().await;
    let host = Host::new();
    let image = registry.image("app", &[layer("hello")]);
    demand_tokens(&registry, 100, StatusCode::UNAUTHORIZED);
    host.file_as(&image, login(&registry.address, "hunter2")).await.unwrap();
    let refused = host.file_as(&image, login(&registry.address, "wrong")).await;
    assert_fails(refused, ErrorKind::Denied, r#"account locked for Some("Basic ***")"#);
    assert_fails(host.file(&image).await, ErrorKind::Denied, "cannot get a token");
}

#[tokio::test]
async fn a_cached_private_image_is_refused_to_others_and_follows_a_rotated_password() {
    let registry = Registry::start().await;
    let mut host = Host::new();
    let pinned = registry.image("app", &[layer("private")]);
    let by = |password| login(&registry.address, password);
    registry.protect("/v2/", "old");
    for image in [&pinned, &registry.reference("app")] {
        assert_eq!(host.file_as(image, by("old")).await.unwrap(), "private");
        assert_fails(host.file(image).await, ErrorKind::Denied, "401");
        assert_fails(host.file_as(image, by("guess")).await, ErrorKind::Denied, "401");
    }
    registry.protect("/v2/", "new");
    assert_eq!(host.file_as(&pinned, by("new")).await.unwrap(), "private");
    assert_eq!(registry.gets(&digest(&layer("private"))), 1);

    host.restart();
    registry.go_down();
    assert_eq!(host.file_as(&pinned, by("new")).await.unwrap(), "private");
    assert_fails(host.file(&pinned).await, ErrorKind::Unavailable, "503");
}

#[tokio::test]
async fn naming_a_private_layer_in_another_manifest_does_not_yield_it() {
    let registry = Registry::start().await;
    let other = Registry::start().await;
    let host = Host::new();
    let private = registry.image("private", &[layer("secret")]);
    registry.protect("/v2/private/", "hunter2");
    host.file_as(&private, login(&registry.address, "hunter2")).await.unwrap();

    let borrowed = [describe(LAYER, &layer("secret"))];
    let neighbour = registry.publish("public", &registry.manifest("public", &borrowed));
    assert_fails(host.file(&neighbour).await, ErrorKind::NotFound, "404");
    assert_fails(host.open(&neighbour).await.unwrap().list("/").await, ErrorKind::NotFound, "404");

    let claimant = other.publish("private", &other.manifest("private", &borrowed));
    other.intercept(|seen| seen.uri.ends_with(&digest(&layer("secret"))).then(|| StatusCode::OK.into_response()));
    assert_fails(host.file(&claimant).await, ErrorKind::Invalid, "does not match");
}

#[tokio::test]
async fn credentials_do_not_follow_a_redirect_and_its_url_is_not_reported() {
    let registry = Registry::start().await;
    let store = Registry::start().await;
    let image = registry.image("app", &[layer("hello")]);
    let store_address = store.address.clone();
    registry.intercept(move |seen| match seen.has_password("hunter2") {
        false => Some(challenge("Basic realm=x")),
        true if seen.uri.ends_with(&digest(&layer("hello"))) => Some(redirect(&format!("http://{store_address}/hop"))),
        true => None,
    });
    let pull = async || Host::new().allowing(&store.address).file_as(&image, login(&registry.address, "hunter2")).await;
    let hop = |seen: &Seen| (seen.uri == "/hop").then(|| redirect("/blob?signature=SIGNED"));

    store.intercept(move |seen| hop(seen).or(Some(layer("hello").into_response())));
    assert_eq!(pull().await.unwrap(), "hello");

    let lure = format!("Bearer realm=\"http://{}/token\"", store.address);
    store.intercept(move |seen| {
        hop(seen).or(Some((challenge(&lure).into_parts().0, Json(json!({"details": seen.uri}))).into_response()))
    });
    assert!(!assert_fails(pull().await, ErrorKind::Denied, &store.address).contains("SIGNED"));
    assert!(store.seen().iter().all(|seen| seen.authorization.is_none()));
}

#[tokio::test]
async fn a_redirect_or_a_realm_reaches_another_port_of_loopback_only_if_the_admin_named_it() {
    let registry = Registry::start().await;
    let other = Registry::start().await;
    let image = registry.image("app", &[layer("hello")]);
    other.image("app", &[layer("hello")]);
    let elsewhere = format!("http://{}", other.address);
    let offer = format!("Bearer realm=\"{elsewhere}/token\"");
    let host = Host::new();

    registry.intercept(move |_| Some(challenge(&offer)));
    assert_fails(host.file(&image).await, ErrorKind::Denied, "may not connect");
    registry.intercept(move |seen| Some(redirect(&format!("{elsewhere}{}", seen.uri))));
    assert_fails(host.file(&image).await, ErrorKind::Denied, "may not connect");
    assert!(other.seen().is_empty());

    // The connection that this leaves open does not serve the others.
    host.images.allowing(std::slice::from_ref(&other.address)).open(&image, Credentials::anonymous()).await.unwrap();
    assert_fails(host.file(&registry.reference("app:other")).await, ErrorKind::Denied, "may not connect");
    let by_flag = Host::with(Options { plain_http: vec![other.address.clone()], ..Options::default() });
    assert_eq!(by_flag.file(&image).await.unwrap(), "hello");
}

#[tokio::test]
async fn foreign_urls_are_not_fetched() {
    let registry = Registry::start().await;
    let foreign = Registry::start().await;
    let mut layer = foreign.store("app", "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", &layer("hello"));
    layer["urls"] = json!([format!("http://{}/v2/app/blobs/{}", foreign.address, layer["digest"].as_str().unwrap())]);
    let image = registry.publish("app", &registry.manifest("app", &[layer]));
    assert_fails(Host::new().file(&image).await, ErrorKind::NotFound, "404");
    assert!(foreign.seen().is_empty());
}

#[tokio::test]
async fn a_tls_registry_needs_its_ca_and_cannot_send_a_password_over_plain_http_unless_configured() {
    let (registry, certificate) = Registry::start_tls().await;
    let realm = Registry::start().await;
    let image = registry.image("app", &[layer("hello")]);
    let offer = format!("Bearer realm=\"http://{}/token\"", realm.address);
    registry.intercept(move |seen| seen.authorization.is_none().then(|| challenge(&offer)));
    realm.intercept(|_| Some(Json(json!({"token": "opaque"})).into_response()));
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, format!("\u{feff}{}", certificate.replace('\n', "\r\n"))).unwrap();
    let credentials = || login(&registry.address, "hunter2");
    let pull = async |options| Host::with(options).allowing(&realm.address).file_as(&image, credentials()).await;
    let with_ca = Options { ca_files: vec![ca.path().into()], ..Options::default() };
    let with_plain_realm = Options { plain_http: vec![realm.address.clone()], ..with_ca.clone() };

    assert_fails(pull(Options::default()).await, ErrorKind::Unavailable, "--registry-ca");
    assert_fails(pull(with_ca).await, ErrorKind::Denied, "without TLS");
    assert!(realm.seen().is_empty());
    assert_eq!(pull(with_plain_realm).await.unwrap(), "hello");
}

#[tokio::test]
async fn a_mirror_is_asked_first_with_its_own_login_and_the_registry_if_it_fails() {
    let registry = Registry::start().await;
    let mirror = Registry::start().await;
    let image = registry.image("team/app", &[layer("hello")]);
    mirror.image("copy/app", &[layer("hello")]);
    registry.protect("/v2/", "for-registry");
    mirror.protect("/v2/", "for-mirror");
    let mirrors = vec![format!("{}/team={}/copy", registry.address, mirror.address).parse().unwrap()];
    let options = Options { mirrors, ..Options::default() };
    let pull = async |credentials| Host::with(options.clone()).file_as(&image, credentials).await;

    assert_eq!(pull(login(&mirror.address, "for-mirror")).await.unwrap(), "hello");
    assert!(registry.seen().is_empty());
    assert_eq!(pull(login(&registry.address, "for-registry")).await.unwrap(), "hello");
    assert!(!mirror.seen().iter().any(|seen| seen.has_password("for-registry")));
    assert_fails(pull(Credentials::anonymous()).await, ErrorKind::Denied, &format!("mirror {}", mirror.address));
}

/// The variables are read from the process, so the pulls run in a copy of this test.
#[tokio::test]
async fn proxy_variables_apply_to_all_but_loopback() {
    if let Ok(direct) = std::env::var("DIRECT_IMAGE") {
        let host = Host::with(Options { plain_http: vec!["registry.invalid".into()], ..Options::default() });
        assert_eq!(host.file(&"registry.invalid/app".parse().unwrap()).await.unwrap(), "proxied");
        assert_eq!(host.file(&direct.parse().unwrap()).await.unwrap(), "direct");
        let proxy = std::env::var("HTTP_PROXY").unwrap().replace("http://127.0.0.1", "localhost");
        assert_fails(host.file(&format!("{proxy}/app").parse().unwrap()).await, ErrorKind::Denied, "may not connect");
        return;
    }
    let proxy = Registry::start().await;
    let registry = Registry::start().await;
    proxy.image("app", &[layer("proxied")]);
    let copy = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "access::proxy_variables_apply_to_all_but_loopback"])
        .env_clear()
        .env("HTTP_PROXY", format!("http://{}", proxy.address))
        .env("DIRECT_IMAGE", registry.image("app", &[layer("direct")]).to_string())
        .output();
    let output = copy.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(proxy.gets("http://registry.invalid/"), 3);
}
