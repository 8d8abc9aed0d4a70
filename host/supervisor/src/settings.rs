//! A plugin's settings file.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::read::{read, read_file};
use crate::spelling::unknown_key;
use crate::{Files, Source};
use bulkhead_capability::manifest::Manifest;
use bulkhead_capability::{Confinement, Grant, Limits};
use bulkhead_runtime::cluster::Key;
use bulkhead_telemetry::logging::Level;

/// As much as a ConfigMap holds.
const LARGEST_FILE: u64 = 1 << 20;
/// As many as one watch may have.
const MOST_NAMESPACES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Where the component is, such as `oci://registry.example/greeter:1.0`.
    #[schemars(with = "Option<String>")]
    pub source: Option<Source>,
    /// The Secret, as `namespace/name`, with the login for the source's registry.
    pub pull_secret: Option<String>,
    /// The plugin's own settings.
    pub config: Map<String, Value>,
    /// The most that it may request. A settings file without it allows all that the plugin requests.
    pub allow: Option<Grant>,
    /// Narrows all its namespaced watches and rules to these namespaces.
    pub namespaces: Option<Vec<String>>,
    /// With `namespaces`: the resources of others' CRDs that have no namespace, and so need a ClusterRole.
    pub cluster_scoped: Vec<String>,
    /// What it may use.
    pub limits: Limits,
    /// The account, as `namespace/name`, that its requests impersonate.
    pub service_account: Option<String>,
    /// The host is not ready while the plugin is refused.
    pub required: bool,
    /// Its watches run, and its controllers do not.
    pub paused: bool,
    /// The server stores none of its writes, which are shown as diffs instead.
    pub dry_run: bool,
    /// Its own log level, in place of the host's.
    pub log_level: Option<Level>,
}

impl Settings {
    /// The file's one document, unchecked.
    pub fn read(path: &Path) -> Result<Value> {
        Ok(only_document(&read_text(path)?)?.unwrap_or_else(|| Map::new().into()))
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
        // A template whose variable is not set must not lift a bound by that.
        for key in ["serviceAccount", "namespaces", "paused", "dryRun", "limits.cacheBytes"] {
            let value = key.split('.').try_fold(&document, |parent, name| parent.get(name));
            ensure!(value != Some(&Value::Null), "{key}: it has no value: give it one, or remove the line");
        }
        // serde would quote the value.
        ensure!(matches!(document["config"], Value::Object(_) | Value::Null), "config: it must be a mapping");
        if let Value::Object(keys) = &mut document {
            keys.retain(|_, value| !value.is_null());
        }
        let settings: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| anyhow!("{}: {}", error.path(), error.inner()))?;
        settings.account()?;
        settings.namespaces.as_deref().map(check_namespaces).transpose().context("namespaces")?;
        let is_pulled = matches!(settings.source, Some(Source::Registry(_)));
        ensure!(settings.pull_secret()?.is_none() || is_pulled, "pullSecret: it serves only a `source: oci://…`");
        Ok(settings)
    }

    pub fn account(&self) -> Result<Option<Key>> {
        self.service_account.as_deref().map(namespaced_name).transpose().context("serviceAccount")
    }

    pub(crate) fn confinement(&self, manifest: &Manifest) -> Result<Option<Confinement>> {
        let confine = |namespaces| Confinement::new(namespaces, &self.cluster_scoped, manifest, self.allow.as_ref());
        self.namespaces.as_deref().map(confine).transpose()
    }

    /// The user name of its service account.
    pub fn user(&self) -> Result<Option<String>> {
        Ok(self.account()?.as_ref().map(user_of))
    }

    pub fn pull_secret(&self) -> Result<Option<Key>> {
        self.pull_secret.as_deref().map(namespaced_name).transpose().context("pullSecret")
    }
}

/// A plugin's settings file, read but not checked. It displays as its path.
pub(crate) struct SettingsFile {
    path: PathBuf,
    /// None if there is no file, or only comments in it.
    document: Option<Value>,
}

impl SettingsFile {
    pub async fn read_from(files: &Files) -> Result<Self> {
        Ok(Self { path: files.settings_path(), ..Self::read(files.settings()?).await? })
    }

    pub async fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self { path: PathBuf::new(), document: None }) };
        let document = read(path, |path| {
            let text = read_text(path)?;
            // That is what a full disk leaves, and `generator > file` until the generator is done.
            let is_blank = text.trim_start_matches('\u{feff}').trim().is_empty();
            ensure!(!is_blank, "it is empty: write {{}} there to run the plugin with no settings");
            only_document(&text)
        });
        Ok(Self { path: path.into(), document: document.await? })
    }

    pub fn exists_with_content(&self) -> bool {
        self.document.is_some()
    }

    pub fn document(&self) -> Value {
        self.document.clone().unwrap_or_else(|| Map::new().into())
    }

    /// Even if the rest is wrong.
    pub fn is_required(&self) -> bool {
        self.document.as_ref().is_some_and(|document| document["required"] == true)
    }

    pub fn parse(&self) -> Result<Settings> {
        Settings::from_document(self.document()).with_context(|| self.to_string())
    }
}

