use std::{fs, os::unix::fs::PermissionsExt, path::Path};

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

fn write_script(path: &Path, commands: &str) {
    fs::write(path, format!("#!/bin/sh\n{commands}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Builds a ConfigMap named `before` through a function. A script stands in for both the function and `docker`: it
/// renames the ConfigMap to `after`, and writes its own arguments to the file `arguments`.
fn build_with_function(root: &Path, function: &str, flags: &[&str]) -> Run {
    let dir = root.to_str().unwrap();
    write_script(&root.join("docker"), &format!("echo \"$@\" >'{dir}/arguments'; sed s/before/after/"));
    write_script(&root.join("with-docker"), &format!("PATH='{dir}':$PATH exec kustomize \"$@\""));
    let mut transformer = core("ConfigMap", "rename");
    transformer["metadata"]["annotations"] = json!({"config.kubernetes.io/function": function});
    fs::write(root.join("rename.yaml"), bulkhead_yaml::to_string(&transformer)).unwrap();
    fs::write(root.join("objects.yaml"), bulkhead_yaml::to_string(&core("ConfigMap", "before"))).unwrap();
    fs::write(root.join("kustomization.yaml"), "resources: [objects.yaml]\ntransformers: [rename.yaml]").unwrap();
    build(dir, &[&["--kustomize", &format!("{dir}/with-docker")], flags].concat())
}

#[test]
fn a_function_in_a_container_runs_as_the_current_user_and_without_a_network() {
    let root = tempfile::tempdir().unwrap();
    let function = "container: {image: functions.example/rename:1}";
    assert_eq!(build_with_function(root.path(), function, &[]).names(), ["ConfigMap after"]);
    let arguments = fs::read_to_string(root.path().join("arguments")).unwrap();
    assert!(arguments.contains("--network none") && !arguments.contains("nobody"), "{arguments}");

    build_with_function(root.path(), function, &["--kustomize-arg=--enable-alpha-plugins=false"]).fails(&["disabled"]);
}

#[test]
fn an_exec_function_runs_only_on_request() {
    let root = tempfile::tempdir().unwrap();
    let function = "exec: {path: ./docker}";
    build_with_function(root.path(), function, &[]);
    assert!(!root.path().join("arguments").exists());
    let allowed = build_with_function(root.path(), function, &["--kustomize-arg=--enable-exec"]);
    assert_eq!(allowed.names(), ["ConfigMap after"]);
}
