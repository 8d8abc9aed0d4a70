//! Generated CRDs, from `bulkhead crds` through the API server to the plugin and back.

use super::config;
use crate::support::*;

const V1: &str = "typed.bulkhead.dev/v1";

/// For each field of the spec, values that its type can hold, and values that it cannot.
fn samples() -> Value {
    json!({
        "external": [[{"git": {"url": "u"}}, {"image": "i"}], [{}, {"image": 1}, {"git": {"url": "u"}, "image": "i"}]],
        "internal": [
            [{"type": "Bucket", "size": "big"}, {"type": "Disk", "size": 5, "fast": true}, {"type": "Memory"}],
            [
                {"type": "Tape"}, {"type": "Disk"}, {"type": "Disk", "size": "big"}, {"type": "Disk", "size": 256},
                {"type": "Bucket", "size": 5}, {"type": "Memory", "size": 5},
            ],
        ],
        "adjacent": [
            [{"unit": "Flag", "value": true}, {"unit": "Names", "value": ["a"]}, {"unit": "Range", "value": {"most": 1}}],
            [{"unit": "Flag", "value": ["a"]}, {"unit": "Names", "value": [1]}, {"unit": "Range", "value": true}],
        ],
        "mixed": [["Never", {"After": 3}], ["After", {"After": "3"}, {"After": 3, "more": 1}, 3, []]],
        "untagged": [["swordfish", "", {"secret": "login"}], [1, true, ["a"], {}]],
        "port": [[80, "http"], [65_536, true, 1.5]],
        "flattened": [
            [
                {"name": "a", "image": "i", "access": "Private"},
                {"name": "a", "git": {"url": "u"}, "access": "Shared", "readers": 2},
            ],
            [{"name": "a", "access": "Private"}, {"name": "a", "image": "i", "access": "Shared"}],
        ],
        "open": [[{"name": "nfs", "mount": {"hard": true}}], [{"name": 1}]],
        "set": [[["a", "b"]], [[1], ["a", "a"]]],
        "pair": [[[1.5, 2.5]], [[1.5], [1.5, 2.5, 3.5]]],
        "gaps": [[["Hot", null]], [["Warm"]]],
        "any": [[[1, null, {"a": ["b"]}]], [{}]],
        "numbered": [[{"80": "http"}], [{"80": 1}, {"http": "80"}]],
        "schedule": [[{"1": "Never", "2": {"After": 3}}], [{"1": "Always"}]],
        "tiered": [[{"Hot": 1}], [{"Hot": 256}]],
        "count": [[0, u32::MAX], [-1, 1_u64 << 32]],
        "offset": [[i32::MIN], [1_u64 << 31]],
        "step": [[-1], [0]],
        "address": [["192.0.2.1", "2001:db8::1"], ["here"]],
        "bytes": [["", "aGk="], ["hi"]],
        "template": [[{"metadata": {"labels": {"app": "shop"}}}], [{"metadata": {"labels": {"app": 1}}}]],
        "tuning": [[{"workers": 1}], [{"workers": 0}, {"workers": 13}]],
    })
}

async fn install_crds(cluster: &Cluster, host: &Host) -> Result<()> {
    let printed = output_of(bulkhead().args(["crds", "--plugins"]).arg(host.plugins())).await?;
    for crd in bulkhead_yaml::documents(&printed)? {
        cluster.apply(&crd).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_shape_keeps_its_values_and_refuses_those_that_its_type_cannot_hold() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut host = Host::new(&cluster);
    host.configure("typed", config(&cluster, json!("shapes"))).install("typed");
    install_crds(&cluster, &host).await?;
    host.start().await;

    let mut stored = Vec::new();
    let mut faults = Vec::new();
    for (field, values) in samples().as_object().context("a map")? {
        let sampler = |name: &str, value| cluster.object(V1, "Sampler", name, json!({"spec": {field: value}}));
        for (number, good) in values[0].as_array().context("a list")?.iter().enumerate() {
            match cluster.apply(&sampler(&format!("{field}-{number}"), good)).await {
                Ok(object) if object["spec"] == json!({field: good}) => stored.push(object),
                Ok(object) => faults.push(format!("{field}: {good} is stored as {}", object["spec"])),
                Err(refusal) => faults.push(format!("{field}: {good} is refused: {refusal:#}")),
            }
        }
        for bad in values[1].as_array().context("a list")? {
            match cluster.apply(&sampler("bad", bad)).await {
                Err(refusal) if format!("{refusal:#}").contains(field) => {}
                other => faults.push(format!("{field}: {bad} is not refused: {other:?}")),
            }
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    for object in &stored {
        let name = object["metadata"]["name"].as_str().context("a name")?;
        let copied = cluster.expect(&cluster.object(V1, "Sampler", name, json!({"status": {"generation": 1}}))).await;
        assert_eq!(copied["status"]["copy"], object["spec"]);
    }

    // An edit from one variant to another leaves nothing of the first.
    let mut changed = cluster.object(V1, "Sampler", "external-0", json!({"spec": {"external": {"image": "i"}}}));
    cluster.apply(&changed).await?;
    changed["status"] = json!({"generation": 2, "copy": {"external": {"git": null, "image": "i"}}});
    cluster.expect(&changed).await;

    assert_declared_features_hold(&cluster).await
}

async fn assert_declared_features_hold(cluster: &Cluster) -> Result<()> {
    let old = cluster.object("typed.bulkhead.dev/v1beta1", "Sampler", "old", json!({"spec": {"replicas": 1}}));
    cluster.apply(&old).await?;
    output_of(cluster.kubectl().args(["scale", "samplers.typed.bulkhead.dev/old", "--replicas=4"])).await?;
    cluster.expect(&cluster.object(V1, "Sampler", "old", json!({"status": {"copy": {"replicas": 4}}}))).await;

    let forbidden = cluster.apply(&cluster.object(V1, "Sampler", "forbidden", json!({"spec": {}}))).await;
    assert!(format!("{forbidden:?}").contains("that name is taken"), "{forbidden:?}");
    cluster.apply(&cluster.named(V1, "Letter", "of-a-written-crd")).await.map(drop)
}

#[tokio::test]
async fn check_names_the_field_that_no_crd_can_describe() -> Result<()> {
    let folder = Scratch::new("typed")?;
    folder.write("typed.wasm", std::fs::read(component("typed"))?)?;
    folder.write("typed.yaml", json!({"config": {"namespace": "any", "mode": "recursive"}}).to_string())?;
    let (report, _) = failure_of(bulkhead().args(["check", "--plugins"]).arg(folder.path())).await?;
    assert!(report.contains("trees.typed.bulkhead.dev: spec.twigs[*] has a type that contains itself"), "{report}");
    Ok(())
}
