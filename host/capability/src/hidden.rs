//! The Secrets that the host reads for a plugin. The plugin's own rules do not reach them, however wide they are.
//!
//! They could reach it in three ways. Its requests are refused or filtered by the [`Authorizer`](crate::Authorizer), its
//! caches never hold them, and its webhooks are not asked about them.

use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{Excluded, Key};

use crate::Grant;
use crate::webhook::{Review, Reviewed, Verdict};

pub struct HiddenSecrets(Excluded);

impl HiddenSecrets {
    pub fn of(grant: &Grant) -> Self {
        let kubeconfigs = grant.clusters.iter().filter(|entry| !entry.readable_secrets).flat_map(|entry| {
            let all = entry.secret_names.is_empty().then_some("");
            let names = entry.secret_names.iter().map(String::as_str).chain(all);
            names.map(|name| Key::new(Some(&entry.namespace), name))
        });
        Self(grant.http.credential_secrets().cloned().chain(kubeconfigs).collect())
    }

    /// A key with an empty name asks for its whole namespace.
    pub(crate) fn contains(&self, secret: &Key) -> bool {
        self.0.contains(secret)
    }

    pub(crate) fn within(&self, namespace: Option<&str>) -> Excluded {
        self.0.within(namespace)
    }

    /// The host's own answer to a review of one of them, which lets the request pass.
    pub fn answer(&self, review: &Review) -> Option<Reviewed> {
        let Review::Admission(admission) = review else { return None };
        let request = &admission.request;
        let is_secret = request.resource.group.is_empty() && request.resource.resource == "secrets";
        // The requests of a `deletecollection` have no name, and only their objects do.
        let is_hidden = |object: &String| {
            let metadata = Members::of(Members::of(object).get("metadata").unwrap_or_default());
            self.contains(&Key::new(request.key.namespace(), &metadata.text("name").unwrap_or_default()))
        };
        let mut objects = request.object.iter().chain(&request.old_object);
        (is_secret && objects.any(is_hidden)).then(|| admission.respond(&Verdict::Allow))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::webhook::{Admission, AdmissionRequest, WebhookType};

    fn hidden() -> HiddenSecrets {
        let token = json!({"name": "token", "secret": "ops/vault", "key": "token", "header": "X-Token"});
        let grant = json!({
            "http": [{"origin": "https://a.test", "ca": {"secret": "ops/ca"}, "credentials": [token]}],
            "clusters": [
                {"namespace": "fleet", "origins": []},
                {"namespace": "lab", "secretNames": ["east"], "origins": []},
                {"namespace": "own", "readableSecrets": true, "origins": []},
            ],
        });
        HiddenSecrets::of(&serde_json::from_value(grant).unwrap())
    }

    #[test]
    fn credentials_and_kubeconfigs_are_hidden_and_nothing_else() {
        let hides = |key| hidden().contains(&Key::parse(key).unwrap());
        assert_eq!(["ops/vault", "fleet/any", "lab/east"].map(hides), [true; 3]);
        assert_eq!(["ops/ca", "shop/vault", "lab/west", "own/east"].map(hides), [false; 4]);
        assert_eq!(hidden().within(None).to_string(), "fleet/*, lab/east, ops/vault");
        assert!(hidden().within(Some("shop")).is_empty());
    }

    #[test]
    fn a_review_of_one_is_answered_by_the_host_even_if_only_its_object_has_the_name() {
        let is_answered = |resource: &str, name: &str| {
            let request = json!({
                "uid": "u", "operation": "DELETE", "kind": {}, "resource": {"resource": resource}, "namespace": "ops",
                "oldObject": {"metadata": {"name": name}},
            });
            let request = Arc::new(AdmissionRequest::parse(json!({"request": request}).to_string()).unwrap());
            hidden().answer(&Review::Admission(Admission::new("w".into(), WebhookType::Validator, request))).is_some()
        };
        assert!(is_answered("secrets", "vault"));
        assert!(!is_answered("secrets", "other") && !is_answered("configmaps", "vault"));
    }
}
