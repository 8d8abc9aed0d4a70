//! The host's Prometheus metrics. Where controller-runtime has one, it has the same name and labels here.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::proto::MetricFamily;
use prometheus::{
    CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry,
};
use rustix::time::{ClockId, clock_gettime};

use crate::status::{MemoryStatus, PluginMemory};

/// A plugin's own metrics may not start with these.
pub const HOST_PREFIXES: [&str; 6] =
    ["bulkhead_", "controller_runtime_", "workqueue_", "rest_client_", "leader_election_", "process_"];

const SECONDS: [f64; 17] =
    [0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1000.0];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// Declares each metric once: its field, type, name, labels and help.
macro_rules! metrics {
    ($($visibility:vis $field:ident: $type:ident = $name:literal [$($label:literal),*] $help:literal;)+) => {
        pub struct Metrics {
            registry: Registry,
            $($visibility $field: $type,)+
        }

        impl Metrics {
            fn new() -> Self {
                let registry = Registry::new();
                #[cfg(target_os = "linux")]
                register(&registry, Box::new(prometheus::process_collector::ProcessCollector::for_self()));
                $(
                    let $field = $type::new(metrics!(@options $type $name $help), &[$($label),*]).expect("a valid metric");
                    register(&registry, Box::new($field.clone()));
                )+
                Self { registry, $($field,)+ }
            }

            /// Removes the series of a plugin that is gone.
            pub fn forget_plugin(&self, plugin: &str) {
                $(forget_plugin(&self.$field, plugin);)+
            }
        }
    };
    (@options HistogramVec $name:literal $help:literal) => { HistogramOpts::new($name, $help).buckets(SECONDS.into()) };
    (@options $other:ident $name:literal $help:literal) => { Opts::new($name, $help) };
}

