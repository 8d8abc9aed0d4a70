//! References, pull secrets and options.

use bulkhead_oci::{Credentials, ErrorKind, Images, Mirror, Options, Reference, parse_registry};
use serde_json::json;

use crate::{mock::*, *};

#[test]
fn references_get_dockers_defaults_and_one_name_for_each_registry() {
    let pinned = format!("localhost/a:v1@{}", digest(b""));
    for (written, registry, full) in [
        ("nginx", "docker.io", "docker.io/library/nginx:latest"),
        ("nginx:1.27", "docker.io", "docker.io/library/nginx:1.27"),
        ("index.docker.io/team/app", "docker.io", "docker.io/team/app:latest"),
        ("Quay.IO/a/b__c--d.e:V_1", "quay.io", "quay.io/a/b__c--d.e:V_1"),
        ("[::1]:5000/a", "[::1]:5000", "[::1]:5000/a:latest"),
        (&pinned, "localhost", &pinned),
    ] {
        let reference: Reference = written.parse().unwrap();
        assert_eq!((reference.registry(), reference.to_string().as_str()), (registry, full));
    }
}

#[test]
fn a_reference_cannot_bring_anything_else_into_a_url() {
    let malformed = ["", "a b", "A", "a:", "a@sha256:12", "https://a.io/b", "a.io/", "a.io:99999/b", "a.io/b:ü"];
    let sly = ["a.io/../b", "a.io//b", "a.io/b?c", "a.io/b:..", "a.io#.b.io/c", "a.io:1@b.io/c", "a.io\\.b.io/c"];
    for text in malformed.into_iter().chain(sly) {
        assert_fails(text.parse::<Reference>(), ErrorKind::BadReference, "is not an image reference");
    }
}

#[tokio::test]
async fn the_longest_usable_key_on_whole_segments_gives_the_login() {
    let registry = Registry::start().await;
    let image = registry.image("team/app", &[layer("hello")]);
    let at = &registry.address;
    registry.protect("/v2/", "right");
    let right = json!({"auth": "cm9ib3Q6cmlnaHQ="});
    let wrong = json!({"username": "robot", "password": "wrong"});
    for auths in [
        json!({at: right, "127.0.0.1": wrong}),
        json!({at: right, format!("{at}/team"): wrong}),
        json!({format!("https://{at}/v1/"): right}),
        json!({at: wrong, format!("http://{at}/team/"): right}),
        json!({format!("{at}/team"): wrong, format!("{at}/team/app"): right}),
        json!({at: right, format!("{at}/tea"): wrong, format!("{at}/team/app/x"): wrong}),
        json!({at: right, format!("{at}/team"): {}, format!("{at}/team/app"): {"auth": "%"}, "": null, "a.io": 7}),
    ] {
        let content = Host::new().file_as(&image, secret(auths.clone())).await;
        assert_eq!(content.ok().as_deref(), Some("hello"), "{auths}");
    }
    let for_others = secret(json!({"127.0.0.1": right, at[..at.len() - 1]: right}));
    assert_fails(Host::new().file_as(&image, for_others).await, ErrorKind::Denied, "no pull secret");
}

#[test]
fn every_name_of_docker_hub_is_one_key() {
    let entry = json!({"username": "robot", "password": "hunter2"});
    let plain = format!("{:?}", secret(json!({"docker.io": entry})));
    assert!(plain.contains("docker.io") && !plain.contains("hunter2"));
    for key in ["https://index.docker.io/v1/", "index.docker.io/v1", "registry-1.docker.io"] {
        assert_eq!(format!("{:?}", secret(json!({key: entry}))), plain);
    }
}

#[test]
fn a_malformed_pull_secret_fails_without_being_quoted_and_an_empty_one_does_not() {
    let read = |json: &str| Credentials::from_docker_config(json.as_bytes(), &"app".parse().unwrap());
    for json in [r#"{"auths": {"a.io": hunter2}}"#, r#"{"auths": "hunter2"}"#, r#""hunter2""#] {
        assert!(!assert_fails(read(json), ErrorKind::Invalid, "pull secret").contains("hunter2"));
    }
    for json in ["", " \r\n", "{}", "\u{feff}{\"auths\": null}\r\n"] {
        read(json).unwrap();
    }
}

#[tokio::test]
async fn bad_settings_are_refused_at_start() {
    "a.io".parse::<Mirror>().unwrap_err();
    "a.io=https://b.io".parse::<Mirror>().unwrap_err();
    parse_registry("a.io/b").unwrap_err();
    let empty = tempfile::NamedTempFile::new().unwrap();
    let options = Options { ca_files: vec![empty.path().into()], ..Options::default() };
    let message = format!("{:#}", Images::new("unused".into(), options).err().unwrap());
    assert!(message.contains(empty.path().to_str().unwrap()) && message.contains("no PEM certificate"), "{message}");
}
