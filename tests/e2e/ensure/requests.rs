//! What a call costs.

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_deployment_with_the_usual_atomic_fields_takes_one_write() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let key = json!({"name": "a", "key": "a"});
    let sources = [
        json!({"configMapKeyRef": key}),
        json!({"secretKeyRef": key}),
        json!({"fieldRef": {"fieldPath": "spec.nodeName"}}),
        json!({"resourceFieldRef": {"resource": "limits.cpu"}}),
    ];
    let env = sources.iter().zip(["A", "B", "C", "D"]).map(|(source, name)| json!({"name": name, "valueFrom": source}));
    let container = json!({"env": Vec::from_iter(env), "envFrom": [{"secretRef": {"name": "a"}}]});
    let mut wanted = deployment(&stage, "web", container);
    let pod = &mut wanted["spec"]["template"]["spec"];
    let term = json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]});
    pod["affinity"]["nodeAffinity"] = json!({
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}],
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
    });
    pod["tolerations"] = json!([{"key": "a", "effect": "NoSchedule"}]);
    pod["imagePullSecrets"] = json!([{"name": "a"}]);
    pod["volumes"] = json!([
        {"name": "a", "projected": {"sources": [{"serviceAccountToken": {"path": "a"}}]}},
        {"name": "b", "secret": {"secretName": "a", "items": [{"key": "a", "path": "a"}]}},
    ]);
    assert_eq!(write(&stage, &wanted).await?["metadata"]["generation"], 1);
    Ok(())
}
