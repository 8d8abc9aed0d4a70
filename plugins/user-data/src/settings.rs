//! The `config` of the plugin's settings file.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use bulkhead_sdk::names;
use bulkhead_sdk::prelude::*;
use serde::de::{Deserializer, Error as _};

use crate::pool::Pool;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// How long a replaced token stays valid, so that nodes that are booting can finish.
    pub outdated_token_seconds: Seconds,
    /// The longest wait before a failed pass is repeated.
    pub retry_seconds: Seconds,
    /// The wait before a successful pass is repeated, which is how a moved image tag is noticed.
    pub resync_seconds: Seconds,
    /// The OpenshiftEC2NodeClasses to write Secrets for, with HyperShift 4.22 or later. Leave it empty for older ones.
    node_classes: BTreeSet<NodeClass>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            outdated_token_seconds: Seconds(7200),
            retry_seconds: Seconds(30),
            resync_seconds: Seconds(600),
            node_classes: BTreeSet::new(),
        }
    }
}

impl Settings {
    pub fn pools(&self) -> Vec<Pool<'_>> {
        if self.node_classes.is_empty() {
            return vec![Pool::Cluster];
        }
        self.node_classes.iter().map(|class| Pool::NodeClass(&class.0)).collect()
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct NodeClass(String);

impl TryFrom<String> for NodeClass {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        // Tuning configs are selected by a label that has the pool's name.
        if names::is_object_name(&name) && names::is_label_value(&Pool::NodeClass(&name).name()) {
            return Ok(Self(name));
        }
        Err(format!("expected a node class's name of at most 53 lower-case letters, digits, `-` and `.`, not {name:?}"))
    }
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Seconds(#[schemars(range(min = 1))] u32);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        NonZeroU32::deserialize(deserializer).map(|seconds| Self(seconds.get())).map_err(|_| {
            D::Error::custom(format!(
                "expected a whole number of seconds from 1 to {}, with no unit or quotes",
                u32::MAX
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unset_key_keeps_its_default() {
        let settings = Settings::deserialize(json!({"retrySeconds": 5})).unwrap();
        let seconds = [settings.outdated_token_seconds, settings.retry_seconds, settings.resync_seconds];
        assert_eq!(seconds.map(|seconds| seconds.duration().as_secs()), [7200, 5, 600]);
    }

    fn pools(classes: &[&str]) -> serde_json::Result<Vec<String>> {
        let settings = Settings::deserialize(json!({"nodeClasses": classes}))?;
        Ok(settings.pools().iter().map(Pool::name).collect())
    }

    #[test]
    fn node_classes_take_the_place_of_the_one_pool() {
        assert_eq!(pools(&[]).unwrap(), ["karpenter"]);
        assert_eq!(pools(&["gpu", "default", "gpu"]).unwrap(), ["default-karpenter", "gpu-karpenter"]);
    }

    #[test]
    fn a_node_class_must_give_a_valid_name_and_label() {
        pools(&[&"a".repeat(53)]).unwrap();
        for class in ["", "GPU", "a/b", "a-", &"a".repeat(54)] {
            assert!(pools(&[class]).unwrap_err().to_string().contains(&format!("{class:?}")));
        }
    }

    #[test]
    fn only_positive_whole_numbers_are_accepted() {
        for value in [json!(0), json!(-1), json!(1.5), json!("30"), json!(null), json!(true)] {
            let error = Settings::deserialize(json!({"resyncSeconds": value})).unwrap_err();
            assert!(error.to_string().starts_with("expected a whole number of seconds"), "{value}: {error}");
        }
    }
}
