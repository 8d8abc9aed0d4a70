//! Finds a kind's plural and scope. Each API group version is asked on its own, so a broken one affects no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Instant;

use super::catalog::{Group, ResourceList, Served};
use super::{Client, Error, ErrorKind, Key, Kind, Request, Resource, Target, Verb};

/// Well above what the API server stores of a CRD.
const LONGEST_DOCUMENT: usize = 8 << 20;

pub struct Discovery {
    client: Client,
    versions: Mutex<HashMap<String, Arc<GroupVersion>>>,
    changed: Notify,
}

#[derive(Default)]
struct GroupVersion {
    listing: Mutex<Listing>,
    /// Held while asking the server, so that those who miss together ask once.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Listing {
    asked: Option<Instant>,
    resources: Vec<Arc<Resource>>,
    /// As `plural/name`.
    subresources: Vec<String>,
    /// The plurals of the resources that cannot be both listed and watched.
    unwatchable: Vec<String>,
    /// Each with its resource's plural.
    short_names: Vec<(String, String)>,
}

impl Listing {
    fn find(&self, kind: &Kind) -> Option<Arc<Resource>> {
        self.resources.iter().find(|resource| resource.kind == *kind).cloned()
    }
}

impl Discovery {
    pub(super) fn new(client: Client) -> Self {
        Self { client, versions: Mutex::default(), changed: Notify::new() }
    }

    /// What is known of the kind without asking the server.
    pub fn known(&self, kind: &Kind) -> Option<Arc<Resource>> {
        self.versions.lock().get(&kind.api_version)?.listing.lock().find(kind)
    }

    /// The known resources that `kubectl` would take this word for, such as `Deployment`, `deploy` or `deployments.apps`.
    pub fn known_as(&self, word: &str) -> Vec<Arc<Resource>> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let mut found = Vec::new();
        for version in self.versions.lock().values() {
            let listing = version.listing.lock();
            let short = listing.short_names.iter().find(|(short, _)| short == name).map(|(_, plural)| plural);
            let is_meant = |it: &&Arc<Resource>| {
                let has_name = [&it.kind.kind, &it.plural].iter().any(|own| own.eq_ignore_ascii_case(name));
                (has_name || short == Some(&it.plural)) && group.is_none_or(|group| group == it.kind.group())
            };
            found.extend(listing.resources.iter().filter(is_meant).cloned());
        }
        found
    }

    /// How the kind is served, if it is. That it is not is believed for no longer than `patience`.
    pub async fn resolve(&self, kind: &Kind, patience: Duration) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(resource) = self.known(kind) {
            return Ok(Some(resource));
        }
        kind.check()?;
        Ok(self.refresh(&kind.api_version, patience).await?.listing.lock().find(kind))
    }

    /// Fails for a resource that cannot be watched, which is believed for no longer than `patience`.
    pub async fn require_watchable(&self, resource: &Resource, patience: Duration) -> Result<(), Error> {
        let kind = &resource.kind;
        let denies = |version: &GroupVersion| version.listing.lock().unwatchable.contains(&resource.plural);
        let was_denied = self.versions.lock().get(&kind.api_version).is_some_and(|version| denies(version));
        if was_denied && denies(&*self.refresh(&kind.api_version, patience).await?) {
            return Err(Error::bad_request(format_args!(
                "the API server cannot watch {kind}: read it with the client"
            )));
        }
        Ok(())
    }

    /// The server has denied knowing the kind, so the next `resolve` asks again.
    pub fn forget(&self, kind: &Kind) {
        if let Some(version) = self.versions.lock().get(&kind.api_version) {
            let mut listing = version.listing.lock();
            listing.resources.retain(|resource| resource.kind != *kind);
            listing.asked = None;
        }
    }

    /// Completes when anyone has learnt of a new kind.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub async fn has_subresource(&self, resource: &Resource, subresource: &str) -> Result<bool, Error> {
        let version = self.refresh(&resource.kind.api_version, Duration::from_secs(1)).await?;
        Ok(version.listing.lock().subresources.contains(&format!("{}/{subresource}", resource.plural)))
    }

    /// For a resource that is no longer served: whether its objects still exist, and only this version was withdrawn.
    pub async fn still_stored(&self, resource: &Resource) -> Result<bool, Error> {
        let crds = Resource::crds();
        let name = Key::new(None, &resource.to_string());
        match self.client.send(Request::new(Verb::Get, &Target::object(&crds, &name, None)?)?.metadata_only(true)).await
        {
            Ok(_) => return Ok(true),
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(false),
            // Without the right to read CRDs, another version that serves the kind is the only sign.
            Err(error) if error.code == 403 => {}
            Err(error) => return Err(error),
        }
        Ok(self.served_in(resource.kind.group()).await?.iter().any(|other| other.same_objects(resource)))
    }

    /// Like [`still_stored`](Self::still_stored), for a kind that this host has never seen served.
    ///
    /// The CRD of a kind that is served in no version can be found only by its plural, which may be among `plurals`.
    pub async fn stored_as(&self, kind: &Kind, plurals: &[String]) -> Result<Option<Arc<Resource>>, Error> {
        // The core group has one version.
        if kind.group().is_empty() {
            return Ok(None);
        }
        let served = self.served_in(kind.group()).await?;
        if let Some(other) = served.iter().find(|other| other.kind.kind == kind.kind) {
            return Ok(Some(other.clone()));
        }
        // A CRD's group has a dot.
        let may_have_crd =
            |plural: &&String| kind.group().contains('.') && served.iter().all(|it| it.plural != **plural);
        let crds = Resource::crds();
        for plural in plurals.iter().filter(may_have_crd) {
            let name = Key::new(None, &format!("{plural}.{}", kind.group()));
            let Ok(target) = Target::object(&crds, &name, None) else { continue };
            let spec = match self.ask::<Crd>(Request::new(Verb::Get, &target)?).await {
                Err(error) if error.code == 403 => continue,
                crd => crd?.spec,
            };
            if spec.names.kind == kind.kind {
                return Ok(Some(Arc::new(Resource::new(
                    &kind.api_version,
                    &kind.kind,
                    plural,
                    spec.scope != "Cluster",
                ))));
            }
        }
        Ok(None)
    }

    /// The resources of all versions of an API group.
    async fn served_in(&self, group: &str) -> Result<Vec<Arc<Resource>>, Error> {
        let group: Group = self.ask(Request::get(format!("/apis/{group}"))).await?;
        let mut served = Vec::new();
        for version in group.versions {
            let version = self.refresh(&version.group_version, Duration::ZERO).await?;
            served.extend(version.listing.lock().resources.iter().cloned());
        }
        Ok(served)
    }

    async fn refresh(&self, api_version: &str, patience: Duration) -> Result<Arc<GroupVersion>, Error> {
        let request = Request::discovery(api_version)?;
        let wanted = Instant::now();
        let version = {
            let mut versions = self.versions.lock();
            // Plugins may ask for any name, so versions that serve nothing are not kept.
            versions.retain(|_, it| Arc::strong_count(it) > 1 || !it.listing.lock().resources.is_empty());
            versions.entry(api_version.into()).or_default().clone()
        };
        let _asking = version.asking.lock().await;
        if version.listing.lock().asked.is_none_or(|asked| asked + patience < wanted) {
            let asked = Instant::now();
            let fresh = self.ask::<ResourceList>(request).await?.into_listing(api_version, asked);
            let mut listing = version.listing.lock();
            if fresh.resources.iter().any(|resource| !listing.resources.contains(resource)) {
                self.changed.notify_waiters();
            }
            *listing = fresh;
        }
        Ok(version.clone())
    }

    /// A path that is not served has nothing in it. Any other failure says nothing of what exists.
    async fn ask<T: Default + serde::de::DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        match self.client.send(request.longest_reply(LONGEST_DOCUMENT)).await {
            Ok(reply) => serde_json::from_str(&reply.body).map_err(|_| Error::unreadable("a discovery document")),
            Err(error) if error.code == 404 => Ok(T::default()),
            Err(error) => Err(error),
        }
    }
}

