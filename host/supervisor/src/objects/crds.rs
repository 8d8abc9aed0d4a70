//! Holds the CRDs that a `Plugin` carries against those that are installed, which the host never changes.
//!
//! Carrying a CRD gives no claim to it. It belongs to a plugin of the folder that carries it too; or else to the one that
//! its annotation names, which only whoever may apply CRDs can write; or else to the oldest `Plugin` that runs with it.

use serde_json::Value;

use super::spec::Spec;
use crate::Loaded;
use crate::declaration::Declaration;
use crate::preflight::lacking;
use bulkhead_capability::log::cut;

/// On a CRD: the `Plugin` that it belongs to, as `namespace/name`.
pub(super) const OWNER: &str = "bulkhead.dev/plugin";

/// Another plugin of this host that runs with the same CRD.
#[derive(PartialEq)]
pub(crate) struct Rival {
    name: String,
    /// None for a plugin in the folder.
    created: Option<String>,
    namespaces: Option<Vec<String>>,
}

impl Rival {
    pub fn of(declaration: &Declaration, loaded: &Loaded, crd: &str) -> Option<Self> {
        loaded.crd_names.iter().any(|name| name == crd).then(|| Self {
            name: loaded.name.to_string(),
            created: declaration.object().map(|spec| spec.created.clone()),
            namespaces: loaded.settings.namespaces.clone(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Difference {
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// The plugin works all the same.
    Remark,
    /// The plugin cannot work in full, and an older version that can is kept.
    Outdated,
    /// Two plugins would reconcile the same objects.
    Contested,
}

/// One CRD of a plugin.
pub(super) struct Carried<'a> {
    pub spec: &'a Spec,
    pub namespaces: Option<&'a [String]>,
    pub own: &'a Value,
    pub installed: Option<&'a Value>,
    pub rivals: &'a [Rival],
}

impl Carried<'_> {
    pub fn differences(&self) -> Vec<Difference> {
        let name = self.own["metadata"]["name"].as_str().unwrap_or_default();
        let found = self.other_owner().into_iter().chain(self.against_installed());
        found.map(|(severity, what)| Difference { severity, message: format!("the CRD {name} {what}") }).collect()
    }

    fn other_owner(&self) -> Option<(Severity, String)> {
        let Spec { name, namespace, created, .. } = self.spec;
        let named = self.installed.and_then(|crd| crd["metadata"]["annotations"][OWNER].as_str());
        let wins = |rival: &&Rival| match (&rival.created, named) {
            (None, _) => true,
            (Some(_), Some(named)) => named == format!("{namespace}/{}", rival.name),
            (Some(theirs), None) => (theirs, &rival.name) < (created, name),
        };
        let winners: Vec<_> = self.rivals.iter().filter(wins).collect();
        let owner = match winners.iter().min_by_key(|rival| (&rival.created, &rival.name)) {
            Some(Rival { name, created: None, .. }) => format!("the plugin {name} in the host's folder"),
            Some(Rival { name, .. }) => format!("the Plugin {namespace}/{name}"),
            None => format!("the Plugin {}", cut(named.filter(|it| *it != format!("{namespace}/{name}"))?, 256)),
        };
        let is_apart = |ours: &[String]| {
            let is_apart = |theirs: &Vec<String>| theirs.iter().all(|it| !ours.contains(it));
            winners.iter().all(|rival| rival.namespaces.as_ref().is_some_and(is_apart))
        };
        if self.namespaces.is_some_and(is_apart) {
            return Some((Severity::Remark, format!("belongs to {owner}")));
        }
        Some((
            Severity::Contested,
            format!("belongs to {owner}: remove one of the two, or give each its own `namespaces`"),
        ))
    }

    fn against_installed(&self) -> Vec<(Severity, String)> {
        let Some(installed) = self.installed else { return vec![(Severity::Outdated, "is not installed".into())] };
        let mut found = Vec::new();
        let lacks = lacking(self.own, installed).join(", ");
        if !lacks.is_empty() {
            found.push((Severity::Outdated, format!("is installed without {}", cut(&lacks, 1024))));
        }
        let is_known = |stored: &Value| items(&self.own["spec"]["versions"]).any(|version| version["name"] == *stored);
        // Unless a webhook converts them, the API server serves stored objects in any version by itself.
        let is_converted = installed["spec"]["conversion"]["strategy"] == "Webhook";
        let severity = if is_converted { Severity::Outdated } else { Severity::Remark };
        for stored in items(&installed["status"]["storedVersions"]).filter(|stored| !is_known(stored)) {
            found.push((
                severity,
                format!("has {stored} in its storedVersions, which this version of the plugin lacks"),
            ));
        }
        found
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
