//! From the settings and the cluster's objects to the wanted log level.

use crate::objects::{ClusterVersion, ClusterVersionOperator, FeatureGate};
use crate::settings::Settings;

const FEATURE: &str = "ClusterVersionOperatorConfiguration";

/// Those of the three objects that exist.
#[derive(Default)]
pub struct Cluster {
    pub operator: Option<ClusterVersionOperator>,
    pub gate: Option<FeatureGate>,
    pub version: Option<ClusterVersion>,
}

pub struct Wanted<'a> {
    /// As OpenShift spells it.
    pub level: &'a str,
    /// The object that asks for it; none if it comes from the settings.
    pub source: Option<&'a ClusterVersionOperator>,
}

impl Cluster {
    pub fn wanted<'a>(&'a self, settings: &'a Settings) -> Wanted<'a> {
        let source = self.operator.as_ref().filter(|_| self.feature_is_on(settings));
        Wanted { level: source.map_or(&settings.operator_log_level, ClusterVersionOperator::log_level), source }
    }

    fn feature_is_on(&self, settings: &Settings) -> bool {
        let release = if settings.asks_for_release() {
            self.version.as_ref().and_then(ClusterVersion::release)
        } else {
            Some(settings.release_version.as_str())
        };
        self.gate.as_ref().zip(release).is_some_and(|(gate, release)| gate.enables(FEATURE, release))
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_sdk::log::Level;
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;
    use crate::level::host_level;

    fn object<T: DeserializeOwned>(mut fields: Value) -> Option<T> {
        fields["metadata"]["name"] = "cluster".into();
        Some(serde_json::from_value(fields).unwrap())
    }

    fn on_for(release: &str) -> Value {
        json!({"version": release, "enabled": [{"name": "Other"}, {"name": FEATURE}]})
    }

    /// A cluster whose object asks for `Trace`.
    fn cluster(gates: Value) -> Cluster {
        Cluster {
            operator: object(json!({"spec": {"operatorLogLevel": "Trace"}})),
            gate: object(json!({"status": {"featureGates": gates}})),
            version: None,
        }
    }

    /// The wanted level with a baseline of `Debug`, and whether the object set it.
    fn wanted(cluster: &Cluster, release: &str) -> (Option<Level>, bool) {
        let settings =
            Settings { release_version: release.into(), operator_log_level: "Debug".into(), ..Settings::default() };
        let wanted = cluster.wanted(&settings);
        (host_level(wanted.level), wanted.source.is_some())
    }

    const BASELINE: (Option<Level>, bool) = (Some(Level::Debug), false);
    const OBEYED: (Option<Level>, bool) = (Some(Level::Trace), true);

    #[test]
    fn the_feature_must_be_enabled_and_not_disabled_for_exactly_the_release() {
        let feature = json!([{"name": FEATURE}]);
        assert_eq!(wanted(&cluster(json!([{"version": "4.20.0"}, on_for("4.21.0")])), "4.21.0"), OBEYED);
        for gates in [
            json!(null),
            json!([on_for("4.20.0")]),
            json!([on_for("4.21.0-rc.1")]),
            json!([{"version": "4.21.0", "enabled": [{"name": "Other"}], "disabled": null}]),
            json!([{"version": "4.21.0", "enabled": feature, "disabled": feature}]),
        ] {
            assert_eq!(wanted(&cluster(gates.clone()), "4.21.0"), BASELINE, "{gates}");
        }
    }

    #[test]
    fn without_the_gate_or_the_object_the_baseline_holds() {
        let complete = || cluster(json!([on_for("4.21.0")]));
        assert_eq!(wanted(&Cluster { gate: None, ..complete() }, "4.21.0"), BASELINE);
        assert_eq!(wanted(&Cluster { operator: None, ..complete() }, "4.21.0"), BASELINE);
    }

    #[test]
    fn the_release_is_the_setting_or_else_the_clusters_desired_version() {
        let at = |version| Cluster { version: object(version), ..cluster(json!([on_for("4.21.0"), on_for("")])) };
        let desired = |release: &str| at(json!({"status": {"desired": {"version": release}}}));
        assert_eq!(wanted(&desired("4.21.0"), ""), OBEYED);
        assert_eq!(wanted(&desired("4.21.0"), "4.20.0"), BASELINE);
        assert_eq!(wanted(&desired(""), ""), BASELINE);
        let release = json!({"version": "4.21.0"});
        let elsewhere = json!({"spec": {"desiredUpdate": release}, "status": {"history": [release]}});
        assert_eq!(wanted(&at(elsewhere), ""), BASELINE);
    }

    #[test]
    fn an_object_that_exists_decides_even_if_it_is_empty_or_being_deleted() {
        for (operator, level) in [
            (json!({}), Some(Level::Info)),
            (json!({"spec": {"operatorLogLevel": ""}}), Some(Level::Info)),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), Some(Level::Info)),
            (json!({"spec": {"operatorLogLevel": "TraceAll"}}), Some(Level::Trace)),
            (json!({"spec": {"operatorLogLevel": "Loud"}}), None),
        ] {
            let cluster = Cluster { operator: object(operator), ..cluster(json!([on_for("4.21.0")])) };
            assert_eq!(wanted(&cluster, "4.21.0"), (level, true));
        }
    }

    #[test]
    fn the_observed_generation_only_rises() {
        for (observed, expected) in [(None, Some(2)), (Some(1), Some(2)), (Some(2), None), (Some(7), None)] {
            let fields = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed}});
            assert_eq!(object::<ClusterVersionOperator>(fields).unwrap().unobserved_generation(), expected);
        }
    }
}
