use serde_json::{Value, json};

use crate::harness::*;

const MUTATING: &str = "MutatingWebhookConfiguration";
const VALIDATING: &str = "ValidatingWebhookConfiguration";
const SECRET_NAME: &str = "service.beta.openshift.io/serving-cert-secret-name";

fn certificate(name: &str, secret: &str) -> Value {
    object("cert-manager.io/v1", "Certificate", name, json!({"spec": {"secretName": secret}}))
}

fn call(service: &str) -> Value {
    json!({"clientConfig": {"service": {"name": service, "namespace": "stock"}}})
}

fn configuration(kind: &str, webhooks: Value) -> Value {
    object(ADMISSION, kind, "hooks", json!({"webhooks": webhooks}))
}

fn injected(from: &str, mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": from, "other": "kept"});
    object
}

fn secret(service: &Value) -> Option<&str> {
    service["metadata"]["annotations"][SECRET_NAME].as_str()
}

#[test]
fn the_service_ca_takes_over_for_every_service_that_is_called() {
    let mut input = vec![
        injected("stock/one", configuration(MUTATING, json!([call("a"), call("b")]))),
        injected("stock/one", configuration(VALIDATING, json!([call("a")]))),
        injected("stale/two", crd("converted", json!({"conversion": {"webhook": call("c")}}))),
        injected("stock/two", crd("plain", json!({"conversion": {"strategy": "None"}}))),
        certificate("stock/one", "one-tls"),
        certificate("stock/two", "two-tls"),
    ];
    input.extend(["stock/a", "stock/b", "stock/c", "stock/uncalled"].map(|name| core("Service", name)));
    let run = generate(&input, &[]);
    let output = run.objects();
    for caller in &output[..4] {
        let expected = json!({"service.beta.openshift.io/inject-cabundle": "true", "other": "kept"});
        assert_eq!(caller["metadata"]["annotations"], expected);
    }
    let secrets: Vec<_> = output[4..].iter().map(secret).collect();
    assert_eq!(secrets, [Some("one-tls"), Some("one-tls"), Some("two-tls"), None]);
    assert_eq!(run.stderr, "");
}

#[test]
fn the_annotation_stays_on_other_kinds() {
    let input = [injected("any", object("example.com/v1", MUTATING, "a", json!({"webhooks": [{}]})))];
    assert_eq!(generate(&input, &[]).objects(), input);
}

#[test]
fn the_annotation_must_be_a_namespace_and_a_name() {
    for from in ["", "one", "/one", "stock/", "stock/one/more"] {
        let input = [injected(from, crd("c", json!({}))), certificate("stock/one", "tls")];
        generate(&input, &[]).fails(&["CustomResourceDefinition c", "<namespace>/<certificate>"]);
    }
}

#[test]
fn the_certificate_must_be_cert_managers_and_name_a_secret() {
    let foreign = object("example.com/v1", "Certificate", "stock/one", json!({"spec": {"secretName": "tls"}}));
    for certificate in [certificate("stock/other", "tls"), certificate("stock/one", ""), foreign] {
        let input = [injected("stock/one", crd("c", json!({}))), certificate];
        generate(&input, &[]).fails(&["CustomResourceDefinition c", "no Certificate one"]);
    }
}

#[test]
fn the_namespace_decides_between_certificates_of_one_name() {
    let run = |from| {
        let caller = injected(from, configuration(MUTATING, json!([call("a")])));
        generate(
            &[core("Service", "stock/a"), caller, certificate("x/one", "x-tls"), certificate("y/one", "y-tls")],
            &[],
        )
    };
    assert_eq!(secret(&run("y/one").objects()[0]), Some("y-tls"));
    run("z/one").fails(&["several Certificates are named one"]);
}

#[test]
fn two_secrets_for_one_service_are_an_error() {
    let input = [
        injected("stock/one", configuration(MUTATING, json!([call("a")]))),
        injected("stock/two", configuration(VALIDATING, json!([call("a")]))),
        certificate("stock/one", "one-tls"),
        certificate("stock/two", "two-tls"),
        core("Service", "stock/a"),
    ];
    generate(&input, &[]).fails(&["Service a", "one-tls", "two-tls", MUTATING, VALIDATING]);
}

#[test]
fn replacing_a_services_own_secret_name_is_a_warning() {
    let service = object("v1", "Service", "stock/a", json!({"metadata": {"annotations": {SECRET_NAME: "old"}}}));
    let caller = injected("stock/one", configuration(MUTATING, json!([call("a")])));
    let run = generate(&[service, caller, certificate("stock/one", "tls")], &[]);
    run.warns(&["Service a", "old"]);
    assert_eq!(secret(&run.objects()[0]), Some("tls"));
}

#[test]
fn an_annotated_configuration_needs_webhooks_that_all_call_services() {
    for (webhooks, cause) in [
        (Value::Null, "no webhooks"),
        (json!([]), "no webhooks"),
        (json!([call("a"), {"clientConfig": {"url": "https://example.com"}}]), "webhooks[1].clientConfig.service is"),
        (json!([call("")]), "webhooks[0].clientConfig.service.name is"),
    ] {
        let input = [injected("stock/one", configuration(MUTATING, webhooks)), certificate("stock/one", "tls")];
        generate(&input, &[]).fails(&["MutatingWebhookConfiguration hooks", cause]);
    }
}

#[test]
fn a_called_service_outside_the_input_is_a_warning() {
    let caller = injected("stock/one", configuration(MUTATING, json!([call("a")])));
    let run = generate(&[core("Service", "elsewhere/a"), caller, certificate("stock/one", "tls")], &[]);
    run.warns(&["MutatingWebhookConfiguration hooks calls Service a"]);
    assert_eq!(secret(&run.objects()[0]), None);
}

#[test]
fn every_webhook_is_confined_to_the_namespace_and_keeps_its_other_terms() {
    let terms = json!([{"key": "k", "operator": "Exists"}]);
    let webhooks = json!([
        {"clientConfig": {"url": "https://example.com"}},
        {"namespaceSelector": {"matchExpressions": terms, "matchLabels": {"a": "b", "kubernetes.io/metadata.name": "x"}}},
    ]);
    let mut expected = [configuration(VALIDATING, webhooks), object(ADMISSION, MUTATING, "empty", json!({}))];
    let output = generate(&expected, &["--namespace=target"]).objects();
    for webhook in expected[0]["webhooks"].as_array_mut().unwrap() {
        webhook["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] = "target".into();
    }
    assert_eq!(output, expected);
}