metrics! {
    reconciles: IntCounterVec = "controller_runtime_reconcile_total" ["controller", "result"] "Reconciles, by result.";
    errors: IntCounterVec = "controller_runtime_reconcile_errors_total" ["controller"] "Reconciles that failed.";
    terminal_errors: IntCounterVec = "controller_runtime_terminal_reconcile_errors_total" ["controller"] "Reconciles that gave up.";
    reconcile_time: HistogramVec = "controller_runtime_reconcile_time_seconds" ["controller"] "How long reconciles take.";
    workers: IntGaugeVec = "controller_runtime_active_workers" ["controller"] "Reconciles under way.";
    most_workers: IntGaugeVec = "controller_runtime_max_concurrent_reconciles" ["controller"] "Reconciles that may run at once.";
    depth: IntGaugeVec = "workqueue_depth" ["name", "controller"] "Keys that wait for a worker.";
    adds: IntCounterVec = "workqueue_adds_total" ["name", "controller"] "Keys queued.";
    retries: IntCounterVec = "workqueue_retries_total" ["name", "controller"] "Retries after a failure.";
    waited: HistogramVec = "workqueue_queue_duration_seconds" ["name", "controller"] "How long keys wait for a worker.";
    worked: HistogramVec = "workqueue_work_duration_seconds" ["name", "controller"] "How long keys are worked on.";
    unfinished: GaugeVec = "workqueue_unfinished_work_seconds" ["name", "controller"] "The summed age of the reconciles under way.";
    longest_running: GaugeVec = "workqueue_longest_running_processor_seconds" ["name", "controller"] "The age of the oldest reconcile under way.";
    pub webhook_requests: IntCounterVec = "controller_runtime_webhook_requests_total" ["webhook", "code"] "Reviews that were answered (200) or failed (500).";
    pub webhook_latency: HistogramVec = "controller_runtime_webhook_latency_seconds" ["webhook"] "How long reviews take.";
    pub webhook_in_flight: IntGaugeVec = "controller_runtime_webhook_requests_in_flight" ["webhook"] "Reviews under way.";
    pub leading: IntGaugeVec = "leader_election_master_status" ["name"] "1 if this replica holds the Lease, 0 if it stands by.";
    pub requests: IntCounterVec = "rest_client_requests_total" ["code", "method", "host"] "Requests to the API server.";

    pub controller_ready: IntGaugeVec = "bulkhead_controller_ready" ["controller"] "1 if the controller's watches are filled, 0 while it waits.";
    failing_keys: IntGaugeVec = "bulkhead_failing_keys" ["controller"] "Keys that have failed twice in a row or more, or have given up.";
    fights: IntGaugeVec = "bulkhead_fights" ["controller"] "Objects in which a key and another writer keep undoing each other.";
    pub webhook_denials: IntCounterVec = "bulkhead_webhook_denials_total" ["webhook"] "Requests that the webhook denied.";
    pub webhook_registered: IntGaugeVec = "bulkhead_webhook_registered" ["webhook"] "1 if the API server calls the webhook.";
    pub webhook_certificate_expiry: IntGaugeVec = "bulkhead_webhook_certificate_expiry_timestamp_seconds" [] "When the certificate that is served expires.";
    pub log_level: IntGaugeVec = "bulkhead_log_level" ["level"] "1 for the host's log level.";
    pub lists: IntCounterVec = "bulkhead_watch_lists_total" ["resource"] "Full lists begun to fill a cache.";
    pub watch_errors: IntCounterVec = "bulkhead_watch_errors_total" ["resource"] "Failed attempts to list or watch.";
    pub caches: IntGaugeVec = "bulkhead_caches" ["resource"] "Caches, each with one watch at the API server.";
    pub stale_caches: IntGaugeVec = "bulkhead_caches_stale" ["resource"] "Caches that are not being fed.";
    pub cache_objects: IntGaugeVec = "bulkhead_cache_objects" ["resource"] "Objects in the caches.";
    pub cache_bytes: IntGaugeVec = "bulkhead_cache_bytes" ["resource"] "Bytes of those objects, as they are kept.";
    budget: IntGaugeVec = "bulkhead_memory_budget_bytes" [] "The host's memory budget.";
    budget_used: IntGaugeVec = "bulkhead_memory_used_bytes" ["use"] "What the memory budget is used for.";
    budget_share: IntGaugeVec = "bulkhead_memory_share_bytes" [] "What each plugin is sure to get for its caches, and again for its work.";
    pub compilations: IntCounterVec = "bulkhead_compilations_total" [] "Components that were not in the compile cache.";
    pub plugin_up: IntGaugeVec = "bulkhead_plugin_up" ["plugin"] "1 if the plugin is running, 0 if it was refused.";
    pub plugin_refused: IntGaugeVec = "bulkhead_plugin_refused" ["plugin"] "1 while the newest files of the plugin are refused.";
    pub load_errors: IntCounterVec = "bulkhead_plugin_load_errors_total" ["plugin"] "Files of the plugin that were refused.";
    pub(crate) cpu: CounterVec = "bulkhead_plugin_cpu_seconds_total" ["plugin"] "CPU time of the plugin's code, its host calls and its watches.";
    pub(crate) instance_memory: IntGaugeVec = "bulkhead_plugin_memory_bytes" ["plugin"] "Memory of the plugin's live instances.";
    plugin_cache: IntGaugeVec = "bulkhead_plugin_cache_bytes" ["plugin"] "The caches, indexes and queues that count against the plugin.";
    plugin_work: IntGaugeVec = "bulkhead_plugin_work_bytes" ["plugin"] "What the plugin's reconciles and lists hold of the memory budget.";
    plugin_waiting: IntGaugeVec = "bulkhead_plugin_waiting_for_memory" ["plugin"] "The plugin's reconciles and lists that wait for memory.";
    pub throttled: IntCounterVec = "bulkhead_plugin_throttled_total" ["plugin"] "Reconciles that ran at a low priority because the plugin had used its share of CPU.";
    pub restarts: IntCounterVec = "bulkhead_plugin_restarts_total" ["plugin"] "Times that a resident instance was replaced.";
    pub aborts: IntCounterVec = "bulkhead_plugin_aborts_total" ["plugin", "cause"] "Reconciles ended by a trap or a limit.";
    pub(crate) plugin_requests: IntCounterVec = "bulkhead_plugin_requests_total" ["plugin", "verb"] "The plugin's own requests to the API server.";
    pub http_requests: IntCounterVec = "bulkhead_http_requests_total" ["plugin", "origin", "method", "code"] "The plugin's HTTP requests, by the origin in its grant.";
    pub http_time: HistogramVec = "bulkhead_http_request_duration_seconds" ["plugin", "origin"] "How long the plugin's HTTP requests take.";
    pub refusals: IntCounterVec = "bulkhead_plugin_refusals_total" ["plugin"] "Host calls that were outside the plugin's grant.";
    pub dropped_lines: IntCounterVec = "bulkhead_plugin_log_lines_dropped_total" ["plugin"] "Log lines past the plugin's rate.";
}

