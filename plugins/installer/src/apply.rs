//! Applies the planned components.

use std::collections::BTreeSet;

use bulkhead_sdk::prelude::*;

use crate::component::Component;
use crate::inventory::{Inventory, Store};
use crate::manifest::{ADOPT_EXISTING, MANAGED_BY, Manifest, Role};
use crate::plan;
use crate::readiness::{self, Applied};
use crate::report::{Report, Severity};
use crate::settings::Settings;

/// How far a component or one of its objects got, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Invalid,
    Unapplied,
    Applied,
    Ready,
}

/// Applies each component that is not held back, and returns the UIDs of the objects applied.
pub fn all(
    cx: &Context,
    settings: &Settings,
    components: &[Component],
    store: &mut Store,
    report: &mut Report,
) -> BTreeSet<String> {
    let mut applier = Applier { cx, settings, store, report, watched: BTreeSet::new(), uids: BTreeSet::new() };
    let mut unready = Vec::new();
    for component in components {
        match applier.component(component, &unready) {
            Progress::Invalid => {}
            Progress::Unapplied | Progress::Applied => unready.push(component),
            Progress::Ready => applier.report.ready(&component.id),
        }
    }
    applier.uids
}

struct Applier<'a> {
    cx: &'a Context,
    settings: &'a Settings,
    store: &'a mut Store,
    report: &'a mut Report,
    watched: BTreeSet<Kind>,
    uids: BTreeSet<String>,
}

impl Applier<'_> {
    fn component(&mut self, component: &Component, unready: &[&Component]) -> Progress {
        let blockers = plan::blockers(component, unready, self.store.inventory());
        if !blockers.is_empty() {
            self.report.component(Severity::NotReady, &component.id, format!("waits for {}", blockers.join(", ")));
            return Progress::Unapplied;
        }
        if let Some(obstacle) = self.obstacle(component) {
            return obstacle;
        }
        // Recorded before they exist, so that a crash leaves nothing that pruning would miss.
        if !self.record(component, Inventory::add_objects) {
            return Progress::Unapplied;
        }
        if self.phase(component, Role::holds_objects) < Progress::Ready {
            return Progress::Unapplied;
        }
        let others = self.phase(component, |role| !role.holds_objects() && role != Role::Deployment);
        let progress = others.min(self.phase(component, |role| role == Role::Deployment));
        if progress >= Progress::Applied {
            let is_new = !self.store.inventory().has_content_of(component);
            if self.record(component, Inventory::mark_applied) && is_new {
                self.report
                    .event("Installed", format!("installed {} with content {}", component.id, component.content_id));
            }
        }
        progress
    }

    /// Looks for other people's objects under the names that the component is about to take.
    fn obstacle(&mut self, component: &Component) -> Option<Progress> {
        if self.settings.adopt_existing || component.is_legacy() {
            return None;
        }
        let recorded: BTreeSet<_> = self.store.inventory().entries().map(|(_, entry)| entry.id()).collect();
        let unknown = component.manifests.iter().filter(|it| !it.adopts && !recorded.contains(&it.id));
        let check = |Manifest { id, entry, .. }: &Manifest| match entry.look_up(self.cx) {
            Ok(Some(existing)) if existing.label(MANAGED_BY).is_none() => {
                let advice =
                    format!("delete it, set `adoptExisting`, or annotate its manifest `{ADOPT_EXISTING}: always`");
                self.report.component(
                    Severity::Invalid,
                    &component.id,
                    format!("{id} belongs to someone else; {advice}"),
                );
                Some(Progress::Invalid)
            }
            Ok(_) => None,
            Err(error) => {
                self.report.component(Severity::Transient, &component.id, format!("cannot look up {id}: {error}"));
                Some(Progress::Unapplied)
            }
        };
        unknown.filter_map(check).min()
    }

    fn record(&mut self, component: &Component, change: fn(&mut Inventory, &Component)) -> bool {
        let written = self.store.update(self.cx, |inventory| change(inventory, component));
        written.map_err(|error| self.report.component(Severity::Transient, &component.id, error)).is_ok()
    }

    /// Applies every object of some roles, whatever becomes of the others, and returns the worst result.
    fn phase(&mut self, component: &Component, includes: impl Fn(Role) -> bool) -> Progress {
        let manifests = component.manifests.iter().filter(|manifest| includes(manifest.role()));
        let results = manifests.map(|manifest| match manifest.role() {
            Role::Crd => self.object::<readiness::Crd>(&component.id, manifest),
            Role::Deployment => self.object::<readiness::Deployment>(&component.id, manifest),
            _ => self.object::<readiness::Plain>(&component.id, manifest),
        });
        results.min().unwrap_or(Progress::Ready)
    }

    fn object<T: Applied>(&mut self, component: &str, Manifest { id, entry, body, .. }: &Manifest) -> Progress {
        // A write within a watch's scope makes any later change of the object run the key again.
        if let Err(error) = self.watch(entry.kind()) {
            self.report.component(Severity::Transient, component, format!("cannot watch {id}: {error}"));
        }
        let applied = match self.cx.dynamic::<T>(entry.kind()).apply(&entry.key(), body) {
            Ok(applied) => applied,
            Err(error) => {
                self.report.component(Severity::Transient, component, format!("cannot apply {id}: {error}"));
                return Progress::Unapplied;
            }
        };
        self.uids.insert(applied.uid().into());
        let Some(cause) = applied.wait() else { return Progress::Ready };
        self.report.component(Severity::NotReady, component, format!("{id} {cause}"));
        Progress::Applied
    }

    fn watch(&mut self, kind: Kind) -> Result<(), ApiError> {
        if self.watched.insert(kind.clone()) {
            let watch = Watch::dynamic(format!("{} {}", kind.api_version, kind.kind), kind);
            self.cx.add_watch(&watch.labels(Selector::new().has(MANAGED_BY)).metadata_only())?;
        }
        Ok(())
    }
}
