//! What the `spec` of a `Plugin` may say.
//!
//! Its author is not the host's admin. The right to create one is worth the accounts and Secrets of its namespace, as
//! for a Pod, and nothing that belongs to the host.

use anyhow::{Context as _, Result, bail, ensure};
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::definition::REQUIRED;
use crate::Settings;
use crate::settings::user_of;
use bulkhead_capability::Limits;
use bulkhead_runtime::cluster::Key;

/// No limit may be more than this many times its default.
const CEILING: u64 = 8;
const BOUNDS: [&str; 6] = ["allow", "serviceAccount", "namespaces", "limits", "paused", "dryRun"];

pub(super) struct Policy {
    pub namespace: String,
    /// Who the host is to the API server.
    pub host_user: String,
}

impl Policy {
    pub fn settings(&self, spec: &Value) -> Result<Settings> {
        let settings = self.part(spec.clone())?;
        for key in REQUIRED {
            ensure!(
                spec.get(key).is_some_and(|value| key == "allow" || !value.is_null()),
                "{key}: a Plugin must have it"
            );
        }
        Ok(settings)
    }

    /// Those bounds of a spec that would pass on their own. They hold for the old version while the spec is refused.
    pub fn bounds(&self, spec: &Value) -> Value {
        let mut spec = spec.clone();
        self.qualify(&mut spec);
        let given = BOUNDS.into_iter().filter_map(|key| Some((key, spec.get(key)?.clone())));
        given.filter(|(key, value)| self.part(json!({*key: value})).is_ok()).collect()
    }

    /// Checks the keys that are there.
    fn part(&self, mut spec: Value) -> Result<Settings> {
        self.qualify(&mut spec);
        let settings = Settings::from_document(spec)?;
        let is_pulled = settings.source.iter().all(|source| source.reference().is_some());
        ensure!(is_pulled, "source: a Plugin's must be oci://…, since the host's files are not its to read");
        ensure!(!settings.required, "required: a Plugin cannot keep the host from being ready: remove it");
        check_limits(&settings.limits)?;
        settings.account()?.iter().try_for_each(|account| self.check_account(account)).context("serviceAccount")?;
        settings.pull_secret()?.iter().try_for_each(|secret| self.check_namespace(secret)).context("pullSecret")?;
        if let Some(allow) = &settings.allow {
            ensure!(!allow.verbosity, "allow.verbosity: the host's log level is not a Plugin's to set");
            let is_local = allow.oci.iter().any(|registry| bulkhead_oci::opens_guarded_address(registry));
            ensure!(!is_local, "allow.oci: loopback and metadata addresses are not a Plugin's to open");
            let http = &allow.http;
            http.secrets().into_iter().try_for_each(|secret| self.check_namespace(secret)).context("allow.http")?;
            http.accounts().into_iter().try_for_each(|account| self.check_account(account)).context("allow.http")?;
            let is_local = http.opens_guarded_address();
            ensure!(!is_local, "allow.http: loopback and metadata addresses are not a Plugin's to reach");
            let own = &self.namespace;
            if let Some(other) = allow.kubeconfig_namespaces().find(|namespace| namespace != own) {
                bail!("allow.clusters: {other} is not the Plugin's own namespace, {own}");
            }
            let is_local = allow.clusters.iter().any(|entry| entry.opens_guarded_address());
            ensure!(!is_local, "allow.clusters: loopback and metadata addresses are not a Plugin's to reach");
        }
        Ok(settings)
    }

    /// A bare name is one in the object's namespace.
    fn qualify(&self, spec: &mut Value) {
        for key in ["serviceAccount", "pullSecret"] {
            if let Some(Value::String(name)) = spec.get_mut(key)
                && !name.contains('/')
            {
                *name = format!("{}/{name}", self.namespace);
            }
        }
    }

    fn check_namespace(&self, key: &Key) -> Result<()> {
        let own = &self.namespace;
        ensure!(key.namespace() == Some(own), "{key} is not in the Plugin's own namespace, {own}");
        Ok(())
    }

    fn check_account(&self, account: &Key) -> Result<()> {
        ensure!(user_of(account) != self.host_user, "{account} is the host's own account: give the plugin another");
        self.check_namespace(account)
    }
}

