//! One webhook or converter of one version of a plugin.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bulkhead_budget::Account;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge};
use serde_json::Value;
use tokio::time::Instant;

use crate::endpoint::{admission_path, conversion_path};
use bulkhead_capability::Grant;
use bulkhead_capability::webhook::{Match, Review, Reviewed, WebhookSpec};
use bulkhead_runtime::cluster::Kind;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::WebhookStatus;

/// Answers the reviews of one route.
pub trait Handler: Send + Sync {
    /// Why it could not answer now.
    fn waiting(&self) -> Option<String>;

    /// The grant under which it watches. None if it has no watches.
    fn watches_under(&self) -> Option<&Grant>;

    /// Ends by the deadline, whatever it has to wait for. It logs a failure itself.
    fn review(&self, review: Review, deadline: Instant) -> BoxFuture<'_, Result<Reviewed, String>>;
}

pub struct Route {
    pub(crate) path: String,
    /// Of the webhook, or of the converter's CRD.
    pub(crate) name: Arc<str>,
    pub(crate) purpose: Purpose,
    pub(crate) handler: Box<dyn Handler>,
    /// What a large review counts against.
    pub(crate) account: Arc<Account>,
    pub(crate) metrics: RouteMetrics,
    pub(crate) last_failure: Mutex<Option<String>>,
    /// Whether its latest review failed.
    pub(crate) is_failing: AtomicBool,
}

pub(crate) enum Purpose {
    Admission { spec: Box<WebhookSpec>, matches: Vec<Match> },
    Conversion { group: String, kind: String },
}

/// The series of one path, looked up once.
pub(crate) struct RouteMetrics {
    pub answered: IntCounter,
    pub failed: IntCounter,
    pub denied: IntCounter,
    pub in_flight: IntGauge,
    pub latency: Histogram,
    pub registered: IntGauge,
}

impl Route {
    pub fn admission(
        account: &Arc<Account>,
        spec: WebhookSpec,
        matches: Vec<Match>,
        handler: Box<dyn Handler>,
    ) -> Self {
        let path = admission_path(account.usage.plugin(), spec.type_, &spec.name);
        let name = spec.name.as_str().into();
        Self::new(account, path, name, Purpose::Admission { spec: Box::new(spec), matches }, handler)
    }

    pub fn conversion(account: &Arc<Account>, crd: &Value, handler: Box<dyn Handler>) -> Self {
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let name = text(&crd["metadata"]["name"]);
        let purpose =
            Purpose::Conversion { group: text(&crd["spec"]["group"]), kind: text(&crd["spec"]["names"]["kind"]) };
        Self::new(account, conversion_path(account.usage.plugin(), &name), name.into(), purpose, handler)
    }

    fn new(account: &Arc<Account>, path: String, name: Arc<str>, purpose: Purpose, handler: Box<dyn Handler>) -> Self {
        let metrics = RouteMetrics {
            answered: METRICS.webhook_requests.with_label_values(&[path.as_str(), "200"]),
            failed: METRICS.webhook_requests.with_label_values(&[path.as_str(), "500"]),
            denied: METRICS.webhook_denials.with_label_values(&[&path]),
            in_flight: METRICS.webhook_in_flight.with_label_values(&[&path]),
            latency: METRICS.webhook_latency.with_label_values(&[&path]),
            registered: METRICS.webhook_registered.with_label_values(&[&path]),
        };
        Self {
            path,
            name,
            purpose,
            handler,
            account: account.clone(),
            metrics,
            last_failure: Mutex::default(),
            is_failing: false.into(),
        }
    }

    /// None for a converter.
    pub(crate) fn matches(&self) -> &[Match] {
        if let Purpose::Admission { matches, .. } = &self.purpose { matches } else { &[] }
    }

    pub(crate) fn is_converter(&self) -> bool {
        matches!(self.purpose, Purpose::Conversion { .. })
    }

    pub(crate) fn converts(&self, watched: &Kind) -> bool {
        matches!(&self.purpose, Purpose::Conversion { group, kind } if group == watched.group() && *kind == watched.kind)
    }

    /// Whether it is only about kinds of its plugin's own.
    pub(crate) fn is_own(&self) -> bool {
        self.matches().iter().all(|it| it.is_own)
    }

    /// Whether it is asked about the very requests that `other` is.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.path == other.path && self.matches() == other.matches()
    }

    /// `unregistered` is why the API server does not call it.
    pub(crate) fn status(&self, unregistered: Option<&String>) -> WebhookStatus {
        let type_ = match &self.purpose {
            Purpose::Admission { spec, .. } if spec.mutates() => "mutator",
            Purpose::Admission { .. } => "validator",
            Purpose::Conversion { .. } => "converter",
        };
        let lines = self.matches().iter().flat_map(|it| it.rules.iter().map(move |rule| (rule, it.failure_policy)));
        WebhookStatus {
            name: self.name.to_string(),
            type_: type_.into(),
            matches: lines.map(|(rule, policy)| format!("{rule}; failurePolicy: {policy:?}")).collect(),
            waiting: self.handler.waiting().or_else(|| unregistered.cloned()),
            reviews: self.metrics.answered.get() + self.metrics.failed.get(),
            denials: self.metrics.denied.get(),
            failures: self.metrics.failed.get(),
            last_failure: self.last_failure.lock().clone(),
            is_failing: self.is_failing.load(Ordering::Relaxed),
        }
    }
}
