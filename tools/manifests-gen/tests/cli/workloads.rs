use serde_json::{Value, json};

use crate::harness::*;

const IMAGE: &str = "registry.ci.openshift.org/openshift:a";

fn deployment(template: Value) -> Value {
    object("apps/v1", "Deployment", "a", json!({"spec": {"replicas": "${N:=1}", "template": template}}))
}

fn running(images: &[&str]) -> [Value; 1] {
    let containers: Vec<_> = images.iter().map(|image| json!({"image": image})).collect();
    [deployment(json!({"spec": {"containers": containers}}))]
}

/// Every kind of workload but the Deployment, each with this pod spec.
fn other_workloads(pod: &Value) -> [Value; 6] {
    let name = &format!("{NS}/a");
    let templated = json!({"spec": {"template": {"spec": pod}}});
    [
        object("apps/v1", "StatefulSet", name, templated.clone()),
        object("apps/v1", "DaemonSet", name, templated.clone()),
        object("apps/v1", "ReplicaSet", name, templated.clone()),
        object("batch/v1", "Job", name, templated.clone()),
        object("batch/v1", "CronJob", name, json!({"spec": {"jobTemplate": templated}})),
        object("v1", "Pod", name, json!({"spec": pod})),
    ]
}

#[test]
fn other_workloads_get_only_the_pull_policy() {
    let pod = |policy| json!({"containers": [{"image": IMAGE, "imagePullPolicy": policy}], "initContainers": [{"image": IMAGE}]});
    assert_eq!(generate(&other_workloads(&pod("Always")), &[]).objects(), other_workloads(&pod("IfNotPresent")));
}

#[test]
fn a_deployment_becomes_cluster_critical_but_for_its_init_containers() {
    let resources = json!({"limits": {"cpu": 1}, "requests": {"cpu": 1, "ephemeral-storage": "1Gi"}, "claims": []});
    let stock = json!({"image": IMAGE, "resources": resources});
    let pod = json!({"priorityClassName": "low", "initContainers": [stock], "containers": [{"image": IMAGE}, stock]});
    let output = generate(&[deployment(json!({"spec": pod}))], &[]).objects();

    let adapted = json!({
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
    });
    let mut with_claims = adapted.clone();
    with_claims["resources"]["claims"] = json!([]);
    let expected = deployment(json!({
        "metadata": {"annotations": {
            "target.workload.openshift.io/management": r#"{"effect": "PreferredDuringScheduling"}"#,
            "openshift.io/required-scc": "restricted-v2",
        }},
        "spec": {
            "priorityClassName": "system-cluster-critical",
            "initContainers": [stock],
            "containers": [adapted, with_claims],
        },
    }));
    assert_eq!(output[0]["spec"], expected["spec"]);
}

#[test]
fn a_required_scc_stays_unless_it_is_empty() {
    for (stock, expected) in [("privileged", "privileged"), ("", "restricted-v2")] {
        let input = deployment(json!({"metadata": {"annotations": {"openshift.io/required-scc": stock}}}));
        let output = generate(&[input], &[]).objects();
        assert_eq!(output[0]["spec"]["template"]["metadata"]["annotations"]["openshift.io/required-scc"], expected);
    }
}

#[test]
fn a_deployment_of_another_group_is_not_a_workload() {
    let [mut foreign] = running(&["controller:latest"]);
    foreign["apiVersion"] = "example.com/v1".into();
    let input = [foreign];
    assert_eq!(generate(&input, &[]).objects(), input);
}

#[test]
fn a_field_of_the_wrong_shape_is_named() {
    for (template, message) in [
        (json!("${TEMPLATE}"), "Deployment a: spec.template must be a mapping"),
        (json!({"metadata": {"annotations": []}}), "spec.template.metadata.annotations must be a mapping"),
        (json!({"spec": {"containers": {}}}), "spec.template.spec.containers must be a list"),
        (json!({"spec": {"containers": [null]}}), "containers[0] must be a mapping"),
        (json!({"spec": {"containers": [{"image": 1}]}}), "containers[0].image must be a string"),
    ] {
        generate(&[deployment(template)], &[]).fails(&[message]);
    }
}

#[test]
fn every_foreign_image_of_every_workload_is_reported() {
    let lookalike = "registry.ci.openshift.org.example.com/x";
    let pod = json!({"initContainers": [{"image": "controller:latest"}], "containers": [{"image": IMAGE}, {"image": lookalike}]});
    let run = generate(&other_workloads(&pod), &[]);
    run.fails(&[
        "Pod a: spec.initContainers[0].image \"controller:latest\" comes from docker.io",
        "CronJob a: spec.jobTemplate.spec.template.spec.containers[1].image",
    ]);
    assert_eq!(run.stderr.matches("comes from").count(), 12);
}

#[test]
fn a_malformed_reference_is_refused_even_from_an_allowed_registry() {
    let paths = ["", "Upper", "a//b", "a..b", "a-", "a:", "a:-1", "a:1:2", "a:${TAG}", "a b", "a@sha256:abc", "a@"];
    let mut images = paths.map(|path| format!("registry.ci.openshift.org/{path}")).to_vec();
    images.extend(["", "${IMAGE}", "host:port/a", "-a.b/c"].map(String::from));
    let run = generate(&running(&images.iter().map(String::as_str).collect::<Vec<_>>()), &[]);
    run.fails(&["Deployment a"]);
    assert_eq!(run.stderr.matches("is not a valid image reference").count(), images.len(), "{}", run.stderr);
}

#[test]
fn allowed_registries_replace_the_default() {
    let flags = ["docker.io", "localhost", "host:5000", "[::1]:5000"].map(|host| ["--allowed-registry", host]).concat();
    let pinned = format!("host:5000/a__b/c--d.e:V_1.0@sha256:{}", "a".repeat(64));
    let images = ["controller:1.0", "team/controller", "localhost/a", "[::1]:5000/a", &pinned];
    assert_eq!(generate(&running(&images), &flags).names(), ["Deployment a"]);
    generate(&running(&[IMAGE, "localhost:1/a"]), &flags).fails(&[IMAGE, "comes from localhost:1"]);
}

#[test]
fn a_star_turns_the_image_check_off() {
    assert_eq!(generate(&running(&["${IMAGE}", "a.b/c"]), &["--allowed-registry=*"]).names(), ["Deployment a"]);
}

#[test]
fn a_self_image_that_the_output_lacks_is_a_warning() {
    generate(&running(&[IMAGE]), &["--self-image-ref=r/typo"]).warns(&["r/typo"]);
    assert_eq!(generate(&running(&[IMAGE]), &["--self-image-ref", IMAGE]).stderr, "");
}
