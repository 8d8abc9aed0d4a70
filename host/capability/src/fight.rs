//! Reads an object before a write that may be a move in a fight, to see what the write undoes and whose that was.

use bulkhead_runtime::cluster::{Key, Resource};
use bulkhead_runtime::controller::Inspection;
use bulkhead_telemetry::logging::Level;

use crate::log::RunLog;
use crate::write::Write;
use crate::{Method, Scope};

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
    // Only a watched object is inspected, so the plugin commonly may.
    if !scope.authorizer.may_list_one(resource, key) {
        return None;
    }
    let before = Box::pin(scope.authorizer.list_one(resource, key, false)).await.ok()?;
    Some(Inspected { inspection, before })
}

impl Inspected<'_> {
    pub fn finish(self, reply: &str, log: &RunLog) {
        if let Some(fight) = self.inspection.finish(self.before.as_deref(), reply) {
            log.report(Level::Warn, &format!("a fight is being slowed down: {fight}"), None);
        }
    }
}
