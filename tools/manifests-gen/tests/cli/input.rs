use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_dash_reads_standard_input() {
    let run = Run::bare(stream(&[core("ConfigMap", "a")]), &["--manifests-path=out", "--name=p", "--input", "-"]);
    assert_eq!(run.names(), ["ConfigMap a"]);
}

#[test]
fn a_file_from_windows_with_comments_and_empty_documents_reads_like_a_clean_one() {
    let clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    two\n";
    let saved = format!("\u{feff}# head\n---\n---\n{clean}---\n# tail\n").replace('\n', "\r\n");
    assert_eq!(Run::new(saved, &[]).file("manifests.yaml"), Run::new(clean, &[]).file("manifests.yaml"));
}

#[test]
fn only_a_v1_list_stands_for_its_items() {
    let list = |items: Value| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let foreign = object("example.com/v1", "List", "c", json!({"items": [1]}));
    let nested = list(json!([core("ConfigMap", "b"), list(json!([core("ConfigMap", "a")])), list(Value::Null)]));
    assert_eq!(generate(&[nested, foreign], &[]).names(), ["ConfigMap b", "ConfigMap a", "List c"]);
    generate(&[list(json!("a"))], &[]).fails(&["document 1", "items"]);
    generate(&[list(json!([core("ConfigMap", "a"), 1]))], &[]).fails(&["document 1: items[1]"]);
}

#[test]
fn unreadable_input_is_named_with_its_cause() {
    Run::new("a: 1\nb: ]\n", &[]).fails(&["in.yaml: line 2"]);
    Run::new(b"\xff\xfea\0", &[]).fails(&["in.yaml", "UTF-8"]);
    Run::new("", &["--input=absent.yaml"]).fails(&["absent.yaml"]);
    Run::new("", &["--input=/dev/zero"]).fails(&["limit of 64 MiB"]);
}

#[test]
fn an_object_needs_an_api_version_a_kind_and_a_name() {
    for (document, message) in [
        (json!({"kind": "Role", "metadata": {"name": "b"}}), "document 2: Role b: `apiVersion` is missing"),
        (json!({"apiVersion": "v1", "metadata": {"name": "b"}}), "document 2: b: `kind` is missing"),
        (json!({"apiVersion": "v1", "kind": "Secret"}), "document 2: Secret: `metadata.name` is missing"),
        (json!("text"), "document 2: expected a mapping"),
    ] {
        generate(&[core("ConfigMap", "a"), document], &[]).fails(&[message]);
    }
}

#[test]
fn duplicates_are_judged_on_the_output() {
    generate(&[core("ConfigMap", "one/a"), core("ConfigMap", "two/a")], &[]).fails(&["ConfigMap a: duplicate"]);
    let thing = |api_version| object(api_version, "Thing", "a", json!({}));
    generate(&[thing("example.com/v1"), thing("example.com/v2")], &[]).fails(&["Thing a: duplicate"]);
    let distinct = [thing("example.com/v1"), thing("example.org/v1"), core("Secret", "s"), core("Secret", "s")];
    assert_eq!(generate(&distinct, &[]).names(), ["Thing a", "Thing a"]);
}

#[test]
fn an_empty_output_is_an_error() {
    Run::new("# nothing\n", &[]).fails(&["no objects"]);
    generate(&[core("Namespace", "a")], &[]).fails(&["no objects"]);
}

#[test]
fn namespaces_secrets_cert_manager_and_local_config_are_dropped_and_the_rest_keep_their_order() {
    let local = |name, value| {
        object(
            "v1",
            "ConfigMap",
            name,
            json!({"metadata": {"annotations": {"config.kubernetes.io/local-config": value}}}),
        )
    };
    let input = [
        object("example.com/v1", "Secret", "z", json!({})),
        core("Namespace", "a"),
        core("Secret", "a"),
        object("cert-manager.io/v1", "Issuer", "a", json!({})),
        object("acme.cert-manager.io/v1", "Order", "a", json!({})),
        local("a", "true"),
        local("b", "false"),
        object("example.com/v1", "Certificate", "a", json!({})),
    ];
    assert_eq!(generate(&input, &[]).names(), ["Secret z", "ConfigMap b", "Certificate a"]);
}

#[test]
fn only_the_objects_own_status_and_creation_timestamp_are_removed() {
    let spec = json!({"status": 1, "empty": {}, "none": null, "template": {"metadata": {"creationTimestamp": null}}});
    let kept = object("example.com/v1", "Thing", "a", json!({"metadata": {"uid": "u"}, "spec": spec}));
    let mut input = kept.clone();
    input["status"] = json!({"ready": true});
    input["metadata"]["creationTimestamp"] = Value::Null;
    assert_eq!(generate(&[input], &[]).objects(), [kept]);
}
