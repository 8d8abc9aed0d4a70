//! The `metrics` import: a plugin's own series.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts};
use serde::Serialize;

use crate::{Call, ReviewScope, Scope};
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_telemetry::metrics::HOST_PREFIXES;

const LONGEST_LABEL_VALUE: usize = 256;
/// The library knows a series by its label values run together, so `ab`, `c` and `a`, `bc` would be one. This further
/// label, which is never shown, keeps them apart.
const LENGTHS: &str = "__lengths";

#[derive(Clone, Debug, Serialize)]
pub struct MetricSpec {
    pub name: String,
    pub help: String,
    #[serde(rename = "type")]
    pub type_: MetricType,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram(Vec<f64>),
}

enum Metric {
    Counter(CounterVec),
    Gauge(GaugeVec),
    Histogram(HistogramVec),
}

impl Metric {
    fn new(plugin: &str, spec: &MetricSpec) -> anyhow::Result<Self> {
        let MetricSpec { name, help, type_, labels } = spec;
        // A histogram's series add `_count` and the like to its name.
        let reserved = HOST_PREFIXES.iter().find(|prefix| format!("{name}_").starts_with(**prefix));
        anyhow::ensure!(reserved.is_none(), "names that start with {} are the host's", reserved.unwrap_or(&""));
        anyhow::ensure!(name.len() <= 128 && help.len() <= 1024, "its name may have 128 bytes, and its help 1024");
        anyhow::ensure!(
            labels.len() <= 16 && labels.iter().all(|it| it.len() <= 64),
            "it may have 16 labels of 64 bytes"
        );
        let taken = labels.iter().find(|label| matches!(label.as_str(), "plugin" | "le") || label.starts_with("__"));
        anyhow::ensure!(taken.is_none(), "the label {} is taken", taken.map_or("", String::as_str));

        let options = Opts::new(name, help).const_label("plugin", plugin);
        let labels: Vec<_> = [LENGTHS].into_iter().chain(labels.iter().map(String::as_str)).collect();
        Ok(match type_ {
            MetricType::Counter => Self::Counter(CounterVec::new(options, &labels)?),
            MetricType::Gauge => Self::Gauge(GaugeVec::new(options, &labels)?),
            MetricType::Histogram(buckets) => {
                let rising = buckets.iter().all(|bound| bound.is_finite()) && buckets.is_sorted_by(|a, b| a < b);
                anyhow::ensure!(rising && (1..=32).contains(&buckets.len()), "it needs 1 to 32 rising buckets");
                Self::Histogram(HistogramVec::new(HistogramOpts::from(options).buckets(buckets.clone()), &labels)?)
            }
        })
    }

    fn report(&self, labels: &[String], value: f64) -> prometheus::Result<()> {
        let labels = &with_lengths(labels);
        match self {
            Self::Counter(_) if !(value >= 0.0 && value.is_finite()) => {
                Err(prometheus::Error::Msg("a counter only rises".into()))
            }
            Self::Counter(all) => all.get_metric_with_label_values(labels).map(|series| series.inc_by(value)),
            Self::Gauge(all) => all.get_metric_with_label_values(labels).map(|series| series.set(value)),
            Self::Histogram(all) => all.get_metric_with_label_values(labels).map(|series| series.observe(value)),
        }
    }

    fn forget(&self, labels: &[String]) {
        let labels = &with_lengths(labels);
        _ = match self {
            Self::Counter(all) => all.remove_label_values(labels),
            Self::Gauge(all) => all.remove_label_values(labels),
            Self::Histogram(all) => all.remove_label_values(labels),
        };
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut families = match self {
            Self::Counter(all) => all.collect(),
            Self::Gauge(all) => all.collect(),
            Self::Histogram(all) => all.collect(),
        };
        for series in families.iter_mut().flat_map(MetricFamily::mut_metric) {
            let shown = series.take_label().into_iter().filter(|label| label.name() != LENGTHS).collect();
            series.set_label(shown);
        }
        families
    }
}

fn with_lengths(values: &[String]) -> Vec<String> {
    [format!("{:?}", values.iter().map(String::len).collect::<Vec<_>>())]
        .into_iter()
        .chain(values.iter().cloned())
        .collect()
}

impl MetricType {
    /// How many series a scrape shows for one set of label values.
    fn series(&self) -> usize {
        match self {
            Self::Counter | Self::Gauge => 1,
            // With the open bucket, the sum and the count.
            Self::Histogram(buckets) => buckets.len() + 3,
        }
    }
}

pub struct PluginMetrics {
    /// Each with its series for one set of label values.
    declared: BTreeMap<String, (Metric, usize)>,
    reported: Mutex<Reported>,
}

