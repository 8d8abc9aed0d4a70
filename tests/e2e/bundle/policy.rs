//! The admission policy that keeps the plugin's works read-only.

use super::hub::*;
use crate::support::*;

/// Installs the policy, and waits until it is in force. It is bound to this test's namespace only, since the other
/// tests damage works on purpose.
async fn install_policy(hub: &Hub) -> Result<()> {
    for mut object in bulkhead_yaml::documents(include_str!("../../../deploy/chart/plugin-policies/bundle.yaml"))? {
        if object["kind"] == "ValidatingAdmissionPolicyBinding" {
            let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": hub.namespace()}});
            object["spec"]["matchResources"]["namespaceSelector"] = selector;
        }
        hub.apply(&object).await?;
    }
    let without_spec = marked_work(hub.namespace(), "probe", "cluster", "nobody");
    let path = format!("/apis/work.open-cluster-management.io/v1/namespaces/{}/manifestworks", hub.namespace());
    eventually("the policy is in force", async || {
        let reply = hub.request(http::Method::POST, &format!("{path}?dryRun=All"), Some(&without_spec)).await?;
        matches(&reply.body, &json!({"reason": "Forbidden"}))
    })
    .await;
    Ok(())
}

/// Each edit that would let an agent write to a target or delete it, and the field that its refusal names.
fn harmful_edits(work: &Value) -> Vec<(Value, &'static str)> {
    let config = &work["spec"]["manifestConfigs"][0];
    let stub = &work["spec"]["workload"]["manifests"][0];
    let changed = |value: &Value, pointer: &str, new: Value| {
        let mut value = value.clone();
        *value.pointer_mut(pointer).expect("a field of a work") = new;
        value
    };
    let config_with = |pointer, new: &str| json!({"manifestConfigs": [changed(config, pointer, new.into())]});
    let stub_with = |pointer, new: &str| json!({"workload": {"manifests": [changed(stub, pointer, new.into())]}});
    let writing = changed(config, "/updateStrategy/type", "Update".into());
    vec![
        (Value::Null, "spec.deleteOption"),
        (json!({"deleteOption": null}), "spec.deleteOption"),
        (json!({"deleteOption": {"propagationPolicy": "SelectivelyOrphan"}}), "spec.deleteOption"),
        (json!({"manifestConfigs": null}), "spec.manifestConfigs must"),
        (
            json!({"manifestConfigs": [{"resourceIdentifier": config["resourceIdentifier"]}]}),
            "spec.manifestConfigs must",
        ),
        (json!({"manifestConfigs": [writing, config]}), "spec.manifestConfigs must"),
        (config_with("/updateStrategy/type", "CreateOnly"), "spec.manifestConfigs must"),
        (config_with("/resourceIdentifier/group", "example.com"), "spec.workload"),
        (config_with("/resourceIdentifier/resource", "others"), "spec.workload"),
        (config_with("/resourceIdentifier/namespace", "other"), "spec.workload"),
        (stub_with("/metadata/name", "other"), "spec.workload"),
        (stub_with("/apiVersion", "example.com/v1"), "spec.workload"),
        (json!({"workload": {"manifests": [stub, changed(stub, "/metadata/name", "other".into())]}}), "spec.workload"),
    ]
}

#[tokio::test]
async fn harmful_edits_of_a_work_are_refused_and_the_plugin_is_not_hindered() -> Result<()> {
    let hub = Hub::shared().await?;
    let placement = hub.namespace();
    let mut edited_earlier = marked_work(placement, "edited-earlier", "cluster", "gone");
    edited_earlier["metadata"]["finalizers"] = json!(["example.com/agent"]);
    hub.apply(&edited_earlier).await?;
    install_policy(&hub).await?;

    let _host = Host::run(&hub, "bundle", json!({})).await;
    for owner in [cluster("shop", Some(placement)), node_pool("spot", "shop")] {
        let work = hub.expect_work(&hub.apply(&owner).await?, placement).await;
        for (spec, field) in harmful_edits(&work) {
            // Dropping the label in the same request is no way round.
            let edit = with(&work, json!({"metadata": {"labels": null}, "spec": spec}));
            let refusal = format!("{:#}", hub.patch(&edit).await.err().with_context(|| format!("{spec} is allowed"))?);
            assert!(refusal.contains("read-only-works") && refusal.contains(field), "{spec}: {refusal}");
        }

        let mut harmless = work["spec"].clone();
        harmless["manifestConfigs"][0]["feedbackRules"] = json!([{"type": "WellKnownStatus"}]);
        hub.patch(&with(&work, json!({"spec": harmless}))).await?;
        hub.expect(&with(&work, json!({"spec": work["spec"]}))).await;
    }

    hub.force_delete(&edited_earlier).await?;
    hub.expect_absent(&edited_earlier).await;
    let someone_elses = json!({"spec": {"deleteOption": {"propagationPolicy": "Foreground"}}});
    hub.apply(&with(&work(placement, "someone-elses"), someone_elses)).await.map(drop)
}
