//! Failed reconciles and reviews, saved as files that `bulkhead replay` can run again.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::io::BufWriter;
use std::num::NonZeroU32;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::read::read_file;
use bulkhead_capability::log::RunLog;
use bulkhead_capability::recording::{CallLog, Entry, RecordedCalls, may_hold_secret_data};
use bulkhead_capability::webhook::{Admission, AdmissionRequest, Conversion, Review, WebhookType};
use bulkhead_capability::{Limits, Rate, ReconcileRequest};
use bulkhead_runtime::cluster::Key;
use bulkhead_runtime::controller::{Outcome, Trigger};
use bulkhead_telemetry::logging::Level;

const FORMAT: u32 = 1;
const LARGEST_CALL_LOG: usize = 32 << 20;
const EXTENSION: &str = ".recording.json";

#[derive(Clone, Debug)]
pub struct RecordOptions {
    pub folder: PathBuf,
    /// How many recordings of each plugin to keep.
    pub keep: NonZeroU32,
    /// Whether to save those that hold Secret data too.
    pub with_secrets: bool,
}

/// The file's content.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format: u32,
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub plugin: Recorded,
    pub controller: String,
    pub namespace: Option<String>,
    pub name: String,
    pub trigger: String,
    pub calls: Vec<Entry>,
    pub error: String,
    pub terminal: bool,
    /// If there is one, `controller` is the name of the webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<RecordedReview>,
}

/// What a webhook was asked.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum RecordedReview {
    Admission { webhook_type: WebhookType, review: String },
    Conversion { object: String, desired_api_version: String },
}

impl RecordedReview {
    pub(crate) fn of(review: &Review) -> Self {
        match review {
            Review::Admission(it) => Self::Admission { webhook_type: it.type_, review: it.request.review.clone() },
            Review::Conversion(it) => {
                Self::Conversion { object: it.object.clone(), desired_api_version: it.desired_api_version.clone() }
            }
        }
    }
}

/// The plugin that a recording is of.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recorded {
    pub plugin: String,
    pub digest: String,
    pub config: Map<String, Value>,
    pub limits: Limits,
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let bytes = read_file(path, 8 * LARGEST_CALL_LOG as u64)?;
        let Ok(Versioned { format }) = serde_json::from_slice(&bytes) else {
            bail!("it is not a whole Bulkhead recording")
        };
        ensure!(format == FORMAT, "it has format {format}, and this bulkhead reads format {FORMAT}: use a newer one");
        serde_json::from_slice(&bytes).map_err(|error| anyhow::anyhow!("it is damaged at line {}", error.line()))
    }

    /// None for the recording of a reconcile.
    pub fn review(&self) -> Result<Option<Review>> {
        let name = self.controller.as_str().into();
        Ok(match &self.review {
            None => None,
            Some(RecordedReview::Admission { webhook_type, review }) => {
                let request = Arc::new(AdmissionRequest::parse(review.clone()).context("its review is damaged")?);
                Some(Review::Admission(Admission::new(name, *webhook_type, request)))
            }
            Some(RecordedReview::Conversion { object, desired_api_version }) => {
                Some(Review::Conversion(Conversion::of(name, object, desired_api_version)))
            }
        })
    }

    pub fn request(&self) -> ReconcileRequest {
        let plain = [Trigger::Start, Trigger::Requeue, Trigger::Retry, Trigger::Enqueue, Trigger::Manual];
        let trigger = plain.into_iter().find(|trigger| trigger.to_string() == self.trigger).unwrap_or_else(|| {
            let (kind, object) = self.trigger.split_once(' ').unwrap_or((&self.trigger, ""));
            Trigger::change(kind.into(), Key::parse(object))
        });
        ReconcileRequest {
            controller: self.controller.clone(),
            key: Key::new(self.namespace.as_deref(), &self.name),
            trigger,
        }
    }
}

/// Saves one plugin's failures.
pub(crate) struct FailureRecorder {
    options: RecordOptions,
    plugin: Recorded,
    rate: Rate,
    hasher: RandomState,
    /// A failure repeats at each retry, and would soon push out all others.
    seen: Mutex<HashSet<u64>>,
}

