//! Keeps the certificate, the webhook configurations and the CRDs in step with what the replicas can answer.
//!
//! Each pass announces this replica's note, reads what is registered, reads the others' notes, and then writes. In that
//! order, and with every write a compare-and-swap, no replica can undo what another did for a reason that it has yet
//! to hear of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::{is_race, is_refusal};
use crate::configuration::Configuration;
use crate::crd::InstalledCrd;
use crate::endpoint::{digest, path_in, slug_in};
use crate::entries::{Template, are_stored_as};
use crate::members::Members;
use crate::note::{Note, PluginNote, Replicas};
use crate::route::{Purpose, Route};
use crate::routes::{Plugin, State};
use crate::shared::{Shared, View};
use crate::source::Certificates;
use crate::trust::Trust;
use bulkhead_capability::webhook::WebhookType;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind};
use bulkhead_telemetry::metrics::METRICS;

/// The pauses between two passes: while something is under way, at rest, and with no webhooks at all.
const SOON: Duration = Duration::from_secs(1);
const AT_REST: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(60);
/// For so long, readiness waits for a cache that only this replica could convert for. A URL needs no readiness.
const CONVERSION_PATIENCE: Duration = Duration::from_secs(5);

pub struct Registrar {
    shared: Arc<Shared>,
    client: Client,
    template: Template,
    certificates: Certificates,
    /// None if this is the only replica.
    members: Option<Arc<Members>>,
    trust: Trust,
    /// The last that was worked out.
    note: Note,
    /// By the path of their converter: the CRDs that name this host.
    crds: BTreeMap<String, InstalledCrd>,
    converting_since: Option<Instant>,
    was_ready: bool,
}

/// One pass.
#[derive(Default)]
struct Pass {
    plugins: BTreeMap<String, Plugin>,
    view: View,
    /// The paths in the configurations.
    registered: BTreeSet<String>,
    /// Those of them whose failure fails a request.
    fail_closed: BTreeSet<String>,
    /// It has changed what is registered, or another replica has just done so.
    is_written: bool,
    /// It waits for something that is about to happen.
    is_waiting: bool,
}

impl Pass {
    fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.plugins.values().flat_map(Plugin::all)
    }

    /// Notes how a write ended. Returns the error if it is the fault of what was written, and so of one plugin.
    fn wrote(&mut self, written: Result<bool, Error>) -> Result<Option<Error>, Error> {
        match written {
            Ok(false) => return Ok(None),
            Ok(true) => {}
            Err(error) if is_race(&error) => {}
            Err(error) if is_refusal(&error) => return Ok(Some(error)),
            Err(error) => return Err(error),
        }
        self.is_written = true;
        Ok(None)
    }

    fn unregistered(&mut self, route: &Route, reason: String) {
        self.view.unregistered.insert(route.path.clone(), reason);
    }
}

impl Registrar {
    pub fn new(
        shared: Arc<Shared>,
        template: Template,
        certificates: Certificates,
        members: Option<Arc<Members>>,
        trust: Trust,
    ) -> Self {
        let replica = std::env::var("HOSTNAME").unwrap_or_else(|_| format!("with process id {}", std::process::id()));
        Self {
            shared,
            client: certificates.client.clone(),
            template,
            certificates,
            members,
            trust,
            note: Note { replica, ..Note::default() },
            crds: BTreeMap::new(),
            converting_since: None,
            was_ready: false,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let pause = self.pass().await;
            _ = tokio::time::timeout(pause, self.shared.routes.changed.notified()).await;
        }
    }

    /// Returns the pause until the next.
    async fn pass(&mut self) -> Duration {
        // In this order, no plugin is missing from a pass that sweeps.
        self.note.started = self.shared.started.is_cancelled();
        self.note.may_lack_plugins = self.shared.may_lack_plugins.load(Ordering::SeqCst);
        let mut pass = Pass { plugins: self.shared.routes.snapshot(), ..Pass::default() };
        let has_routes = pass.routes().next().is_some();
        let renewed = if has_routes { self.renew().await } else { Ok(()) };
        self.note = self.write_note(&pass.plugins);
        let registered = self.register(&mut pass).await;
        if registered.is_err() {
            pass.view.held.clone_from(&self.shared.view.borrow().held);
        }
        for error in [renewed, registered].into_iter().filter_map(Result::err) {
            // A host with no webhooks need not have the rights for them.
            if has_routes {
                pass.view.starting.push(format!("{error:#}"));
                pass.view.problems.insert(format!("{error:#}"));
            } else {
                tracing::debug!(error = format!("{error:#}"), "cannot look for webhooks to unregister");
            }
        }

        // The API server needs a moment to act on a write.
        let is_settled = self.note.started && !pass.is_written;
        self.was_ready |= is_settled && pass.view.starting.is_empty() && pass.view.held.is_empty();
        self.note.held = !pass.view.held.is_empty();
        self.note.ready = self.was_ready && !self.note.held && !self.shared.draining.is_cancelled();
        if let Some(members) = &self.members {
            _ = members.announce(&self.note).await;
        }
        let is_under_way = pass.is_written
            || pass.is_waiting
            || self.note.held
            || self.trust.is_rotating()
            || (!self.was_ready && (has_routes || self.note.started))
            || self.shared.routes.snapshot().values().any(Plugin::is_lingering);
        let is_idle = !has_routes && pass.registered.is_empty();
        self.publish(View { is_ready: self.note.ready, ..pass.view });
        match (is_under_way, is_idle) {
            (true, _) => SOON,
            (false, false) => AT_REST,
            (false, true) => IDLE,
        }
    }

