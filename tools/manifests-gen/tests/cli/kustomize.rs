use std::fs;

use serde_json::json;

use crate::harness::*;

const PROVIDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/provider");
const SELF_IMAGE: &str = "--self-image-ref=registry.ci.openshift.org/openshift:sample-cluster-api-controllers";

fn build(dir: &str, flags: &[&str]) -> Run {
    Run::bare("", &[&["--manifests-path=out", "--name=p", "--kustomize-dir", dir], flags].concat())
}

#[test]
fn a_stock_provider_becomes_a_profile() {
    let run = build(PROVIDER, &[SELF_IMAGE]);
    assert_eq!(
        run.names(),
        [
            "CustomResourceDefinition sampleclusters.infrastructure.cluster.x-k8s.io",
            "ServiceAccount sample-manager",
            "ClusterRole sample-manager",
            "ClusterRoleBinding sample-manager",
            "ConfigMap sample-settings",
            "Service sample-webhook",
            "Deployment sample-manager",
            "ValidatingWebhookConfiguration sample-validation",
            "ValidatingAdmissionPolicy openshift-cluster-api-protect-samplecluster",
            "ValidatingAdmissionPolicyBinding openshift-cluster-api-protect-samplecluster",
        ]
    );
    assert_eq!(run.stderr, "");
    let secret = json!({"service.beta.openshift.io/serving-cert-secret-name": "sample-webhook-tls"});
    assert_eq!(run.objects()[5]["metadata"]["annotations"], secret);
    let text = run.file("manifests.yaml");
    assert!(text.contains("role: ${SAMPLE_ROLE:=\"\"}\n"));
    assert!(!text.contains("sample-system") && !text.contains("cert-manager"), "{text}");
}

#[test]
fn the_output_fed_back_in_gives_itself() {
    let first = build(PROVIDER, &[]).file("manifests.yaml");
    assert_eq!(Run::new(&first, &[]).file("manifests.yaml"), first);
}

#[test]
fn arguments_reach_kustomize_without_a_shell_and_its_errors_are_shown() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("a b; $HOME");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("kustomization.yaml"), "resources: [../outside.yaml]").unwrap();
    fs::write(root.path().join("outside.yaml"), bulkhead_yaml::to_string(&core("ConfigMap", "a"))).unwrap();
    let dir = dir.to_str().unwrap();

    build(dir, &[]).fails(&["outside.yaml", "`kustomize build", "exit status: 1"]);
    let run = build(dir, &["--kustomize-arg", "--load-restrictor", "--kustomize-arg=LoadRestrictionsNone"]);
    assert_eq!(run.names(), ["ConfigMap a"]);
}

#[test]
fn a_missing_program_is_named() {
    build(PROVIDER, &["--kustomize", "./absent"]).fails(&["cannot run `./absent`"]);
}
