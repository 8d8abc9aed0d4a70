//! Decides which components are valid together, in what order they go and which must wait.

use std::collections::{BTreeMap, BTreeSet};

use provider_profile::ObjectId;

use crate::component::{Candidate, Component};
use crate::inventory::Inventory;
use crate::report::{Report, Severity};

/// The valid components in install order, no two of which declare the same object.
///
/// `report` must hold the problems of images and profiles and no others; it gets those of the components.
pub fn plan(
    profiles: Vec<Candidate>,
    legacy: Vec<Candidate>,
    inventory: &Inventory,
    report: &mut Report,
) -> Vec<Component> {
    let mut components = without_overlaps(valid(profiles, report), report);

    let mut left_to_images: BTreeSet<ObjectId> = declared(&components).cloned().collect();
    if report.has_problems() {
        // The broken image may still ship what it shipped before, and its old version must not replace that.
        left_to_images.extend(inventory.objects_of_images());
    }
    let mut legacy = valid(legacy, report);
    for component in &mut legacy {
        component.manifests.retain(|manifest| !left_to_images.contains(&manifest.id));
    }

    components.extend(without_overlaps(legacy, report));
    sort(&mut components);
    components
}

/// The objects of all these components.
pub fn declared(components: &[Component]) -> impl Iterator<Item = &ObjectId> {
    components.iter().flat_map(|component| &component.manifests).map(|manifest| &manifest.id)
}

/// The IDs of those among `unready` that `component` must wait for. Content that is already installed never waits, so
/// that its drift is still repaired.
pub fn blockers<'a>(component: &Component, unready: &[&'a Component], inventory: &Inventory) -> Vec<&'a str> {
    if inventory.has_content_of(component) {
        return Vec::new();
    }
    let earlier = unready.iter().filter(|other| other.metadata.install_order < component.metadata.install_order);
    earlier.map(|other| &*other.id).collect()
}

fn valid(candidates: Vec<Candidate>, report: &mut Report) -> Vec<Component> {
    let mut by_id = BTreeMap::<String, Vec<_>>::new();
    for Candidate { id, component } in candidates {
        by_id.entry(id).or_default().push(component);
    }
    let only = |(id, namesakes): (String, Vec<Result<Component, String>>)| {
        let component = match <[_; 1]>::try_from(namesakes) {
            Ok([component]) => component,
            Err(all) => {
                Err(format!("{} of the listed images have this provider and profile; list only one", all.len()))
            }
        };
        component.map_err(|cause| report.component(Severity::Invalid, &id, cause)).ok()
    };
    by_id.into_iter().filter_map(only).collect()
}

fn without_overlaps(mut components: Vec<Component>, report: &mut Report) -> Vec<Component> {
    sort(&mut components);
    let mut owners = BTreeMap::new();
    components.retain(|component| {
        let ids = || component.manifests.iter().map(|manifest| &manifest.id);
        if let Some((object, owner)) = ids().find_map(|id| Some((id, owners.get(id)?))) {
            report.component(Severity::Invalid, &component.id, format!("{object} is already declared by {owner}"));
            return false;
        }
        owners.extend(ids().map(|id| (id.clone(), component.id.clone())));
        true
    });
    components
}

fn sort(components: &mut [Component]) {
    components.sort_by_cached_key(|Component { id, metadata, .. }| {
        (metadata.install_order, metadata.ocp_platform.clone(), metadata.name.clone(), id.clone())
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::tests::component;

    /// Each planned component as its ID and its objects' names.
    fn planned(components: Vec<Component>, inventory: &Inventory, report: &mut Report) -> Vec<String> {
        let candidates = components.into_iter().map(|it| Candidate { id: it.id.clone(), component: Ok(it) });
        let (legacy, profiles) = candidates.partition(|it| it.component.as_ref().unwrap().is_legacy());
        let describe = |it: Component| it.manifests.iter().fold(it.id, |text, object| text + " " + &object.id.name);
        plan(profiles, legacy, inventory, report).into_iter().map(describe).collect()
    }

    #[test]
    fn components_go_by_order_then_platform_then_name_then_id() {
        let mut components: Vec<_> = [("a/aws", 1), ("b-c/x", 1), ("b/y", 1), ("b/x", 1), ("legacy:c", 0), ("z/x", -1)]
            .map(|(id, order)| component(id, order, &[]))
            .into();
        components[0].metadata.ocp_platform = Some("AWS".into());
        let planned = planned(components, &Inventory::default(), &mut Report::default());
        assert_eq!(planned, ["z/x", "legacy:c", "b/x", "b/y", "b-c/x", "a/aws"]);
    }

    #[test]
    fn components_with_one_id_are_all_invalid() {
        let mut report = Report::default();
        let components = vec![component("a/x", 0, &[]), component("a/x", 1, &[]), component("a/y", 0, &[])];
        assert_eq!(planned(components, &Inventory::default(), &mut report), ["a/y"]);
        assert!(report.message().starts_with("component a/x: 2 of the listed images"));
    }

    #[test]
    fn an_object_belongs_to_the_first_valid_component_that_declares_it() {
        let mut report = Report::default();
        let components = vec![
            component("c/x", 3, &["v1 K two"]),
            component("b/x", 2, &["v1 K two", "v1 K one"]),
            component("a/x", 1, &["v1 K one"]),
        ];
        assert_eq!(planned(components, &Inventory::default(), &mut report), ["a/x one", "c/x two"]);
        assert_eq!(report.message(), "component b/x: K one is already declared by a/x");
    }

    #[test]
    fn transport_config_maps_yield_to_images_and_to_the_records_of_broken_ones() {
        let mut inventory = Inventory::default();
        inventory.add_objects(&component("b/x", 0, &["v1 K recorded"]));
        inventory.add_objects(&component("legacy:a", 0, &["v1 K own"]));
        let legacy = || component("legacy:a", 10, &["v1 K shared", "v1 K recorded", "v1 K own"]);
        let components = || vec![legacy(), component("a/x", 20, &["v1 K shared"])];
        let mut report = Report::default();
        assert_eq!(planned(components(), &inventory, &mut report), ["legacy:a recorded own", "a/x shared"]);
        assert!(!report.has_problems());
        report.note(Severity::Transient, "image b", "unreachable");
        assert_eq!(planned(components(), &inventory, &mut report), ["legacy:a own", "a/x shared"]);
    }

    #[test]
    fn only_new_content_waits_and_only_for_lower_orders() {
        let lower = component("a/x", 1, &[]);
        let equal = component("b/x", 2, &[]);
        let waiting = component("c/x", 2, &[]);
        let mut inventory = Inventory::default();
        assert_eq!(blockers(&waiting, &[&lower, &equal], &inventory), ["a/x"]);
        inventory.mark_applied(&waiting);
        assert!(blockers(&waiting, &[&lower, &equal], &inventory).is_empty());
        assert_eq!(blockers(&component("c/x", 2, &["v1 K new"]), &[&lower], &inventory), ["a/x"]);
    }
}
