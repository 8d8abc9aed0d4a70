//! Finds an object in the controller's caches, or else at the API server with whichever verb the plugin has.

use std::fmt::{self, Display};

use bulkhead_runtime::cluster::{Error, ErrorKind, Key, Parts, Resource, Store, Target, Verb};

use super::existing::Existing;
use super::intent::Intent;
use crate::Scope;

/// One object, which may not exist.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub resource: &'a Resource,
    pub key: &'a Key,
}

impl Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind.kind, self.key)
    }
}

/// A cache that lags may be wrong, but each write has preconditions that find that out.
pub(super) async fn existing(
    scope: &mut Scope,
    subject: Subject<'_>,
    intent: &Intent,
    digest: u64,
) -> Result<Option<Existing>, Error> {
    let cached = scope.run.find(subject.resource, subject.key).await?;
    for (store, object) in &cached {
        let Some(object) = object else { continue };
        let Some(mark) = object.mark(intent.id).filter(|mark| mark.fields != 0) else { continue };
        let shows_owners = intent.owners.is_empty() || store.spec.shape.keeps(&["metadata", "ownerReferences"]);
        if shows_owners || (mark.is_intact && mark.digest == digest) {
            return Ok(Some(Existing::cached(object, mark)));
        }
    }
    if cached.iter().all(|(_, object)| object.is_none()) && cached.iter().any(|(store, _)| would_hold(store, intent)) {
        return Ok(None);
    }
    live_existing(scope, subject, intent).await
}

fn would_hold(store: &Store, intent: &Intent) -> bool {
    if store.spec.labels.is_empty() && store.spec.fields.is_empty() {
        return true;
    }
    let object = intent.to_json();
    Parts::parse(&object).is_ok_and(|parts| store.spec.selects(&object, &parts))
}

pub(super) async fn live_existing(
    scope: &mut Scope,
    subject: Subject<'_>,
    intent: &Intent,
) -> Result<Option<Existing>, Error> {
    let Some(object) = live(scope, subject, true).await? else { return Ok(None) };
    Ok(Some(Existing::read(&Parts::parse(&object)?.metadata, intent.id)))
}

pub(super) fn may_read(scope: &Scope, Subject { resource, key }: Subject<'_>) -> bool {
    let may_get = |target| scope.authorizer.allows(Verb::Get, &target, None).is_ok();
    Target::object(resource, key, None).is_ok_and(may_get) || scope.authorizer.may_list_one(resource, key)
}

pub(super) async fn live(
    scope: &mut Scope,
    subject: Subject<'_>,
    metadata_only: bool,
) -> Result<Option<String>, Error> {
    let Subject { resource, key } = subject;
    scope.run.will_get(resource, key);
    let authorizer = &scope.authorizer;
    let object = Target::object(resource, key, None)?;
    if authorizer.allows(Verb::Get, &object, None).is_err() && authorizer.may_list_one(resource, key) {
        return Box::pin(authorizer.list_one(resource, key, metadata_only)).await;
    }
    let request = authorizer.request(Verb::Get, &object, None)?.metadata_only(metadata_only);
    match authorizer.send(request, &object).await {
        Ok(reply) => Ok(Some(reply.body)),
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
