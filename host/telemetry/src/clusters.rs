//! The metrics of other clusters. They are made from the status for each scrape, so their series go when a cluster does.

use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry};

use crate::status::ClusterStatus;

const LABELS: [&str; 2] = ["plugin", "cluster"];

/// Each cluster comes with the name of the plugin that has opened it.
pub fn metrics<'a>(clusters: impl Iterator<Item = (&'a str, ClusterStatus)>) -> prometheus::Result<Vec<MetricFamily>> {
    let registry = Registry::new();
    let gauge = |name: &str, help: &str| {
        let gauge = IntGaugeVec::new(Opts::new(name, help), &LABELS)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let up = gauge("bulkhead_cluster_up", "1 if the other cluster answers, 0 if not or if its kubeconfig is refused.")?;
    let stale = gauge("bulkhead_cluster_caches_stale", "Caches of the other cluster that are not being fed.")?;
    let objects = gauge("bulkhead_cluster_cache_objects", "Objects in the caches of the other cluster.")?;
    let bytes = gauge("bulkhead_cluster_cache_bytes", "Bytes of those objects, as they are kept.")?;
    let requests = Opts::new("bulkhead_cluster_requests_total", "The plugin's own requests to the other cluster.");
    let requests = IntCounterVec::new(requests, &LABELS)?;
    registry.register(Box::new(requests.clone()))?;

    for (plugin, cluster) in clusters {
        let labels = [plugin, cluster.name.as_str()];
        let caches = || cluster.caches.iter();
        up.with_label_values(&labels).set((cluster.state == "up").into());
        stale.with_label_values(&labels).set(caches().filter(|cache| cache.problem.is_some()).count() as i64);
        objects.with_label_values(&labels).set(caches().map(|cache| cache.objects as i64).sum());
        bytes.with_label_values(&labels).set(caches().map(|cache| cache.bytes as i64).sum());
        requests.with_label_values(&labels).inc_by(cluster.requests);
    }
    Ok(registry.gather())
}
