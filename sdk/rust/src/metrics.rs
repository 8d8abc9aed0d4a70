//! A plugin's own Prometheus metrics.

use crate::selector::strings;
use crate::wit::manifest::{Manifest, MetricType};
use crate::{log, wit};

/// A metric, to declare with [`Plugin::metric`](crate::Plugin::metric). The host adds the label `plugin`.
///
/// ```no_run
/// # use bulkhead_sdk::Metric;
/// const BACKUPS: Metric = Metric::counter("backups_total", "Backups taken.").labels(&["result"]);
/// BACKUPS.report(&["ok"], 1.0);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Metric {
    name: &'static str,
    help: &'static str,
    type_: Type,
    labels: &'static [&'static str],
}

#[derive(Clone, Copy, Debug)]
enum Type {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
}

impl Metric {
    /// A total that only rises.
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, help, type_: Type::Counter, labels: &[] }
    }

    /// A current value.
    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { name, help, type_: Type::Gauge, labels: &[] }
    }

    /// A distribution, with the rising upper bounds of its buckets.
    pub const fn histogram(name: &'static str, help: &'static str, buckets: &'static [f64]) -> Self {
        Self { name, help, type_: Type::Histogram(buckets), labels: &[] }
    }

    /// The names of its labels.
    pub const fn labels(self, labels: &'static [&'static str]) -> Self {
        Self { labels, ..self }
    }

    /// Adds the value to a counter, sets a gauge to it, or counts it in a histogram. A refusal is logged.
    pub fn report(&self, labels: &[&str], value: f64) {
        self.log_refusal(wit::metrics::report(self.name, &strings(labels.iter().copied()), value));
    }

    /// Removes the series with these label values.
    pub fn forget(&self, labels: &[&str]) {
        self.log_refusal(wit::metrics::forget(self.name, &strings(labels.iter().copied())));
    }

    fn log_refusal(&self, result: Result<(), wit::types::Error>) {
        if let Err(error) = result {
            log::warn!(metric = self.name, error = error.message; "a metric was not updated");
        }
    }

    pub(crate) fn declare(&self, manifest: &Manifest) {
        let type_ = match self.type_ {
            Type::Counter => MetricType::Counter,
            Type::Gauge => MetricType::Gauge,
            Type::Histogram(buckets) => MetricType::Histogram(buckets.into()),
        };
        manifest.add_metric(self.name, self.help, &type_, &strings(self.labels.iter().copied()));
    }
}
