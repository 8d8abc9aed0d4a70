use bulkhead_sdk::OwnerReference;

use super::*;
use crate::fixture::{World, boot, cluster, now};

/// Runs a test with the Secrets that the healthy cluster, after a patch, should have.
fn with_wanted(patch: Value, test: impl FnOnce(&Wanted)) {
    let cluster = cluster(patch);
    let boot = boot(&cluster, &World::healthy()).unwrap();
    test(&Wanted { cluster: &cluster, pool: &Pool::Cluster, boot: &boot, hash: boot.hash.clone() });
}

fn token_secret(wanted: &Wanted) -> Secret {
    let mut secret = Secret { metadata: ObjectMeta::of(&wanted.token_key()), ..Secret::default() };
    wanted.fill_token(&mut secret, now(), || "first".into());
    secret
}

fn user_data(wanted: &Wanted, token: &[u8]) -> Secret {
    let mut secret = Secret { metadata: ObjectMeta::of(&wanted.user_data_key()), ..Secret::default() };
    wanted.fill_user_data(&mut secret, token);
    secret
}

fn refilled(wanted: &Wanted, mut secret: Secret) -> Secret {
    wanted.fill_token(&mut secret, Timestamp::MAX, || "second".into());
    secret
}

#[test]
fn user_data_has_exactly_these_bytes() {
    with_wanted(json!({}), |wanted| {
        let expected = concat!(
            r#"{"ignition":{"config":{"merge":[{"httpHeaders":[{"name":"Authorization","value":"Bearer Zmlyc3Q="},"#,
            r#"{"name":"NodePool","value":"fleet/karpenter"},{"name":"TargetConfigVersionHash","value":"HASH"}],"#,
            r#""source":"https://ignition.shop.example/ignition"}]},"security":{"tls":{"certificateAuthorities":"#,
            r#"[{"source":"data:text/plain;base64,YSBDQQ=="}]}},"version":"3.2.0"}}"#,
        );
        let value = user_data(wanted, b"first").data["value"].0.clone();
        assert_eq!(String::from_utf8(value).unwrap(), expected.replace("HASH", &wanted.boot.hash));
    });
}

#[test]
fn what_the_server_and_others_wrote_to_a_token_secret_stays() {
    with_wanted(json!({}), |wanted| {
        let mut rotated = token_secret(wanted);
        set(&mut rotated.data, [("token", "rotated"), ("old_token", "first"), ("payload", "p"), ("novel", "n")]);
        set(&mut rotated.metadata.annotations, [(names::TOKEN_TIME, "later"), ("note", "mine")]);
        set(&mut rotated.metadata.labels, [("team", "nodes")]);
        assert_eq!(refilled(wanted, rotated.clone()), rotated);
    });
}

#[test]
fn an_empty_token_is_made_anew_with_its_time() {
    with_wanted(json!({}), |wanted| {
        let mut emptied = token_secret(wanted);
        set(&mut emptied.data, [("token", "")]);
        let repaired = refilled(wanted, emptied);
        assert_eq!(token(&repaired), Some(&b"second"[..]));
        assert_eq!(repaired.metadata.annotations[names::TOKEN_TIME], Timestamp::MAX.to_string());
    });
}

#[test]
fn a_damaged_or_retired_token_secret_is_restored_with_its_token() {
    with_wanted(json!({}), |wanted| {
        let mut damaged = Secret { immutable: None, ..token_secret(wanted) };
        damaged.metadata.owner_references.push(OwnerReference::default());
        set(&mut damaged.metadata.labels, [(names::NODE_POOL, "shop-karpenter")]);
        set(&mut damaged.metadata.annotations, [(names::TOKEN_EXPIRY, "soon"), (names::UPGRADE_TYPE, "InPlace")]);
        set(&mut damaged.data, [("config", pack(&format!("{}\n", wanted.boot.payload)))]);
        damaged.data.remove("release");
        assert_eq!(refilled(wanted, damaged), token_secret(wanted));
    });
}

#[test]
fn a_change_of_what_the_server_has_rendered_from_needs_a_new_pair() {
    with_wanted(json!({}), |wanted| {
        let rendered = |mut secret: Secret| {
            set(&mut secret.data, [("reason", "AsExpected")]);
            secret
        };
        assert!(!wanted.is_rendered_from_other_inputs(&rendered(token_secret(wanted))));
        for key in ["release", "pull-secret-hash", "additional-trust-bundle-hash"] {
            let mut older = token_secret(wanted);
            set(&mut older.data, [(key, "older")]);
            assert!(wanted.is_rendered_from_other_inputs(&rendered(older.clone())), "{key}");
            assert!(!wanted.is_rendered_from_other_inputs(&older), "{key}");

            // The server may have read the Secret just before this change.
            let updated = refilled(wanted, older);
            assert_eq!(updated.data, token_secret(wanted).data);
            assert!(wanted.is_rendered_from_other_inputs(&rendered(updated)), "{key}");
        }
    });
}

