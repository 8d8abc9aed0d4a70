//! The `config` of the plugin's settings file.

use std::num::NonZeroU32;
use std::time::Duration;

use bulkhead_sdk::prelude::*;
use serde::de::{Deserializer, Error as _};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// How long a replaced token stays valid, so that nodes that are booting can finish.
    pub outdated_token_seconds: Seconds,
    /// The longest wait before a failed pass is repeated.
    pub retry_seconds: Seconds,
    /// The wait before a successful pass is repeated, which is how a moved image tag is noticed.
    pub resync_seconds: Seconds,
}

impl Default for Settings {
    fn default() -> Self {
        Self { outdated_token_seconds: Seconds(7200), retry_seconds: Seconds(30), resync_seconds: Seconds(600) }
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

    #[test]
    fn only_positive_whole_numbers_are_accepted() {
        for value in [json!(0), json!(-1), json!(1.5), json!("30"), json!(null), json!(true)] {
            let error = Settings::deserialize(json!({"resyncSeconds": value})).unwrap_err();
            assert!(error.to_string().starts_with("expected a whole number of seconds"), "{value}: {error}");
        }
    }
}