impl Metrics {
    pub fn publish_memory(&self, memory: &MemoryStatus) {
        self.budget.with_label_values::<&str>(&[]).set(memory.budget_bytes as i64);
        self.budget_share.with_label_values::<&str>(&[]).set(memory.share_bytes as i64);
        for (use_, bytes) in [
            ("host", memory.host_bytes),
            ("caches", memory.cache_bytes),
            ("work", memory.work_bytes),
            ("compiler", memory.compiler_bytes),
        ] {
            self.budget_used.with_label_values(&[use_]).set(bytes as i64);
        }
    }

    pub fn publish_plugin_memory(&self, plugin: &str, memory: &PluginMemory) {
        self.plugin_cache.with_label_values(&[plugin]).set(memory.cache_bytes as i64);
        self.plugin_work.with_label_values(&[plugin]).set(memory.work_bytes as i64);
        self.plugin_waiting.with_label_values(&[plugin]).set(memory.waiting_for_memory as i64);
    }

    /// Removes the series of a webhook that is no longer answered, which may be later than its plugin is gone.
    pub fn forget_webhook(&self, path: &str) {
        ["200", "500"].iter().for_each(|code| _ = self.webhook_requests.remove_label_values(&[path, code]));
        _ = self.webhook_latency.remove_label_values(&[path]);
        _ = self.webhook_in_flight.remove_label_values(&[path]);
        _ = self.webhook_denials.remove_label_values(&[path]);
        _ = self.webhook_registered.remove_label_values(&[path]);
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        // So that it shows as 0 before the first one.
        self.compilations.with_label_values::<&str>(&[]);
        let mut families = self.registry.gather();
        // The library counts whole seconds, which would make the rate of so light a process all noise.
        let used = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        let mut precise = prometheus::proto::Counter::default();
        precise.set_value(used.as_secs_f64());
        let cpu = families.iter_mut().filter(|family| family.name() == "process_cpu_seconds_total");
        cpu.flat_map(MetricFamily::mut_metric).for_each(|series| series.set_counter(precise.clone()));
        families
    }
}

fn register(registry: &Registry, collector: Box<dyn Collector>) {
    registry.register(collector).expect("the host's metrics have distinct names");
}

fn forget_plugin<T: MetricVecBuilder>(metric: &MetricVec<T>, plugin: &str) {
    for series in metric.collect().iter().flat_map(MetricFamily::get_metric) {
        let labels: HashMap<_, _> = series.get_label().iter().map(|label| (label.name(), label.value())).collect();
        let owner = labels.get("plugin").copied().or_else(|| labels.get("controller")?.split('/').next());
        if owner == Some(plugin) {
            _ = metric.remove(&labels);
        }
    }
}

/// The series of one controller, looked up once.
pub struct ControllerMetrics {
    /// `<plugin>/<controller>`.
    pub label: String,
    pub successes: IntCounter,
    pub requeues: IntCounter,
    pub retries: IntCounter,
    pub terminal_errors: IntCounter,
    pub workers: IntGauge,
    pub most_workers: IntGauge,
    pub depth: IntGauge,
    pub adds: IntCounter,
    pub waited: Histogram,
    pub unfinished: Gauge,
    pub longest_running: Gauge,
    pub failing_keys: IntGauge,
    pub fights: IntGauge,
    errors: [IntCounter; 2],
    durations: [Histogram; 2],
}

impl ControllerMetrics {
    pub fn new(label: &str) -> Self {
        let all = &*METRICS;
        let controller = &[label];
        let queue = &[label, label];
        let result = |result| all.reconciles.with_label_values(&[label, result]);
        Self {
            label: label.into(),
            successes: result("success"),
            requeues: result("requeue_after"),
            retries: all.retries.with_label_values(queue),
            terminal_errors: all.terminal_errors.with_label_values(controller),
            workers: all.workers.with_label_values(controller),
            most_workers: all.most_workers.with_label_values(controller),
            depth: all.depth.with_label_values(queue),
            adds: all.adds.with_label_values(queue),
            waited: all.waited.with_label_values(queue),
            unfinished: all.unfinished.with_label_values(queue),
            longest_running: all.longest_running.with_label_values(queue),
            failing_keys: all.failing_keys.with_label_values(controller),
            fights: all.fights.with_label_values(controller),
            errors: [result("error"), all.errors.with_label_values(controller)],
            durations: [all.reconcile_time.with_label_values(controller), all.worked.with_label_values(queue)],
        }
    }

    /// Counts a failure, and in `class` too.
    pub fn count_error(&self, class: &IntCounter) {
        self.errors.iter().chain([class]).for_each(IntCounter::inc);
    }

    pub fn observe_duration(&self, duration: Duration) {
        self.durations.iter().for_each(|histogram| histogram.observe(duration.as_secs_f64()));
    }
}
