//! Applies the planned components.

use std::collections::BTreeSet;

use bulkhead_sdk::prelude::*;

use crate::component::Component;
use crate::inventory::{Inventory, Store};
use crate::manifest::{ADOPT_EXISTING, MANAGED_BY, Manifest, Role};
use crate::migrate::{Migrator, Preparation, Wait};
use crate::readiness::{self, Applied};
use crate::report::{Report, Severity};
use crate::settings::Settings;
use crate::{plan, watches};

/// How far a component or one of its objects got, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Invalid,
    Unapplied,
    Applied,
    Ready,
}

/// Applies each component that is not held back.
pub fn all(cx: &Context, settings: &Settings, components: &[Component], store: &mut Store, report: &mut Report) {
    let mut applier = Applier { cx, settings, store, report, watched: BTreeSet::new(), migrator: Migrator::new(cx) };
    let mut unready = Vec::new();
    for component in components {
        match applier.component(component, &unready) {
            Progress::Invalid => {}
            Progress::Unapplied | Progress::Applied => unready.push(component),
            Progress::Ready => applier.report.ready(&component.id),
        }
    }
}

struct Applier<'a> {
    cx: &'a Context,
    settings: &'a Settings,
    store: &'a mut Store,
    report: &'a mut Report,
    watched: BTreeSet<Kind>,
    migrator: Migrator<'a>,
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
        let namespaces = self.phase(component, |role| role == Role::Namespace);
        if namespaces.min(self.crds(component)) < Progress::Ready {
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
        let results = manifests.map(|manifest| {
            self.watch(&component.id, manifest);
            self.object(&component.id, manifest).unwrap_or_else(|error| {
                self.report.component(Severity::Transient, &component.id, error);
                Progress::Unapplied
            })
        });
        results.min().unwrap_or(Progress::Ready)
    }

    /// Within a watch's scope, an object that is in place costs no request, and any change of it runs the key again.
    fn watch(&mut self, component: &str, manifest: &Manifest) {
        if self.watched.insert(manifest.entry.kind())
            && let Err(error) = watches::add(self.cx, manifest)
        {
            self.report.component(Severity::Transient, component, format!("cannot watch {}: {error}", manifest.id));
        }
    }

    fn object(&mut self, component: &str, manifest: &Manifest) -> Result<Progress> {
        self.ensure(manifest)?;
        match manifest.role() {
            Role::Deployment => self.judge::<readiness::Deployment>(component, manifest),
            _ => Ok(Progress::Ready),
        }
    }

    /// Applies none until all can be, or the old Deployments would stay and lose a version that they use.
    fn crds(&mut self, component: &Component) -> Progress {
        let manifests: Vec<_> = component.manifests.iter().filter(|manifest| manifest.role() == Role::Crd).collect();
        let preparations: Vec<_> = manifests.iter().filter_map(|it| self.prepare(&component.id, it)).collect();
        if preparations.len() < manifests.len() {
            return Progress::Unapplied;
        }
        let results = manifests.into_iter().zip(preparations).map(|(manifest, preparation)| {
            self.crd(&component.id, manifest, &preparation).unwrap_or_else(|error| {
                self.report.component(Severity::Transient, &component.id, error);
                Progress::Unapplied
            })
        });
        results.min().unwrap_or(Progress::Ready)
    }

    /// None if the CRD cannot be applied yet.
    fn prepare(&mut self, component: &str, manifest: &Manifest) -> Option<Preparation> {
        self.watch(component, manifest);
        match self.migrator.prepare(manifest).context(format_args!("cannot migrate {}", manifest.id)) {
            Ok(Preparation::Unfinished(wait)) => self.wait(component, manifest, wait),
            Ok(preparation) => return Some(preparation),
            Err(error) => self.report.component(Severity::Transient, component, error),
        }
        None
    }

    fn crd(&mut self, component: &str, manifest: &Manifest, preparation: &Preparation) -> Result<Progress> {
        self.ensure(manifest)?;
        // The rest of the component does not wait for this, since the old Deployments have just lost their version.
        if let Preparation::Done = preparation {
            match self.migrator.finish(manifest).context(format_args!("cannot migrate {}", manifest.id)) {
                Ok(None) => {}
                Ok(Some(wait)) => self.wait(component, manifest, wait),
                Err(error) => self.report.component(Severity::Transient, component, error),
            }
        }
        self.judge::<readiness::Crd>(component, manifest)
    }

    fn wait(&mut self, component: &str, manifest: &Manifest, Wait { cause, delay }: Wait) {
        self.report.component(Severity::NotReady, component, format!("{} {cause}", manifest.id));
        self.report.go_on_after(delay);
    }

    /// Whose the object is has been settled by [`obstacle`](Self::obstacle).
    fn ensure(&self, manifest: &Manifest) -> Result<bool> {
        let Manifest { id, entry, body, .. } = manifest;
        let api = self.cx.dynamic::<Dynamic>(entry.kind()).adopt();
        let api = if manifest.is_replaceable() { api.replace() } else { api };
        api.ensure_at(&entry.key(), body).context(format_args!("cannot apply {id}"))
    }

    fn judge<T: Applied>(&mut self, component: &str, manifest: &Manifest) -> Result<Progress> {
        let id = &manifest.id;
        let object = watches::read::<T>(self.cx, manifest).context(format_args!("cannot read {id}"))?;
        let Some(cause) = object.map_or(Some("does not exist yet".into()), |object| object.wait()) else {
            return Ok(Progress::Ready);
        };
        self.report.component(Severity::NotReady, component, format!("{id} {cause}"));
        Ok(Progress::Applied)
    }
}