fn check_limits(limits: &Limits) -> Result<()> {
    let amount = |value: &Value| value.as_u64().or_else(|| Some(value.as_str()?.parse::<ByteSize>().ok()?.as_u64()));
    let given = json!(limits);
    for (name, default) in json!(Limits::default()).as_object().into_iter().flatten() {
        let most = amount(default).unwrap_or(u64::MAX).saturating_mul(CEILING);
        if amount(&given[name]).is_none_or(|given| given > most) {
            let most = if default.is_string() { ByteSize(most).to_string() } else { most.to_string() };
            bail!("limits.{name}: a Plugin may have at most {most}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        Policy { namespace: "plugins".into(), host_user: "system:serviceaccount:plugins:bulkhead".into() }
    }

    fn spec(changes: &str) -> Value {
        let mut spec = json!({"source": "oci://example.com/a:1", "serviceAccount": "a", "allow": {}});
        let changes = bulkhead_yaml::document(changes).unwrap();
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        spec
    }

    #[test]
    fn a_name_is_one_in_the_objects_namespace_and_config_stays_whole() {
        let given = spec("{pullSecret: plugins/login, limits: {memory: 2Gi}, config: {a: {b: [~, {c: 1}]}}}");
        let settings = policy().settings(&given).unwrap();
        assert_eq!(settings.service_account.as_deref(), Some("plugins/a"));
        assert_eq!(json!(settings.config), given["config"]);
    }

    #[test]
    fn servers_and_clusters_are_allowed_with_the_secrets_of_its_own_namespace() {
        let given = spec(
            "allow: {oci: ['*', quay.io, '10.0.0.1:5000'], clusters: [{namespace: plugins, origins: ['https://*.test']}], \
             http: [{origin: 'https://a.test', credentials: [{name: a, secret: plugins/login, key: a, header: A}]}]}",
        );
        policy().settings(&given).unwrap();
    }

    #[test]
    fn what_reaches_beyond_the_namespace_or_into_the_host_is_refused_by_name() {
        for (changes, message) in [
            ("serviceAccount: bulkhead", "serviceAccount: plugins/bulkhead is the host's own account"),
            ("serviceAccount: kube-system/admin", "serviceAccount: kube-system/admin is not in the Plugin's own"),
            ("serviceAccount: ~", "serviceAccount: it has no value"),
            ("pullSecret: ops/login", "pullSecret: ops/login is not in the Plugin's own namespace, plugins"),
            ("source: 'file:///etc/a.wasm'", "source: a Plugin's must be oci://"),
            ("source: ~", "source: a Plugin must have it"),
            ("required: true", "required: a Plugin cannot"),
            ("limits: {memory: 100Gi}", "limits.memory: a Plugin may have at most 2.0 GiB"),
            ("limits: {concurrency: 65}", "limits.concurrency: a Plugin may have at most 64"),
            ("allow: {verbosity: true}", "allow.verbosity"),
            ("allow: {oci: [quay.io, 169.254.169.254]}", "allow.oci: loopback and metadata"),
            ("allow: {oci: ['localhost:8080']}", "allow.oci: loopback and metadata"),
            ("allow: {http: [{origin: 'https://a.test', ca: {secret: ops/ca}}]}", "allow.http: ops/ca is not in"),
            (
                "allow: {http: [{origin: 'https://a.test', credentials: \
                 [{name: a, serviceAccount: plugins/bulkhead, audience: a, header: A}]}]}",
                "allow.http: plugins/bulkhead is the host's own account",
            ),
            ("allow: {http: [{origin: 'http://localhost:8080'}]}", "allow.http: loopback"),
            ("allow: {clusters: [{namespace: fleet, origins: []}]}", "allow.clusters: fleet is not the Plugin's own"),
            ("allow: {clusters: [{namespace: plugins, origins: ['http://localhost']}]}", "allow.clusters: loopback"),
            ("allow: {rules: [{namespace: [a]}]}", r#""allow.rules[0].namespace": did you mean "namespaces"?"#),
        ] {
            let error = format!("{:#}", policy().settings(&spec(changes)).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_bound_that_is_refused_does_not_reach_the_old_version() {
        let bounds =
            policy().bounds(&spec("{serviceAccount: bulkhead, limits: {memory: 100Gi}, paused: true, typo: 1}"));
        assert_eq!(bounds, json!({"allow": {}, "paused": true}));
        assert_eq!(policy().bounds(&spec("{}"))["serviceAccount"], "plugins/a");
    }
}
