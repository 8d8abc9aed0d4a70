//! The webhooks of one version of one plugin, joined to the sandbox.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Loaded;
use crate::recording::{FailureRecorder, RecordedReview};
use bulkhead_budget::Account;
use bulkhead_capability::log::{PluginLog, RunLog};
use bulkhead_capability::metrics::PluginMetrics;
use bulkhead_capability::recording::CallLog;
use bulkhead_capability::webhook::{GrantedWebhook, Review, Reviewed};
use bulkhead_capability::{Authorizer, Grant, Limits, ReviewScope, Session};
use bulkhead_runtime::controller::{Controller, ControllerSpec, Readiness, Run};
use bulkhead_sandbox::Guest;
use bulkhead_telemetry::logging::Level;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::traces::Span;
use bulkhead_webhook::{Handler, Route};

/// How often a review that waits for its watches looks at them.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What the reviews of a version share with its reconciles. A route holds this and not the controllers, since it may
/// outlive them.
#[derive(Clone)]
pub struct Common {
    pub account: Arc<Account>,
    pub authorizer: Arc<Authorizer>,
    pub config: Arc<str>,
    pub log: Arc<PluginLog>,
    pub metrics: Arc<PluginMetrics>,
    pub limits: Limits,
    pub recorder: Option<Arc<FailureRecorder>>,
}

#[derive(Default)]
pub struct Reviews {
    pub routes: Vec<Arc<Route>>,
    /// Each keeps the watches of one webhook, and has no keys.
    pub watchers: Vec<Arc<Controller>>,
    guests: Vec<Arc<Guest>>,
}

impl Reviews {
    /// A plugin in dry run gets only its converters, since a verdict or a patch changes what is stored.
    pub fn start(
        loaded: &Loaded,
        common: &Common,
        watch: impl Fn(ControllerSpec) -> Arc<Controller>,
    ) -> anyhow::Result<Self> {
        let mut reviews = Self::default();
        let specs = &loaded.manifest.webhooks;
        if specs.is_empty() {
            return Ok(reviews);
        }
        let common = Arc::new(common.clone());
        let crds = loaded.manifest.crds()?;
        let handler = |name: &str, guest: &Arc<Guest>, watcher| {
            Box::new(Reviewer { name: name.into(), common: common.clone(), guest: guest.clone(), watcher })
        };

        if !specs.admission.is_empty() && !common.authorizer.dry_run {
            let guest = reviews.add_guest(loaded, &common);
            for GrantedWebhook { spec, matches } in &loaded.webhooks {
                let watcher = (!spec.watches.is_empty()).then(|| {
                    let name = format!("webhook-{}", spec.name);
                    watch(ControllerSpec { watches: spec.watches.clone(), ..ControllerSpec::new(name) })
                });
                reviews.watchers.extend(watcher.clone());
                let handler = handler(&spec.name, &guest, watcher);
                let route = Route::admission(&common.account, spec.clone(), matches.clone(), handler);
                reviews.routes.push(Arc::new(route));
            }
        }
        if !specs.converters.is_empty() {
            // With slots of its own, so that a validator which hangs does not make objects unreadable.
            let guest = reviews.add_guest(loaded, &common);
            for crd in crds.iter().filter(|crd| specs.converts(crd)) {
                let name = crd["metadata"]["name"].as_str().unwrap_or_default();
                reviews.routes.push(Arc::new(Route::conversion(&common.account, crd, handler(name, &guest, None))));
            }
        }
        Ok(reviews)
    }

    fn add_guest(&mut self, loaded: &Loaded, common: &Common) -> Arc<Guest> {
        let guest = Arc::new(Guest::for_reviews(common.account.clone(), loaded.program.clone(), common.limits));
        self.guests.push(guest.clone());
        let session = Session::describing(common.config.clone(), common.log.of(None));
        let warming = guest.clone();
        tokio::spawn(async move { warming.warm_up(session).await });
        guest
    }

    pub fn drop_idle(&self) {
        self.guests.iter().for_each(|guest| guest.drop_idle());
    }
}

