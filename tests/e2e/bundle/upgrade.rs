//! Objects that an earlier release wrote.

use super::hub::*;
use crate::support::*;

/// A Cluster, its work and its content, as release 0.1.0 leaves them when it mirrors only `spec.clusterID`.
async fn set_up_as_the_first_release(hub: &Hub) -> Result<[Value; 3]> {
    let paths = json!([
        {"name": "metadata.uid", "path": ".metadata.uid"},
        {"name": "spec.clusterID", "path": ".spec.clusterID"},
    ]);
    let stub = named("hypershift.openshift.io/v1beta1", "HostedCluster", "hosted", "shop");
    let mut work = marked_work("east", "12df7258-d09a-4eda-a60b-042b8a39e861", "cluster", "shop");
    work["spec"] = json!({
        "deleteOption": {"propagationPolicy": "Orphan"},
        "workload": {"manifests": [stub]},
        "manifestConfigs": [{
            "resourceIdentifier": {
                "group": "hypershift.openshift.io",
                "resource": "hostedclusters",
                "namespace": "hosted",
                "name": "shop",
            },
            "updateStrategy": {"type": "ReadOnly"},
            "feedbackRules": [{"type": "JSONPaths", "jsonPaths": paths}],
        }],
    });
    let work = hub.apply(&work).await?;
    hub.answer(&work, json!([string_value("metadata.uid", "u"), string_value("spec.clusterID", "c")])).await?;

    let mut owner = cluster("shop", Some("east"));
    owner["metadata"]["finalizers"] = json!(["hcp.bulkhead.dev/readonly-bundle"]);
    owner["status"] = json!({
        "bundle": {"namespace": "east", "name": work["metadata"]["name"], "uid": work["metadata"]["uid"]},
        "conditions": [{
            "type": "BundleReady",
            "status": "True",
            "reason": "Created",
            "message": "The ManifestWork exists",
            "observedGeneration": 1,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }],
    });
    let owner = hub.apply(&owner).await?;

    let mut mirrored = stub;
    mirrored["metadata"]["uid"] = "u".into();
    mirrored["spec"] = json!({"clusterID": "c"});
    let mut copy = content("cluster-shop");
    copy["metadata"]["labels"] = json!({"hcp.bulkhead.dev/cluster": "shop"});
    copy["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "hcp.bulkhead.dev/v1alpha1",
        "kind": "Cluster",
        "name": "shop",
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]);
    copy["status"] = json!({
        "content": mirrored,
        "managementCluster": "east",
        "conditions": [{
            "type": "Degraded",
            "status": "False",
            "reason": "NoErrors",
            "message": "The content is the work agent's latest report",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }],
    });
    Ok([owner, work, hub.apply(&copy).await?])
}

#[tokio::test]
async fn a_work_of_the_first_release_gets_the_harmless_stub_in_place_and_nothing_else_is_written() -> Result<()> {
    let hub = Hub::shared().await?;
    let [owner, work, copy] = set_up_as_the_first_release(&hub).await?;
    let (mut host, proxy) =
        hub.proxied_host(json!({"hostedCluster": {"fields": ["spec.clusterID"], "conditions": []}})).await;
    host.start().await;
    for controller in ["cluster", "sweep"] {
        eventually("the controller has run", async || {
            ensure!(runs(&host, controller).await? >= 1.0, "{controller} has not");
            Ok(())
        })
        .await;
    }

    let mut spec = work["spec"].clone();
    spec["workload"]["manifests"][0]["spec"] = "read-only".into();
    let repaired = hub.expect(&with(&work, json!({"spec": spec}))).await;
    assert_eq!(repaired["spec"], spec);
    assert_eq!(repaired["metadata"]["uid"], work["metadata"]["uid"]);
    assert_eq!(hub.get(&owner).await?, Some(owner));
    assert_eq!(hub.get(&copy).await?, Some(copy));
    let writes = proxy.requests().writes();
    assert!(writes.len() == 1 && writes[0].is("patch", "manifestworks"), "{writes}");
    Ok(())
}
