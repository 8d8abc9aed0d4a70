//! Whose an object is, and whether its owners still want it.

use std::sync::Arc;

use bulkhead_runtime::cluster::{Error, ErrorKind, Key, Kind, Parts, Resource, Target, Verb};
use serde_json::{Value, json};

use super::existing::{Entry, Existing};
use super::intent::{Intent, OwnerReference};
use super::lookup::{self, Subject};
use crate::Scope;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Alive,
    Deleting,
    Gone,
}

/// Makes a foreground deletion of the controlling owner wait for the object, as controller-runtime does.
///
/// OpenShift's admission allows that only to those who may update the owner's finalizers.
pub(super) async fn block_deletion(scope: &Scope, intent: &mut Intent, child: Subject<'_>) {
    let undecided = intent.owners.iter().position(|owner| owner.controller && owner.block_owner_deletion.is_none());
    let Some(position) = undecided else { return };
    let Ok(Some((resource, key))) = resolve(scope, &intent.owners[position], child).await else { return };
    let finalizers = Target::object(&resource, &key, Some("finalizers"));
    if finalizers.is_ok_and(|target| scope.authorizer.allows(Verb::Update, &target, None).is_ok()) {
        intent.block_owner_deletion(position);
    }
}

/// Fails if the object is someone else's and not to be adopted, or if another of the plugin's keys wants it too.
pub(super) async fn check_is_ours(
    scope: &mut Scope,
    child: Subject<'_>,
    intent: &Intent,
    existing: &Existing,
    adopt: bool,
) -> Result<(), Error> {
    let refuse =
        |reason: String| Err(Error::new(ErrorKind::AlreadyExists, format!("{child} already exists, and {reason}")));
    let is_wanted = |owner: &OwnerReference| intent.owners.iter().any(|wanted| wanted.uid == owner.uid);
    let is_child = existing.owners.iter().any(is_wanted);
    if !adopt && !is_child && !is_written_by_plugin(scope, intent, existing) {
        let reason = match existing.owners.iter().find(|owner| owner.controller) {
            Some(owner) => format!("{} {} controls it", owner.kind, owner.name),
            None => "it is not this plugin's".into(),
        };
        return refuse(format!("{reason}: delete it, choose another name, or ask to adopt it"));
    }
    if adopt && existing.mark.is_none() {
        return Ok(());
    }

    // Two owners that want one child would take it from each other for ever. A namesake is only a predecessor.
    let is_rival = |other: &&OwnerReference| {
        let is_namesake = intent.owners.iter().any(|wanted| wanted.kind == other.kind && wanted.name == other.name);
        let competes = |wanted: &OwnerReference| {
            (wanted.controller && other.controller) || (wanted.kind == other.kind && !is_child)
        };
        !is_namesake && intent.owners.iter().any(competes)
    };
    for rival in existing.owners.iter().filter(is_rival) {
        if live_state(scope, rival, child).await? != Some(State::Gone) {
            let advice = "choose another name, or name every owner in each call";
            return refuse(format!("{} {} owns it: {advice}", rival.kind, rival.name));
        }
    }
    Ok(())
}

fn is_written_by_plugin(scope: &Scope, intent: &Intent, existing: &Existing) -> bool {
    let prefix = format!("bulkhead/{}/", scope.authorizer.plugin);
    let is_ours = |entry: &Entry| entry.manager == intent.manager || entry.manager.starts_with(&prefix);
    let entries = || existing.managed_fields.iter().filter(|entry| !entry.is_of_status);
    // To have edited someone's object is not to have written it.
    let has_created = entries().next().is_some() && entries().all(is_ours);
    // A mark with 16 digits names no manager. A restore from a backup leaves it with no apply that owns it.
    let is_unclaimed = |annotation: &String| {
        annotation.rsplit('/').next().is_some_and(|id| id.len() == 16) && !entries().any(|it| it.applied(annotation))
    };
    existing.mark.is_some()
        || has_created
        || entries().any(|entry| entry.is_apply && is_ours(entry))
        || existing.annotations.iter().any(is_unclaimed)
}

