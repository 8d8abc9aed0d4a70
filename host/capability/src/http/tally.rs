//! How a plugin's requests have fared, by the origin in its grant. A plugin cannot make up further series.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;

use bulkhead_net::OriginPattern;
use bulkhead_runtime::cluster::Error;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::OriginStatus;

const USUAL_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Default)]
pub(super) struct Tally(Mutex<BTreeMap<OriginPattern, OriginStatus>>);

impl Tally {
    /// `outcome` is the reply's status, if one came.
    pub fn add(
        &self,
        plugin: &str,
        origin: &OriginPattern,
        method: &Method,
        outcome: Result<u16, &Error>,
        took: Duration,
    ) {
        let label = origin.to_string();
        let method = USUAL_METHODS.into_iter().find(|usual| *usual == method.as_str()).unwrap_or("<other>");
        let code = outcome.map_or("<error>".into(), |status| status.to_string());
        METRICS.http_requests.with_label_values(&[plugin, &label, method, &code]).inc();
        METRICS.http_time.with_label_values(&[plugin, &label]).observe(took.as_secs_f64());

        let mut all = self.0.lock();
        let status = all.entry(origin.clone()).or_default();
        status.last_failure = match outcome {
            Ok(code @ 500..) => Some(format!("it answered with status {code}")),
            Ok(_) => None,
            Err(error) => Some(error.message.clone()),
        };
        status.requests += 1;
        status.failures += u64::from(status.last_failure.is_some());
    }

    /// Without its credentials.
    pub fn status(&self, origin: &OriginPattern) -> OriginStatus {
        OriginStatus { origin: origin.to_string(), ..self.0.lock().get(origin).cloned().unwrap_or_default() }
    }
}