#[derive(Default, Deserialize)]
struct Crd {
    spec: CrdSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec {
    names: CrdNames,
    scope: String,
}

#[derive(Default, Deserialize)]
struct CrdNames {
    kind: String,
}

impl Served {
    /// A server that names no verbs may have any.
    fn lacks(&self, verb: Verb) -> bool {
        self.verbs.as_ref().is_some_and(|verbs| !verbs.iter().any(|it| it == verb.as_str()))
    }
}

impl ResourceList {
    fn into_listing(self, api_version: &str, asked: Instant) -> Listing {
        let mut listing = Listing { asked: Some(asked), ..Listing::default() };
        let mut all = self.resources.unwrap_or_default();
        // Of resources that share a kind, such as OpenShift's `templates` and `processedtemplates`, the first is used.
        all.sort_by_key(|served| [Verb::List, Verb::Watch, Verb::Get].map(|verb| served.lacks(verb)));
        for served in all {
            if served.name.contains('/') {
                listing.subresources.push(served.name);
                continue;
            }
            listing.resources.push(Arc::new(Resource::new(api_version, &served.kind, &served.name, served.namespaced)));
            listing.short_names.extend(served.short_names.iter().flatten().map(|it| (it.clone(), served.name.clone())));
            if served.lacks(Verb::List) || served.lacks(Verb::Watch) {
                listing.unwatchable.push(served.name);
            }
        }
        // Each cluster keeps one.
        listing.resources.shrink_to_fit();
        listing.subresources.shrink_to_fit();
        listing.short_names.shrink_to_fit();
        listing
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_two_resources_of_one_kind_the_one_that_can_be_listed_is_used() {
        let served =
            |name, verbs: &[&str]| json!({"name": name, "kind": "Template", "namespaced": true, "verbs": verbs});
        let resources = [served("processedtemplates", &["create"]), served("templates", &["create", "list", "watch"])];
        let list: ResourceList = serde_json::from_value(json!({"resources": resources})).unwrap();
        let listing = list.into_listing("a/v1", Instant::now());
        assert_eq!(listing.find(&Kind::new("a/v1", "Template")).unwrap().plural, "templates");
        assert_eq!(listing.unwatchable, ["processedtemplates"]);
    }
}