impl Display for SettingsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_file(path, LARGEST_FILE)?).context("it is not UTF-8: save it as that")
}

fn only_document(text: &str) -> Result<Option<Value>> {
    let mut documents = bulkhead_yaml::documents(text)?;
    ensure!(documents.len() <= 1, "it holds {} YAML documents: make them one", documents.len());
    Ok(documents.pop())
}

/// A template that renders an empty list must not lift the bound by that.
fn check_namespaces(namespaces: &[String]) -> Result<()> {
    ensure!(!namespaces.is_empty(), "it is empty: name some, or leave it out for all");
    ensure!(namespaces.len() <= MOST_NAMESPACES, "it has {}, and the limit is {MOST_NAMESPACES}", namespaces.len());
    namespaces.iter().try_for_each(|name| namespace_name(name).map(drop))
}

pub fn namespace_name(text: &str) -> Result<String> {
    ensure!(is_dns_label(text), "{text:?} is not the name of a namespace, which has only a-z, 0-9 and hyphens");
    Ok(text.into())
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_plain && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}

/// The user that a service account is to the API server.
pub(crate) fn user_of(account: &Key) -> String {
    format!("system:serviceaccount:{}:{}", account.namespace().unwrap_or_default(), account.name())
}

pub fn namespaced_name(text: &str) -> Result<Key> {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c));
    let key = Key::parse(text).filter(|key| is_plain && key.namespace().is_some());
    key.ok_or_else(|| anyhow!("{text:?} is not of the form namespace/name"))
}

#[cfg(test)]
mod tests {
    use bytesize::ByteSize;

    use super::*;

    fn parse(text: &str) -> Result<Settings> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(SettingsFile::read(Some(file.path())))?.parse()
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("config: {a: 1}\nlimits: {memory: 64Mi}").unwrap();
        assert_eq!(clean.limits.memory, ByteSize::mib(64));
        assert_eq!(
            parse("\u{feff}# note\r\n---\r\nconfig:\r\n  a: 1\r\nlimits:\r\n  memory: 64Mi\r\n---\r\n").unwrap(),
            clean
        );
        for empty in ["{}", "# nothing\n", "config:\n  # a: 1\nlimits:\n"] {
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
            ("allow: {rules: [{namespaces: []}]}", "allow.rules[0].namespaces: it is empty"),
            ("allow: {rules: [{namespaces: ['']}]}", "allow.rules[0].namespaces: it has a blank entry"),
            ("allow: {rules: [{resourceNames: []}]}", "allow.rules[0].resourceNames: it is empty"),
            ("allow: {rules: [{resourceNames: }]}", "allow.rules[0].resourceNames: invalid type"),
            ("allow: {http: [{origin: a.test}]}", "allow.http[0].origin: write an origin"),
            ("allow: {http: [{credentials: [{heder: A}]}]}", r#""allow.http[0].credentials[0].heder": did you mean"#),
            ("allow: {http: [{credentials: [{name: a}]}]}", "allow.http[0].credentials[0]: it needs exactly one"),
            ("serviceAccount:", "serviceAccount: it has no value"),
            ("namespaces:", "namespaces: it has no value"),
            ("namespaces: []", "namespaces: it is empty"),
            ("namespaces: [shop, 'a, b']", r#"namespaces: "a, b" is not the name of a namespace"#),
            ("namespaces: ['*']", "is not the name of a namespace"),
            ("paused: ~", "paused: it has no value"),
            ("dryRun: # later", "dryRun: it has no value"),
            ("limits:\n  cacheBytes:", "limits.cacheBytes: it has no value"),
            ("config: hunter2", "config: it must be a mapping"),
            ("\u{feff} \r\n", "it is empty"),
            ("limits: {cpuSeconds: 0}", "limits.cpuSeconds: invalid value"),
            ("serviceAccount: mine", "not of the form namespace/name"),
            ("source: example.com/a:1", "source: write oci://"),
            ("source: file://a.wasm", "source: write oci://"),
            ("source: oci://example.com/A", "is not an image reference"),
            ("{source: 'oci://example.com/a', pullSecret: mine}", "pullSecret: \"mine\" is not of the form"),
            ("pullSecret: a/b", "pullSecret: it serves only"),
            ("paused: true\n---\npaused: false", "2 YAML documents"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }
}