    async fn renew(&mut self) -> Result<()> {
        let newest = self.certificates.newest(self.trust.newest.as_ref()).await?;
        self.trust.offer(newest);
        self.serve();
        Ok(())
    }

    fn serve(&self) {
        let Some(served) = &self.trust.served else { return };
        let before = self.shared.certificate.send_replace(Some(served.clone()));
        if before.is_none_or(|before| !Arc::ptr_eq(&before, served)) {
            METRICS.webhook_certificate_expiry.with_label_values::<&str>(&[]).set(served.expires.as_second());
            tracing::info!(expires = %served.expires, "serving webhooks under a new certificate");
        }
    }

    fn publish(&self, view: View) {
        for problem in view.problems.difference(&self.shared.view.borrow().problems) {
            tracing::warn!(problem, "the webhooks need attention");
        }
        self.shared.view.send_replace(view);
    }

    fn write_note(&self, plugins: &BTreeMap<String, Plugin>) -> Note {
        let plugins = plugins.iter().map(|(slug, plugin)| (slug.clone(), self.plugin_note(plugin)));
        Note {
            authorities: self.trust.needed(),
            plugins: plugins
                .filter(|(_, note)| self.note.may_lack_plugins || *note != PluginNote::WITHOUT_WEBHOOKS)
                .collect(),
            ..self.note.clone()
        }
    }

    fn plugin_note(&self, plugin: &Plugin) -> PluginNote {
        let can_answer = |route: &&Arc<Route>| self.trust.served.is_some() && route.handler.waiting().is_none();
        let answers: BTreeSet<_> = plugin.all().filter(can_answer).map(|route| route.path.clone()).collect();
        let entries: Vec<_> = plugin.current.iter().flat_map(|route| self.template.entries(route)).collect();
        let wanted = if entries.is_empty() { String::new() } else { digest(&json!(entries).to_string()) };
        let (wants, keeps) = match &plugin.state {
            State::Unloaded => (None, None),
            State::Running => {
                let paths = plugin.all().map(|route| route.path.clone()).collect();
                (plugin.current.iter().all(|route| can_answer(&route)).then_some(wanted), Some(paths))
            }
            State::Stopped(kept) => (None, Some(kept.clone())),
            State::Removed => (Some(wanted), Some(BTreeSet::new())),
        };
        let converts = answers.iter().filter(|path| self.crds.contains_key(*path)).cloned().collect();
        PluginNote { wants, keeps, answers, converts }
    }

    async fn register(&mut self, pass: &mut Pass) -> Result<()> {
        let announced = match &self.members {
            Some(members) => members.announce(&self.note).await,
            None => Ok(()),
        };
        let mut configurations = Vec::new();
        for type_ in [WebhookType::Validator, WebhookType::Mutator] {
            let read = Configuration::read(&self.client, &self.template.identity, type_).await;
            configurations.push(read.context("cannot read the webhook configurations")?);
        }
        let all_crds_read = self.read_crds(pass).await;
        let others = match &self.members {
            Some(members) => announced.and(members.others().await),
            None => Ok(Vec::new()),
        };

        let mut replicas = Replicas { own: self.note.clone(), others: others.clone().unwrap_or_default() };
        if let Err(error) = &others {
            // With no word from the others, nothing is registered or swept. Conversion has to work all the same.
            replicas.own.started = false;
            let problem = format!("cannot tell what the other replicas can answer: {error}");
            if pass.routes().next().is_some() && self.crds.is_empty() {
                pass.view.starting.push(problem.clone());
            }
            pass.view.problems.insert(problem);
        }
        let needed = replicas.others.iter().flat_map(|note| note.authorities.iter().cloned()).collect();
        self.trust.observe(&bundles(&configurations, &self.crds), needed, Instant::now());
        self.write_crds(pass, &replicas).await;
        self.write_configurations(pass, &mut configurations, &replicas)
            .await
            .context("cannot register the webhooks")?;
        pass.fail_closed = configurations.iter().flat_map(Configuration::fail_closed_paths).map(Into::into).collect();
        pass.registered = configurations.iter().flat_map(Configuration::paths).map(Into::into).collect();

        let now = Instant::now();
        if all_crds_read {
            self.trust.advance(&bundles(&configurations, &self.crds), now);
            self.serve();
            self.prune(pass, now);
        }
        self.judge_readiness(pass, &replicas, now);
        Ok(())
    }