#[derive(Default)]
struct Reported {
    /// A metric's name and label values.
    ids: HashSet<(String, Vec<String>)>,
    series: usize,
}

impl PluginMetrics {
    pub fn new(plugin: &str, specs: &[MetricSpec]) -> anyhow::Result<Self> {
        let mut declared = BTreeMap::new();
        for spec in specs {
            let metric = Metric::new(plugin, spec).map_err(|error| error.context(format!("metric {:?}", spec.name)))?;
            if spec.labels.is_empty() && matches!(metric, Metric::Counter(_)) {
                // Its first rise shows in a rate only if it was there before.
                metric.report(&[], 0.0)?;
            }
            anyhow::ensure!(
                declared.insert(spec.name.clone(), (metric, spec.type_.series())).is_none(),
                "two metrics are named {:?}",
                spec.name
            );
        }
        Ok(Self { declared, reported: Mutex::default() })
    }

    /// Adds its series to those of others. Where another plugin has a name as another type, the first one keeps it.
    pub fn collect_into(&self, families: &mut BTreeMap<String, MetricFamily>) {
        let own = self.declared.values().flat_map(|(metric, _)| metric.collect());
        for mut family in own.filter(|it| !it.get_metric().is_empty()) {
            match families.get_mut(family.name()) {
                None => drop(families.insert(family.name().into(), family)),
                Some(first) if first.get_field_type() == family.get_field_type() => {
                    first.mut_metric().extend(family.take_metric())
                }
                Some(_) => {}
            }
        }
    }

    fn find(&self, name: &str) -> Result<&(Metric, usize), Error> {
        self.declared
            .get(name)
            .ok_or_else(|| Error::bad_request(format_args!("the plugin declares no metric {name:?}")))
    }
}

#[derive(Serialize)]
pub struct Report {
    pub name: String,
    pub labels: Vec<String>,
    pub value: f64,
}

impl Call for Report {
    const NAME: &'static str = "metrics.report";
    type Reply = ();

    async fn perform(self, Scope { plugin, .. }: &mut Scope) -> Result<(), Error> {
        self.report(&plugin.metrics, plugin.limits.metric_series)
    }

    async fn perform_in_review(self, scope: &ReviewScope) -> Result<(), Error> {
        self.report(&scope.metrics, scope.limits.metric_series)
    }
}

impl Report {
    fn report(self, metrics: &PluginMetrics, most: u32) -> Result<(), Error> {
        let (metric, series) = metrics.find(&self.name)?;
        if self.labels.iter().any(|value| value.len() > LONGEST_LABEL_VALUE) {
            return Err(Error::bad_request(format_args!("a label's value may have {LONGEST_LABEL_VALUE} bytes")));
        }
        let id = (self.name, self.labels);
        let mut reported = metrics.reported.lock();
        if reported.series + series > most as usize && !reported.ids.contains(&id) {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format_args!("the plugin may have {most} series (limits.metricSeries)"),
            ));
        }
        metric.report(&id.1, self.value).map_err(|error| match error {
            prometheus::Error::InconsistentCardinality { .. } => Error::bad_request("give one value for each label"),
            error => Error::bad_request(error),
        })?;
        if reported.ids.insert(id) {
            reported.series += series;
        }
        Ok(())
    }
}

#[derive(Serialize)]
pub struct Forget {
    pub name: String,
    pub labels: Vec<String>,
}

impl Call for Forget {
    const NAME: &'static str = "metrics.forget";
    type Reply = ();

    async fn perform(self, Scope { plugin, .. }: &mut Scope) -> Result<(), Error> {
        self.forget(&plugin.metrics)
    }

    async fn perform_in_review(self, scope: &ReviewScope) -> Result<(), Error> {
        self.forget(&scope.metrics)
    }
}

impl Forget {
    fn forget(self, metrics: &PluginMetrics) -> Result<(), Error> {
        let (metric, series) = metrics.find(&self.name)?;
        let mut reported = metrics.reported.lock();
        metric.forget(&self.labels);
        if reported.ids.remove(&(self.name, self.labels)) {
            reported.series -= series;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_that_run_together_alike_are_two_series() {
        let labels = vec!["one".into(), "other".into()];
        let spec = MetricSpec { name: "size".into(), help: "Size.".into(), type_: MetricType::Gauge, labels };
        let metric = Metric::new("p", &spec).unwrap();
        metric.report(&["ab".into(), "c".into()], 1.0).unwrap();
        metric.report(&["a".into(), "bc".into()], 2.0).unwrap();
        let text = prometheus::TextEncoder::new().encode_to_string(&metric.collect()).unwrap();
        assert!(
            text.contains(r#"size{one="ab",other="c",plugin="p"} 1"#) && text.contains(r#"plugin="p"} 2"#),
            "{text}"
        );
    }
}
