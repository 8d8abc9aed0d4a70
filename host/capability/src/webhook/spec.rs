//! One webhook or converter as its plugin declares it, and whether it makes sense.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::dropped_fields;
use bulkhead_runtime::cluster::LabelSelector;
use bulkhead_runtime::controller::WatchSpec;

/// Groups times resources, over all the rules of a webhook.
const MOST_RESOURCES: usize = 64;
/// The API server takes 64, and the host adds some.
const MOST_CONDITIONS: usize = 16;
const LONGEST_EXPRESSION: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WebhookType {
    Validator,
    Mutator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum RuleScope {
    #[serde(rename = "*")]
    Any,
    Namespaced,
    Cluster,
}

/// It serializes as a rule of a webhook configuration.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<Operation>,
    pub scope: RuleScope,
}

impl WebhookRule {
    /// Each of its groups with each of its resources.
    pub(crate) fn singles(&self) -> impl Iterator<Item = (&String, &String)> {
        self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |resource| (group, resource)))
    }

    fn check(&self) -> Result<()> {
        let lists = [&self.api_groups, &self.api_versions, &self.resources];
        let is_whole = lists.iter().all(|list| !list.is_empty()) && !self.operations.is_empty();
        ensure!(is_whole, "a rule needs an API group, a version, a resource and an operation");
        ensure!(
            self.api_versions.len() <= 16 && self.operations.len() <= 4,
            "a rule has too many versions or operations"
        );
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.*/".contains(c);
        for name in lists.into_iter().flatten() {
            ensure!(
                name.len() <= 253 && name.chars().all(is_plain),
                "{name:.253?} names no group, version or resource"
            );
        }
        let names_leases = self.singles().any(|(group, _)| group == "coordination.k8s.io");
        ensure!(!names_leases, "no webhook may match Leases, on which every leader in the cluster depends");
        Ok(())
    }
}

/// Such as `CREATE, UPDATE of deployments.apps in v1`.
impl Display for WebhookRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operations: Vec<_> = self.operations.iter().map(|it| format!("{it:?}").to_uppercase()).collect();
        let name =
            |(group, resource): (&String, &String)| format!("{resource}.{group}").trim_end_matches('.').to_owned();
        let resources: Vec<_> = self.singles().map(name).collect();
        write!(f, "{} of {} in {}", operations.join(", "), resources.join(", "), self.api_versions.join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookSpec {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: WebhookType,
    pub rules: Vec<WebhookRule>,
    pub namespace_labels: LabelSelector,
    pub object_labels: LabelSelector,
    /// Names and CEL expressions.
    pub match_conditions: Vec<(String, String)>,
    pub exact_match: bool,
    pub watches: Vec<WatchSpec>,
    pub timeout_seconds: u32,
    pub fail_open: bool,
    pub reinvoke: bool,
    pub reviews_finalizers: bool,
}

impl WebhookSpec {
    pub fn new(name: String, type_: WebhookType) -> Self {
        Self {
            name,
            type_,
            rules: Vec::new(),
            namespace_labels: LabelSelector::default(),
            object_labels: LabelSelector::default(),
            match_conditions: Vec::new(),
            exact_match: false,
            watches: Vec::new(),
            timeout_seconds: 5,
            fail_open: false,
            reinvoke: false,
            reviews_finalizers: false,
        }
    }

    pub fn mutates(&self) -> bool {
        self.type_ == WebhookType::Mutator
    }

    pub(super) fn check(&self) -> Result<()> {
        let name = &self.name;
        let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        ensure!(
            is_plain && (1..=50).contains(&name.len()) && name.trim_matches('-') == name,
            "its name must be 1 to 50 lower-case letters, digits and inner hyphens"
        );
        let resources = self.rules.iter().map(|rule| rule.api_groups.len().saturating_mul(rule.resources.len()));
        let resources = resources.fold(0, usize::saturating_add);
        ensure!(resources <= MOST_RESOURCES, "its rules name more than {MOST_RESOURCES} resources");
        ensure!(!self.rules.is_empty(), "it has no rule");
        self.rules.iter().try_for_each(WebhookRule::check)?;
        ensure!((1..=30).contains(&self.timeout_seconds), "its timeout must be from 1 to 30 seconds");
        ensure!(self.mutates() || !self.reinvoke, "only a mutator can be asked again");
        self.namespace_labels.check().and(self.object_labels.check())?;

        ensure!(self.match_conditions.len() <= MOST_CONDITIONS, "it has more than {MOST_CONDITIONS} match conditions");
        for (name, expression) in &self.match_conditions {
            ensure!(
                (1..=253).contains(&name.len()) && (1..=LONGEST_EXPRESSION).contains(&expression.len()),
                "a match condition needs a name, and an expression of up to {LONGEST_EXPRESSION} bytes"
            );
        }
        let mut names = BTreeSet::new();
        for watch in &self.watches {
            watch.check()?;
            ensure!(names.insert(&watch.name), "two watches are named {:?}", watch.name);
            ensure!(watch.key_sources.is_empty(), "watch {:?}: a webhook's watch cannot have key sources", watch.name);
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct ConverterSpec {
    pub crd: String,
    /// Each with the schema of what it keeps of that version, unless it keeps all.
    pub versions: Vec<(String, Option<Vec<u8>>)>,
}

impl ConverterSpec {
    pub(super) fn check(&self, crd: &Value) -> Result<()> {
        let versions = crd["spec"]["versions"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, _) in &self.versions {
            ensure!(versions.iter().any(|it| it["name"] == **name), "the CRD has no version {name:.63}");
        }
        for version in versions {
            let name = version["name"].as_str().unwrap_or_default();
            let converted = self.versions.iter().find(|(converted, _)| converted == name);
            let (_, schema) = converted.with_context(|| format!("it does not convert the version {name:.63}"))?;
            let Some(schema) = schema else { continue };
            let kept: Value = serde_json::from_slice(schema).context("one of its schemas is not JSON")?;
            let mut lost = Vec::new();
            dropped_fields(&version["schema"]["openAPIV3Schema"], &kept, "", &mut lost);
            ensure!(lost.is_empty(), "its type for {name:.63} would lose {:.1024}: declare them", lost.join(", "));
        }
        Ok(())
    }
}
