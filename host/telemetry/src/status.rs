//! The document at `/status`, from which the status page and `bulkhead status` are both drawn. It has no object bodies.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub time: Timestamp,
    /// In elections.
    pub identity: Option<String>,
    /// Why the host is not ready.
    pub unready: Vec<String>,
    #[serde(default)]
    pub memory: MemoryStatus,
    pub plugins: Vec<PluginStatus>,
    pub caches: Vec<CacheStatus>,
    /// What keeps the webhooks from being served or registered as they should be.
    #[serde(default)]
    pub webhook_problems: Vec<String>,
}

/// The memory budget, and what it is used for.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryStatus {
    pub budget_bytes: u64,
    /// Kept for the host itself.
    pub host_bytes: u64,
    /// Caches, indexes and queues.
    pub cache_bytes: u64,
    /// Reconciles and the pages of lists.
    pub work_bytes: u64,
    pub compiler_bytes: u64,
    pub compilers_waiting: u64,
    /// What each plugin is sure to get for its caches, and again for its work.
    pub share_bytes: u64,
}

/// One plugin's use of the memory budget.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginMemory {
    pub cache_bytes: u64,
    pub work_bytes: u64,
    /// How many of its reconciles and lists do.
    pub waiting_for_memory: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginStatus {
    pub name: String,
    /// `loading`, `refused`, `paused`, `dry run`, `standby` or `running`.
    pub state: String,
    pub version: String,
    /// Of its `.wasm` file.
    pub digest: String,
    /// That of the version that runs. None for a `.wasm` file in the folder.
    pub source: Option<String>,
    /// What an `oci://` source resolved to, which is the digest that `bulkhead push` printed.
    pub source_digest: Option<String>,
    /// Those that its settings confine it to.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Why its newest files were refused. An older version may be running.
    pub refusal: Option<String>,
    pub lease_holder: Option<String>,
    pub service_account: Option<String>,
    /// One line for each rule and capability.
    pub grant: Vec<String>,
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    #[serde(flatten)]
    pub budget: PluginMemory,
    pub requests: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<OriginStatus>,
    pub controllers: Vec<ControllerStatus>,
    #[serde(default)]
    pub webhooks: Vec<WebhookStatus>,
    /// The other clusters that it has opened.
    #[serde(default)]
    pub clusters: Vec<ClusterStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The `namespace/name` of its Secret.
    pub name: String,
    /// Its origin, unless it is `refused`.
    pub server: Option<String>,
    /// `connecting`, `up`, `down`, or `refused` if its kubeconfig cannot be used.
    pub state: String,
    /// Why it is `down` or `refused`.
    pub problem: Option<String>,
    /// The plugin's own.
    pub requests: u64,
    pub caches: Vec<CacheStatus>,
}

/// One origin in a plugin's `allow.http`, since the plugin was last loaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OriginStatus {
    pub origin: String,
    pub requests: u64,
    /// Those with no reply, or with a status of 500 or more.
    pub failures: u64,
    /// Why the latest request failed, if it did.
    pub last_failure: Option<String>,
    pub credentials: Vec<CredentialStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CredentialStatus {
    /// `(CA)` for the origin's CA.
    pub name: String,
    /// Such as `Secret ops/vault`.
    pub source: String,
    /// Why it cannot be used.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookStatus {
    /// That of a converter is its CRD's.
    pub name: String,
    /// `validator`, `mutator` or `converter`.
    #[serde(rename = "type")]
    pub type_: String,
    /// One line for each rule, with its failure policy.
    pub matches: Vec<String>,
    /// Why it cannot answer, or is not called.
    pub waiting: Option<String>,
    pub reviews: u64,
    pub denials: u64,
    pub failures: u64,
    pub last_failure: Option<String>,
    /// That failure was its latest review.
    #[serde(default)]
    pub is_failing: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerStatus {
    pub name: String,
    /// Why its keys do not run.
    pub waiting: Option<String>,
    pub queued: u64,
    pub running: u64,
    pub reconciles: u64,
    pub errors: u64,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// Over the last minute.
    pub per_second: f64,
    /// Of the last hundred reconciles.
    pub p50_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
    /// `failing` has them all, up to some thousands.
    pub failing_keys: usize,
    pub failing: Vec<FailingKey>,
    #[serde(default)]
    pub fights: Vec<FightStatus>,
    /// The newest first.
    pub recent: Vec<PastReconcile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailingKey {
    pub key: String,
    /// Empty if more keys are failing than there is room for errors.
    pub error: String,
    /// In a row.
    pub failures: u32,
    /// None if it waits for a change.
    pub next_retry: Option<Timestamp>,
}

/// An object in which a key and another writer keep undoing each other.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FightStatus {
    pub key: String,
    /// Of the object. In another cluster it is `Kind@cluster`.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub fields: Vec<String>,
    /// The key's field manager.
    pub manager: String,
    /// The other one. A writer that only removes things leaves no name.
    pub rival: Option<String>,
    pub since: Timestamp,
    /// The key answers the other's moves at most this often.
    pub pause_seconds: u64,
}

impl Display for FightStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, manager, .. } = self;
        let rival = self.rival.as_deref().unwrap_or("a writer that leaves no name");
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let fields = self.fields.join(", ");
        write!(f, "{manager} and {rival} keep undoing each other in {kind} {namespace}{name}, over {fields}")
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastReconcile {
    /// The log's `reconcile_id`.
    pub id: String,
    pub key: String,
    pub trigger: String,
    /// `done`, `requeued`, `failed` or `gave up`.
    pub result: String,
    pub ended: Timestamp,
    pub seconds: f64,
    /// When the key was then due to run again.
    #[serde(default)]
    pub next: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheStatus {
    pub watch: String,
    /// `whole`, `metadata` or `named fields`.
    pub shape: String,
    pub objects: usize,
    pub bytes: usize,
    /// Whether its first list is complete.
    #[serde(default)]
    pub filled: bool,
    /// Why it is not being fed.
    pub problem: Option<String>,
}