/// The JSON patch that takes away another controlling owner's reference, since an object can have only one.
pub(super) fn displace_controller(intent: &Intent, existing: &Existing) -> Option<Value> {
    let wanted = intent.owners.iter().position(|owner| owner.controller)?;
    let uid = &intent.owners[wanted].uid;
    let other = existing.owners.iter().position(|owner| owner.controller && owner.uid != *uid)?;
    let path = format!("/metadata/ownerReferences/{other}");
    if existing.owners.iter().any(|owner| owner.uid == *uid) {
        return Some(json!([{"op": "remove", "path": path}]));
    }
    Some(json!([{"op": "replace", "path": path, "value": intent.object()["metadata"]["ownerReferences"][wanted]}]))
}

/// False if the write would give the object an owner that is on its way out, and so have it deleted.
pub(super) async fn may_have_child(
    scope: &mut Scope,
    child: Subject<'_>,
    intent: &Intent,
    existing: Option<&Existing>,
) -> Result<bool, Error> {
    let is_new = |owner: &&OwnerReference| existing.is_none_or(|it| it.owners.iter().all(|it| it.uid != owner.uid));
    for owner in intent.owners.iter().filter(is_new) {
        let state = match cached_state(scope, owner, child).await? {
            // The garbage collector may have orphaned the object before the owner's watch shows the deletion.
            cached @ Some(State::Alive) if existing.is_some() => live_state(scope, owner, child).await?.or(cached),
            None => live_state(scope, owner, child).await?,
            cached => cached,
        };
        let is_running_key = scope.run.key.name() == owner.name
            && (scope.run.key.namespace().is_none() || scope.run.key.namespace() == child.key.namespace());
        match state {
            // An owner at home that no cache has would get its child deleted here.
            Some(State::Gone) | None if scope.run.remote.is_some() => {
                let OwnerReference { kind, name, .. } = owner;
                let message = format!(
                    "the owner of {child}, {kind} {name}, was found neither in this cluster nor in the controller's \
                     caches at home: watch it where it is"
                );
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            Some(State::Gone) if !is_running_key => {
                let OwnerReference { kind, name, uid, .. } = owner;
                let message = format!(
                    "the owner of {child}, {kind} {name} with the UID {uid}, does not exist: \
                     an owner must be in its child's namespace, or have none"
                );
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            Some(State::Gone | State::Deleting) => return Ok(false),
            Some(State::Alive) | None => {}
        }
    }
    Ok(true)
}

/// None if no cache has the owner, which may only mean that they lag.
async fn cached_state(scope: &Scope, owner: &OwnerReference, child: Subject<'_>) -> Result<Option<State>, Error> {
    let Some((resource, key)) = resolve(scope, owner, child).await? else { return Ok(None) };
    let mut cached = scope.run.find(&resource, &key).await?.into_iter().filter_map(|(_, object)| object);
    let object = cached.find(|object| object.uid() == owner.uid);
    Ok(object.map(|object| if object.is_deleting() { State::Deleting } else { State::Alive }))
}

/// None if the plugin may not look.
async fn live_state(scope: &mut Scope, owner: &OwnerReference, child: Subject<'_>) -> Result<Option<State>, Error> {
    let Some((resource, key)) = resolve(scope, owner, child).await? else { return Ok(None) };
    let subject = Subject { resource: &resource, key: &key };
    if !lookup::may_read(scope, subject) {
        return Ok(None);
    }
    let Some(object) = lookup::live(scope, subject, true).await? else { return Ok(Some(State::Gone)) };
    let metadata = Parts::parse(&object)?.metadata;
    Ok(Some(match metadata.text("deletionTimestamp") {
        _ if metadata.text("uid").is_none_or(|uid| uid != owner.uid) => State::Gone,
        Some(_) => State::Deleting,
        None => State::Alive,
    }))
}

/// None if the owner's kind is not served.
async fn resolve(
    scope: &Scope,
    owner: &OwnerReference,
    child: Subject<'_>,
) -> Result<Option<(Arc<Resource>, Key)>, Error> {
    let resource = scope.authorizer.discover(&Kind::new(&owner.api_version, &owner.kind)).await?;
    let Some(resource) = resource else { return Ok(None) };
    if resource.namespaced && child.key.namespace().is_none() {
        let message = format!("{child} has no namespace, so a {} cannot own it: use a finalizer", owner.kind);
        return Err(Error::bad_request(message));
    }
    let key = resource.scoped(&Key::new(child.key.namespace(), &owner.name));
    Ok(Some((resource, key)))
}
