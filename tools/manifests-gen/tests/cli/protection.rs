use serde_json::{Value, json};

use crate::harness::*;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn resource(group: &str, kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    crd(&format!("{plural}.{group}"), json!({"group": group, "names": {"kind": kind, "plural": plural}}))
}

fn guards(singular: &str) -> [String; 2] {
    ["", "Binding"].map(|suffix| format!("ValidatingAdmissionPolicy{suffix} openshift-cluster-api-protect-{singular}"))
}

#[test]
fn a_policy_and_its_binding_deny_deleting_the_clusters_own_object() {
    let output = generate(&[resource(INFRASTRUCTURE, "ACluster")], &["--namespace=target"]).objects();
    let name = "openshift-cluster-api-protect-acluster";
    let rule = json!({"apiGroups": [INFRASTRUCTURE], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["aclusters"]});
    let policy = json!({"spec": {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [rule]},
        "paramKind": {"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure"},
        "validations": [{
            "expression": "!(oldObject.metadata.name == params.status.infrastructureName)",
            "message": "The cluster's own infrastructure object cannot be deleted.",
        }],
    }});
    let binding = json!({"spec": {
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "target"}}},
        "paramRef": {"name": "cluster", "parameterNotFoundAction": "Deny"},
        "policyName": name,
        "validationActions": ["Deny"],
    }});
    assert_eq!(output[1], object(ADMISSION, "ValidatingAdmissionPolicy", name, policy));
    assert_eq!(output[2], object(ADMISSION, "ValidatingAdmissionPolicyBinding", name, binding));
}

#[test]
fn infrastructure_clusters_are_protected_by_default_in_their_order() {
    let input = [
        resource(INFRASTRUCTURE, "ZCluster"),
        resource(INFRASTRUCTURE, "ZClusterTemplate"),
        resource("cluster.x-k8s.io", "Cluster"),
        resource(INFRASTRUCTURE, "ACluster"),
    ];
    assert_eq!(generate(&input, &[]).names()[4..], [guards("zcluster"), guards("acluster")].concat());
}

#[test]
fn the_flag_picks_by_singular_name_in_any_group() {
    let mut named = resource("example.com", "Fleet");
    named["spec"]["names"]["singular"] = "armada".into();
    let input = [named, resource(INFRASTRUCTURE, "ACluster")];
    assert_eq!(generate(&input, &["--protect-cluster-resource=armada"]).names()[2..], guards("armada"));
    generate(&input, &["--protect-cluster-resource=fleet"]).fails(&["fleet matches none", "armada", "acluster"]);
}

#[test]
fn a_policy_of_the_same_name_in_the_input_is_replaced() {
    let policy = |name| object(ADMISSION, "ValidatingAdmissionPolicy", name, json!({"spec": {}}));
    let input =
        [policy("openshift-cluster-api-protect-acluster"), policy("other"), resource(INFRASTRUCTURE, "ACluster")];
    let names = generate(&input, &[]).names();
    assert_eq!(names[0], "ValidatingAdmissionPolicy other");
    assert_eq!(names[2..], guards("acluster"));
}

#[test]
fn a_crd_without_its_names_cannot_be_protected() {
    let input = [crd("c", json!({"group": INFRASTRUCTURE, "names": {"plural": "aclusters"}}))];
    generate(&input, &[]).fails(&["CustomResourceDefinition c", "spec.names.kind"]);
}
