//! A plugin's settings file.

use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::spelling::unknown_key;
use crate::capability::{Grant, Limits};
use crate::observe::logging::Level;

/// As much as a ConfigMap holds.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The plugin's own settings.
    pub config: Map<String, Value>,
    /// The most that it may request. Without this, it gets what it requests.
    pub allow: Option<Grant>,
    pub limits: Limits,
    /// The account, as `namespace/name`, that its requests impersonate.
    pub service_account: Option<String>,
    /// The host is not ready while the plugin is refused.
    pub required: bool,
    /// Its watches run, and its controllers do not.
    pub paused: bool,
    /// Its own log level, in place of the host's.
    pub log_level: Option<Level>,
}

impl Settings {
    /// The file's one document, unchecked.
    pub fn read(path: &Path) -> Result<Value> {
        let text = String::from_utf8(read_file(path, LARGEST_FILE)?).context("it is not UTF-8: save it as that")?;
        match &mut bulkhead_yaml::documents(&text)?[..] {
            [] => Ok(Value::Object(Map::new())),
            [only] => Ok(only.take()),
            several => bail!("it holds {} YAML documents: make them one", several.len()),
        }
    }

    pub fn from_document(mut document: Value) -> Result<Self> {
        let Value::Object(keys) = &mut document else {
            bail!("it must be a mapping, with keys such as config and limits")
        };
        // A key whose lines are all commented out has no value. For `allow` that must not mean no bounds.
        if let Some(allow @ Value::Null) = keys.get_mut("allow") {
            *allow = Value::Object(Map::new());
        }
        if let Some(mistake) = unknown_key(schemars::schema_for!(Self).as_value(), &document, "") {
            bail!("{mistake} (the plugin's own settings go under \"config\")");
        }
        if let Value::Object(keys) = &mut document {
            keys.retain(|_, value| !value.is_null());
        }
        let settings: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| anyhow!("{}: {}", error.path(), error.inner()))?;
        settings.user()?;
        Ok(settings)
    }

    /// The user name of its service account.
    pub fn user(&self) -> Result<Option<String>> {
        let Some(account) = &self.service_account else { return Ok(None) };
        let is_name = |it: &str| {
            !it.is_empty() && it.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
        };
        match account.split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Some(format!("system:serviceaccount:{namespace}:{name}")))
            }
            _ => bail!("serviceAccount: {account:?} is not of the form namespace/name"),
        }
    }
}

/// Refuses what is not a plain file, since opening a pipe would wait for ever.
pub(super) fn read_file(path: &Path, largest: u64) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= largest, "it is larger than {} MiB", largest >> 20);
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(largest).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use bytesize::ByteSize;

    use super::*;

    fn parse(text: &str) -> Result<Settings> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        Settings::from_document(Settings::read(file.path())?)
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("config: {a: 1}\nlimits: {memory: 64Mi}").unwrap();
        assert_eq!(clean.limits.memory, ByteSize::mib(64));
        assert_eq!(
            parse("\u{feff}# note\r\n---\r\nconfig:\r\n  a: 1\r\nlimits:\r\n  memory: 64Mi\r\n---\r\n").unwrap(),
            clean
        );
        for empty in ["", "# nothing\n", "config:\n  # a: 1\nlimits:\n"] {
            assert_eq!(parse(empty).unwrap(), Settings::default());
        }
    }

    #[test]
    fn an_allow_with_nothing_under_it_allows_nothing() {
        assert_eq!(parse("allow:\n").unwrap().allow, Some(Grant::default()));
    }

    #[test]
    fn a_mistake_is_named_with_its_remedy() {
        for (text, message) in [
            ("limits: {memroy: 1Gi}", r#"unknown key "limits.memroy": did you mean "memory"?"#),
            ("allow: {rules: [{verb: [get]}]}", r#"unknown key "allow.rules[0].verb": did you mean "verbs"?"#),
            ("limits: {cpuSeconds: 0}", "limits.cpuSeconds: invalid value"),
            ("serviceAccount: mine", "not of the form namespace/name"),
            ("paused: true\n---\npaused: false", "2 YAML documents"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }
}