/// Answers the reviews of one webhook or converter.
struct Reviewer {
    name: Arc<str>,
    common: Arc<Common>,
    guest: Arc<Guest>,
    watcher: Option<Arc<Controller>>,
}

impl Handler for Reviewer {
    fn waiting(&self) -> Option<String> {
        match self.watcher.as_ref()?.readiness() {
            Readiness::Starting => Some("its caches are being filled".into()),
            Readiness::Waiting(reason) => Some(reason.message),
            Readiness::Ready => None,
        }
    }

    fn watches_under(&self) -> Option<&Grant> {
        self.watcher.as_ref().map(|_| &self.common.authorizer.grant)
    }

    fn review(&self, review: Review, deadline: Instant) -> BoxFuture<'_, Result<Reviewed, String>> {
        Box::pin(async move {
            if let Some(reviewed) = self.common.authorizer.hidden.answer(&review) {
                return Ok(reviewed);
            }
            let Common { account, log, recorder, .. } = &*self.common;
            let key = review.key().clone();
            let span = Span::root("review", || {
                let plugin = account.usage.plugin().into();
                [
                    ("bulkhead.plugin", plugin),
                    ("bulkhead.webhook", self.name.to_string()),
                    ("bulkhead.key", key.to_string()),
                ]
            });
            let recording =
                recorder.clone().map(|recorder| (recorder.call_log(), RecordedReview::of(&review), recorder));
            let call_log = recording.as_ref().map(|(call_log, ..)| call_log.clone());

            let reader = self.watcher.clone().map(|watcher| Run::reading(watcher, key.clone()));
            let mut notes = reader.as_ref().map(|reader| reader.notes.clone());
            if let Review::Admission(it) = &review
                && it.request.kind.kind == "Secret"
            {
                let notes = notes.get_or_insert_default();
                it.request
                    .object
                    .iter()
                    .chain(&it.request.old_object)
                    .for_each(|secret| notes.gave_secret_json(secret));
            }
            let log = log.of_review(self.name.clone(), key.clone(), notes.clone());

            let reviewed = timeout_at(deadline, self.call(review, reader, log.clone(), span.clone(), call_log)).await;
            let reviewed = reviewed.unwrap_or_else(|_| Err(self.explain_timeout()));
            let Err(error) = reviewed else {
                span.end(None);
                return reviewed;
            };
            // The message goes to the API server's client too.
            let shown = notes.map_or_else(|| error.clone(), |notes| notes.redact(&error).into_owned());
            span.end(Some(&shown));
            log.report(Level::Warn, "review failed", Some(&shown));
            if let Some((call_log, review, recorder)) = recording {
                let name = self.name.clone();
                // The API server is waiting, and need not wait for the disk.
                tokio::spawn(
                    async move { recorder.save_review(&name, key, review, call_log.take(), error, &log).await },
                );
            }
            Err(shown)
        })
    }
}

impl Reviewer {
    async fn call(
        &self,
        review: Review,
        reader: Option<Run>,
        log: Arc<RunLog>,
        span: Span,
        call_log: Option<CallLog>,
    ) -> Result<Reviewed, String> {
        // An empty cache would pass for a cluster with no objects.
        while self.waiting().is_some() {
            sleep(POLL_INTERVAL).await;
        }
        let Common { authorizer, config, metrics, limits, .. } = &*self.common;
        let scope = ReviewScope { limits: *limits, authorizer: authorizer.clone(), metrics: metrics.clone(), reader };
        let session = Session::reviewing(config.clone(), log, scope, review, span, call_log);
        self.guest.review(session, &CancellationToken::new()).await
    }

    fn explain_timeout(&self) -> String {
        if let Some(reason) = self.waiting() {
            return format!("the webhook cannot answer yet: {reason}");
        }
        METRICS.aborts.with_label_values(&[self.common.account.usage.plugin(), "timeout"]).inc();
        "it did not answer within the webhook's timeout".into()
    }
}
