//! What one plugin may use.

use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `limits` of a settings file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// All memories and tables of one reconcile together.
    #[schemars(with = "String")]
    pub memory: ByteSize,
    /// The caches that it reads, with its indexes and queues. If none, only the host's memory budget bounds them.
    #[schemars(with = "Option<String>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_bytes: Option<ByteSize>,
    /// The CPU time of one reconcile, its host calls included.
    pub cpu_seconds: NonZeroU32,
    /// The wall time of one reconcile.
    pub timeout_seconds: NonZeroU32,
    /// Reconciles at once, over all the plugin's controllers.
    pub concurrency: NonZeroU32,
    /// The result of one host call.
    #[schemars(with = "String")]
    pub reply_bytes: ByteSize,
    /// Requests to the API server, to registries and to other servers. Further ones wait their turn.
    pub requests_per_second: NonZeroU32,
    /// Further events are refused. Ten seconds' worth may come at once.
    pub events_per_second: NonZeroU32,
    /// Further lines are dropped and counted. Ten seconds' worth may come at once.
    pub log_lines_per_second: NonZeroU32,
    /// As Prometheus counts them: a histogram has one for each bucket, and three more.
    pub metric_series: u32,
    /// Over all the plugin's controllers, declared or added at run time.
    pub watches: u32,
    /// Other clusters that it has open at once. `watches` and `requestsPerSecond` hold in each on its own.
    pub clusters: u32,
    /// The keys in one controller's queue past which `enqueue` is refused.
    pub queued_keys: NonZeroU32,
    /// One HTTP request, from the name lookup to the reply's last byte.
    pub http_timeout_seconds: NonZeroU32,
    /// Sockets for HTTP, idle ones included. Further requests wait for one.
    pub http_connections: NonZeroU32,
    /// All entries of its store together.
    #[schemars(with = "String")]
    pub store_bytes: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            memory: ByteSize::mib(256),
            cache_bytes: None,
            cpu_seconds: count(30),
            timeout_seconds: count(300),
            concurrency: count(8),
            reply_bytes: ByteSize::mib(64),
            requests_per_second: count(200),
            events_per_second: count(20),
            log_lines_per_second: count(200),
            metric_series: 1000,
            watches: 128,
            clusters: 512,
            queued_keys: count(100_000),
            http_timeout_seconds: count(30),
            http_connections: count(16),
            store_bytes: ByteSize::mib(1),
        }
    }
}

impl Limits {
    pub fn cpu(&self) -> Duration {
        Duration::from_secs(self.cpu_seconds.get().into())
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }

    pub fn http_timeout(&self) -> Duration {
        Duration::from_secs(self.http_timeout_seconds.get().into())
    }

    pub fn reply_bytes(&self) -> usize {
        self.reply_bytes.as_u64().try_into().unwrap_or(usize::MAX)
    }
}
