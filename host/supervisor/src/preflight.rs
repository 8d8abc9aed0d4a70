//! Says at once what a plugin that has just loaded would fail on later: a missing right, or an outdated CRD.
//!
//! The plugin runs all the same, since both can be put right without a restart.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::Loaded;
use crate::rbac::{Needs, lease_rule, merged};
use bulkhead_capability::Rule;
use bulkhead_capability::log::cut;
use bulkhead_capability::webhook::dropped_fields;
use bulkhead_leader::Elector;
use bulkhead_runtime::cluster::{Backoff, Caller, Client, Error, ErrorKind, Key, Request, Resource, Target, Verb};

pub struct Preflight {
    plugin: Arc<str>,
    needs: Needs,
    /// The plugin, as its service account.
    caller: Arc<Caller>,
    crds: Vec<Value>,
}

impl Preflight {
    pub fn new(plugin: &Loaded, elector: Option<&Elector>) -> anyhow::Result<Self> {
        let caller = Arc::new(Caller::new(&plugin.name, plugin.settings.user()?.as_deref())?);
        let mut needs = Needs::of(plugin)?;
        needs.host.extend(elector.map(|elector| lease_rule(elector.namespace())));
        Ok(Self { plugin: plugin.name.clone(), needs, caller, crds: plugin.manifest.crds()? })
    }

    /// Logs what it finds. What the host may not ask is passed over: that right is among the findings.
    pub async fn run(self, client: Client) {
        let plugin = &*self.plugin;
        for rule in missing_rights(&client, None, &self.needs.host).await.unwrap_or_default() {
            tracing::warn!(plugin, %rule, "the host's account lacks a right: bind it to a role with this rule");
        }
        if let Some((account, rules)) = &self.needs.account {
            for rule in missing_rights(&client, Some(&self.caller), rules).await.unwrap_or_default() {
                let advice = "the plugin's account lacks a right: bind it to a role with this rule";
                tracing::warn!(plugin, %account, %rule, "{advice}");
            }
        }
        for own in &self.crds {
            let crd = own["metadata"]["name"].as_str().unwrap_or_default();
            match installed_crd(&client, crd).await.map(|installed| lacking(own, &installed).join(", ")) {
                Ok(lacks) if !lacks.is_empty() => {
                    let advice = "an installed CRD lacks parts of the plugin's own: apply `bulkhead crds`";
                    tracing::warn!(plugin, crd, lacks = cut(&lacks, 4096), "{advice}");
                }
                Err(error) if error.kind == ErrorKind::NotFound => {
                    tracing::warn!(plugin, crd, "a CRD of the plugin's own is not installed: apply `bulkhead crds`");
                }
                _ => {}
            }
        }
        tracing::debug!(plugin, "rights and CRDs checked");
    }
}

/// The part of `rules` that the API server does not allow the caller, or else the host.
pub(crate) async fn missing_rights(
    client: &Client,
    caller: Option<&Arc<Caller>>,
    rules: &[Rule],
) -> Result<Vec<Rule>, Error> {
    let reviews =
        Resource::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
    let mut review = Request::new(Verb::Create, &Target::collection(&reviews, None)?)?;
    if let Some(caller) = caller {
        review = review.caller(caller);
    }
    denied(client, &review, &json!({}), rules).await
}

/// The part of `rules` that `review` does not allow, when it is sent with each of them added to `spec`.
pub(crate) async fn denied(
    client: &Client,
    review: &Request,
    spec: &Value,
    rules: &[Rule],
) -> Result<Vec<Rule>, Error> {
    let allows = |attributes: Value| {
        let mut spec = spec.clone();
        spec["resourceAttributes"] = attributes;
        let review = review.clone().json(json!({"spec": spec}).to_string());
        async { Ok::<_, Error>(ask(client, review).await?["status"]["allowed"] == true) }
    };
    if rules.is_empty() || allows(json!({"verb": "*", "group": "*", "resource": "*"})).await? {
        return Ok(Vec::new());
    }
    let mut missing = Vec::new();
    for one in rules.iter().flat_map(Rule::singles) {
        let mut resource = one.resources.iter().flat_map(|it| it.splitn(2, '/'));
        let attributes = json!({
            "verb": one.verbs.first(),
            "group": one.api_groups.first(),
            "resource": resource.next(),
            "subresource": resource.next(),
            "name": one.resource_names.first(),
            "namespace": one.namespaces.first(),
        });
        if !allows(attributes).await? {
            missing.push(one);
        }
    }
    Ok(merged(missing))
}

