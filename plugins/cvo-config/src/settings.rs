//! The plugin's settings file.

use bulkhead_sdk::prelude::*;

use crate::level::host_level;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The release whose feature gates apply, such as `4.19.0`. If empty, the ClusterVersion tells.
    pub release_version: String,
    /// Ignore the cluster and always use `operatorLogLevel`, as a HyperShift control plane must.
    pub hypershift: bool,
    /// The level while no ClusterVersionOperator object sets one. Empty stands for `Normal`.
    #[schemars(extend("enum" = ["", "Normal", "Debug", "Trace", "TraceAll"]))]
    pub operator_log_level: String,
    /// Seconds after which the level is checked again, even if nothing has changed.
    #[schemars(range(min = 1))]
    pub resync_seconds: i64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            release_version: String::new(),
            hypershift: false,
            operator_log_level: "Normal".into(),
            resync_seconds: 120,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let Self { operator_log_level: level, resync_seconds: seconds, .. } = self;
        if host_level(level).is_none() {
            return Err(Error::msg(format!("operatorLogLevel: {level:?} is not Normal, Debug, Trace or TraceAll")));
        }
        if *seconds < 1 {
            return Err(Error::msg(format!("resyncSeconds: {seconds} is too little; give 1 or more")));
        }
        Ok(())
    }

    /// Whether the release has to be read from the ClusterVersion.
    pub fn asks_for_release(&self) -> bool {
        self.release_version.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(config: Value) -> Result<()> {
        Settings::deserialize(config)?.check()
    }

    #[test]
    fn the_defaults_and_an_empty_level_are_valid() {
        assert_eq!(check(json!({})), Ok(()));
        assert_eq!(check(json!({"operatorLogLevel": "", "resyncSeconds": 1})), Ok(()));
    }

    #[test]
    fn a_bad_value_or_an_unknown_key_is_named() {
        for (key, value) in [
            ("operatorLogLevel", json!("debug")),
            ("resyncSeconds", json!(0)),
            ("resyncSeconds", json!(-5)),
            ("logLevel", json!("Debug")),
        ] {
            let error = check(json!({key: value})).unwrap_err().to_string();
            assert!(error.contains(key), "{error}");
        }
    }
}
