mod golden;
mod stability;

use serde_json::json;

use super::*;
use crate::fixture::*;

fn refusal(patch: Value, world: &World) -> String {
    boot(&cluster(patch), world).map_or_else(|failure| failure.to_string(), |_| "none".into())
}

#[test]
fn of_several_problems_the_earliest_is_reported() {
    type Damage = fn(World) -> World;
    let latest_first: [(Damage, &str); 9] = [
        (
            |world| world.with_secret("fleet/admin", "kubeconfig", "{}"),
            "InvalidConfig: the kubeconfig in Secret fleet/admin",
        ),
        (|world| world.without("fleet/admin"), "InputMissing: Secret fleet/admin does not exist"),
        (
            |world| world.with_config("fleet-shop/tuned", TUNING, "config", "["),
            "InvalidConfig: config in ConfigMap fleet-shop/tuned",
        ),
        (|world| world.without("fleet-shop/second"), "CoreConfigsIncomplete: namespace fleet-shop should have 2"),
        (|world| world.without(OPERATOR), "ImageUnavailable: images.example/operator"),
        (|world| world.with_release(RELEASE, None, None), "InvalidRelease: release-manifests/image-references"),
        (|world| world.without(RELEASE), "ImageUnavailable: images.example/release"),
        (
            |world| world.without("fleet-shop/ignition-server-ca-cert"),
            "InputMissing: Secret fleet-shop/ignition-server",
        ),
        (|world| world.with_secret("fleet/pull", "other", ""), "InputMissing: Secret fleet/pull has no key .docker"),
    ];
    let mut world = World::healthy();
    for (damage, expected) in latest_first {
        world = damage(world);
        let refusal = refusal(json!({}), &world);
        assert!(refusal.starts_with(expected), "{refusal}");
    }
    for status in [json!({"ignitionEndpoint": ""}), json!({"kubeconfig": null})] {
        assert!(refusal(json!({"status": status}), &world).starts_with("WaitingForCluster"));
    }
}

#[test]
fn a_release_needs_a_version_a_router_a_stream_and_an_ami() {
    let router = [("haproxy-router", "router")];
    let whole = || references("1", &router);
    for (references, boot_images, reason, cause) in [
        ("{".into(), Some(boot_images()), "InvalidRelease", "cannot be read"),
        (references("", &router), Some(boot_images()), "InvalidRelease", "has no version"),
        (references("1", &[]), Some(boot_images()), "InvalidRelease", "has no component haproxy-router"),
        (whole(), None, "InvalidRelease", "is missing"),
        (whole(), Some("[".into()), "InvalidRelease", "is not valid YAML"),
        (whole(), Some("data: {}".into()), "InvalidRelease", "has no data.stream"),
        (whole(), Some("data: {stream: x}".into()), "InvalidRelease", "not valid JSON"),
        (whole(), Some("data: {stream: '{}'}".into()), "AMINotFound", "in region eu-north-1"),
        (whole(), Some(boot_images()), "InvalidRelease", "has no component hypershift"),
    ] {
        let refusal = refusal(json!({}), &World::healthy().with_release(RELEASE, Some(references), boot_images));
        assert!(refusal.starts_with(reason) && refusal.contains(cause) && refusal.contains(RELEASE), "{refusal}");
    }
}

#[test]
fn the_operator_image_is_the_annotations_or_else_the_control_plane_releases() {
    let world = World::healthy().with_release("newer", Some(references("", &[("hypershift", "from-newer")])), None);
    let spec = json!({"controlPlaneRelease": {"image": "newer"}});
    assert_eq!(refusal(json!({"spec": spec}), &world), "ImageUnavailable: from-newer");
    let annotated = json!({"metadata": {"annotations": {names::OPERATOR_IMAGE: "annotated"}}, "spec": spec});
    assert_eq!(refusal(annotated, &world), "ImageUnavailable: annotated");
}

#[test]
fn an_older_operator_supplies_the_api_proxy_in_a_third_core_config() {
    let older = World::healthy().with_operator(OPERATOR, &[]).without("fleet/admin");
    assert!(refusal(json!({}), &older).contains("should have 3 ConfigMaps"));
    let theirs = "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: theirs}}";
    let payload = |world: World| {
        let world = world.with_config("fleet-shop/ignition-config-apiserver-haproxy", CORE, "config", theirs);
        let payload = boot(&cluster(json!({})), &world).unwrap().payload;
        ["name: theirs", "name: 20-apiserver-haproxy"].map(|name| payload.contains(name))
    };
    assert_eq!(payload(older), [true, false]);
    assert_eq!(payload(World::healthy()), [false, true]);
}

#[test]
fn mirrors_call_for_one_more_core_config_and_nothing_else_does() {
    let mirrors = json!({"spec": {"imageContentSources": [{"source": "images.example"}]}});
    let three = World::healthy().with_config("fleet-shop/third", CORE, "other", "");
    assert!(refusal(mirrors.clone(), &World::healthy()).ends_with("but has 2: [first, second]"));
    assert_eq!(refusal(mirrors, &three), "none");
    assert!(refusal(json!({}), &three).ends_with("but has 3: [first, second, third]"));
}

#[test]
fn a_bad_proxy_url_matters_only_to_the_tunnel_and_is_not_quoted() {
    let proxy = |no_proxy| {
        let proxy = json!({"httpsProxy": "socks5://me:hunter2@gate", "noProxy": no_proxy});
        refusal(json!({"spec": {"configuration": {"proxy": proxy}}}), &World::healthy())
    };
    assert!(
        proxy("").starts_with("InvalidConfig: spec.configuration.proxy.httpsProxy") && !proxy("").contains("hunter2")
    );
    assert_eq!(proxy("*"), "none");
}

#[test]
fn a_node_class_gets_its_own_tuning_and_its_own_kubelet_in_place_of_the_taint() {
    let config = |kind, name| {
        format!("{{apiVersion: {}, kind: {kind}, metadata: {{name: {name}}}}}", documents::MACHINE_CONFIG_V1)
    };
    let gpu_tuning = [TUNING[0], (names::NODE_POOL, "gpu-karpenter")];
    let world = World::healthy()
        .with_config("fleet-shop/tuned", TUNING, "config", &config("MachineConfig", "old-tuning"))
        .with_config("fleet-shop/tuned-gpu", &gpu_tuning, "config", &config("MachineConfig", "gpu-tuning"))
        .with_config("fleet-shop/karpenter-kubelet-gpu", &[], "config", &config("KubeletConfig", "gpu-kubelet"))
        .with_config("fleet-shop/karpenter-kubelet-empty", &[], "config", "");
    let cluster = cluster(json!({}));
    let common = Common::read(&cluster, &world).unwrap();
    let found = |pool| {
        let payload = common.boot(&pool, &world).unwrap().payload;
        let names = ["old-tuning", "gpu-tuning", "gpu-kubelet", "set-karpenter-taint"];
        Vec::from_iter(names.into_iter().filter(|name| payload.contains(name)))
    };
    assert_eq!(found(Pool::NodeClass("gpu")), ["gpu-tuning", "gpu-kubelet"]);
    assert_eq!(found(Pool::NodeClass("default")), ["set-karpenter-taint"]);
    assert_eq!(found(Pool::NodeClass("empty")), ["set-karpenter-taint"]);
    assert_eq!(found(Pool::Cluster), ["old-tuning", "set-karpenter-taint"]);
}