pub(crate) async fn installed_crd(client: &Client, name: &str) -> Result<Value, Error> {
    let crds = Resource::crds();
    let key = Key::new(None, name);
    ask(client, Request::new(Verb::Get, &Target::object(&crds, &key, None)?)?).await
}

/// Waits out an API server that is away. The request must change nothing.
pub(crate) async fn ask(client: &Client, request: Request) -> Result<Value, Error> {
    let mut backoff = Backoff::default();
    loop {
        match client.send(request.clone()).await {
            Ok(reply) => return serde_json::from_str(&reply.body).map_err(|_| Error::unreadable("a reply")),
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) => {
                tokio::time::sleep(backoff.next(error.retry_after)).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// The versions, subresources and fields of `own` that `installed` does not have. The API server drops such a field
/// from every write without an error.
pub(crate) fn lacking(own: &Value, installed: &Value) -> Vec<String> {
    fn served(crd: &Value) -> impl Iterator<Item = &Value> {
        crd["spec"]["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true)
    }
    let mut lacks = Vec::new();
    for version in served(own) {
        let name = version["name"].as_str().unwrap_or_default();
        let Some(theirs) = served(installed).find(|it| it["name"] == name) else {
            lacks.push(format!("the version {name}"));
            continue;
        };
        let subresources = version["subresources"].as_object().into_iter().flat_map(|all| all.keys());
        let absent = subresources.filter(|it| theirs["subresources"][it].is_null());
        lacks.extend(absent.map(|subresource| format!("the {subresource} subresource of {name}")));
        let mut fields = Vec::new();
        dropped_fields(&version["schema"]["openAPIV3Schema"], &theirs["schema"]["openAPIV3Schema"], "", &mut fields);
        lacks.extend(fields.iter().map(|field| format!("{name} {field}")));
    }
    lacks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(schema: Value) -> Value {
        json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}]}})
    }

    fn with_spec(spec: Value) -> Value {
        crd(json!({"properties": {"spec": spec}}))
    }

    #[test]
    fn a_field_is_found_through_lists_and_maps() {
        let nested = |leaf: Value| {
            with_spec(json!({"properties": {"list": {"items": leaf}, "map": {"additionalProperties": leaf}}}))
        };
        let new = nested(json!({"properties": {"a": {}, "b": {}}}));
        let old = nested(json!({"properties": {"a": {}}}));
        assert_eq!(lacking(&new, &old), ["v1 .spec.list[].b", "v1 .spec.map.*.b"]);
        assert_eq!(lacking(&old, &new), [""; 0]);
    }

    #[test]
    fn what_the_server_keeps_anyway_is_not_lacking() {
        let own = crd(json!({"properties": {"metadata": {}, "spec": {"properties": {"a": {}}}}}));
        for keeps in [json!({"x-kubernetes-preserve-unknown-fields": true}), json!({"additionalProperties": {}})] {
            assert_eq!(lacking(&own, &with_spec(keeps)), [""; 0]);
        }
    }

    #[test]
    fn a_field_that_is_to_hold_anything_lacks_if_it_is_pruned() {
        let own = with_spec(json!({"x-kubernetes-preserve-unknown-fields": true}));
        assert_eq!(lacking(&own, &with_spec(json!({"type": "object"}))), ["v1 .spec.*"]);
    }

    #[test]
    fn a_version_or_a_subresource_can_lack_too() {
        let mut own = crd(json!({}));
        let mut installed = crd(json!({}));
        own["spec"]["versions"][0]["subresources"] = json!({"status": {}});
        assert_eq!(lacking(&own, &installed), ["the status subresource of v1"]);
        installed["spec"]["versions"][0]["served"] = false.into();
        assert_eq!(lacking(&own, &installed), ["the version v1"]);
    }
}
