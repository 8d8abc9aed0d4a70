//! Deletes the recorded objects that no component declares any more.

use std::collections::BTreeSet;

use bulkhead_sdk::prelude::*;

use crate::component::Component;
use crate::entry::Entry;
use crate::inventory::{Inventory, Store};
use crate::manifest::{MANAGED_BY, Role};
use crate::plan;
use crate::report::{Report, Severity};

/// `components` must be all that there are.
pub fn run(cx: &Context, components: &[Component], store: &mut Store, report: &mut Report) {
    let mut deleted = BTreeSet::new();
    let mut undeleted = BTreeSet::new();
    for (component, entry) in leftovers(store.inventory(), components) {
        let id = entry.id();
        match delete(cx, entry, components, &mut deleted) {
            Ok(true) => report.event("Pruned", format!("deleted {id}, which {component} no longer ships")),
            Ok(false) => {}
            Err(error) => {
                report.component(Severity::Transient, component, format!("cannot delete {id}: {error}"));
                undeleted.insert(id);
            }
        }
    }
    if let Err(error) = store.update(cx, |inventory| inventory.trim(components, &undeleted)) {
        report.note(Severity::Transient, "pruning", error);
    }
}

/// What to delete, in order. A webhook that outlived its server would block requests, and a server needs its
/// permissions until it has stopped.
fn leftovers<'a>(inventory: &'a Inventory, components: &[Component]) -> Vec<(&'a str, &'a Entry)> {
    let declared: BTreeSet<_> = plan::declared(components).collect();
    let is_left = |id| !declared.contains(&id) && !Role::of(&id).holds_objects();
    let mut leftovers: Vec<_> = inventory.entries().filter(|(_, entry)| is_left(entry.id())).collect();
    leftovers.sort_by_cached_key(|(_, entry)| match Role::of(&entry.id()) {
        Role::Webhooks => 0,
        Role::Deployment => 1,
        _ => 2,
    });
    leftovers
}

/// Returns whether there was an object of ours to delete. `deleted` has UIDs, since two records can list one object.
fn delete(
    cx: &Context,
    entry: &Entry,
    components: &[Component],
    deleted: &mut BTreeSet<String>,
) -> Result<bool, ApiError> {
    let Some(object) = entry.look_up(cx)?.filter(|object| object.label(MANAGED_BY).is_some()) else { return Ok(false) };
    if deleted.contains(&object.uid) || is_declared(cx, &object, components)? {
        return Ok(false);
    }
    let existed = cx.dynamic::<Dynamic>(entry.kind()).delete(&object)?;
    deleted.insert(object.uid);
    Ok(existed)
}

/// One object can go by two identities: in two API groups, or with and without a namespace that its kind ignores.
fn is_declared(cx: &Context, object: &ObjectMeta, components: &[Component]) -> Result<bool, ApiError> {
    let manifests = components.iter().flat_map(|component| &component.manifests);
    for namesake in manifests.filter(|manifest| manifest.id.name == object.name) {
        if namesake.entry.look_up(cx)?.is_some_and(|it| it.uid == object.uid) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::tests::component;

    #[test]
    fn webhooks_go_first_then_deployments_and_never_what_holds_user_data() {
        let mut inventory = Inventory::default();
        let objects = [
            "a.example/v1 Deployment custom",
            "apps/v1 Deployment server",
            "v1 Namespace home",
            "apiextensions.k8s.io/v1 CustomResourceDefinition type",
            "g/v1 K moved",
        ];
        inventory.add_objects(&component("a/x", 0, &objects));
        inventory.add_objects(&component(
            "b/x",
            0,
            &["admissionregistration.k8s.io/v1 MutatingWebhookConfiguration hook"],
        ));
        let leftovers = leftovers(&inventory, &[component("c/x", 0, &["g/v2 K moved"])]);
        assert_eq!(Vec::from_iter(leftovers.iter().map(|(_, entry)| entry.id().name)), ["hook", "server", "custom"]);
    }
}