impl RecordOptions {
    /// Makes sure at start that recordings can be saved.
    pub fn prepare(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let writable = created.and_then(|()| tempfile::tempfile_in(&self.folder));
        writable.map(drop).with_context(|| format!("cannot write recordings to {}", self.folder.display()))
    }
}

impl FailureRecorder {
    pub fn new(options: RecordOptions, plugin: Recorded) -> Self {
        let rate = Rate::new(NonZeroU32::MIN, Duration::from_secs(20));
        Self { options, plugin, rate, hasher: RandomState::new(), seen: Mutex::default() }
    }

    pub fn call_log(&self) -> CallLog {
        CallLog::new(LARGEST_CALL_LOG).with_secrets(self.options.with_secrets)
    }

    pub async fn save(&self, request: ReconcileRequest, recorded: RecordedCalls, outcome: &Outcome, log: &RunLog) {
        self.save_any(request, None, recorded, outcome, log).await;
    }

    pub async fn save_review(
        &self,
        webhook: &str,
        key: Key,
        review: RecordedReview,
        mut recorded: RecordedCalls,
        message: String,
        log: &RunLog,
    ) {
        let (RecordedReview::Admission { review: json, .. } | RecordedReview::Conversion { object: json, .. }) =
            &review;
        recorded.holds_secret_data |= may_hold_secret_data(json);
        let trigger = Trigger::change("review".into(), None);
        let request = ReconcileRequest { controller: webhook.into(), key, trigger };
        self.save_any(request, Some(review), recorded, &Outcome::Retry { message, max_delay: None }, log).await;
    }

    async fn save_any(
        &self,
        request: ReconcileRequest,
        review: Option<RecordedReview>,
        recorded: RecordedCalls,
        outcome: &Outcome,
        log: &RunLog,
    ) {
        let ReconcileRequest { controller, key, trigger } = request;
        let Some(error) = outcome.error().filter(|error| self.is_news((&controller, &key, error))) else { return };
        let skipped = |reason: &str| _ = log.report(Level::Warn, "the failure was not recorded", Some(reason));
        if recorded.room.is_none() {
            return skipped("its host calls are over 32 MiB");
        } else if recorded.holds_secret_data && !self.options.with_secrets {
            return skipped("it would hold Secret data or what a server sent, which takes --record-secrets");
        }
        let recording = Recording {
            format: FORMAT,
            time: jiff::Timestamp::now(),
            plugin: self.plugin.clone(),
            controller,
            namespace: key.namespace().map(Into::into),
            name: key.name().into(),
            trigger: trigger.to_string(),
            calls: recorded.entries,
            error: error.into(),
            terminal: matches!(outcome, Outcome::Terminal(_)),
            review,
        };
        let folder = self.options.folder.clone();
        let keep = self.options.keep.get() as usize;
        match tokio::task::spawn_blocking(move || write(&recording, &folder, keep))
            .await
            .unwrap_or_else(|error| Err(error.into()))
        {
            Ok(path) => _ = log.report(Level::Info, &format!("recorded the failure in {}", path.display()), None),
            Err(error) => skipped(&format!("{error:#}")),
        }
    }

    fn is_news(&self, failure: impl std::hash::Hash) -> bool {
        let digest = self.hasher.hash_one(failure);
        let mut seen = self.seen.lock();
        if seen.len() >= 4096 {
            seen.clear();
        }
        !seen.contains(&digest) && self.rate.try_take() && seen.insert(digest)
    }
}

/// The file is readable by its owner only, whatever it holds, and appears only when it is whole.
fn write(recording: &Recording, folder: &Path, keep: usize) -> Result<PathBuf> {
    let prefix = format!("{}@", recording.plugin.plugin);
    let path = folder.join(format!("{prefix}{}{EXTENSION}", recording.time.strftime("%Y%m%dT%H%M%S.%9fZ")));
    let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
    serde_json::to_writer_pretty(&mut draft, recording)?;
    draft.into_inner()?.persist(&path)?;

    let names = fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut ours: Vec<_> = names.filter(|name| name.starts_with(&prefix) && name.ends_with(EXTENSION)).collect();
    ours.sort();
    ours.iter().rev().skip(keep).for_each(|oldest| _ = fs::remove_file(folder.join(oldest)));
    Ok(path)
}