#[test]
fn a_node_class_is_named_in_both_secrets_and_in_no_label() {
    with_wanted(json!({}), |wanted| {
        let wanted = &Wanted { pool: &Pool::NodeClass("gpu"), hash: "1".into(), ..*wanted };
        let user_data = user_data(wanted, b"first");
        let header = r#"{"name":"NodePool","value":"fleet/gpu-karpenter"}"#;
        assert!(str::from_utf8(&user_data.data["value"].0).unwrap().contains(header));
        for (secret, name) in
            [(token_secret(wanted), "token-gpu-karpenter-1"), (user_data, "user-data-gpu-karpenter-1")]
        {
            assert_eq!(secret.metadata.name, name);
            assert_eq!(secret.metadata.annotation(names::NODE_POOL), Some("fleet/gpu-karpenter"));
            assert_eq!(secret.metadata.label(names::NODE_POOL), None);
        }
    });
}

#[test]
fn a_config_is_compared_by_what_it_unpacks_to() {
    with_wanted(json!({}), |wanted| {
        let payload = &wanted.boot.payload;
        let mut gzip = Vec::new();
        GzEncoder::new(payload.as_bytes(), Compression::none()).read_to_end(&mut gzip).unwrap();
        let mut stored = token_secret(wanted);
        set(&mut stored.data, [("config", BASE64_STANDARD.encode(&gzip))]);
        assert_eq!(refilled(wanted, stored.clone()), stored);
        gzip.pop();
        assert!(!unpacks_to(BASE64_STANDARD.encode(&gzip).as_bytes(), payload));
    });
}

#[test]
fn user_data_loses_stray_keys_and_an_arm_image_that_the_region_lacks() {
    with_wanted(json!({"spec": {"platform": {"aws": {"region": "sa-east-1"}}}}), |wanted| {
        let mut stored = user_data(wanted, b"first");
        set(&mut stored.data, [("stray", "key")]);
        set(&mut stored.metadata.labels, [(names::AMI_ARM64, "ami-old")]);
        wanted.fill_user_data(&mut stored, b"first");
        assert_eq!(stored.data.keys().collect::<Vec<_>>(), ["disableTemplating", "value"]);
        assert_eq!([names::AMI, names::AMI_ARM64].map(|label| stored.metadata.label(label)), [Some("ami-x2"), None]);
    });
}

#[test]
fn following_a_token_gives_the_same_bytes_as_generating_with_it() {
    with_wanted(json!({"spec": {"configuration": {"proxy": {"httpProxy": "http://gate"}}}}), |wanted| {
        let mut stored = user_data(wanted, b"first");
        follow_token(&mut stored, b"rotated");
        assert_eq!(stored, user_data(wanted, b"rotated"));
    });
}

#[test]
fn damaged_user_data_cannot_follow_a_token() {
    for value in ["", "[]", r#"{"ignition":{"config":{"merge":[{"httpHeaders":[7]}]}}}"#] {
        let mut stored = Secret { data: [("value".into(), value.into())].into(), ..Secret::default() };
        follow_token(&mut stored, b"rotated");
        assert_eq!(stored.data["value"].0, value.as_bytes());
    }
}

#[test]
fn a_secret_is_ours_foreign_or_of_no_concern() {
    let cluster = cluster(json!({}));
    let bulkhead = (names::MANAGED_BY, "bulkhead");
    let karpenter = (names::MANAGED_BY_KARPENTER, "true");
    for (name, labels, owner, ours, foreign) in [
        ("user-data-karpenter-1", vec![bulkhead, karpenter], "fleet/shop", true, false),
        ("token-karpenter-1", vec![bulkhead], "fleet/shop", true, false),
        ("user-data-gpu-karpenter-1", vec![bulkhead, karpenter], "fleet/shop", true, false),
        ("user-data-gpu-karpenter-1", vec![karpenter], "fleet/shop", false, true),
        ("token-workers-1", vec![bulkhead, karpenter], "fleet/shop", false, false),
        ("user-data-karpenter-1", vec![bulkhead, karpenter], "fleet/other", false, true),
        ("user-data-karpenter-1", vec![karpenter], "fleet/shop", false, true),
        ("user-data-default-1", vec![(names::NODE_POOL, "shop-karpenter")], "", false, true),
        ("user-data-workers-1", vec![(names::NODE_POOL, "workers")], "fleet/shop", false, false),
    ] {
        let mut secret = ObjectMeta { name: name.into(), ..ObjectMeta::default() };
        set(&mut secret.labels, labels);
        set(&mut secret.annotations, [(names::CLUSTER, owner)]);
        assert_eq!((is_ours(&secret, &cluster.key()), is_foreign(&secret, &cluster)), (ours, foreign), "{secret:?}");
    }
}
