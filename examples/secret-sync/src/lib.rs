//! Mirrors an entry of Vault's KV version 2 into a Secret, for each RemoteSecret.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::{Bytes, Secret};
use bulkhead_sdk::{host, http};
use serde_json::value::RawValue;

/// The operator says in `allow.http` which Secret this is, and for which servers.
const CREDENTIAL: &str = "vault-token";
/// Marks the Secrets that it makes, so that it need watch no others.
const LABEL: &str = "examples.bulkhead.dev/remote-secret";

/// An entry in Vault that is mirrored into the Secret of the same name.
#[derive(Serialize, Deserialize, JsonSchema)]
struct RemoteSecret {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}
resource!(RemoteSecret, "examples.bulkhead.dev/v1", "RemoteSecret", "remotesecrets");

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// The entry in Vault's API, such as https://vault.example:8200/v1/secret/data/shop.
    url: String,
    /// How often the entry is read.
    #[serde(default = "a_minute")]
    #[schemars(range(min = 1))]
    refresh_seconds: u32,
}

fn a_minute() -> u32 {
    60
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Status {
    #[serde(default)]
    #[schemars(schema_with = "conditions::schema")]
    conditions: Vec<Condition>,
}

/// Vault wraps both its reply and the entry in a `data`.
#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

bulkhead_sdk::plugin!(describe);

fn describe(_: NoSettings) -> Result<Plugin> {
    let mirrors = Watch::of::<Secret>().labels(Selector::new().has(LABEL)).metadata_only();
    let controller = Controller::of("remote-secret", reconcile)
        .watch(mirrors.key_by_controller::<RemoteSecret>())
        .may::<Secret>(&[Verb::Create, Verb::Patch])
        .rule(Rule::on::<RemoteSecret>(&[Verb::Update]).subresource("finalizers"))
        .may_set_status::<RemoteSecret>();
    let crd = Crd::of::<RemoteSecret>()
        .column("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status")
        .column("Reason", "string", ".status.conditions[?(@.type==\"Ready\")].reason");
    Ok(Plugin::new().crd(crd).controller(controller).may_send_http().needs_credential(CREDENTIAL))
}

/// After a failure the Secret keeps its last values, so that an outage of Vault is none of the applications.
fn reconcile(cx: &Context, mut remote: RemoteSecret) -> Result<Action> {
    let outcome = fetch(&remote.spec.url).and_then(|data| write(cx, &remote, data));
    let ready = match &outcome {
        Ok(()) => Condition::new("Ready", true, "Synced", "The Secret has the entry's values."),
        Err(Failure { reason, message }) => Condition::new("Ready", false, reason, message),
    };
    let ready = ready.observing(remote.metadata.generation);
    cx.api().edit_status(&mut remote, |remote| {
        conditions::set(&mut remote.status.get_or_insert_default().conditions, ready, host::now());
    })?;

    let refresh = Duration::from_secs(remote.spec.refresh_seconds.into());
    match outcome {
        Ok(()) => Ok(Action::RequeueAfter(refresh)),
        Err(failure) => Err(Error::msg(failure.message).retry_within(refresh)),
    }
}

/// It quotes no reply, which may hold anything.
struct Failure {
    reason: &'static str,
    message: String,
}

fn failure(reason: &'static str, message: impl ToString) -> Failure {
    Failure { reason, message: message.to_string() }
}

fn fetch(url: &str) -> Result<BTreeMap<String, Bytes>, Failure> {
    let reply = http::get(url).credential(CREDENTIAL).send().map_err(|error| match error.kind {
        ErrorKind::BadRequest => failure("InvalidURL", error),
        ErrorKind::NotGranted => failure("NotGranted", error),
        ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Forbidden => failure("NoCredential", error),
        _ => failure("NoReply", error),
    })?;
    let advice = "the URL must be of the form /v1/MOUNT/data/PATH";
    match reply.status {
        200 => {}
        code @ (401 | 403) => return Err(failure("Forbidden", format!("Vault refuses the token with status {code}"))),
        404 => return Err(failure("NotFound", format!("Vault has no such entry (status 404): {advice}"))),
        code => return Err(failure("VaultError", format!("Vault answered with status {code}"))),
    }
    let entry = reply.json::<Data<Data<BTreeMap<String, Box<RawValue>>>>>();
    let entry =
        entry.map_err(|_| failure("InvalidReply", format!("the reply is no entry of KV version 2: {advice}")))?;
    Ok(entry.data.data.into_iter().map(|(key, json)| (key, text(&json).into())).collect())
}

/// A string as it is, and any other value as JSON.
fn text(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().into())
}

fn write(cx: &Context, remote: &RemoteSecret, data: BTreeMap<String, Bytes>) -> Result<(), Failure> {
    let mut metadata = remote.child_meta(&remote.metadata.name);
    metadata.labels.insert(LABEL.into(), "true".into());
    let written = cx.api().ensure(&Secret { metadata, data, ..Secret::default() });
    written.map(drop).map_err(|error| failure("NotWritten", error))
}
