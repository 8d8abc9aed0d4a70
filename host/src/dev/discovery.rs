//! From an object's `apiVersion`, `kind` and `metadata` to its path at the API server.

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A served kind.
#[derive(Clone, Debug)]
pub(super) struct Resource {
    root: String,
    plural: String,
    namespaced: bool,
    pub has_status: bool,
}

impl Resource {
    /// Where a group version lists its kinds.
    pub fn root(api_version: &str) -> String {
        match api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", encode(group), encode(version)),
            None => format!("/api/{}", encode(api_version)),
        }
    }

    /// Finds a kind in the `APIResourceList` that is served at `root`.
    pub fn find(root: String, list: &Value, kind: &str) -> Option<Self> {
        let resources = list["resources"].as_array()?;
        let (plural, resource) = resources
            .iter()
            .filter_map(|resource| Some((resource["name"].as_str()?, resource)))
            .find(|(name, resource)| resource["kind"] == kind && !name.contains('/'))?;
        let status = format!("{plural}/status");
        Some(Self {
            root,
            plural: plural.to_owned(),
            namespaced: resource["namespaced"] == true,
            has_status: resources.iter().any(|resource| resource["name"] == status),
        })
    }

    /// The path of the objects in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{}/namespaces/{}/{}", self.root, encode(namespace), self.plural),
            None => format!("{}/{}", self.root, self.plural),
        }
    }

    /// The path of one object. As with `kubectl`, no namespace means `default`.
    pub fn path(&self, object: &Value) -> Result<String> {
        let collection = self.collection(Some(namespace(object).unwrap_or("default")));
        Ok(format!("{collection}/{}", encode(required(object, "metadata.name")?)))
    }
}

pub(super) fn namespace(object: &Value) -> Option<&str> {
    required(object, "metadata.namespace").ok()
}

/// The text at a dotted path, which may not be empty.
pub(crate) fn required<'a>(object: &'a Value, path: &str) -> Result<&'a str> {
    let field = path.split('.').fold(object, |parent, name| &parent[name]);
    field.as_str().filter(|text| !text.is_empty()).with_context(|| format!("`{path}` is missing or not text"))
}

pub(super) fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resource(kind: &str) -> Resource {
        let list = json!({"resources": [
            {"name": "ships/status", "kind": "Ship", "namespaced": true},
            {"name": "ships", "kind": "Ship", "namespaced": true},
            {"name": "seas", "kind": "Sea", "namespaced": false},
        ]});
        Resource::find(Resource::root("example.com/v1"), &list, kind).unwrap()
    }

    #[test]
    fn a_name_stays_one_path_segment() {
        let path = resource("Ship").path(&json!({"metadata": {"name": "a:b?c#d/e"}})).unwrap();
        assert_eq!(path, "/apis/example.com/v1/namespaces/default/ships/a%3Ab%3Fc%23d%2Fe");
    }

    #[test]
    fn an_empty_name_never_stands_for_the_collection() {
        assert!(resource("Ship").path(&json!({"metadata": {"name": ""}})).is_err());
    }

    #[test]
    fn a_cluster_scoped_kind_ignores_the_namespace() {
        assert_eq!(resource("Sea").collection(Some("north")), "/apis/example.com/v1/seas");
    }
}
