//! Ties a child in another cluster to its owner at home.
//!
//! That cluster's garbage collector would find no such owner, and delete the child at once. So a label and an annotation
//! take the place of the reference.

use bulkhead_runtime::cluster::json::{self, Members, ObjectWriter};
use bulkhead_runtime::cluster::{Error, Key, Kind};

use crate::Scope;

const OWNER_ANNOTATION: &str = "bulkhead.dev/owner";
const OWNER_UID_LABEL: &str = "bulkhead.dev/owner-uid";
const MOST_OWNERS: usize = 64;

pub(crate) struct Tied {
    pub body: String,
    pub is_owner_deleting: bool,
}

struct HomeOwner {
    key: Key,
    uid: String,
    is_deleting: bool,
}

/// None if the call is for the host's own cluster, or the body names no owner there.
pub(crate) async fn tie_to_home(scope: &mut Scope, key: Option<&Key>, body: &str) -> Result<Option<Tied>, Error> {
    if scope.run.remote.is_none() {
        return Ok(None);
    }
    Box::pin(tie(scope, key, body)).await
}

async fn tie(scope: &mut Scope, key: Option<&Key>, body: &str) -> Result<Option<Tied>, Error> {
    let members = Members::of(body);
    let metadata = Members::of(members.get("metadata").unwrap_or_default());
    let Some(references) = metadata.get("ownerReferences").and_then(json::items) else { return Ok(None) };
    let references: Vec<_> = references.take(MOST_OWNERS + 1).collect();
    if references.len() > MOST_OWNERS {
        return Err(Error::bad_request(format_args!("the body has more than {MOST_OWNERS} owner references")));
    }

    let named_in_body = metadata.text("namespace");
    let namespace = key.and_then(Key::namespace).or(named_in_body.as_deref());
    let mut kept = Vec::new();
    let mut owner = None;
    for text in references {
        let reference = Members::of(text);
        let remote = scope.run.remote.take();
        let found = find_at_home(scope, &reference, namespace).await;
        scope.run.remote = remote;
        match found? {
            Some(found) if owner.is_none() || reference.get("controller") == Some("true") => owner = Some(found),
            Some(_) => {}
            None => kept.push(text),
        }
    }
    let Some(HomeOwner { key, uid, is_deleting }) = owner else { return Ok(None) };

    let with_entry = |map: &str, name: &str, value: &str| {
        replace(&Members::of(metadata.get(map).unwrap_or_default()), &[(name, Some(&json::quote(value)))])
    };
    let labels = with_entry("labels", OWNER_UID_LABEL, &uid);
    let annotations = with_entry("annotations", OWNER_ANNOTATION, &key.to_string());
    let references = (!kept.is_empty()).then(|| format!("[{}]", kept.join(",")));
    let metadata = replace(
        &metadata,
        &[("labels", Some(&labels)), ("annotations", Some(&annotations)), ("ownerReferences", references.as_deref())],
    );
    Ok(Some(Tied { body: replace(&members, &[("metadata", Some(&metadata))]), is_owner_deleting: is_deleting }))
}

/// A reference has no namespace. The owner's is that of the running key, or else that of the child.
async fn find_at_home(scope: &Scope, reference: &Members<'_>, child: Option<&str>) -> Result<Option<HomeOwner>, Error> {
    let [api_version, kind, name, uid] =
        ["apiVersion", "kind", "name", "uid"].map(|field| reference.text(field).unwrap_or_default());
    let discovery = &scope.plugin.authorizer.cluster.discovery;
    let Some(resource) = discovery.known(&Kind::new(&api_version, &kind)) else { return Ok(None) };
    for namespace in [scope.run.key.namespace(), child] {
        let key = resource.scoped(&Key::new(namespace, &name));
        let mut cached = scope.run.find(&resource, &key).await?.into_iter().filter_map(|(_, object)| object);
        if let Some(owner) = cached.find(|object| object.uid() == uid) {
            return Ok(Some(HomeOwner { key, uid: uid.into(), is_deleting: owner.is_deleting() }));
        }
    }
    Ok(None)
}

/// The map with these members set to some JSON, or left out.
fn replace(map: &Members<'_>, changes: &[(&str, Option<&str>)]) -> String {
    let mut writer = ObjectWriter::with_capacity(256);
    let others = map.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    let set = changes.iter().filter_map(|(name, json)| Some((*name, (*json)?)));
    others.for_each(|(name, json)| writer.member(name, json));
    set.for_each(|(name, json)| writer.member(name, json));
    writer.finish()
}