    /// Returns whether it is known of each whether it names this host.
    async fn read_crds(&mut self, pass: &mut Pass) -> bool {
        let converters: BTreeMap<_, _> =
            pass.routes().filter(|it| it.is_converter()).map(|it| (it.path.clone(), it.clone())).collect();
        let mut known = std::mem::take(&mut self.crds);
        let mut are_all_read = true;
        for (path, route) in converters {
            let fault = match InstalledCrd::read(&self.client, &route.name, known.remove(&path)).await {
                Ok(Some(crd)) => match crd.check_names(&self.template, &path) {
                    Ok(()) => {
                        self.crds.insert(path, crd);
                        continue;
                    }
                    Err(fault) => {
                        format!("{fault}: apply `bulkhead crds`, with this host's --webhook-service or --webhook-url")
                    }
                },
                Ok(None) => "it is not installed: apply `bulkhead crds`".into(),
                Err(error) => {
                    // A right that one plugin's CRD lacks must not keep the certificate from being renewed.
                    are_all_read &= error.kind == ErrorKind::Forbidden;
                    error.message
                }
            };
            if pass.plugins[slug_in(&path)].state == State::Running {
                pass.view.problems.insert(format!("the CRD {} is not converted here: {fault}", route.name));
                pass.unregistered(&route, format!("its CRD does not name it: {fault}"));
            }
        }
        are_all_read
    }

    async fn write_crds(&mut self, pass: &mut Pass, replicas: &Replicas) {
        for (path, crd) in &mut self.crds {
            let Some(route) = pass.routes().find(|route| route.path == *path).cloned() else { continue };
            let name = &route.name;
            if !pass.plugins[slug_in(path)].current.iter().any(|route| route.path == *path) {
                pass.view.problems.insert(format!(
                    "the converter of {name} has been removed, and answers only until this host stops: without it, those \
                     objects cannot be read and their namespaces cannot be deleted, so bring it back or delete the CRD"
                ));
            }
            if let Some(replica) = replicas.behind(path).filter(|_| crd.bundle().is_null()) {
                pass.unregistered(&route, format!("the replica {replica} has not loaded the plugin"));
                pass.is_waiting = true;
            } else if self.trust.served.is_some() {
                let written = crd.set(&self.client, &self.template, path, self.trust.bundle_for(crd.bundle())).await;
                if let Ok(Some(error)) | Err(error) = pass.wrote(written) {
                    pass.view.problems.insert(format!("cannot write the caBundle of the CRD {name}: {error}"));
                    pass.unregistered(&route, format!("its CRD cannot be written: {error}"));
                }
            }
        }
    }

    /// A write that fails for one plugin does not keep the others' from being tried, unless the server does not answer.
    async fn write_configurations(
        &self,
        pass: &mut Pass,
        configurations: &mut [Configuration],
        replicas: &Replicas,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        for configuration in configurations {
            for slug in configuration.slugs().into_iter().chain(pass.plugins.keys().cloned()).collect::<BTreeSet<_>>() {
                match self.write_entries(pass, configuration, &slug, replicas).await {
                    Err(error) if error.code == 0 => return Err(error),
                    written => outcome = outcome.and(written),
                }
            }
        }
        outcome
    }

    async fn write_entries(
        &self,
        pass: &mut Pass,
        configuration: &mut Configuration,
        slug: &str,
        replicas: &Replicas,
    ) -> Result<(), Error> {
        let mut routes = pass.plugins.get(slug).map(|plugin| plugin.current.clone()).unwrap_or_default();
        routes.retain(|it| matches!(&it.purpose, Purpose::Admission { spec, .. } if spec.type_ == configuration.type_));
        let stored = configuration.entries_of(slug);
        let wanted: Vec<_> = routes.iter().flat_map(|route| self.template.entries(route)).collect();
        let finish = |entries: &[Value]| self.finish(entries, &stored, replicas);

        let mut objection = self.objection(slug, replicas);
        if objection.is_none() {
            let written = configuration.set(slug, finish(&wanted)).await;
            if let Some(error) = pass.wrote(written)? {
                pass.view.problems.insert(format!("the API server refuses the webhooks of {slug}: {error}"));
                objection = Some(format!("the API server refuses it: {error}"));
            }
        } else {
            pass.is_waiting |= !are_stored_as(&finish(&wanted), &stored);
        }
        if objection.is_some() {
            let written = configuration.set(slug, finish(&stored)).await;
            pass.wrote(written)?;
        }

        let stored = configuration.entries_of(slug);
        for route in &routes {
            let own: Vec<_> = stored.iter().filter(|it| path_in(&it["clientConfig"]) == route.path).cloned().collect();
            if own.is_empty() || !are_stored_as(&finish(&self.template.entries(route)), &own) {
                let lacking = replicas.without(&route.path).map(|it| format!("the replica {it} does not have it"));
                let reason = objection.clone().or(lacking).unwrap_or_else(|| "another replica is writing".into());
                let state = if own.is_empty() { "not registered" } else { "registered as in an earlier version" };
                pass.unregistered(route, format!("it is {state}, since {reason}"));
            }
        }
        Ok(())
    }

