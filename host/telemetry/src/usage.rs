//! What one plugin has used, over all its versions. The status reads it here, and each change also goes to a metric.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus::{Counter, IntGauge};

use crate::metrics::METRICS;

pub struct Usage {
    plugin: String,
    cpu_nanoseconds: AtomicU64,
    memory_bytes: AtomicU64,
    requests: AtomicU64,
    cpu_metric: Counter,
    memory_metric: IntGauge,
}

impl Usage {
    pub fn new(plugin: &str) -> Arc<Self> {
        Arc::new(Self {
            plugin: plugin.into(),
            cpu_nanoseconds: AtomicU64::new(0),
            memory_bytes: AtomicU64::new(0),
            requests: AtomicU64::new(0),
            cpu_metric: METRICS.cpu.with_label_values(&[plugin]),
            memory_metric: METRICS.instance_memory.with_label_values(&[plugin]),
        })
    }

    pub fn plugin(&self) -> &str {
        &self.plugin
    }

    pub fn add_cpu(&self, time: Duration) {
        self.cpu_nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        self.cpu_metric.inc_by(time.as_secs_f64());
    }

    pub fn add_memory(&self, bytes: u64) {
        self.memory_bytes.fetch_add(bytes, Relaxed);
        self.memory_metric.add(bytes as i64);
    }

    pub fn release_memory(&self, bytes: u64) {
        self.memory_bytes.fetch_sub(bytes, Relaxed);
        self.memory_metric.sub(bytes as i64);
    }

    pub fn add_request(&self, verb: &str) {
        self.requests.fetch_add(1, Relaxed);
        METRICS.plugin_requests.with_label_values(&[self.plugin.as_str(), verb]).inc();
    }

    pub fn cpu(&self) -> Duration {
        Duration::from_nanos(self.cpu_nanoseconds.load(Relaxed))
    }

    /// Of its live instances.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes.load(Relaxed)
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }
}
