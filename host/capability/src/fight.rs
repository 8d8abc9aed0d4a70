//! Reads an object before a write that may be a move in a fight, to see what the write undoes and whose that was.

use bulkhead_runtime::cluster::{Error, FieldSelector, Key, LabelSelector, Page, Resource, Target, Verb};
use bulkhead_runtime::controller::Inspection;
use bulkhead_telemetry::logging::Level;
use serde_json::value::RawValue;

use crate::log::RunLog;
use crate::write::Write;
use crate::{Authorizer, Method, Scope};

pub(crate) struct Inspected<'a> {
    inspection: Inspection<'a>,
    before: Option<String>,
}

/// None for nearly every write. A read that fails costs only the inspection.
pub(crate) async fn inspect<'a>(
    Write { method, options, .. }: &Write,
    scope: &'a Scope,
    resource: &'a Resource,
    key: &Key,
) -> Option<Inspected<'a>> {
    if options.dry_run || *method == Method::Delete || !options.addresses_object() {
        return None;
    }
    let is_status = options.subresource.is_some();
    let inspection = Inspection::of_write(&scope.run, resource, key, is_status, || options.field_manager(scope))?;
    Some(Inspected { inspection, before: read(&scope.authorizer, resource, key).await.ok()? })
}

impl Inspected<'_> {
    pub fn finish(self, reply: &str, log: &RunLog) {
        if let Some(fight) = self.inspection.finish(self.before.as_deref(), reply) {
            log.report(Level::Warn, &format!("a fight is being slowed down: {fight}"), None);
        }
    }
}

/// Only a watched object is inspected, and a watch brings the right to list but not that to get.
async fn read(authorizer: &Authorizer, resource: &Resource, key: &Key) -> Result<Option<String>, Error> {
    let collection = Target::collection_of(resource, key)?;
    authorizer.allows(Verb::List, &collection, Some(key.name()))?;
    let request = authorizer.request(Verb::List, &collection, Some(key.name()))?;
    let request = request.select(&LabelSelector::default(), &FieldSelector::named(key.name()))?;
    let reply = authorizer.send(request, &collection).await?;
    let page = Page::<&RawValue>::parse(&reply.body)?;
    Ok(page.items().next().map(|object| object.get().into()))
}
