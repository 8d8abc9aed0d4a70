use serde_json::json;

use crate::harness::*;

#[test]
fn objects_that_have_or_need_a_namespace_get_the_target() {
    for (api_version, kind, name, expected) in [
        ("v1", "ServiceAccount", "a", Some("target")),
        ("v1", "Service", "a", Some("target")),
        ("v1", "ConfigMap", "a", Some("target")),
        ("v1", "Pod", "a", Some("target")),
        ("batch/v1", "CronJob", "a", Some("target")),
        (RBAC, "Role", "a", Some("target")),
        (RBAC, "RoleBinding", "a", Some("target")),
        ("example.com/v1", "Thing", "stock/a", Some("target")),
        ("example.com/v1", "Service", "a", None),
        (RBAC, "ClusterRole", "a", None),
    ] {
        let output = generate(&[object(api_version, kind, name, json!({}))], &["--namespace=target"]).objects();
        assert_eq!(output[0]["metadata"]["namespace"].as_str(), expected, "{api_version} {kind}");
    }
}

#[test]
fn only_subjects_that_are_service_accounts_of_the_input_move() {
    let subjects = json!([
        {"kind": "ServiceAccount", "name": "a", "namespace": "stock"},
        {"kind": "ServiceAccount", "name": "unplaced"},
        {"kind": "ServiceAccount", "name": "a", "namespace": "monitoring"},
        {"kind": "ServiceAccount", "name": "other", "namespace": "stock"},
        {"kind": "User", "name": "unplaced"},
    ]);
    let mut expected = subjects.clone();
    expected[0]["namespace"] = NS.into();
    expected[1]["namespace"] = NS.into();
    for kind in ["RoleBinding", "ClusterRoleBinding"] {
        let binding = object(RBAC, kind, "b", json!({"subjects": subjects}));
        let input = [binding, core("ServiceAccount", "stock/a"), core("ServiceAccount", "unplaced")];
        assert_eq!(generate(&input, &[]).objects()[0]["subjects"], expected);
    }
}

#[test]
fn only_calls_to_services_of_the_input_move() {
    let call = |namespace| json!({"clientConfig": {"service": {"name": "a", "namespace": namespace}}});
    let input = [
        object(ADMISSION, "MutatingWebhookConfiguration", "m", json!({"webhooks": [call("other"), call("stock")]})),
        crd("c", json!({"conversion": {"webhook": call("stock")}})),
        core("Service", "stock/a"),
    ];
    let output = generate(&input, &[]).objects();
    assert_eq!(output[0]["webhooks"][0]["clientConfig"], call("other")["clientConfig"]);
    assert_eq!(output[0]["webhooks"][1]["clientConfig"], call(NS)["clientConfig"]);
    assert_eq!(output[1]["spec"]["conversion"]["webhook"], call(NS));
}
