//! Judges the objects that have been applied.

use bulkhead_sdk::prelude::*;
use serde::de::DeserializeOwned;

/// The few fields of an applied object that say whether it is ready.
pub trait Applied: DeserializeOwned {
    /// Why it is not ready yet.
    fn wait(&self) -> Option<String>;
}

#[derive(Deserialize)]
pub struct Crd {
    #[serde(default)]
    status: CrdStatus,
}

#[derive(Default, Deserialize)]
struct CrdStatus {
    /// Null, not absent, on a new CRD.
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
pub struct Deployment {
    metadata: ObjectMeta,
    spec: DeploymentSpec,
    #[serde(default)]
    status: DeploymentStatus,
}

#[derive(Deserialize)]
struct DeploymentSpec {
    replicas: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    observed_generation: i64,
    replicas: i64,
    updated_replicas: i64,
    conditions: Vec<Condition>,
}

impl Applied for Crd {
    fn wait(&self) -> Option<String> {
        let find = |type_| conditions::find(self.status.conditions.as_deref()?, type_);
        if find("Established").is_some_and(Condition::is_true) {
            return None;
        }
        Some(match find("NamesAccepted") {
            Some(names) if !names.is_true() => format!("is not established: {}", names.message),
            _ => "is not established yet".into(),
        })
    }
}

impl Applied for Deployment {
    fn wait(&self) -> Option<String> {
        let Self { metadata, spec, status } = self;
        if status.observed_generation < metadata.generation.unwrap_or_default() {
            Some("has not started its rollout yet".into())
        } else if status.updated_replicas < spec.replicas {
            Some(format!("has updated {} of {} replicas", status.updated_replicas, spec.replicas))
        } else if status.replicas > status.updated_replicas {
            Some("still has old replicas".into())
        } else if !conditions::find(&status.conditions, "Available").is_some_and(Condition::is_true) {
            Some("is not available".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn wait<T: Applied>(status: Value) -> Option<String> {
        T::deserialize(json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status}))
            .unwrap()
            .wait()
    }

    #[test]
    fn a_deployment_is_ready_only_when_rolled_out_and_available() {
        let available = |status| json!([{"type": "Available", "status": status}]);
        let ready =
            json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "conditions": available("True")});
        assert_eq!(wait::<Deployment>(ready.clone()), None);
        for (field, value, cause) in [
            ("observedGeneration", json!(1), "has not started its rollout yet"),
            ("updatedReplicas", json!(1), "has updated 1 of 2 replicas"),
            ("replicas", json!(3), "still has old replicas"),
            ("conditions", available("False"), "is not available"),
        ] {
            let mut status = ready.clone();
            status[field] = value;
            assert_eq!(wait::<Deployment>(status).as_deref(), Some(cause));
        }
    }

    #[test]
    fn a_crd_waits_until_it_is_established() {
        assert_eq!(wait::<Crd>(json!({"conditions": [{"type": "Established", "status": "True"}]})), None);
        assert!(wait::<Crd>(json!({"conditions": null})).is_some());
        let clash = json!({"conditions": [{"type": "NamesAccepted", "status": "False", "message": "in use"}]});
        assert_eq!(wait::<Crd>(clash).as_deref(), Some("is not established: in use"));
    }
}