    fn objection(&self, slug: &str, replicas: &Replicas) -> Option<String> {
        if self.shared.draining.is_cancelled() {
            return Some("this replica is stopping".into());
        }
        let unknown = || (!self.trust.knows_all_in_use()).then(|| "the replicas have different CAs".into());
        replicas.objection(slug).or_else(unknown)
    }

    /// Those of the entries that every replica can come to answer, each with this endpoint and with its `caBundle`.
    fn finish(&self, entries: &[Value], stored: &[Value], replicas: &Replicas) -> Vec<Value> {
        let bundle = self.trust.bundle_for(stored.first().map_or(&Value::Null, |it| &it["clientConfig"]["caBundle"]));
        let finish = |entry: &Value| {
            let path = path_in(&entry["clientConfig"]);
            let mut finished = Some(entry).filter(|it| it.is_object() && replicas.without(path).is_none())?.clone();
            finished["clientConfig"] = self.template.endpoint.client_config(path);
            if !bundle.is_null() {
                finished["clientConfig"]["caBundle"] = bundle.clone();
            }
            Some(finished)
        };
        entries.iter().filter_map(finish).collect()
    }

    fn is_called(&self, pass: &Pass, path: &str) -> bool {
        pass.registered.contains(path) || self.crds.get(path).is_some_and(|crd| !crd.bundle().is_null())
    }

    fn prune(&self, pass: &Pass, now: Instant) {
        self.shared.routes.prune(now, |plugin, retired| {
            let Some(passed) = pass.plugins.get(slug_in(&retired.path)) else { return true };
            let has_changed = !plugin.current.iter().map(Arc::as_ptr).eq(passed.current.iter().map(Arc::as_ptr));
            let is_replaced = plugin.current.iter().any(|route| {
                route.path == retired.path
                    && route.handler.waiting().is_none()
                    && !pass.view.unregistered.contains_key(&route.path)
            });
            has_changed || (self.is_called(pass, &retired.path) && !is_replaced)
        });
    }

    fn judge_readiness(&mut self, pass: &mut Pass, replicas: &Replicas, now: Instant) {
        // A webhook whose failures are ignored is not worth holding up a rollout for.
        let called = pass.fail_closed.iter().chain(replicas.converted_elsewhere()).collect::<BTreeSet<_>>();
        let lacking = called.into_iter().filter(|it| !self.note.answers(it) && replicas.is_answered_elsewhere(it));
        pass.view.held = lacking
            .map(|path| format!("the API server calls the webhook {path}, which only other replicas have"))
            .collect();

        let is_failing = pass.routes().any(|it| it.is_converter() && pass.view.unregistered.contains_key(&it.path));
        if self.trust.served.is_some() && !self.trust.is_trusted() && !is_failing {
            pass.view.starting.push("the API server has yet to trust the webhooks' certificate".into());
        }
        for route in pass.routes() {
            route.metrics.registered.set(self.is_called(pass, &route.path).into());
        }

        let converters: Vec<_> = pass.routes().filter(|route| route.is_converter()).cloned().collect();
        self.converting_since = (!converters.is_empty()).then(|| self.converting_since.unwrap_or(now));
        if self.converting_since.is_some_and(|since| now - since >= CONVERSION_PATIENCE) {
            let is_sole = |it: &Arc<Route>| !replicas.is_answered_elsewhere(&it.path);
            pass.view.sole_converters = converters.into_iter().filter(is_sole).collect();
        }
    }
}

/// A CRD that has no `caBundle` yet calls no replica, under whichever certificate.
fn bundles<'a>(configurations: &'a [Configuration], crds: &'a BTreeMap<String, InstalledCrd>) -> Vec<&'a Value> {
    let of_crds = crds.values().map(InstalledCrd::bundle).filter(|bundle| !bundle.is_null());
    let mut bundles: Vec<_> = configurations.iter().flat_map(Configuration::bundles).chain(of_crds).collect();
    bundles.dedup();
    bundles
}
